"""What the editor waits for: start-up, code actions and keystrokes."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

from rig import SIZES, TARGET, Rig, Rows, median, timed
from support.model import ModelServer, Reply
from support.project import PATCHBAY
from wire import Wire, line

_SERVERS = ((PATCHBAY, "serve"), (sys.executable, str(Path(__file__).with_name("empty_server.py").resolve())))
_AUTOMATIC = 2


def start(rig: Rig) -> Rows:
    root = rig.project(SIZES[0]).root

    def until_initialized(server: tuple[str, ...]) -> float:
        began = time.perf_counter()
        with Wire(root, server=server):
            return (time.perf_counter() - began) * 1000

    pairs = [[until_initialized(server) for server in _SERVERS] for _ in range(15)]
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    yield "spawn to `initialize` reply", f"{ours:.0f} ms ({ours / floor:.2f} times empty pygls, {floor:.0f} ms)"


def actions_while_busy(rig: Rig) -> Rows:
    """Four runs search and read without a pause, as no real model would let them."""
    busy = Reply(calls=[("grep", {"pattern": "return 4242"}), ("read_file", {"file_path": TARGET})])
    backends = {"claude": {"max_turns": 100_000}}
    with (
        ModelServer(lambda _: busy) as model,
        Wire(rig.project(SIZES[1]).root, model.env, backend="claude", backends=backends) as wire,
    ):
        wire.open(TARGET)
        runs = [wire.command("edit", uri=wire.uri, prompt="Look around.") for _ in range(4)]
        while len(model.requests) < 8:
            time.sleep(0.1)
        times = []
        for _ in range(1000):
            times.append(timed(partial(wire.actions, 1)))
            time.sleep(0.005)
        if any(wire.command("runs", id=run["id"])[0]["status"] != "running" for run in runs):
            raise RuntimeError("A run ended before the measurement did.")
    cuts = statistics.quantiles(times, n=100)
    yield "code actions while four runs are busy", f"median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms"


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
