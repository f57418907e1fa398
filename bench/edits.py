"""What a whole edit costs: time, bytes and memory."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory

from rig import SIZES, TARGET, TYPING, Rig, Rows, by_size, median, steps, timed
from support.model import SUBMIT, ModelServer, Reply, edit
from wire import Wire

_BACKENDS = ("claude", "gemini", "openai")


@contextmanager
def api_editor(rig: Rig, size: int, backend: str) -> Iterator[tuple[Wire, ModelServer]]:
    changes = steps()
    with (
        ModelServer(lambda _: Reply(calls=[edit(TARGET, *next(changes)), SUBMIT])) as model,
        Wire(rig.project(size).root, model.env, backend=backend) as wire,
    ):
        wire.open(TARGET)
        yield wire, model


def api_edit(rig: Rig) -> Rows:
    for backend in _BACKENDS:
        times = []
        for size in SIZES:
            with api_editor(rig, size, backend) as (wire, model):
                median(wire.edit, 5)
                time.sleep(2)  # The warm-up is over.
                times.append(median(wire.edit, 40))
        yield f"warm edit, `{backend}`", f"{by_size(times)} ({times[-1] / times[0]:.2f} times)"
        calls, size = len(model.requests) / 45, len(model.requests[0].body.encode()) / 1000
        yield f"model calls and request size for it, `{backend}`", f"{calls:g}, {size:.1f} kB"


def first_edit(rig: Rig) -> Rows:
    for backend in _BACKENDS:
        firsts, warm = [], []
        for _ in range(3):
            with api_editor(rig, SIZES[-1], backend) as (wire, _):
                time.sleep(TYPING)
                firsts.append(timed(wire.edit))
                warm.append(median(wire.edit, 10))
        first = statistics.median(firsts)
        yield f"first edit, `{backend}`", f"{first:.0f} ms ({first / statistics.median(warm):.2f} times a warm one)"


def program_edit(rig: Rig) -> Rows:
    times, floors = [], []
    for size in SIZES:
        project = rig.project(size)
        with Wire(project.root, backend=f"shell:echo '# more' >> {TARGET}", sandbox="bubblewrap") as wire:
            wire.open(TARGET)
            median(wire.edit, 3)
            time.sleep(3)
            pairs = [(timed(wire.edit), timed(partial(project.git, "status", "--porcelain"))) for _ in range(15)]
        times.append(statistics.median(ours for ours, _ in pairs))
        floors.append(statistics.median(floor for _, floor in pairs))
    yield "`git status`", by_size(floors)
    yield (
        "warm edit by a program, in the sandbox",
        f"{by_size(times)} (grows by {(times[-1] - times[0]) / floors[-1]:.1f} times `git status`)",
    )


def first_copy(rig: Rig) -> Rows:
    """The copy starts when a file is opened, so the wait depends on how soon the prompt follows."""
    root = rig.project(SIZES[-1]).root
    for seconds in (0, TYPING, 2 * TYPING):
        with (
            TemporaryDirectory(dir=rig.folder) as cache,
            Wire(root, {"XDG_CACHE_HOME": cache}, backend=f"shell:echo '# more' >> {TARGET}") as wire,
        ):
            wire.open(TARGET)
            time.sleep(seconds)
            yield f"a project's first edit by a program, {seconds} s after opening", f"{timed(wire.edit) / 1000:.1f} s"


def memory(rig: Rig) -> Rows:
    with Wire(rig.project(SIZES[0]).root) as wire:
        wire.open(TARGET)
        time.sleep(3)
        yield (
            "memory, idle with no backend loaded",
            f"{wire.megabytes():.0f} MB, and {_engines_size(wire):.0f} in the engine",
        )
    for backend in _BACKENDS:
        with api_editor(rig, SIZES[0], backend) as (wire, _):
            sizes = []
            for runs in (100, 900):
                median(wire.edit, runs)
                sizes.append(_engines_size(wire))
        yield f"the engine after 100 and 1,000 runs, `{backend}`", f"{sizes[0]:.0f} and {sizes[1]:.0f} MB"


def _engines_size(wire: Wire) -> float:
    return wire.engine().memory_info().rss / 1e6
