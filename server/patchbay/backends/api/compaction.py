"""Replacing a long history by the model's own summary of it.

    before   prompt, reply, results, ..., the newest prompt, reply, results
    after    one prompt: the instructions and the plan, the summary, the newest prompt

The model is shown the history as plain text, cut to size, so the request for a summary fits where the history no
longer does, and holds no signature, call or image that a service could refuse.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from patchbay.backends.api import instructions
from patchbay.backends.api.failure import RequestRefused
from patchbay.backends.api.history import ModelHistory
from patchbay.backends.api.messages import ModelRequest, Prompt, Reply, sendable
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.window import TOKEN_LENGTH
from patchbay.backends.interface import Emit, Said, UsedTool, Warned

if TYPE_CHECKING:
    from patchbay.backends.api.agent import LoopBackend

_FULL = 0.8  # Of the window. The rest is for the reply, and for the error of our estimate.
_WORTH_FREEING = 0.1  # Of the window.
_MOST_IN_A_TURN = 5
_IMAGE_TOKENS = 1600
_LONGEST_TRANSCRIPT = 400_000  # Characters, as are the next two. This bounds what a summary costs.
_SHORTEST_TRANSCRIPT = 2000
_LONGEST_TOOL_TEXT = 2000


class Compaction:
    """For one turn. It cannot loop: between two compactions lies a reply, and a turn has only a few."""

    def __init__(self, backend: LoopBackend, model: str, history: ModelHistory, progress: TurnInProgress) -> None:
        self._backend, self._model, self._history, self._progress = backend, model, history, progress
        # A server's own word comes before a table's, but the user's setting before both.
        self.window = backend.option("context_window") or progress.traits.window or backend.context_window(model)
        self.count = 0

    def before_request(self) -> None:
        if not self._can_help() or not (window := self.window):
            return
        tokens = _tokens(self._history.messages)
        if tokens > window * _FULL and tokens - self._unavoidable_tokens() > window * _WORTH_FREEING:
            self._compact_unasked()

    def after_overflow(self) -> bool:
        """Whether the request is now worth sending again."""
        if can_help := self._can_help():
            self._compact_unasked()
        return can_help

    def compact(self, focus: str = "") -> str:
        """Returns the summary."""
        history, turn = self._history, self._progress.turn
        self._progress.emit(UsedTool("Summarising the conversation"))
        summary = self._summary(focus)
        self.count += 1
        newest = "\n\n".join(history.newest_requests)
        parts = [
            "" if turn.lasting in newest else turn.lasting,
            instructions.AFTER_COMPACTION.format(summary=summary),
            newest and instructions.NEWEST_REQUEST.format(request=newest),
        ]
        history.compact_to("\n\n".join(filter(None, parts)), [each for each in turn.images if each in history.images])
        return summary

    def _compact_unasked(self) -> None:
        self.compact()
        told = f"The conversation filled the context window of {self._model}, so its earlier part was summarised."
        self._progress.emit(Warned(told))

    def _can_help(self) -> bool:
        first, *later = self._history.messages
        if later:
            return self.count < _MOST_IN_A_TURN
        return not self.count and len(first.text) > len("\n\n".join(self._history.newest_requests))

    def _unavoidable_tokens(self) -> int:
        """After a compaction the service has counted them, with the tools, which may be many."""
        messages = self._history.messages
        if self._history.is_compacted and len(messages) > 1:
            return _tokens(messages[:2])
        return sum(map(len, [self._progress.turn.lasting, *self._history.newest_requests])) // TOKEN_LENGTH

    def _summary(self, focus: str) -> str:
        transcript = "\n\n".join(_transcript(self._history.messages)).replace(self._progress.turn.lasting, "")
        window = self.window
        room = min(len(transcript), _LONGEST_TRANSCRIPT, window * TOKEN_LENGTH // 2 if window else len(transcript))
        while True:
            try:
                reply = self._ask(instructions.summary_request(_clipped(transcript, room), focus))
            except RequestRefused as refusal:
                if not (refusal.is_about_length or refusal.is_about_size) or room <= _SHORTEST_TRANSCRIPT:
                    raise
                room //= 3
                continue
            written = reply.text.strip() if reply.ending in ("complete", "token_limit") else ""
            # Where the model gives none, the two ends of the transcript are the best summary that there is.
            return _clipped(written or transcript, max(room // 4, _SHORTEST_TRANSCRIPT))

    def _ask(self, text: str) -> Reply:
        request = ModelRequest(self._model, instructions.SUMMARISE, (), [Prompt(sendable(text))], read_only=True)
        return self._backend.answer(lambda: request, replace(self._progress, emit=_unspoken(self._progress.emit)))


def _unspoken(emit: Emit) -> Emit:
    return lambda event: None if isinstance(event, Said) else emit(event)


def _tokens(messages: Sequence[Prompt | Reply]) -> int:
    """The service's last count and an estimate of what has come since. A server that truncates counts too few."""
    tokens = 0
    for message in messages:
        if isinstance(message, Prompt):
            length = len(message.text) + sum(len(result.text) for result in message.results)
            tokens += length // TOKEN_LENGTH + len(message.images) * _IMAGE_TOKENS
        elif message.usage and message.usage.input_tokens > tokens // 2:
            tokens = message.usage.input_tokens + message.usage.output_tokens
        else:
            tokens += (len(message.text) + sum(len(str(call.arguments)) for call in message.calls)) // TOKEN_LENGTH
    return tokens


def _transcript(messages: Sequence[Prompt | Reply]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, Prompt):
            yield from (f"Result: {_clipped(result.marked, _LONGEST_TOOL_TEXT)}" for result in message.results)
        if message.text:
            yield f"{'User' if isinstance(message, Prompt) else 'Agent'}: {message.text}"
        if isinstance(message, Reply) and not message.is_written:
            for call in message.calls:
                arguments = json.dumps(call.arguments, ensure_ascii=False)
                yield f"Agent calls {call.name}: {_clipped(arguments, _LONGEST_TOOL_TEXT)}"


def _clipped(text: str, length: int) -> str:
    """Its start, which sets the task, and more of its end."""
    return text if len(text) <= length else f"{text[: length // 3]}\n[...]\n{text[len(text) - length * 2 // 3 :]}"
