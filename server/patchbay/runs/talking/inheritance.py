"""What a run inherits from its conversation: the pending proposal, and the news of what the user has done since."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, Record
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN, load_proposal
from patchbay.runs.talking import news
from patchbay.store.store import Store
from patchbay.workspace.copy import Copy


@dataclass(frozen=True)
class Inheritance:
    """A run that goes on from no other inherits nothing."""

    earlier: Record | None = None  # As it was when the turn began.
    changes: list[FileChange] = field(default_factory=list)  # The copy's, with the pending hunks.
    replaces: list[str] = field(default_factory=list)  # The runs whose place a change of this one takes.
    left_out: Mapping[str, set[int]] = field(default_factory=dict)  # By run: the hunks that the copy could not take.
    seen_landing: int = 0  # The project's latest, when the turn began.
    notes: Sequence[str] = ()  # For the agent, about the state of the files.

    @property
    def carries(self) -> list[str]:
        return self.replaces if self.changes else []

    def is_changed_by(self, changes: Sequence[FileChange]) -> bool:
        """If not, there is nothing new to propose. Work that was left unfinished is proposed all the same."""
        is_unfinished = self.earlier is not None and self.earlier.status not in OPEN and bool(changes)
        return list(changes) != self.changes or is_unfinished

    def taken_back_by(self, changes: Sequence[FileChange]) -> list[FileChange]:
        """The inherited files that the agent has put back as they were at the start, each as a change of nothing."""
        kept = {change.path for change in changes}
        return [FileChange(one.path, one.before, one.before) for one in self.changes if one.path not in kept]


def inherit(store: Store, earlier: Record, copy: Copy, seen_landing: int, starts_again: bool = False) -> Inheritance:
    """Write the run's undecided hunks into the copy, unless the task is to start again."""
    within = list(_proposals_within(store, earlier))
    left_out: set[int] = set()
    notes, changes = [], []
    if earlier.hunk_ids("pending", "conflict") and not starts_again:
        proposal = load_proposal(store, earlier.id)
        for ids in proposal.ids_by_file(earlier.hunk_ids("pending", "conflict")):
            left_out |= _write_where_clean(copy, proposal, set(ids), earlier.hunk_ids("applied"))
        for inner in within:
            for rejected in load_proposal(store, inner.id).select(inner.hunk_ids("rejected")):
                with suppress(PatchbayError):
                    _write_merged(copy, rejected.reversed())
        copy.mark_inherited()
        changes = copy.changes()
        shown = [change for change in proposal.select(left_out) if not copy.exclusions.forbids(change.path)]
        notes += [news.about_conflicts(shown)] if shown else []
    if changes or earlier.hunk_ids("applied"):
        notes.insert(0, "Your earlier change is already in the files. Go on from there.")
        notes += filter(None, [news.about_verdict(earlier)] if changes else [])
    elif earlier.hunks:
        notes.insert(0, "Your earlier change is not in the files.")
    replaces = [earlier.id, *(inner.id for inner in within)]
    return Inheritance(earlier, changes, replaces, {earlier.id: left_out}, seen_landing, notes)


def ignored_files_as_landed(store: Store, turns: Sequence[Record], present: Present) -> list[str]:
    """Those that the conversation made. One that the user has since edited may hold a secret, and is theirs."""
    found = set()
    for turn in (turn for turn in turns if (turn.ignored or turn.vouched) and turn.hunk_ids("applied")):
        with suppress(PatchbayError):
            landed = load_proposal(store, turn.id).select(turn.hunk_ids("applied"))
            own = (change for change in landed if change.path in (*turn.ignored, *turn.vouched) and change.after)
            found |= {change.path for change in own if present.file(change.path).state == change.after}
    return sorted(found)


def _write_merged(copy: Copy, change: FileChange) -> None:
    """Raises Conflict."""
    copy.apply([replace(change, after=merge_change(change, copy.read(change.source)))])


def _write_where_clean(copy: Copy, proposal: Proposal, ids: set[int], landed: set[int]) -> set[int]:
    """One file's hunks. Returns those that conflict, or all if the file is excluded by now."""
    (change,) = proposal.select(ids, landed)
    with suppress(PatchbayError):
        with suppress(Conflict):
            _write_merged(copy, change)
            return set()
        conflicting = proposal.conflicting(ids, change.path, copy.read(change.source))
        for clean in proposal.select(ids - conflicting, landed):
            _write_merged(copy, clean)
        return conflicting
    return ids


def _proposals_within(store: Store, record: Record) -> Iterator[Record]:
    """A run that broke off holds the proposal that it went on from, yet leaves that one open."""
    while record.status in BROKEN_OFF and record.refines and (earlier := store.get(record.refines)):
        if earlier.branch != record.branch:
            return
        yield (record := earlier)
