"""Three-way merge, line by line. Only lines that both sides changed conflict."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from patchbay.text.diff import diff_lines, likeness
from patchbay.text.lines import has_mixed_ends, to_lf, usual_line_end, with_line_end


class Piece(NamedTuple):
    """`base[start:end]` becomes `lines`."""

    start: int
    end: int
    lines: Sequence[str]


@dataclass(frozen=True)
class Merged:
    """`lines` holds all that merged. `conflicts` and `made_already` are indexes into the other side's pieces."""

    lines: list[str]
    conflicts: frozenset[int]
    made_already: frozenset[int]


def pieces(base: Sequence[str], other: Sequence[str]) -> list[Piece]:
    return [Piece(edit.a1, edit.a2, other[edit.b1 : edit.b2]) for edit in diff_lines(base, other)]


def apply_pieces(base: Sequence[str], changes: Iterable[Piece]) -> list[str]:
    lines: list[str] = []
    position = 0
    for piece in changes:
        lines += base[position : piece.start]
        lines += piece.lines
        position = piece.end
    return [*lines, *base[position:]]


def merge_lines(base: Sequence[str], ours: Sequence[str], theirs: Sequence[Piece], keep_both: bool = False) -> Merged:
    """Put their pieces into our version. Our lines keep their ends; theirs take the kind that we use.

    With `keep_both`, what they insert where we also inserted comes after ours.
    """
    mine = _Changes(base, ours)
    moved: list[Piece] = []
    conflicts, made_already = set(), set(range(len(theirs)))
    for index, change in enumerate(theirs):
        for piece in line_by_line(base, change) if mine.meeting(change) else [change]:
            met = mine.meeting(piece)
            if met and _is_part_of(piece, met):
                continue
            made_already.discard(index)
            if not met or (keep_both and all(one.start == one.end for one in (piece, *met))):
                moved.append(mine.moved(piece))
            else:
                conflicts.add(index)
    return Merged(apply_in_style(ours, moved), frozenset(conflicts), frozenset(made_already))


def apply_in_style(base: Sequence[str], changes: Sequence[Piece]) -> list[str]:
    """Like `apply_pieces`, with the new lines ended as those of `base` are."""
    text = "".join(base)
    end = usual_line_end(text)
    if end in text and not has_mixed_ends(text):
        changes = [piece._replace(lines=[with_line_end(line, end) for line in piece.lines]) for piece in changes]
    lines = apply_pieces(base, changes)
    # One side's last line may lack an end, and no longer be the last.
    return [line if line[-1] in "\r\n" else line + end for line in lines[:-1]] + lines[-1:]


def line_by_line(base: Sequence[str], piece: Piece) -> Iterator[Piece]:
    """A piece for each line, where a piece only rewords its lines one for one; else the piece itself."""
    old = base[piece.start : piece.end]
    if len(old) < 2 or len(old) != len(piece.lines) or not all(map(_alike, old, piece.lines)):
        yield piece
        return
    for number, line in enumerate(piece.lines, piece.start):
        yield Piece(number, number + 1, [line])


def _alike(a: str, b: str) -> bool:
    return likeness(a, b) >= 0.5


def _is_part_of(piece: Piece, met: Sequence[Piece]) -> bool:
    """Whether our side has made this very change, perhaps with more beside it."""
    if met[0].start > piece.start or met[-1].end < piece.end:
        return False
    ours = [to_lf(line) for change in met for line in change.lines]
    theirs = [to_lf(line) for line in piece.lines]
    if not theirs:
        return not ours and len(met) == 1
    covered = sum(change.end - change.start for change in met) == met[-1].end - met[0].start
    return covered and "".join(["\n", *theirs]) in "".join(["\n", *ours])


class _Changes:
    """One side's changes to the base, for finding where the other side's belong."""

    def __init__(self, base: Sequence[str], version: Sequence[str]) -> None:
        self._pieces = [part for piece in pieces(base, version) for part in line_by_line(base, piece)]
        self._ends = [piece.end for piece in self._pieces]
        self._growth = [0, *accumulate(len(piece.lines) - (piece.end - piece.start) for piece in self._pieces)]

    def meeting(self, other: Piece) -> list[Piece]:
        met = []
        for index in range(bisect_left(self._ends, other.start), len(self._pieces)):
            piece = self._pieces[index]
            if piece.start > other.end:
                break
            # Two insertions at one place have no right order, so they meet too.
            same_gap = piece.start == piece.end == other.start == other.end
            if same_gap or (piece.start < other.end and other.start < piece.end):
                met.append(piece)
        return met

    def moved(self, other: Piece) -> Piece:
        """A piece that meets none of ours, with the line numbers of our version."""
        shift = self._growth[bisect_left(self._ends, other.start + 1)]
        return Piece(other.start + shift, other.end + shift, other.lines)


# --- The conflict markers that git leaves in a file.

_MARKER = re.compile(r"(<{7,}|>{7,}|\|{7,})(?:\s|$)|(={7})\s*$")


def has_marker(line: str) -> bool:
    return _MARKER.match(line) is not None


def conflicts_in(lines: Sequence[str]) -> list[range]:
    """The lines of each conflict, with its markers."""
    conflicts, start, is_divided = [], None, False
    for number, line in enumerate(lines):
        if line.startswith("<<<<<<<") and has_marker(line):
            start, is_divided = number, False
        elif line.startswith("======="):
            is_divided = True
        elif start is not None and is_divided and line.startswith(">>>>>>>") and has_marker(line):
            conflicts.append(range(start, number + 1))
            start = None
    return conflicts
