"""Getting the model's next reply to a history, and mending the history when the service refuses it."""

from __future__ import annotations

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
from patchbay.backends.interface import Logged, Warned
from patchbay.errors import PatchbayError
from patchbay.tools.tool import Tool

if TYPE_CHECKING:
    from patchbay.backends.api.agent import LoopBackend

_TOO_LONG = "Shorten the prompt or attach less, or choose a model with a larger context window."


class ModelAsker:
    """For one turn. Each recovery takes something out of the request, so they come to an end."""

    def __init__(
        self,
        backend: LoopBackend,
        history: ModelHistory,
        progress: TurnInProgress,
        tools: Sequence[Tool],
        mcp: McpOffer,
    ) -> None:
        self._backend, self._history, self._progress, self._tools, self._mcp = backend, history, progress, tools, mcp
        self._turn = progress.turn
        self.model = backend.model_for(self._turn.debug)
        self.compaction = Compaction(backend, self.model, history, progress)

    def next_reply(self) -> Reply:
        self.compaction.before_request()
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
        return replace(request, messages=self._history.messages_for(self._backend.reasoning_scope(request)))

    def _bare_request(self) -> ModelRequest:
        read_only, mcp_tools = self._turn.read_only, self._mcp.tools()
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
            if self.compaction.after_overflow():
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
