"""What a run inherits from its conversation: the pending proposal, and the news of what the user has done since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchbay.errors import PatchbayError, Problem, Remedy
from patchbay.landing.combine import Conflict, merge_change, reviewed_lines, with_reviewed_lines
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, FileState, Record, Selection
from patchbay.runs.deciding.commit_message import refined_message
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN, load_proposal
from patchbay.runs.run import Run
from patchbay.runs.talking import news
from patchbay.store.store import Store
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, merge_lines, pieces
from patchbay.text.selection import select
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


class Continuation:
    """It writes the pending hunks into the copy. A run that goes on from no other inherits nothing."""

    def __init__(self, run: Run, copy: Copy) -> None:
        self._run, self._copy = run, copy
        self.selection = run.request.selection
        self.changes: list[FileChange] = []  # The copy's, with the pending hunks.
        self.notes: list[str] = []  # About the state of the files.
        self.news: dict[str, str] = {}  # By subject. An agent that has been told one need not hear it again.
        self._typing: list[FileChange] = []  # From what the agent wrote to what the user made of it.
        store, request = run.host.store, run.request
        self._earlier = earlier = store.get(request.refines) if request.refines else None
        self.is_open = earlier is not None and earlier.status in OPEN
        if earlier is None:
            return
        turns = [turn for turn in run.earlier_turns if turn.hunks and not turn.rewound]
        self.news = dict(news.of_turns(store, turns, copy, refined=earlier.id if request.is_refinement else None))
        proposal = load_proposal(store, earlier.id)
        self._typing = [*news.edits_since(proposal, earlier, copy), *news.amendments(store, earlier)]
        # After a conflict, a refinement does the task again from the start.
        if earlier.status != "conflict" or not request.is_refinement:
            self._take_over(earlier, proposal)
        if self.changes or earlier.hunk_ids("applied"):
            self.notes.insert(0, "Your earlier change is already in the files. Go on from there.")
        elif earlier.hunks:
            self.notes.insert(0, "Your earlier change is not in the files.")
        self.notes.append("The user may have edited the files since. Read them again, and keep what the user wrote.")
        if request.is_refinement:
            self.selection = _found_again(self.selection, copy)

    def conclude(self, changes: Sequence[FileChange]) -> None:
        """Settle what the run's result means for the one that it goes on from."""
        run, earlier = self._run, self._earlier
        if earlier is None or not self.changes or run.record.kind == "ask":
            return
        run.withdraws_earlier = not self._copy.changes()
        if changes and earlier.message:
            run.record.message = refined_message(earlier.message, run.record.message)
        if changes:
            run.warn_if_decided_since(earlier)

    def keep_typing(self) -> bool:
        """An agent that writes from memory puts back lines that the user has since changed. Undo that."""
        run, touched = self._run, False
        for typing in () if run.request.overwrites_typing else self._typing:
            path, state = typing.path, self._copy.read(typing.path)
            old, now, new = (reviewed_lines(path, version) for version in (typing.before, typing.after, state))
            if now is None or new is None or old is None or state is None:
                continue
            # Typing that meets an edit of the agent's stays out of the merge: that line was changed on purpose.
            if (undone := _undone(old, now, new)) and (kept := merge_lines(old, new, undone).lines) != new:
                self._copy.write(path, with_reviewed_lines(state, kept, path, typing.after))
                again = Remedy("Let It Change My Lines", "patchbay.refine", {"id": run.record.id, "force": True})
                message = f"The backend undid lines that you typed in {path}; yours were kept."
                run.warn(Problem("typing_kept", f"{message} If you asked for that, refine with force.", (again,)))
                touched = True
        return touched

    def _take_over(self, earlier: Record, proposal: Proposal) -> None:
        if not earlier.hunk_ids("pending", "conflict"):
            return
        if left_out := write_pending(self._run.host.store, earlier, proposal, self._copy):
            self.notes.append(news.about_conflicts(proposal.select(left_out)))
        self.changes = self._copy.changes()


def write_pending(store: Store, record: Record, proposal: Proposal, copy: Copy) -> set[int]:
    """Put the run's undecided hunks into the copy. Returns those that conflict with the present text."""
    left_out: set[int] = set()
    for ids in proposal.ids_by_file(record.hunk_ids("pending", "conflict")):
        with suppress(PatchbayError):  # The file is excluded by now.
            left_out |= _write_where_clean(copy, proposal, set(ids), record.hunk_ids("applied"))
    for change in _rejected_since(store, record):
        with suppress(PatchbayError):
            write_merged(copy, change.reversed())
    return left_out


def write_merged(copy: Copy, change: FileChange) -> None:
    """Raises Conflict."""
    merged: FileState | None = merge_change(change, copy.read(change.source))
    copy.write(change.source, None)
    copy.write(change.path, merged)


def _write_where_clean(copy: Copy, proposal: Proposal, ids: set[int], landed: set[int]) -> set[int]:
    """One file's hunks. Returns those that conflict."""
    (change,) = proposal.select(ids, landed)
    with suppress(Conflict):
        write_merged(copy, change)
        return set()
    conflicting = proposal.conflicting(ids, change.path, copy.read(change.source))
    with suppress(Conflict):
        for clean in proposal.select(ids - conflicting, landed):
            write_merged(copy, clean)
        return conflicting
    return ids


def proposals_within(store: Store, record: Record) -> Iterator[Record]:
    """A run that broke off holds the proposal that it went on from, yet leaves that one open."""
    while record.status in BROKEN_OFF and record.refines and (earlier := store.get(record.refines)):
        yield (record := earlier)


def _rejected_since(store: Store, record: Record) -> Iterator[FileChange]:
    for inner in proposals_within(store, record):
        if rejected := inner.hunk_ids("rejected"):
            yield from load_proposal(store, inner.id).select(rejected)


def _undone(old: Sequence[str], now: Sequence[str], new: Sequence[str]) -> list[Piece]:
    """The user's edits, from `old` to `now`, whose lines `new` has lost or whose deletions it has brought back."""
    had, has = Counter(map(to_lf, now)), Counter(map(to_lf, new))

    def any_in(lines: Sequence[str], bag: Counter[str]) -> bool:
        return any(to_lf(line) in bag for line in [line for line in lines if line.strip()] or lines)

    lost, back = had - has, has - had
    return [edit for edit in pieces(old, now) if any_in(edit.lines, lost) or any_in(old[edit.start : edit.end], back)]


def _found_again(selection: Selection | None, copy: Copy) -> Selection | None:
    """The selection where it stands now, if it is still there and only once."""
    decoded = text_in(copy, selection.path) if selection and selection.text else None
    if selection is None or decoded is None or to_lf(decoded.text).count(to_lf(selection.text)) != 1:
        return None
    text, wanted = to_lf(decoded.text), to_lf(selection.text)
    return select(selection.path, text, text.index(wanted), text.index(wanted) + len(wanted))
