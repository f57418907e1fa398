"""A document's lines, and the one place where the negotiated position encoding is applied."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lsprotocol import types

from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_LF_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_LAST_END = re.compile(r"\r?\n\Z")

# A change as LSP gives it; without a range it replaces the whole text.
Change = tuple[types.Range | None, str]


@dataclass(frozen=True)
class Convention:
    """How an editor counts."""

    encoding: str = "utf-16"
    # LSP says that a lone CR ends a line. To some editors it is a letter, unless the file has no other line end.
    cr_ends_line: bool = True
    # Neovim holds lines, not text. It drops each CR that we send, and miscounts an edit that passes the last line end.
    # And to it an empty file is one empty line.
    holds_lines: bool = False

    def units(self, text: str) -> int:
        codec, width = _CODECS[self.encoding]
        return len(text.encode(codec, "surrogatepass")) // width

    def column(self, line: str, units: int) -> int:
        """The index of that position in a line. One inside a character means its start."""
        if line.isascii():
            return min(units, len(line))
        codec, width = _CODECS[self.encoding]
        whole = re.sub("[\ud800-\udfff]", "\ufffd", line).encode(codec)[: units * width]
        return len(whole.decode(codec, "ignore"))


class Text:
    """Kept as lines, so that a keystroke costs the same in a file of any size."""

    def __init__(self, text: str, convention: Convention) -> None:
        self._convention = convention
        self._whole: str | None = None
        self._replace_all(text)

    def __str__(self) -> str:
        if self._whole is None:
            self._whole = "".join(self.lines)
        return "" if self._convention.holds_lines and self._whole in ("\n", "\r\n") else self._whole

    def change(self, where: types.Range | None, new: str) -> None:
        if where is None:
            self._replace_all(new)
            return
        (first, start), (last, end) = sorted((self._point(where.start), self._point(where.end)))
        # The neighbours are split again too: an edit can make CRLF of a CR and an LF.
        low, high = max(first - 1, 0), last + 2
        head = "".join(self.lines[low:first]) + self._line(first)[:start]
        tail = self._line(last)[end:] + "".join(self.lines[last + 1 : high])
        self.lines[low:high] = self._split(head + new + tail)
        self._whole = None

    def offset(self, position: types.Position) -> int:
        line, column = self._point(position)
        return sum(map(len, self.lines[:line])) + column

    def between(self, where: types.Range) -> str:
        (first, start), (last, end) = sorted((self._point(where.start), self._point(where.end)))
        return ("".join(self.lines[first:last]) + self._line(last)[:end])[start:]

    def range_of(self, lines: range) -> types.Range:
        """Those lines, with their ends."""
        return types.Range(start=self._start_of(lines.start), end=self._start_of(lines.stop))

    def edits_to(self, target: str) -> list[types.TextEdit]:
        """The changed lines and no others. Whole lines mean the same in every encoding, and split no CRLF."""
        lines = self._split(target)
        found = diff_lines(self.lines, lines, exact=True)
        return [self._replacing(range(edit.a1, edit.a2), "".join(lines[edit.b1 : edit.b2])) for edit in found]

    def edited(self, edits: Sequence[types.TextEdit]) -> str:
        """What an editor would make of this text with those edits, which are in order."""
        return str(self.changed((edit.range, edit.new_text) for edit in reversed(edits)))

    def changed(self, changes: Iterable[Change]) -> Text:
        other = Text(str(self), self._convention)
        for where, new in changes:
            other.change(where, new)
        return other

    def _replacing(self, lines: range, new: str) -> types.TextEdit:
        where, replaces, is_tail = self.range_of(lines), lines and new, 0 < lines.start <= lines.stop == len(self.lines)
        if not (self._convention.holds_lines and (replaces or is_tail)):
            return types.TextEdit(range=where, new_text=new)
        # The last of the line ends stays where it is.
        body = _LAST_END.sub("", new)
        if replaces:
            start, end = where.start, self._end_of(lines[-1], before_cr=new.endswith("\r\n"))
        else:
            dos = all(line.endswith("\r\n") for line in self.lines if line.endswith("\n"))
            start, end = self._end_of(lines.start - 1, dos), self._end_of(lines.stop - 1, dos)
            body = ("\r\n" if dos else "\n") + body if new else ""
        return types.TextEdit(range=types.Range(start=start, end=end), new_text=body)

    def _end_of(self, line: int, before_cr: bool) -> types.Position:
        body = self.lines[line].removesuffix("\r\n" if before_cr else "").removesuffix("\n")
        return types.Position(line=line, character=self._convention.units(body))

    def _replace_all(self, text: str) -> None:
        text = text or ("\n" if self._convention.holds_lines else "")
        self._ends = "\r\n" if self._convention.cr_ends_line or ("\r" in text and "\n" not in text) else "\n"
        self.lines = self._split(text)
        self._whole = text

    def _split(self, text: str) -> list[str]:
        return split_lines(text) if "\r" in self._ends or "\r" not in text else _LF_LINE.findall(text)

    def _line(self, number: int) -> str:
        return self.lines[number] if number < len(self.lines) else ""

    def _last_line(self) -> int:
        """After a final line end there is one more, empty line."""
        return len(self.lines) - bool(self.lines and self.lines[-1][-1] not in self._ends)

    def _point(self, position: types.Position) -> tuple[int, int]:
        last = self._last_line()
        if position.line > last:
            return last, len(self._line(last))
        body = self._line(position.line).rstrip(self._ends)
        return position.line, self._convention.column(body, position.character)

    def _start_of(self, line: int) -> types.Position:
        last = self._last_line()
        if line > last:
            return types.Position(line=last, character=self._convention.units(self._line(last)))
        return types.Position(line=line, character=0)
