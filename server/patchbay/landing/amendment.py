"""A proposal with one file as the user wants it. Decided hunks keep their numbers, their places and their lines.

start   proposed          the user's text   amended
a       A   1, landed     A                 A   1, landed
b       B   2, rejected   b                 B   2, rejected: it is put back, and still does not land
c       C   3, pending    K                 K   3, pending
d       d                 D                 D   4, pending
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, count

from patchbay.errors import PatchbayError
from patchbay.landing.combine import text_of, with_reviewed_lines
from patchbay.landing.proposal import Part, Proposal, lines_of_both, parts_of
from patchbay.records import REGULAR, FileChange, FileState
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines
from patchbay.text.merge import Piece, apply_pieces, merge_lines


def amended(proposal: Proposal, file: int, text: str, decided: Collection[int]) -> Proposal:
    """`file` is an index of its changes. Raises PatchbayError if the text cannot be proposed."""
    change = proposal.changes[file]
    old = [part._replace(number=number) for number, part in proposal.numbered.items() if part.file == file]
    fixed = [part for part in old if part.number in decided]
    lines = split_lines(text.removeprefix("\ufeff"))
    if any(part.kind == "text" for part in fixed):
        change, new = _around_decided_hunks(change, lines, [part for part in fixed if part.kind == "text"])
        new = [*(part for part in old if part.kind == "mode"), *new]
    elif whole := [part for part in fixed if part.kind != "mode"]:
        raise _decided_already(change.path, whole[0])
    else:
        change = replace(change, after=_holding(lines, change))
        new = list(parts_of(file, change))

    fresh = count(max(proposal.numbered) + 1)
    parts = [part._replace(number=number) for number, part in proposal.numbered.items() if part.file != file]
    parts += _numbered(new, [part for part in old if part not in fixed or part.kind == "mode"], fresh)
    parts.sort(key=lambda part: part.file)
    if new:
        return Proposal([*proposal.changes[:file], change, *proposal.changes[file + 1 :]], parts)
    rest = [*proposal.changes[:file], *proposal.changes[file + 1 :]]
    return Proposal(rest, [part._replace(file=part.file - (part.file > file)) for part in parts])


def _holding(lines: Sequence[str], change: FileChange) -> FileState:
    """The file with those lines, in the encoding and with the line ends that it has."""
    model = change.after or change.before or FileState(b"", REGULAR)
    if text_of(model) is None:
        raise PatchbayError(f"{change.path} is not text, so it cannot be amended. Accept or reject it whole.")
    return with_reviewed_lines(model, lines, change.path, change.before)


def _around_decided_hunks(
    change: FileChange, wanted: Sequence[str], fixed: Sequence[Part]
) -> tuple[FileChange, list[Part]]:
    start, proposed = lines_of_both(change)
    pieces = [Piece(part.a1, part.a2, proposed[part.b1 : part.b2]) for part in fixed]
    merged = merge_lines(start, wanted, pieces)
    if merged.conflicts:
        raise _decided_already(change.path, fixed[min(merged.conflicts)])
    change = replace(change, after=_holding(merged.lines, change))

    # The pending hunks are what the new text has beyond the decided ones. `growth` turns their lines into the start's.
    growth = [0, *accumulate(len(piece.lines) - (piece.end - piece.start) for piece in pieces)]
    ends = [piece.end + grown for piece, grown in zip(pieces, growth[1:], strict=True)]
    pending: list[list[tuple[int, int, int]]] = [[] for _ in growth]  # For the stretch before each decided hunk.
    for edit in diff_lines(apply_pieces(start, pieces), lines_of_both(change)[1]):
        passed = bisect_right(ends, edit.a1)
        if passed < len(pieces) and edit.a2 - growth[passed] > pieces[passed].start:
            raise _decided_already(change.path, fixed[passed])
        pending[passed].append((edit.a1 - growth[passed], edit.a2 - growth[passed], edit.b2 - edit.b1))

    parts, shift = [], 0
    for stretch, after in zip(pending, [*fixed, None], strict=True):
        places = [(*place, 0) for place in stretch]
        places += [(after.a1, after.a2, after.b2 - after.b1, after.number)] if after else []
        for a1, a2, length, number in places:
            parts.append(Part(fixed[0].file, "text", a1, a2, a1 + shift, a1 + shift + length, number))
            shift += length - (a2 - a1)
    return change, parts


def _numbered(new: Sequence[Part], replaced: Sequence[Part], fresh: Iterator[int]) -> Iterator[Part]:
    """A hunk takes the number of the one that stood in its place."""
    left = list(reversed(replaced))
    for part in new:
        while left and not part.number and part.kind == "text" and left[-1].a2 < part.a1:
            left.pop()
        if part.number:
            yield part
        elif left and left[-1].kind == part.kind and left[-1].a1 <= part.a2:
            yield part._replace(number=left.pop().number)
        else:
            yield part._replace(number=next(fresh))


def _decided_already(path: str, part: Part) -> PatchbayError:
    return PatchbayError(
        f"Hunk {part.number} is decided already, and the amendment of {path} changes its lines. "
        "Leave those lines as they were, and change them in the file itself."
    )
