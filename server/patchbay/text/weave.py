"""Every line that a file has had, in one order, so that a line stays itself from version to version."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from patchbay.text.diff import diff_lines
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, line_by_line, pieces


@dataclass(eq=False, slots=True)
class Line:
    text: str


class Swap(NamedTuple):
    """One edit between two versions. `beside` are the lines that it stands between."""

    removed: Sequence[Line]
    added: Sequence[Line]
    beside: Sequence[Line] = ()


class Weave:
    def __init__(self) -> None:
        self._lines: list[Line] = []

    def follow(self, base: Sequence[Line], text: Sequence[str]) -> tuple[list[Line], list[Swap]]:
        """Take in a version that was made from `base`. A line that comes back to its old place is the old line."""
        old, place = [line.text for line in base], {line: index for index, line in enumerate(self._lines)}
        inserted: dict[int, list[Line]] = {}
        version: list[Line] = []
        swaps, done, cursor = [], 0, 0
        for piece in (part for whole in pieces(old, text) for part in line_by_line(old, whole)):
            removed = base[piece.start : piece.end]
            low = max(cursor, place[base[piece.start - 1]] + 1 if piece.start else 0)
            high = place[base[piece.end]] if piece.end < len(base) else len(self._lines)
            leaving = set(removed)
            returning = _matches([line for line in self._lines[low:high] if line not in leaving], piece.lines)
            added, cursor = [], low
            for index, new in enumerate(piece.lines):
                if index in returning:
                    added.append(returning.pop(index))
                    cursor = place[added[-1]] + 1
                    continue
                # Right after what it replaces, but before the next line that returns.
                limit = place[next(iter(returning.values()))] if returning else high
                cursor = max(cursor, min(place[removed[-1]] + 1 if removed else low, limit))
                added.append(Line(new))
                inserted.setdefault(cursor, []).append(added[-1])
            version += [*base[done : piece.start], *added]
            swaps.append(Swap(removed, added, [*base[piece.start - 1 : piece.start], *base[piece.end : piece.end + 1]]))
            done = piece.end
        self._lines = [
            *(line for index, next_line in enumerate(self._lines) for line in (*inserted.get(index, ()), next_line)),
            *inserted.get(len(self._lines), ()),
        ]
        return [*version, *base[done:]], swaps

    def text(self, version: Collection[Line]) -> list[str]:
        return [line.text for line in self._lines if line in version]

    def reconciled(self, version: Collection[Line], model: Collection[Line]) -> set[Line]:
        """`version`, with the model's lines wherever the two read the same between lines that cannot be mistaken."""
        counts = Counter(line.text for line in self._lines)
        found: set[Line] = set()
        stretch: list[Line] = []
        for line in (*self._lines, None):
            if line is not None:
                stretch.append(line)
            if line is None or (line in version and line in model and counts[line.text] == 1):
                own, other = ([one for one in stretch if one in side] for side in (version, model))
                found.update(other if [to_lf(one.text) for one in own] == [to_lf(one.text) for one in other] else own)
                stretch = []
        return found

    def swaps(self, a: Collection[Line], b: Collection[Line]) -> Iterator[Swap]:
        """The edits from one version to another."""
        removed: list[Line] = []
        added: list[Line] = []
        for line in (*self._lines, None):
            if line is not None and (line in a) != (line in b):
                (removed if line in a else added).append(line)
            elif (removed or added) and (line is None or line in a):
                whole = Piece(0, len(removed), [one.text for one in added])
                parts = list(line_by_line([one.text for one in removed], whole))
                one_for_one = (Swap([old], [new]) for old, new in zip(removed, added, strict=True))
                yield from one_for_one if len(parts) > 1 else [Swap(removed, added)]
                removed, added = [], []


def _matches(known: Sequence[Line], text: Sequence[str]) -> dict[int, Line]:
    """For each index into `text` whose line is among the known ones, in their order: that line."""
    found: dict[int, Line] = {}
    a = b = 0
    for edit in diff_lines([line.text for line in known], text) if known else ():
        found |= dict(zip(range(b, edit.b1), known[a : edit.a1], strict=True))
        a, b = edit.a2, edit.b2
    return found | dict(zip(range(b, len(text)), known[a:], strict=False))
