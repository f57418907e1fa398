"""The change that a run produced, as numbered hunks that can land one by one and be amended."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate, count, groupby
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.landing.combine import reviewed_lines, text_of, with_reviewed_lines
from patchbay.records import REGULAR, FileChange, FileState, Hunk, HunkKind
from patchbay.text.diff import Edit, diff_lines
from patchbay.text.layout import line_key
from patchbay.text.lines import split_lines
from patchbay.text.merge import Merged, Piece, apply_pieces, merge_lines
from patchbay.text.notebooks.cells import is_notebook
from patchbay.text.notebooks.notebook import changes_more_than_text, in_cells, notebook_in
from patchbay.text.patches import drawn_patch


class Part(NamedTuple):
    """A hunk's place. It is stored with the proposal, so that its number never depends on how we diff."""

    file: int
    kind: HunkKind
    a1: int = 0
    a2: int = 0
    b1: int = 0
    b2: int = 0
    number: int = 0  # Without one, a hunk is numbered by its position. An amendment may leave gaps.


@dataclass(frozen=True)
class Proposal:
    changes: Sequence[FileChange]
    parts: Sequence[Part]  # In the order of the files and their lines.

    @classmethod
    def of(cls, changes: Sequence[FileChange]) -> Proposal:
        return cls(changes, [part for file, change in enumerate(changes) for part in parts_of(file, change)])

    @cached_property
    def numbered(self) -> dict[int, Part]:
        return {part.number or position: part for position, part in enumerate(self.parts, 1)}

    def hunks(self) -> list[Hunk]:
        return [
            Hunk(number, self.changes[part.file].path, part.a1 + 1, *self._texts(part), kind=part.kind)
            for number, part in self.numbered.items()
        ]

    def select(self, ids: Collection[int], landed: Collection[int] = ()) -> list[FileChange]:
        """The change that those hunks make together, to the text that has the `landed` ones."""
        earlier, together, changes = self._by_file(landed), self._by_file({*ids, *landed}), []
        for file in self._by_file(ids):
            change = self._change(file, together[file])
            if done := file in earlier and self._change(file, earlier[file]):
                change = replace(
                    change, before=done.after, renamed_from=None if done.renamed_from else change.renamed_from
                )
            changes.append(change)
        return changes

    def without(self, ids: Collection[int]) -> Proposal:
        """The proposal less those hunks. The others keep their numbers."""
        if not ids:
            return self
        kept, parts = self.numbered.keys() - set(ids), []
        for file, numbers in enumerate(self.ids_by_file(kept)):
            growth = 0
            for number, part in ((number, self.numbered[number]) for number in numbers):
                start, length = (part.a1 + growth, part.b2 - part.b1) if part.kind == "text" else (0, 0)
                parts.append(part._replace(file=file, b1=start, b2=start + length, number=number))
                growth += length - (part.a2 - part.a1)
        return Proposal(self.select(kept), parts)

    def conflicting(
        self, ids: Collection[int], path: str, present: FileState | None, keep_both: bool = False
    ) -> set[int]:
        """The given hunks that are to blame for a conflict in that file."""
        in_file = [number for number in self._in_order(ids) if self.changes[self.numbered[number].file].path == path]
        text, merged = self._merged(in_file, present, keep_both)
        if merged is None:
            return set(in_file)
        return {text[index] for index in merged.conflicts} or set(() if keep_both else text)

    def found_in(self, ids: Collection[int], present: FileState | None) -> set[int]:
        """The given text hunks, all of one file, that are in the present file."""
        text, merged = self._merged(self._in_order(ids), present)
        return {text[index] for index in merged.made_already} if merged else set()

    def missing_in(self, ids: Collection[int], present: FileState | None) -> set[int]:
        """The given text hunks, all of one file, whose place has the old text and whose lines are nowhere else."""
        text, merged = self._merged(self._in_order(ids), present)
        if merged is None:
            return set()
        file = self.numbered[text[0]].file
        old, new = self._lines(file)
        gained = _keys(reviewed_lines(self.changes[file].path, present) or []) - _keys(old)
        parts = (self.numbered[number] for number in text)
        added = [_keys(new[part.b1 : part.b2]) - _keys(old[part.a1 : part.a2]) for part in parts]
        for index in merged.made_already:
            gained.subtract(added[index])
        moved = (index for index, keys in enumerate(added) if keys and 2 * (keys & gained).total() >= keys.total())
        return set(text) - {text[index] for index in (*merged.made_already, *merged.conflicts, *moved)}

    def ids_by_file(self, ids: Iterable[int]) -> list[list[int]]:
        return [list(group) for _, group in groupby(self._in_order(ids), lambda number: self.numbered[number].file)]

    def drawn(self) -> str:
        """The proposal as a diff with a numbered block for each hunk. Git's own would join those that are close."""
        drawings = []
        for ids in self.ids_by_file(self.numbered):
            first = self.numbered[ids[0]]
            text = {number: Edit(*part[2:6]) for number in ids if (part := self.numbered[number]).kind == "text"}
            change = self.changes[first.file]
            change = change if first.kind == "replace" or changes_more_than_text(change) else in_cells(change)
            drawings.append(drawn_patch(change, self._lines(first.file), text, ids[0]))
        return "".join(drawings)

    def _merged(
        self, ids: Sequence[int], present: FileState | None, keep_both: bool = False
    ) -> tuple[list[int], Merged | None]:
        text = [number for number in ids if self.numbered[number].kind == "text"]
        parts = [self.numbered[number] for number in text]
        if not text or (ours := reviewed_lines(self.changes[parts[0].file].path, present)) is None:
            return text, None
        return text, merge_lines(self._lines(parts[0].file)[0], ours, list(map(self._piece, parts)), keep_both)

    @cached_property
    def _lines(self) -> Callable[[int], tuple[list[str], list[str]]]:
        """Gives a file's lines before and after. It is lazy, so that one decision does not read all files."""
        changes = self.changes
        return cache(lambda file: lines_of_both(changes[file]))

    def _in_order(self, ids: Iterable[int]) -> list[int]:
        return sorted(ids, key=self._positions.__getitem__)

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {number: position for position, number in enumerate(self.numbered)}

    def _by_file(self, ids: Iterable[int]) -> dict[int, list[Part]]:
        found: dict[int, list[Part]] = {}
        for number in self._in_order(ids):
            found.setdefault(self.numbered[number].file, []).append(self.numbered[number])
        return found

    def _piece(self, part: Part) -> Piece:
        return Piece(part.a1, part.a2, self._lines(part.file)[1][part.b1 : part.b2])

    def _texts(self, part: Part) -> tuple[str, str]:
        change, (old, new) = self.changes[part.file], self._lines(part.file)
        if part.kind == "text":
            return "".join(old[part.a1 : part.a2]), "".join(new[part.b1 : part.b2])
        if part.kind == "mode" and change.before and change.after:
            return f"mode {change.before.mode:o}", f"mode {change.after.mode:o}"
        if part.kind == "rename":
            return change.source, change.path
        return "".join(old), "".join(new)

    def _change(self, file: int, parts: Sequence[Part]) -> FileChange:
        change = self.changes[file]
        if file not in self._divided or not (change.before and change.after):
            return change
        data = change.before.data
        if (text := [self._piece(part) for part in parts if part.kind == "text"]) and (new := text_of(change.after)):
            lines = apply_pieces(self._lines(file)[0], text)
            if notebook_in(change.path, change.before):
                data = with_reviewed_lines(change.before, lines, change.path).data
            else:
                data = new.encoding.encode("".join(lines), change.path)
        mode = change.after.mode if any(part.kind == "mode" for part in parts) else change.before.mode
        source = change.renamed_from if parts[0].kind == "rename" else None  # The other hunks rest on that one.
        return FileChange(change.path, change.before, FileState(data, mode), source)

    @cached_property
    def _divided(self) -> set[int]:
        """The other files are one hunk each."""
        return {part.file for part in self.parts if part.kind in ("text", "mode")}


def _keys(lines: Sequence[str]) -> Counter[str]:
    return Counter(filter(None, map(line_key, lines)))


def lines_of_both(change: FileChange) -> tuple[list[str], list[str]]:
    return reviewed_lines(change.source, change.before) or [], reviewed_lines(change.path, change.after) or []


def parts_of(file: int, change: FileChange) -> Iterator[Part]:
    if change.renamed_from:
        yield Part(file, "rename")
        edits = list(parts_of(file, replace(change, renamed_from=None)))
        if any(part.kind == "text" for part in edits) and not (is_notebook(change.source) or is_notebook(change.path)):
            yield from edits
        return
    if change.before is None or change.after is None:
        yield Part(file, "create" if change.after else "delete")
        return
    is_readable = {notebook_in(change.path, state) is not None for state in (change.before, change.after)}
    if len(is_readable) > 1 or changes_more_than_text(change):
        yield Part(file, "replace")
        return
    old = text_of(change.before)
    new = text_of(change.after, old.encoding if old else None)
    # Lines can be chosen one by one only if those that stay are the same bytes in both versions.
    if not (old and new) or (old.encoding != new.encoding and not (old.text.isascii() or new.text.isascii())):
        yield Part(file, "mode" if change.before.data == change.after.data and old is new is None else "replace")
        return
    if change.before.mode != change.after.mode:
        yield Part(file, "mode")
    for edit in diff_lines(*lines_of_both(change)):
        yield Part(file, "text", *edit)


# --- A proposal with one file as the user wants it. Decided hunks keep their numbers, their places and their lines.
#
#     start   proposed          the user's text   amended
#     a       A   1, landed     A                 A   1, landed
#     b       B   2, rejected   b                 B   2, rejected: it is put back, and still does not land
#     c       C   3, pending    K                 K   3, pending
#     d       d                 D                 D   4, pending


def amended(proposal: Proposal, file: int, text: str, decided: Collection[int]) -> Proposal:
    """The proposal with `text` for its change number `file`. Raises PatchbayError if that cannot be proposed."""
    change = proposal.changes[file]
    old = [part._replace(number=number) for number, part in proposal.numbered.items() if part.file == file]
    fixed = [part for part in old if part.number in decided]
    beside_text = [part for part in old if part.kind == "mode" or (part.kind == "rename" and len(old) > 1)]
    lines = split_lines(text.removeprefix("\ufeff"))
    if any(part.kind == "text" for part in fixed):
        change, new = _around_decided_hunks(change, lines, [part for part in fixed if part.kind == "text"])
        new = [*beside_text, *new]
    elif decided_file := [part for part in fixed if part not in beside_text]:
        raise _decided_already(change.path, decided_file[0])
    else:
        change = replace(change, after=_holding(lines, change))
        new = list(parts_of(file, change))

    fresh = count(max(proposal.numbered) + 1)
    parts = [part._replace(number=number) for number, part in proposal.numbered.items() if part.file != file]
    parts += _numbered(new, [part for part in old if part not in fixed or part in beside_text], fresh)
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
