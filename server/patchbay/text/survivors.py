"""Which lines of an earlier change are still in a file, and what the file would be without them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from patchbay.text.diff import diff_lines
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, apply_in_style, line_by_line, pieces


def without_change(before: Sequence[str], after: Sequence[str], now: Sequence[str], kept: Sequence[str]) -> list[str]:
    """`now` without what is left in it of the change from `before` to `after`, except the part that `kept` has too."""
    in_now, in_kept = _Trace(after, now), _Trace(after, kept)
    undo: list[Piece] = []
    for old, added in _steps(before, after):
        alive = [place for line in added if (place := in_now.places[line]) is not None]
        own = [place for line in added if (place := in_now.places[line]) is not None and in_kept.places[line] is None]
        # Blank lines that match by chance are not a change that survives.
        only_chance = len(alive) < len(added) and not any(now[place].strip() for place in own)
        if added and (not own or only_chance):
            continue
        put_back, still_kept = in_now.lines_near(added), in_kept.lines_near(added)
        partly_kept = not added or len(own) < len(alive)
        removed = [
            line for line in old if to_lf(line) not in put_back and (to_lf(line) in still_kept or not partly_kept)
        ]
        place = own[0] if own else in_now.gap(added.start)
        undo += [Piece(place, place, removed), *(Piece(line, line + 1, []) for line in own)]
    return apply_in_style(now, sorted(undo, key=lambda piece: piece[:2]))


def _steps(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[Sequence[str], range]]:
    """The lines that each part of the change removed, and the numbers in `after` of those that it added."""
    shift = 0
    for whole in pieces(before, after):
        for piece in line_by_line(before, whole):
            yield before[piece.start : piece.end], range(piece.start + shift, piece.start + shift + len(piece.lines))
            shift += len(piece.lines) - (piece.end - piece.start)


class _Trace:
    """Where the lines of `after` stand in another version."""

    def __init__(self, after: Sequence[str], other: Sequence[str]) -> None:
        self._other = other
        # In this direction the diff is the change's own, where `other` does not have the change.
        self._edits = diff_lines(other, after)
        self._ends = [edit.b2 for edit in self._edits]
        self.places: list[int | None] = []
        position = 0
        for edit in self._edits:
            self.places += [*range(position, edit.a1), *[None] * (edit.b2 - edit.b1)]
            position = edit.a2
        self.places += range(position, len(other))

    def lines_near(self, lines: range) -> set[str]:
        """What the other version has in place of, or next to, those lines."""
        found: set[str] = set()
        for index in range(bisect_left(self._ends, lines.start), len(self._edits)):
            edit = self._edits[index]
            if edit.b1 > lines.stop:
                break
            found.update(map(to_lf, self._other[edit.a1 : edit.a2]))
        return found

    def gap(self, line: int) -> int:
        """The place in the other version of the gap before that line."""
        index = bisect_left(self._ends, line)
        if index == len(self._edits):
            return line + len(self._other) - len(self.places)
        edit = self._edits[index]
        return min(edit.a1 + line - edit.b1, edit.a2)
