"""The backends that work through our own tool loop: the tools that they get, their history and their outcome."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar

from patchbay.backends.api import instructions
from patchbay.backends.api.loop import SUBMIT, ToolLoop, add_words
from patchbay.backends.api.messages import ModelRequest, Prompt, Reply, sendable
from patchbay.backends.interface import Backend, Emit, LiveAgent, Spent, Turn, TurnOutcome, Workplace
from patchbay.errors import PatchbayError, Problem, Stopped
from patchbay.process.cancel import Cancel
from patchbay.records import Usage
from patchbay.text.structured import closing_json
from patchbay.tools.output import OutputLimits
from patchbay.tools.policy import CommandPolicy
from patchbay.tools.tool import Tool, parameters
from patchbay.tools.toolbox import READING, TEXT_EDITS, WRITING, Toolbox

_LONGEST_HISTORY = 50_000  # Tokens. A longer one is not carried into another run, which has the stored turns.


@dataclass
class TurnInProgress:
    """What a backend needs while it answers, and the count of what it has spent."""

    turn: Turn
    workplace: Workplace
    emit: Emit
    requests: list[Spent] = field(default_factory=list)

    def count(self, cost: float | None, usage: Usage | None) -> None:
        self.requests.append(Spent(cost, usage))
        self.emit(self.total())

    def total(self) -> Spent:
        costs = [spent.cost for spent in self.requests if spent.cost is not None]
        usages = [spent.usage for spent in self.requests if spent.usage]
        is_known = costs and len(costs) == len(self.requests)
        return Spent(sum(costs) if is_known else None, sum(usages, Usage()) if usages else None)


class LoopBackend(Backend):
    needs_folder = False
    default_max_turns: ClassVar[int] = 40
    keeps_history: ClassVar[bool] = True  # From one run to the next.

    @abstractmethod
    def answer(self, request: ModelRequest, progress: TurnInProgress) -> Reply:
        """The model's next reply. Call `progress.count` for whatever was paid for."""

    def open(self, workplace: Workplace) -> LiveAgent:
        return LoopAgent(workplace, self)


class LoopAgent(LiveAgent):
    def __init__(self, workplace: Workplace, backend: LoopBackend) -> None:
        super().__init__(workplace)
        self._backend, self._id, self._model = backend, os.urandom(8).hex(), ""
        self._messages: list[Prompt | Reply] = []
        self._tasks: list[str] = []
        self._toolbox: tuple[Cancel, Toolbox] | None = None

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        model, toolbox = self._backend.model_for(turn.debug), self._toolbox_for(turn)
        tools = {tool.name: tool for tool in self._tools(turn, toolbox)}
        self._begin(turn, model)
        progress, loop = (
            TurnInProgress(turn, self.workplace, emit),
            ToolLoop(self.workplace.files, turn, emit, tools, self._messages),
        )
        problem = self._run(loop, progress, [tool for name, tool in tools.items() if name not in TEXT_EDITS])
        last = next((spent.usage for spent in reversed(progress.requests) if spent.usage), Usage())
        self.outlives_run = self._backend.keeps_history and last.input_tokens < _LONGEST_HISTORY
        # The summary is left out where it would repeat the text, or bury the JSON that closes it.
        text_suffices = loop.summary in loop.text or closing_json(loop.text)
        output, total = loop.text if text_suffices else f"{loop.text}\n\n{loop.summary}", progress.total()
        return TurnOutcome(
            output.strip(),
            error=problem.message if problem else None,
            error_code=problem.code if problem else "failed",
            cost=total.cost,
            usage=total.usage,
            steps=loop.steps,
            model=model,
            auth=self._backend.readiness().auth,
            resume=self._id,
            summary=None if loop.summary.startswith(("{", "```")) else loop.summary.partition("\n")[0],
            structured=closing_json(output),
            files_changed=toolbox.editor.take_changed(),
        )

    def _begin(self, turn: Turn, model: str) -> None:
        remembers = turn.resume == self._id
        self._tasks = [*self._tasks, sendable(turn.prompt)] if remembers else [sendable(turn.prompt_with_history)]
        if remembers and model == self._model:
            add_words(self._messages, self._tasks[-1])
        else:  # One model refuses the signed thinking of another.
            self._messages = [Prompt("\n\n".join(self._tasks))]
        self._model = model

    def _run(self, loop: ToolLoop, progress: TurnInProgress, offered: list[Tool]) -> Problem | None:
        if progress.turn.read_only:
            request = ModelRequest(self._model, instructions.ASK, offered, self._messages, read_only=True)
        else:
            request = ModelRequest(self._model, instructions.EDIT, [*offered, SUBMIT], self._messages)
        backend = self._backend
        try:
            loop.run(lambda: backend.answer(request, progress), backend.option("max_turns", backend.default_max_turns))
        except Stopped:
            raise
        except PatchbayError as error:
            return error.problem
        return None

    def _toolbox_for(self, turn: Turn) -> Toolbox:
        """One for all the turns of a run, so that the selection stays in step through a repair."""
        if self._toolbox is None or self._toolbox[0] is not turn.cancel:
            files, allowed = self.workplace.files, self.workplace.tools.allowed_commands
            toolbox = Toolbox(files, OutputLimits(), turn.cancel, selection=turn.selection, allowed_commands=allowed)
            self._toolbox = turn.cancel, toolbox
        return self._toolbox[1]

    def _tools(self, turn: Turn, toolbox: Toolbox) -> Iterator[Tool]:
        place = self.workplace
        yield from (toolbox.tools[name] for name in (READING if turn.read_only else (*READING, *WRITING, *TEXT_EDITS)))
        if CommandPolicy(place.tools, place.files, "patchbay", turn.read_only).for_any_command().kind == "allow":
            yield toolbox.tools["run_shell"]
        if turn.run_check:
            about = "Run the project's check on the files as they are now."
            yield Tool("run_tests", about, parameters(), partial(_checked, turn.run_check))
        yield from place.teamwork.tools


def _checked(run_check: Callable[[], tuple[bool, str]]) -> str:
    passed, output = run_check()
    if not passed:
        raise PatchbayError(f"The check failed.\n{OutputLimits().tail(output)}")
    return f"The check passed.\n{OutputLimits(lines=20).tail(output)}"
