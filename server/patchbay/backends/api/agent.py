"""The backends that work through our own tool loop, and their agent, which keeps the history from turn to turn."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from patchbay.backends.api import instructions
from patchbay.backends.api.caching import put_aside, take_back
from patchbay.backends.api.failure import RequestRefused
from patchbay.backends.api.loop import SUBMIT, ReplyBlocked, ToolLoop, tools_of_turn
from patchbay.backends.api.mcp.offer import McpOffer, McpServers
from patchbay.backends.api.messages import ModelHistory, ModelRequest, Reply
from patchbay.backends.api.model import ModelBackend, ModelTraits, TurnInProgress
from patchbay.backends.api.window import TOKEN_LENGTH, Compaction, PromptFit
from patchbay.backends.api.written import TextReader, rewrite_prompt
from patchbay.backends.interface import (
    Emit,
    LiveAgent,
    Logged,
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
from patchbay.tools.tool import OutputLimits, Tool
from patchbay.tools.toolbox import TEXT_EDITS, Toolbox

_COMPACT = "compact"
_REWRITE_TURNS = 3  # A small model that has failed so often does not recover.


class LoopBackend(ModelBackend):
    needs_folder = False
    starts_in_users_folder = True
    takes_images = True
    takes_mcp_servers = True
    names_causes = True
    default_max_turns: ClassVar[int] = 40
    keeps_history: ClassVar[bool] = True  # From one run to the next.

    def open(self, workplace: Workplace) -> LiveAgent:
        return LoopAgent(workplace, self)


class LoopAgent(LiveAgent):
    def __init__(self, workplace: Workplace, backend: LoopBackend) -> None:
        super().__init__(workplace)
        self.outlives_run = backend.keeps_history
        self._backend, self._history, self._mcp_servers = backend, ModelHistory(), McpServers(workplace)
        self._run_id, self._may_go_on = "", False
        self._toolbox: tuple[Cancel, Toolbox] | None = None

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        backend, traits = self._backend, self._backend.traits(self._backend.model_for(turn.debug), turn.cancel)
        if traits.notice:
            emit(Warned(traits.notice))
            traits.notice = ""
        progress = TurnInProgress(turn, self.workplace, emit, traits)
        if backend.keeps_history:
            emit(OfferedCommands([_COMPACT]))
        if turn.resume not in (None, self._history.id):
            self._history = take_back(str(turn.resume)) or self._history
        self._may_go_on = turn.may_go_on and backend.keeps_history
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
        if self._may_go_on and len(self._history.messages) > 1:
            put_aside(self._history)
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
        offered = [*(tool for tool in own if tool.name not in TEXT_EDITS), SUBMIT]
        mcp = self._mcp_servers.offer(backend.model_for(turn.debug), permissions, emit)
        asker = ModelAsker(backend, self._history, progress, offered, mcp, wants_rewrite)
        loop = ToolLoop(self.workplace.files, turn, emit, lambda: [*own, *mcp.tools()], self._history)
        outcome = self._going_on()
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
        history.add_words(*turn.told(remembers))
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
        """One toolbox serves all the turns of a run, so that the selection stays in step through a repair."""
        if self._toolbox is None or self._toolbox[0] is not turn.cancel:
            files, allowed = self.workplace.files, self.workplace.tools.allowed_commands
            # One result takes at most about a third of a small window.
            limits = OutputLimits(bytes=min(OutputLimits.bytes, traits.window or OutputLimits.bytes))
            toolbox = Toolbox(
                files,
                limits,
                turn.cancel,
                selection=turn.selection,
                allowed_commands=allowed,
                start=self.workplace.start,
            )
            self._toolbox = turn.cancel, toolbox
        return self._toolbox[1]


# Getting the model's next reply to a history, and mending the history when the service refuses it.

_TOO_LONG = "Shorten the prompt or attach less, or choose a model with a larger context window."
_PROMPTS_SHARE = 0.6  # Of the window. The rest is for the reply, and for what the tools return.
_SPARE_TOKENS = 1024  # Of a rewrite: for new code, and for words around it.


class ModelAsker:
    """It serves one turn. Each recovery takes something out of the request, so the recoveries come to an end."""

    def __init__(
        self,
        backend: ModelBackend,
        history: ModelHistory,
        progress: TurnInProgress,
        tools: Sequence[Tool],
        mcp: McpOffer,
        wants_rewrite: bool,
    ) -> None:
        self._backend, self._history, self._progress, self._tools, self._mcp = backend, history, progress, tools, mcp
        self._turn = progress.turn
        self.model = backend.model_for(self._turn.debug)
        self.compaction = Compaction(backend, self.model, history, progress)
        self._wants_rewrite, self._gets_tools = wants_rewrite, progress.traits.gets_tools
        self._fit, self._reader = PromptFit(history, progress, self.model), TextReader(progress)
        self._last_request: ModelRequest | None = None

    def next_reply(self) -> Reply:
        if self._last_request is None:
            self._fit_prompt()
        self._mcp.follow_changes()
        self.compaction.before_request()
        reply = self._accepted_reply()
        if self._last_request:
            self._fit.warn_if_cut(self._last_request, reply)
        self._reader.fill_in(reply, [*self._tools, *self._mcp.tools()], asked_for_rewrite=self._wants_rewrite)
        return reply

    def _fit_prompt(self) -> None:
        if not (window := self.compaction.window):
            return
        request, traits = self._bare_request(), self._progress.traits
        tools = sum(len(tool.description) + len(json.dumps(tool.parameters)) for tool in request.tools)
        fixed = len(request.instructions) + tools
        # Such a server might drop the task without a word. Four characters a token is the best case.
        if traits.window and self._fit.essential_length + fixed > window * (TOKEN_LENGTH + 1):
            told = f"The task with its selection is too long for the {window:,} tokens in the context window of"
            raise PatchbayError(f"{told} {self.model}. Select less. {traits.remedy}")
        self._fit.shorten_to(int(window * _PROMPTS_SHARE * TOKEN_LENGTH) - fixed)

    def _accepted_reply(self) -> Reply:
        while True:
            try:
                reply = self._backend.answer(self._steered_request, self._progress)
            except RequestRefused as refusal:
                self._recover(refusal)
                continue
            reply.reasoning_scope = self._backend.reasoning_scope(self._bare_request())
            self._mcp.note_accepted()
            if reply.ending != "context_limit" or not self.compaction.after_overflow():
                return reply

    def _steered_request(self) -> ModelRequest:
        self._turn.cancel.check()
        # It goes straight into the history, which outlasts a failure, so there is never any to give back.
        for text in self._turn.user.take_steering():
            steering = instructions.STEERING.format(text=text)
            self._history.add_words(steering)
            self._history.newest_requests.append(steering)
        request = self._bare_request()
        messages = self._history.messages_for(self._backend.reasoning_scope(request))
        self._last_request = replace(request, messages=messages)
        return self._last_request

    def _bare_request(self) -> ModelRequest:
        if self._wants_rewrite:  # A small model may repeat itself until the window is full.
            most = 2 * len(self._history.messages[0].text) // TOKEN_LENGTH + _SPARE_TOKENS
            return ModelRequest(self.model, instructions.EDIT_BY_REWRITING, (), (), rewrite_tokens=most)
        # A review takes longer than five minutes. Work that nobody will reply to needs only the cheaper cache.
        lifetime = self._backend.option("cache", "1h" if self._turn.may_go_on else "5m")
        request = ModelRequest(self.model, instructions.WITHOUT_TOOLS, (), (), lifetime, self._history.id)
        if not self._gets_tools:
            return request
        words, mcp_tools = "\n\n".join([instructions.WITH_TOOLS, *self._mcp.instructions]), self._mcp.tools()
        return replace(request, instructions=words, tools=[*self._tools, *mcp_tools], has_mcp_tools=bool(mcp_tools))

    def _recover(self, refusal: RequestRefused) -> None:
        """Raises unless the next request will differ. A refusal that names nothing is put down to each in turn."""
        history = self._history
        if refusal.is_about_reasoning and history.drop_reasoning():
            self._progress.emit(Logged(f"Going on without the earlier reasoning: {refusal.reason}."))
            return
        if self._mcp.leave_out_named(refusal, self._bare_request().tools):
            return
        if refusal.is_about_length or (refusal.is_about_size and not history.images):
            if self.compaction.after_overflow() or self._fit.shorten_more():
                return
            raise PatchbayError(f"The request is too long for {self.model}: {refusal.reason}. {_TOO_LONG}")
        blames_images = history.images and (refusal.is_about_image or refusal.is_about_size)
        if not blames_images and self._mcp.try_without(refusal):
            return
        if not history.images:
            raise refusal
        self._drop_images(refusal)

    def _drop_images(self, refusal: RequestRefused) -> None:
        """The turn fails for want of its own images, but can do without those of earlier turns."""
        own = [image for image in self._turn.images if image in self._history.images]
        refused = own or self._history.images
        self._history.drop_images(refused)
        told = (
            f"{self.model} refused the request with {', '.join(image.name for image in refused)}: {refusal.reason}. "
            "The conversation goes on without that attachment."
        )
        if own:
            raise PatchbayError(f"{told} Ask again without it, or attach another image.")
        self._progress.emit(Warned(told))
