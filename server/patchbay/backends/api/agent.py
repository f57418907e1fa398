"""A backend that works through the tool loop: which tools it gets, and what it reports."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from patchbay.backends.api import instructions
from patchbay.backends.api.conversation import Prompt, Reply, Turn, sendable
from patchbay.backends.api.loop import SUBMIT, ToolLoop, add_words
from patchbay.backends.base import CodingAgentConfig, CodingAgentInterface, CodingResult
from patchbay.errors import PatchbayError, Stopped
from patchbay.records import Usage
from patchbay.text.structured import closing_json
from patchbay.tools.output import OutputLimits
from patchbay.tools.policy import CommandPolicy
from patchbay.tools.tool import Tool, parameters
from patchbay.tools.toolbox import READING, TEXT_EDITS, WRITING, Toolbox
from patchbay.workspace.base import Workspace


class LoopAgent(CodingAgentInterface):
    needs_folder = False
    default_max_turns: ClassVar[int] = 40

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self.usage = Usage()  # Of all calls so far.
        self._session = os.urandom(8).hex()
        self._messages: list[Prompt | Reply] = []
        self._tasks: list[str] = []
        self._model = ""
        self._toolbox: Toolbox | None = None
        self._spent: list[tuple[float | None, Usage | None]] = []

    @abstractmethod
    def answer(self, turn: Turn) -> Reply:
        """The model's next reply. Call `count` for whatever was paid for."""

    def initialize(self, workspace: str) -> None:
        super().initialize(workspace)
        self.cleanup()

    def cleanup(self) -> None:
        self._messages, self._tasks, self._toolbox = [], [], None

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        readiness, files, model = self.readiness(), self.files, self.model_for(debug_mode)
        if not readiness.available:
            return CodingResult(success=False, error=readiness.reason)
        # It outlives this call, so that the selection stays in step through a repair.
        self._toolbox = self._toolbox or self._new_toolbox(files)
        tools = {tool.name: tool for tool in self._tools(files, self._toolbox)}
        self._begin(prompt, model)
        loop = ToolLoop(files, self.context, tools, self._messages)
        error = self._run(loop, model, [tool for name, tool in tools.items() if name not in TEXT_EDITS])
        cost, usage = self._totals()
        # The summary is left out where it would repeat the text, or bury the JSON that closes it.
        text_suffices = loop.summary in loop.text or closing_json(loop.text)
        output = loop.text if text_suffices else f"{loop.text}\n\n{loop.summary}"
        metadata = {
            "model": model,
            "auth": readiness.auth,
            "session": self._session,
            "summary": "" if loop.summary.startswith(("{", "```")) else loop.summary.partition("\n")[0],
            "structured": closing_json(output),
        }
        return CodingResult(
            success=error is None,
            output=output.strip(),
            files_changed=self._toolbox.editor.take_changed(),
            error=error,
            cost=cost,
            metadata={key: value for key, value in metadata.items() if value},
            steps=loop.steps,
            usage=usage,
        )

    def count(self, cost: float | None, usage: Usage | None) -> None:
        self._spent.append((cost, usage))
        self._cumulative_cost += cost or 0.0
        self.usage += usage or Usage()
        self.context.spent(*self._totals())

    def _totals(self) -> tuple[float | None, Usage | None]:
        costs = [cost for cost, _ in self._spent if cost is not None]
        usages = [usage for _, usage in self._spent if usage]
        is_known = costs and len(costs) == len(self._spent)
        return sum(costs) if is_known else None, sum(usages, Usage()) if usages else None

    def _begin(self, prompt: str, model: str) -> None:
        if self.context.resume != self._session:
            self._messages, self._tasks = [], []
        self._tasks.append(sendable(prompt))
        if model == self._model:
            add_words(self._messages, self._tasks[-1])
        else:  # One model refuses the signed thinking of another.
            self._messages = [Prompt("\n\n".join(self._tasks))]
        self._model, self._spent = model, []

    def _run(self, loop: ToolLoop, model: str, offered: list[Tool]) -> str | None:
        """What went wrong, if anything."""
        if self.context.read_only:
            turn = Turn(model, instructions.ASK, offered, self._messages)
        else:
            turn = Turn(model, instructions.EDIT, [*offered, SUBMIT], self._messages)
        try:
            loop.run(lambda: self.answer(turn), self.config.agent_specific.get("max_turns", self.default_max_turns))
        except Stopped:
            raise
        except PatchbayError as error:
            return str(error)
        return None

    def _new_toolbox(self, files: Workspace) -> Toolbox:
        return Toolbox(
            files,
            OutputLimits(),
            self.context.cancel,
            selection=self.context.selection,
            allowed_commands=self.context.tools.allowed_commands,
        )

    def _tools(self, files: Workspace, toolbox: Toolbox) -> Iterator[Tool]:
        context = self.context
        yield from (toolbox.tools[name] for name in READING)
        if not context.read_only:
            yield from (toolbox.tools[name] for name in (*WRITING, *TEXT_EDITS))
        if CommandPolicy(context.tools, files, "patchbay", context.read_only).for_any_command().kind == "allow":
            yield toolbox.tools["run_shell"]
        if context.run_tests:
            yield Tool("run_tests", "Run the project's check on the files as they are now.", parameters(), self._check)
        yield from context.extra_tools

    def _check(self) -> str:
        assert self.context.run_tests
        passed, output = self.context.run_tests()
        if not passed:
            raise PatchbayError(f"The check failed.\n{OutputLimits().tail(output)}")
        return f"The check passed.\n{OutputLimits(lines=20).tail(output)}"
