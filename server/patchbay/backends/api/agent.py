"""The backends that work through our own tool loop, and their agent, which keeps the history from turn to turn."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import ClassVar

from patchbay.backends.api.asking import ModelAsker
from patchbay.backends.api.compaction import Compaction
from patchbay.backends.api.failure import RequestRefused
from patchbay.backends.api.history import ModelHistory
from patchbay.backends.api.loop import SUBMIT, ReplyBlocked, ToolLoop
from patchbay.backends.api.mcp.offer import McpServers
from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.rewriting import rewrite_prompt
from patchbay.backends.api.traits import ModelTraits
from patchbay.backends.api.turn_tools import tools_of_turn
from patchbay.backends.interface import (
    Backend,
    Emit,
    LiveAgent,
    OfferedCommands,
    Remembered,
    Turn,
    TurnOutcome,
    Warned,
    Workplace,
)
from patchbay.backends.permissions import Permissions
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.cancel import Cancel
from patchbay.text.models.replies import closing_json
from patchbay.tools.output import OutputLimits
from patchbay.tools.toolbox import TEXT_EDITS, Toolbox

_COMPACT = "compact"
_REWRITE_TURNS = 3  # A small model that has failed so often does not recover.


class LoopBackend(Backend):
    needs_folder = False
    takes_images = True
    takes_mcp_servers = True
    names_causes = True
    default_max_turns: ClassVar[int] = 40
    keeps_history: ClassVar[bool] = True  # From one run to the next.

    @abstractmethod
    def answer(self, compose: Callable[[], ModelRequest], progress: TurnInProgress) -> Reply:
        """The model's next reply. Call `compose` for each attempt, and `progress.count` for whatever was paid for."""

    def context_window(self, model: str) -> int | None:
        """In tokens, if it is known."""
        return None

    def traits(self, model: str, cancel: Cancel) -> ModelTraits:
        """It may ask the model's server, but spends nothing."""
        return ModelTraits()

    def reasoning_scope(self, request: ModelRequest) -> Hashable:
        """A reply's signed reasoning goes back only in requests for which this is the same."""
        return request.model

    def open(self, workplace: Workplace) -> LiveAgent:
        return LoopAgent(workplace, self)


class LoopAgent(LiveAgent):
    def __init__(self, workplace: Workplace, backend: LoopBackend) -> None:
        super().__init__(workplace)
        self.outlives_run = backend.keeps_history
        self._backend, self._history, self._mcp_servers = backend, ModelHistory(), McpServers(workplace)
        self._run_id = ""
        self._toolbox: tuple[Cancel, Toolbox] | None = None

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        backend, traits = self._backend, self._backend.traits(self._backend.model_for(turn.debug), turn.cancel)
        if traits.notice:
            emit(Warned(traits.notice))
            traits.notice = ""
        progress = TurnInProgress(turn, self.workplace, emit, traits)
        if backend.keeps_history:
            emit(OfferedCommands([_COMPACT]))
        command, *focus = (turn.slash_command or "").split(maxsplit=1) or [""]
        compacts = backend.keeps_history and command == f"/{_COMPACT}"
        outcome = self._compact(progress, *focus) if compacts else self._work(progress)
        total = progress.total()
        return replace(
            outcome,
            cost=total.cost,
            usage=total.usage,
            model=backend.model_for(turn.debug),
            auth=backend.readiness().auth,
        )

    def close(self) -> None:
        self._mcp_servers.close()

    def _work(self, progress: TurnInProgress) -> TurnOutcome:
        turn, emit, backend = progress.turn, progress.emit, self._backend
        wants_rewrite = (
            progress.traits.edit_format == "rewrite" and bool(turn.task and turn.path) and not turn.read_only
        )
        if wants_rewrite:
            turn = replace(turn, prompt=rewrite_prompt(turn, self.workplace.files), retold="", resume=None)
        self._take_in(turn, emit)
        toolbox, permissions = self._toolbox_for(turn, progress.traits), Permissions(self.workplace, turn, "patchbay")
        own = list(tools_of_turn(toolbox, permissions))
        offered = [tool for tool in own if tool.name not in TEXT_EDITS] + ([] if turn.read_only else [SUBMIT])
        mcp = self._mcp_servers.offer(backend.model_for(turn.debug), permissions, emit)
        asker = ModelAsker(backend, self._history, progress, offered, mcp, wants_rewrite)
        tools = {tool.name: tool for tool in (*own, *mcp.tools())}
        loop, outcome = ToolLoop(self.workplace.files, turn, emit, tools, self._history), self._going_on()
        max_turns = _REWRITE_TURNS if wants_rewrite else backend.default_max_turns
        try:
            loop.run(asker.next_reply, backend.option("max_turns", max_turns))
        except PatchbayError as error:
            outcome = self._failed(error)
        # The summary is left out where it would repeat the text, or bury the JSON that closes it.
        text_suffices = loop.summary in loop.text or closing_json(loop.text)
        output = loop.text if text_suffices else f"{loop.text}\n\n{loop.summary}"
        return replace(
            outcome,
            output=output.strip(),
            steps=loop.steps + asker.compaction.count,
            summary=None if loop.summary.startswith(("{", "```")) else loop.summary.partition("\n")[0],
            structured=closing_json(output),
            files_changed=toolbox.editor.take_changed(),
        )

    def _compact(self, progress: TurnInProgress, focus: str = "") -> TurnOutcome:
        turn = progress.turn
        if turn.resume != self._history.id:
            if not turn.retold or turn.retold == turn.prompt:
                return TurnOutcome("There is nothing to summarise yet.")
            self._take_in(turn, progress.emit)
        self._history.newest_requests = []
        progress.emit(Remembered(self._history.id))
        compaction = Compaction(self._backend, self._backend.model_for(turn.debug), self._history, progress)
        try:
            summary = compaction.compact(focus)
        except PatchbayError as error:
            return self._failed(error)
        return replace(self._going_on(), output=f"The conversation goes on from this summary.\n\n{summary}", steps=1)

    def _take_in(self, turn: Turn, emit: Emit) -> None:
        if not (remembers := turn.resume == self._history.id):
            self._history = ModelHistory()
        history, is_repair = self._history, bool(turn.run_id) and turn.run_id == self._run_id
        history.add_words(turn.prompt if remembers else turn.prompt_with_history, turn.images)
        history.newest_requests = [*(history.newest_requests if is_repair else ()), turn.prompt]
        self._run_id = turn.run_id
        emit(Remembered(history.id))

    def _going_on(self) -> TurnOutcome:
        return TurnOutcome(resume=self._history.id)

    def _failed(self, error: PatchbayError) -> TurnOutcome:
        if isinstance(error, Stopped):
            raise error
        outcome = replace(self._going_on(), error=error.problem.message, error_code=error.problem.code)
        # Whatever the service objects to would be in every later request. The stored turns are a clean start.
        if isinstance(error, RequestRefused | ReplyBlocked):
            self._history = ModelHistory()
        return outcome

    def _toolbox_for(self, turn: Turn, traits: ModelTraits) -> Toolbox:
        """One for all the turns of a run, so that the selection stays in step through a repair."""
        if self._toolbox is None or self._toolbox[0] is not turn.cancel:
            files, allowed = self.workplace.files, self.workplace.tools.allowed_commands
            # One result takes at most about a third of a small window.
            limits = OutputLimits(bytes=min(OutputLimits.bytes, traits.window or OutputLimits.bytes))
            toolbox = Toolbox(files, limits, turn.cancel, selection=turn.selection, allowed_commands=allowed)
            self._toolbox = turn.cancel, toolbox
        return self._toolbox[1]
