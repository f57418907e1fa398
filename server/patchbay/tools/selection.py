"""The user's selection, kept in step with the edits that are made around it."""

from __future__ import annotations

from bisect import bisect_right

from rapidfuzz.distance import Postfix, Prefix

from patchbay.records import Selection
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines
from patchbay.text.models.matching import Replacement, Span, line_starts


class SelectedSpan:
    """All text here has LF line ends."""

    def __init__(self, selection: Selection, text: str) -> None:
        starts = line_starts(split_lines(text))

        def offset(line: int, column: int) -> int:
            return min(starts[line] + column, starts[line + 1]) if line + 1 < len(starts) else len(text)

        self._text = text
        self._span = Span(offset(*selection.start), offset(*selection.end))

    def within(self, text: str) -> Span:
        """Where it is now. The file may have been rewritten, by a tool or a command."""
        if text != self._text:
            old, new = split_lines(self._text), split_lines(text)
            old_starts, new_starts = line_starts(old), line_starts(new)
            edits = diff_lines(old, new)
            reached = bisect_right(edits, self._span.end, key=lambda edit: old_starts[edit.a1])
            for a1, a2, b1, b2 in reversed(edits[:reached]):
                self._move(Span(old_starts[a1], old_starts[a2]), new_starts[b2] - new_starts[b1])
            self._text = text
        return self._span

    def follow(self, replacement: Replacement, text: str) -> None:
        """Take note of the edit that gave `text`. That is surer than a diff, among lines that repeat."""
        (start, end), new = replacement
        old = self._text[start:end]
        head = 0 if new.endswith(old) else Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        self._move(Span(start + head, end - tail), len(new) - head - tail)
        self._text = text

    def _move(self, changed: Span, length: int) -> None:
        start, end = self._span
        growth = length - (changed.end - changed.start)
        if changed.end <= start:
            self._span = Span(start + growth, end + growth)
        elif changed.start < end:
            self._span = Span(min(start, changed.start), max(end, changed.end) + growth)
