"""All that a model has been told and has answered, kept in a form that its service takes back."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace

from patchbay.backends.api.messages import Prompt, Reply, ToolResult, sendable
from patchbay.backends.interface import AttachedImage


class ModelHistory:
    """The two sides take turns, and ours has the first and the last. No call is ever in it without its result."""

    def __init__(self) -> None:
        self.id = os.urandom(8).hex()
        self.newest_requests: list[str] = []  # What the present run has asked for, steering included.
        self.is_compacted = False
        self._exchanges: list[tuple[Prompt, Reply]] = []
        self._unanswered = Prompt()

    @property
    def messages(self) -> list[Prompt | Reply]:
        return [*(message for exchange in self._exchanges for message in exchange), self._unanswered]

    @property
    def images(self) -> list[AttachedImage]:
        return [image for message in self.messages if isinstance(message, Prompt) for image in message.images]

    def messages_for(self, reasoning_scope: Hashable) -> list[Prompt | Reply]:
        """Of a reply from another scope only the words and calls go back, as its reasoning would be refused."""
        return [
            replace(message, native=[])
            if isinstance(message, Reply) and message.reasoning_scope != reasoning_scope
            else message
            for message in self.messages
        ]

    def add_words(self, text: str, images: Sequence[AttachedImage] = ()) -> None:
        """They join our last turn: some servers refuse two turns in a row from one side."""
        self._unanswered = _with_words(self._unanswered, sendable(text), [*self._unanswered.images, *images])

    def add_reply(self, reply: Reply, results: Sequence[ToolResult]) -> None:
        self._exchanges.append((self._unanswered, reply))
        as_text = "\n\n".join(result.marked for result in results)
        self._unanswered = Prompt(as_text) if reply.is_written else Prompt(results=results)

    def compact_to(self, text: str, images: Sequence[AttachedImage]) -> None:
        self._exchanges, self._unanswered, self.is_compacted = [], Prompt(sendable(text), images=images), True

    def replace_words(self, old: str, new: str) -> None:
        """In all that our side has said."""

        def mended(prompt: Prompt) -> Prompt:
            return replace(prompt, text=prompt.text.replace(old, new))

        self._exchanges = [(mended(prompt), reply) for prompt, reply in self._exchanges]
        self._unanswered = mended(self._unanswered)
        self.newest_requests = [sendable(request).replace(old, new) for request in self.newest_requests]

    def drop_reasoning(self) -> bool:
        """Whether there was any to drop."""
        signed = [reply for _, reply in self._exchanges if any(reply.native)]
        for reply in signed:
            reply.native = []
        return bool(signed)

    def drop_images(self, refused: Sequence[AttachedImage]) -> None:
        def without_them(prompt: Prompt) -> Prompt:
            notes = [f"[The image {each.name} could not be sent.]" for each in prompt.images if each in refused]
            kept = [image for image in prompt.images if image not in refused]
            return _with_words(prompt, sendable("\n".join(notes)), kept)

        self._exchanges = [(without_them(prompt), reply) for prompt, reply in self._exchanges]
        self._unanswered = without_them(self._unanswered)
        self.drop_reasoning()  # A signature may cover all that came before it.


def _with_words(prompt: Prompt, text: str, images: Sequence[AttachedImage]) -> Prompt:
    return replace(prompt, text="\n\n".join(filter(None, [prompt.text, text])), images=images)
