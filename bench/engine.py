"""What the engine costs: the inbox while it is busy, and a second editor."""

import json
import time
from functools import partial

from rig import SIZES, TARGET, Rig, Rows, median
from support.model import ModelServer, Reply
from wire import Wire


def engine(rig: Rig) -> Rows:
    """Sixteen runs each get a reply of the model every second."""
    project, looking = rig.project(SIZES[1]), Reply(calls=[("read_file", {"file_path": TARGET})])
    with (
        ModelServer(lambda _: time.sleep(1) or looking) as model,
        Wire(project.root, model.env, backend="claude", backends={"claude": {"max_turns": 1000}}) as wire,
    ):
        wire.open(TARGET)
        for number in range(16):
            wire.command("edit", uri=wire.uri, prompt=f"Task {number}.")
        time.sleep(3)
        taken, floor = (median(partial(project.patchbay, word), 21) for word in ("status", "--version"))
        if len(json.loads(project.patchbay("status", "--json").stdout)["inbox"]) != 16:
            raise RuntimeError("A run ended before the measurement did.")
        yield "`patchbay status` with 16 runs at work", f"{taken:.0f} ms (`patchbay --version`: {floor:.0f} ms)"
        before = wire.engine().memory_info().rss / 1e6
        with Wire(project.root) as second:
            second.open(TARGET)
            time.sleep(3)
            added = second.megabytes() + second.engine().memory_info().rss / 1e6 - before
        yield "memory that a second editor adds", f"{added:.0f} MB"
