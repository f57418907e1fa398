"""One file through a session's landings: its names, its mode and its bytes, and each run's share in them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from patchbay.landing.combine import comparable_lines, lines_of, text_of
from patchbay.records import FileChange, FileState
from patchbay.text.layout import Lines
from patchbay.text.merge import apply_in_style, pieces
from patchbay.text.tracking.shares import Batch, LandedText, TextShare, TrackedText


@dataclass(frozen=True)
class LandedChange:
    run: str
    change: FileChange
    order: int = 0  # Among all landings.
    undoes: bool = False
    base: str | None = None  # The commit that HEAD was at, if that is known.


class NamedFile(NamedTuple):
    path: str
    state: FileState


@dataclass
class FileShare:
    """What a batch commits in one file. `own` starts where `underneath`, the user's part, ends."""

    path: str
    text: TextShare = field(default_factory=TextShare)
    underneath: FileChange | None = None
    own: FileChange | None = None
    is_gone: bool = False  # The user has deleted or renamed the file.

    @property
    def target(self) -> str:
        """The file's name in the commit."""
        return self.own.path if self.own else self.path

    def create(self, file: NamedFile) -> None:
        """Make the share create the file. It was worked out against that file, which HEAD does not have."""
        if self.underneath:
            self.underneath = replace(self.underneath, before=None)
        else:
            self.own, self.text.is_left = FileChange(file.path, None, self.own.after if self.own else file.state), True

    @property
    def combined(self) -> FileChange | None:
        """`underneath` and `own` in one."""
        if not (self.underneath and self.own):
            return self.own or self.underneath
        before = self.underneath.before
        return replace(self.own, before=before, renamed_from=self.own.renamed_from if before else None)


@dataclass(eq=False)
class Lineage:
    """The landed changes to one file, through its renames."""

    changes: list[LandedChange] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """All the names that the file has had, the latest first."""
        return list(dict.fromkeys(name for one in self.changes[::-1] for name in (one.change.path, one.change.source)))

    def claim(self, files: dict[str, FileState]) -> NamedFile | None:
        """Take this file out of `files`, under the latest of its names that is there."""
        path = next((name for name in self.names if name in files), None)
        return NamedFile(path, files.pop(path)) if path else None

    @property
    def renames(self) -> list[LandedChange]:
        return [landed for landed in self.changes if landed.change.renamed_from]


def lineages_of(changes: Iterable[LandedChange]) -> list[Lineage]:
    found: list[Lineage] = []
    by_name: dict[str, Lineage] = {}
    for landed in sorted(changes, key=lambda landed: landed.order):
        if landed.change.source not in by_name:
            found.append(by_name.setdefault(landed.change.source, Lineage()))
        by_name[landed.change.path] = by_name.pop(landed.change.source)
        by_name[landed.change.path].changes.append(landed)
    return found


def locate(
    lineages: Sequence[Lineage], saved: Mapping[str, FileState], committed: Mapping[str, FileState]
) -> dict[Lineage, tuple[NamedFile | None, NamedFile | None]]:
    """The saved and the committed file of each. A reused name is the later lineage's on disk, the earlier's in HEAD."""
    saved_left, committed_left = dict(saved), dict(committed)
    on_disk = {lineage: lineage.claim(saved_left) for lineage in reversed(lineages)}
    return {lineage: (on_disk[lineage], lineage.claim(committed_left)) for lineage in lineages}


class TrackedFile:
    """A lineage against the saved file and HEAD. All files are as the user sees them, before git's filters."""

    def __init__(
        self, lineage: Lineage, base: FileState | None, saved: NamedFile | None, committed: NamedFile | None
    ) -> None:
        self.saved, self._changes = saved, _effective(lineage.changes, saved, committed)
        self._path = lineage.names[0]
        landed = (state for one in self._changes[::-1] for state in (one.change.after, one.change.before))
        ends = (file.state if file else None for file in (saved, committed))
        self._states = [state for state in (*ends, *landed, base) if state]  # The saved file first.
        self._is_text = all(map(text_of, set(self._states)))
        texts = [
            LandedText(c.run, self._lines(c.change.before), self._lines(c.change.after), c.undoes)
            for c in self._changes
        ]
        self._is_deleted = bool(self._changes) and self._changes[-1].change.after is None
        # A deletion at the end would join all places into one. It is a matter of the file's name alone.
        last = texts.pop().before if self._is_deleted else self._lines(saved.state if saved else None)
        self._text = TrackedText(self._path, self._lines(base), texts, last, self._lines(committed and committed.state))
        self._last_landed = texts[-1].after if texts else []

    def is_up_to_date(self, saved: NamedFile | None, committed: NamedFile | None) -> bool:
        """Whether the saved and the committed file are still as it knows them. A hook may have changed either."""
        return saved == self.saved and self._lines(committed and committed.state) == self._text.lines({})

    def take(self, share: FileShare) -> None:
        self._text.take(share.text)

    def share_of(self, batch: Batch, committed: NamedFile | None) -> FileShare:
        own = [landed.change for landed in self._changes if landed.run in batch.runs]
        if not own:
            return FileShare(self._path)
        share = FileShare(self._path, self._text.share_of(batch))
        path, mode = self._name_and_mode(batch, committed)
        start = committed.state if committed else None
        was_moved = any(change.renamed_from or None in (change.before, change.after) for change in own)
        if committed == self.saved and (was_moved or (own[0].before and own[-1].after and own[0].before.mode != mode)):
            share.text.was_committed |= (path, mode) == _name_and_mode_after(own[-1])
        if self.saved is None and not self._is_deleted:
            return self._gone(share, committed)
        if path is None and committed:
            own_change = FileChange(committed.path, start, None)
            return FileShare(self._path, TextShare(is_left=True), own=own_change)
        if (
            committed is None and own[0].before and (share.text.versions or path)
        ):  # An untracked file is all the user's.
            start, path, mode = own[0].before, path or own[0].source, mode or own[0].before.mode
            share.underneath = FileChange(own[0].source, None, start)
            share.text.doubts.add("rests_on_yours")
        elif committed and share.text.underneath:
            start = FileState(self._data(self._text.lines(share.text.underneath), start), committed.state.mode)
            share.underneath = FileChange(committed.path, committed.state, start)
        is_emptied = start is None and not share.text.versions and own[-1].after and own[-1].after.data
        if path is None or mode is None or is_emptied:
            return FileShare(self._path, replace(share.text, is_left=False, doubts=set()))
        data = self._data(self._text.lines(share.text.versions), start) if share.text.versions else None
        source = share.underneath.path if share.underneath else committed.path if committed else path
        result = FileState(data if data is not None else start.data if start else b"", mode)
        if (path, result) != (source, start):
            share.own = FileChange(path, start, result, source if source != path else None)
            share.text.is_left |= start is None or (path, mode) != (source, start.mode)
        return share

    def _gone(self, share: FileShare, committed: NamedFile | None) -> FileShare:
        text = TextShare(
            was_committed=share.text.was_committed, vanished=[] if share.text.was_committed else [self._last_landed]
        )
        if committed is None:
            return FileShare(self._path, text, is_gone=True)
        text.doubts.add("crossed")
        return FileShare(self._path, text, own=FileChange(committed.path, committed.state, None), is_gone=True)

    def _name_and_mode(self, batch: Batch, committed: NamedFile | None) -> tuple[str | None, int | None]:
        """The file's name and mode once the batch is committed. None for no file."""
        changes = [landed.change for landed in self._changes]
        path, mode = (committed.path, committed.state.mode) if committed else (None, None)
        names = [(c.source if c.before else None, _name_and_mode_after(c)[0]) for c in changes]
        modes = [(c.before.mode if c.before else None, _name_and_mode_after(c)[1]) for c in changes]
        moves = _due(names, self.saved.path if self.saved else None, path)
        new_modes = _due(modes, self.saved.state.mode if self.saved else None, mode)
        for landed, moves_it, sets_mode in zip(self._changes, moves, new_modes, strict=True):
            new_path, new_mode = _name_and_mode_after(landed.change)
            if landed.run in batch.runs:
                path = new_path if moves_it else path
                mode = new_mode if sets_mode or mode is None else mode
        return path, mode

    def _lines(self, state: FileState | None) -> list[str]:
        return comparable_lines(state, self._is_text)

    def _data(self, lines: Lines, committed: FileState | None) -> bytes:
        """Lines that stay keep their committed bytes, and new ones end as they do in the saved file."""
        if not self._is_text:
            return next((state.data for state in self._states if self._lines(state) == lines), b"")
        for model in (lines_of(self._states[0]) or [], lines_of(committed) or []):
            lines = apply_in_style(model, pieces(model, lines))
        # Plain ASCII says nothing about a file's encoding.
        decoded = (text for text in map(text_of, (committed, *self._states)) if text)
        encoding = next((text.encoding for text in decoded if text.encoding.bom or not text.text.isascii()), None)
        return encoding.encode("".join(lines), self._path) if encoding and lines else "".join(lines).encode()


def _effective(
    changes: Sequence[LandedChange], saved: NamedFile | None, committed: NamedFile | None
) -> list[LandedChange]:
    """The changes without the deletions that were taken back. A buffer that was still blank counts as no file."""
    kept: list[LandedChange] = []
    for landed in changes:
        change = landed.change
        if committed and landed.undoes and kept and kept[-1].change.after is None and not kept[-1].undoes:
            kept.pop()
            continue
        is_blank = change.before and change.after and not (change.before.data.strip() or change.renamed_from)
        kept.append(replace(landed, change=replace(change, before=None)) if is_blank and not committed else landed)
    return kept[:-1] if saved and kept and kept[-1].change.after is None else kept


def _name_and_mode_after(change: FileChange) -> tuple[str | None, int | None]:
    return (change.path, change.after.mode) if change.after else (None, None)


def _due(steps: Sequence[tuple[object, object]], saved: object, committed: object) -> list[bool]:
    """Which of the changes (before, after) to a plain value lead up to the saved one, and are not committed.

    With the steps a to b, b to c and c to d, where d is saved and b is committed, those are the last two.
    """
    due = []
    for before, after in reversed(steps):
        due.append(before != after and after == saved != committed)
        saved = before if due[-1] else saved
    return due[::-1]
