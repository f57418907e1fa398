"""A conversation with an agent program behind Patchbay, against the same program warm and alone."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from agents.cast import AGENTS
from alone import warm_agent
from rig import NEIGHBOUR, SIZES, TARGET, Rig, Rows, by_size, steps, timed
from support.model import ModelServer
from wire import Wire

_LATER_TURNS, _FIRST_TURNS, _CONVERSATIONS = 15, 7, 10
# With one conversation kept, a large project is copied three times and not five.
_FEW_FOLDERS = {"count": 1}


class Script:
    """Has the model ask for the next edit of one file."""

    def __init__(self, agent: str, model: ModelServer, file: Path) -> None:
        self._agent, self._model, self._file, self._steps = AGENTS[agent], model, file, steps()

    def timed(self, turn: Callable[[], object], result: Callable[[], str]) -> float:
        """`result` gives the file's text afterwards."""
        old, new = (f"    {text}" for text in next(self._steps))
        self._model.replies[:] = self._agent.script(self._file, old, new)
        milliseconds = timed(turn)
        if f"{new}\n" not in result():
            raise RuntimeError(f"{self._agent.backend} did not make the edit.")
        return milliseconds


@contextmanager
def _behind_patchbay(
    rig: Rig, size: int, agent: str, **settings: object
) -> Iterator[tuple[Wire, Callable[..., float]]]:
    """Gives the editor, and the way to time a turn."""
    project = rig.project(size)
    with ModelServer() as model, Wire(project.root, **AGENTS[agent].settings(model), **settings) as wire:
        wire.open(TARGET)
        script, committed = Script(agent, model, project.root / TARGET), lambda: f"{wire.last_commit}:{TARGET}"
        yield (
            wire,
            lambda **more: script.timed(partial(wire.edit, **more), lambda: project.git("show", committed()) + "\n"),
        )


@contextmanager
def _alone(rig: Rig, size: int, agent: str) -> Iterator[Callable[[], float]]:
    root = rig.project(size).root
    with ModelServer() as model, warm_agent(agent, root, model) as turn:
        yield partial(Script(agent, model, root / NEIGHBOUR).timed, turn, (root / NEIGHBOUR).read_text)


def turns(agent: str, rig: Rig) -> Rows:
    alone_times, later_times, first_times = [], [], []
    for size in SIZES[1:]:
        with (
            _alone(rig, size, agent) as alone,
            _behind_patchbay(rig, size, agent, sandbox="bubblewrap", live_agents=_FEW_FOLDERS) as (wire, turn),
        ):
            turn(), alone(), alone()
            turn(conversation="last")
            wire.wait_until_quiet()
            pairs = [(turn(conversation="last"), alone()) for _ in range(_LATER_TURNS)]
            firsts = []
            for _ in range(_FIRST_TURNS):
                wire.wait_until_quiet()
                firsts.append(turn())
        later_times.append(statistics.median(ours for ours, _ in pairs))
        alone_times.append(statistics.median(theirs for _, theirs in pairs))
        first_times.append(statistics.median(firsts))
    yield f"`{agent}` alone, warm, at 5,000 / 50,000 files", by_size(alone_times)
    for what, times in (("a later turn", later_times), ("a new conversation's first turn", first_times)):
        ratios = " / ".join(f"{ours / theirs:.2f}" for ours, theirs in zip(times, alone_times, strict=True))
        yield f"{what}, `{agent}`", f"{by_size(times)} ({ratios} times)"


def conversations(rig: Rig) -> Rows:
    with _behind_patchbay(rig, SIZES[1], "claude_code") as (wire, turn):
        for _ in range(_CONVERSATIONS):
            turn()
            wire.wait_until_quiet(seconds=0.5)
        if len(wire.command("conversations", limit=_CONVERSATIONS)) != _CONVERSATIONS:
            raise RuntimeError("The turns did not each begin a conversation.")
        wire.wait_until_quiet()
        server, engine, *children = (process.memory_full_info().pss / 1e6 for process in wire.family())
        agents = sum(process.name().startswith("claude") for process in wire.family())
    yield (
        "memory with ten `claude_code` conversations",
        f"the server {server:.0f} MB, the engine {engine:.0f} MB, and {sum(children):.0f} MB for {agents} live agents",
    )
