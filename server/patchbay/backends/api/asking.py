"""Getting the model's next reply to a history, and mending the history when the service refuses it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from patchbay.backends.api import instructions
from patchbay.backends.api.compaction import Compaction
from patchbay.backends.api.failure import RequestRefused
from patchbay.backends.api.history import ModelHistory
from patchbay.backends.api.mcp.offer import McpOffer
from patchbay.backends.api.messages import ModelRequest, Reply
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.window import TOKEN_LENGTH, PromptFit
from patchbay.backends.api.written import TextReader
from patchbay.backends.interface import Logged, Warned
from patchbay.errors import PatchbayError
from patchbay.tools.tool import Tool

if TYPE_CHECKING:
    from patchbay.backends.api.agent import LoopBackend

_TOO_LONG = "Shorten the prompt or attach less, or choose a model with a larger context window."
_PROMPTS_SHARE = 0.6  # Of the window. The rest is for the reply, and for what the tools return.
_SPARE_TOKENS = 1024  # Of a rewrite: for new code, and for words around it.


class ModelAsker:
    """For one turn. Each recovery takes something out of the request, so they come to an end."""

    def __init__(
        self,
        backend: LoopBackend,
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
        read_only, mcp_tools = self._turn.read_only, self._mcp.tools()
        if self._wants_rewrite:  # A small model may repeat itself until the window is full.
            most = 2 * len(self._history.messages[0].text) // TOKEN_LENGTH + _SPARE_TOKENS
            return ModelRequest(self.model, instructions.EDIT_BY_REWRITING, (), (), rewrite_tokens=most)
        if not self._gets_tools:
            words = instructions.ASK_IN_TEXT if read_only else instructions.EDIT_IN_TEXT
            return ModelRequest(self.model, words, (), (), read_only)
        words = instructions.ASK if read_only else instructions.EDIT
        return ModelRequest(self.model, words, [*self._tools, *mcp_tools], (), read_only, bool(mcp_tools))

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
