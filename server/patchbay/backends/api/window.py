"""Keeping requests within the model's context window: by shortening a prompt, and by summarising a history."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from patchbay.backends.api import instructions
from patchbay.backends.api.failure import RequestRefused
from patchbay.backends.api.messages import ModelHistory, ModelRequest, Prompt, Reply, sendable
from patchbay.backends.api.model import ModelBackend, TurnInProgress
from patchbay.backends.interface import Emit, Said, UsedTool, Warned
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.debris import FENCE
from patchbay.workspace.base import text_in

# Fitting a prompt to the window, and noticing when a server has cut one. Only a turn's background is shortened: the
# file, attachments, instructions and retold turns. The task and the selection are not part of that.

TOKEN_LENGTH = 3  # Characters. Prose has about four, and code fewer.
_LEFT_OUT = "[... text omitted for brevity ...]\n"  # An edit that repeats this is refused, like any placeholder.
_SHORTEST = 200  # Characters. Less of a passage says nothing.
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(r"\s+|(.)\1+")  # However long, it may be one token.
_PIECE = re.compile(r"[^\W_]{1,6}|_|([^\w\s])\1*")
_LONGEST_TOKENS = 6  # Characters, on average and with room to spare.


class PromptFit:
    """Shortens one turn's prompt, which is the last message in the history."""

    def __init__(self, history: ModelHistory, progress: TurnInProgress, model: str) -> None:
        self._history, self._progress, self._model = history, progress, model
        prompt = history.messages[-1].text
        whole = {name: sendable(text) for name, text in progress.turn.background.items()}
        self._whole = {name: text for name, text in whole.items() if text and text in prompt}
        self._shown = dict(self._whole)
        self.essential_length = len(prompt) - _length(self._whole)
        self._told: set[str] = set()
        self._has_told_of_cut = False

    def shorten_to(self, length: int) -> None:
        """`length` is in characters, and is for the whole prompt."""
        self._share_out(length - self.essential_length)

    def shorten_more(self) -> bool:
        """Whether it has become shorter."""
        before = _length(self._shown)
        self._share_out(before // 3)
        return _length(self._shown) < before

    def warn_if_cut(self, request: ModelRequest, reply: Reply) -> None:
        traits = self._progress.traits
        if traits.may_be_cut and not self._has_told_of_cut and _was_cut(request, reply):
            self._has_told_of_cut = True
            told = f"The server seems to have cut the prompt to the context window of {self._model}, so the model"
            self._progress.emit(Warned(f"{told} may have missed the task or the file. {traits.remedy}"))

    def _share_out(self, room: int) -> None:
        """Short passages stay whole, and the long ones get equal shares of the rest."""
        lengths = [len(text) for text in self._whole.values()]
        if sum(lengths) <= max(room, 0):
            return
        share = bisect_right(range(max(lengths)), room, key=lambda most: sum(min(each, most) for each in lengths)) - 1
        focus, progress = self._focus(), self._progress
        for name, whole in self._whole.items():
            if len(shorter := _cut(whole, max(share, _SHORTEST), focus)) < len(shown := self._shown[name]):
                self._history.replace_words(shown, shorter)
                progress.turn = replace(progress.turn, lasting=sendable(progress.turn.lasting).replace(shown, shorter))
                self._shown[name] = shorter
        if names := [name for name in self._whole if self._shown[name] != self._whole[name] and name not in self._told]:
            self._told.update(names)
            told = f"The prompt did not fit the context window of {self._model}, so it has only a part of the "
            progress.emit(Warned(f"{told}{', the '.join(names)}. {progress.traits.remedy}".strip()))

    def _focus(self) -> str:
        """The lines at which the selection starts, or the cursor stands."""
        selection, files = self._progress.turn.selection, self._progress.workplace.files
        decoded = selection and text_in(files, selection.path, files.read(selection.path))
        if not (selection and decoded):
            return ""
        return to_lf("".join(split_lines(decoded.text)[selection.start[0] :][:5])).strip()


def _length(passages: Mapping[str, str]) -> int:
    return sum(map(len, passages.values()))


def _cut(passage: str, length: int, focus: str) -> str:
    """The passage at that length. Its caption and fences stay, with the text around `focus` or else both ends."""
    lines = split_lines(passage)
    is_fenced = len(lines) > 2 and FENCE.fullmatch(lines[1].rstrip()) and lines[1].strip() == lines[-1].strip()
    head, tail = ("".join(lines[:2]), lines[-1]) if is_fenced else ("", "")
    body = passage[len(head) : len(passage) - len(tail)]
    room = max(length - len(head + tail) - 2 * len(_LEFT_OUT), 0)
    if len(passage) <= length:
        return passage
    if focus and (at := body.find(focus)) >= 0:
        start = max(0, min(at - room // 3, len(body) - room))
        kept = _whole_lines(body, start, start + room)
        return f"{head}{_LEFT_OUT * (start > 0)}{kept}{_LEFT_OUT * (start + room < len(body))}{tail}"
    opening, ending = _whole_lines(body, 0, room // 2), _whole_lines(body, len(body) - room // 2, len(body))
    return f"{head}{opening}{_LEFT_OUT}{ending}{tail}"


def _whole_lines(text: str, start: int, end: int) -> str:
    """The complete lines between two offsets or, where a long line fills most of that, just the text."""
    first = text.find("\n", start - 1) + 1 if start else 0
    lines = text[first : end if end >= len(text) else text.rfind("\n", 0, end) + 1] if first >= start else ""
    return lines if len(lines) > (end - start) // 2 else f"{text[start:end].rstrip()}\n"


def _was_cut(request: ModelRequest, reply: Reply) -> bool:
    """Whether the server counted fewer tokens than any tokenizer could make of the request's words."""
    if not reply.usage:
        return False
    results = [result.text for each in request.messages if isinstance(each, Prompt) for result in each.results]
    text = "\n".join([request.instructions, *(message.text for message in request.messages), *results])
    counted = reply.usage.input_tokens
    if counted * 2 > len(text):
        return False
    fewest = max(len(_WORD.findall(text)), len(_RUN.sub(" ", text)) // _LONGEST_TOKENS)
    # A count that is just the size of a usual window is suspect much sooner.
    fills_a_window = counted >= 2000 and min(counted % 2048, -counted % 2048) <= 1
    return counted < fewest * 0.9 or (fills_a_window and counted < len(_PIECE.findall(text)) * 0.75)


# Replacing a long history by the model's own summary of it.
#
#     before   prompt, reply, results, ..., the newest prompt, reply, results
#     after    one prompt: the instructions and the plan, the summary, the newest prompt
#
# The model is shown the history as plain text, cut to size, so the request for a summary fits where the history no
# longer does, and holds no signature, call or image that a service could refuse.

_FULL = 0.8  # Of the window. The rest is for the reply, and for the error of our estimate.
_WORTH_FREEING = 0.1  # Of the window.
_MOST_IN_A_TURN = 5
_IMAGE_TOKENS = 1600
_LONGEST_TRANSCRIPT = 400_000  # Characters, as are the next two. This bounds what a summary costs.
_SHORTEST_TRANSCRIPT = 2000
_LONGEST_TOOL_TEXT = 2000


class Compaction:
    """It serves one turn, and cannot loop: between two compactions lies a reply, and a turn has only a few."""

    def __init__(self, backend: ModelBackend, model: str, history: ModelHistory, progress: TurnInProgress) -> None:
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
        """The tokens that no summary can free. After a compaction the service has counted them, tools included."""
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
        request = ModelRequest(self._model, instructions.SUMMARISE, (), [Prompt(sendable(text))])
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
    """Keep its start, which sets the task, and more of its end."""
    return text if len(text) <= length else f"{text[: length // 3]}\n[...]\n{text[len(text) - length * 2 // 3 :]}"
