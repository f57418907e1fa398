"""Fitting a prompt to the model's context window, and noticing when a server has cut one.

Only a turn's background is shortened: the file, attachments, instructions and retold turns. The task and the selection
are not part of that.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace

from patchbay.backends.api.history import ModelHistory
from patchbay.backends.api.messages import ModelRequest, Prompt, Reply, sendable
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.interface import Warned
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.debris import FENCE
from patchbay.workspace.base import text_in

TOKEN_LENGTH = 3  # Characters. Prose has about four, and code fewer.
_LEFT_OUT = "[... text omitted for brevity ...]\n"  # An edit that repeats this is refused, like any placeholder.
_SHORTEST = 200  # Characters. Less of a passage says nothing.
_WORD = re.compile(r"[^\W_]+")
_RUN = re.compile(r"\s+|(.)\1+")  # However long, it may be one token.
_PIECE = re.compile(r"[^\W_]{1,6}|_|([^\w\s])\1*")
_LONGEST_TOKENS = 6  # Characters, on average and with room to spare.


class PromptFit:
    """For one turn, whose prompt is the last in the history."""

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
        """Characters, for the whole prompt."""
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
    """Its caption and fences stay, with the text around `focus`, or else with its two ends."""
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
    """Those between two offsets. Of a line that is longer than that, a part."""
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
