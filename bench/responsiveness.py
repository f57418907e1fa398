"""What the editor waits for: start-up, code actions and keystrokes."""

import signal
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import Pipe, get_context
from multiprocessing.connection import Connection
from pathlib import Path

from rig import SIZES, TARGET, TYPING, Rig, Rows, median, timed
from support.model import ModelServer, Reply
from support.project import PATCHBAY
from wire import Wire, line

_SERVERS = ((PATCHBAY, "serve"), (sys.executable, str(Path(__file__).with_name("empty_server.py").resolve())))
_AUTOMATIC = 2


def start(rig: Rig) -> Rows:
    root = rig.project(SIZES[0]).root

    def until_replies(server: tuple[str, ...]) -> tuple[float, float]:
        began = time.perf_counter()
        with Wire(root, server=server) as wire:
            initialized = time.perf_counter()
            wire.open(TARGET)
            wire.actions(1)
            return (initialized - began) * 1000, (time.perf_counter() - began) * 1000

    pairs = [[until_replies(server) for server in _SERVERS] for _ in range(25)]
    for index, reply in enumerate(("`initialize` reply", "the first code actions")):
        ours = statistics.median(times[index] for times, _ in pairs)
        ratio = statistics.median(times[index] / floor[index] for times, floor in pairs)  # A machine's speed drifts.
        yield f"spawn to {reply}", f"{ours:.0f} ms ({ratio:.2f} times empty pygls)"


def actions_while_busy(rig: Rig) -> Rows:
    """Four runs search and read without a pause, as no real model would let them."""
    backends = {"claude": {"max_turns": 100_000}}
    root = rig.project(SIZES[1]).root
    with _busy_model() as env, Wire(root, env, backend="claude", backends=backends) as wire:
        wire.open(TARGET)
        time.sleep(TYPING)
        runs = [wire.command("edit", uri=wire.uri, prompt="Look around.") for _ in range(4)]
        times = []
        for _ in range(1000):
            times.append(timed(partial(wire.actions, 1)))
            time.sleep(0.005)
        if any(wire.command("runs", id=run["id"])[0]["status"] != "running" for run in runs):
            raise RuntimeError("A run ended before the measurement did.")
    cuts = statistics.quantiles(times, n=100)
    yield "code actions while four runs are busy", f"median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"


@contextmanager
def _busy_model() -> Iterator[dict[str, str]]:
    """In a process of its own, or the measuring thread would wait for it. Gives the variables that lead there."""
    busy = Reply(calls=[("grep", {"pattern": "return 4242"}), ("read_file", {"file_path": TARGET})])

    def serve(found_at: Connection) -> None:
        found_at.send(ModelServer(lambda _: busy).env)
        signal.pause()

    ours, its = Pipe()
    process = get_context("fork").Process(target=serve, args=(its,))
    process.start()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


def keystroke(rig: Rig) -> Rows:
    text = "".join(f"value_{number:06} = compute({number:06}, scale=2)  # a line\n" for number in range(100_000))

    def press(wire: Wire) -> None:
        wire.change([{"range": line(50_000, 0), "text": "x"}])
        wire.actions(50_000, _AUTOMATIC)  # The reply shows that the change has been taken in.

    times = []
    for server in _SERVERS:
        with Wire(rig.project(SIZES[0]).root, server=server) as wire:
            wire.open("large.py", text)
            times.append(median(partial(press, wire), 100))
    ours, stock = times
    yield (
        f"a keystroke in a {len(text) / 1e6:.0f} MB file",
        f"{ours:.2f} ms (1/{stock / ours:.0f} of stock pygls, {stock:.0f} ms)",
    )
