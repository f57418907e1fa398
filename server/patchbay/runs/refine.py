"""Continuing an earlier run on the present text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.combine import Conflict, lines_of, merge_change, text_of
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, FileState, Record, Selection
from patchbay.runs.deciding.commit_message import refined_message
from patchbay.runs.deciding.proposals import OPEN, load_proposal
from patchbay.runs.host import Host
from patchbay.runs.prompt import fenced
from patchbay.runs.request import Comment, Request
from patchbay.runs.run import Run
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, merge_lines, pieces
from patchbay.text.selection import select
from patchbay.text.unified import git_patch
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

_REJECTED_SHOWN = 16_000  # Characters.


def refinement(host: Host, earlier: Record, feedback: str | None, comment: Comment | None = None) -> Request:
    if earlier.status == "running":
        raise PatchbayError(f"Run {earlier.id} is still running. Wait for it, or cancel it.")
    request = replace(Request.from_json(host.store.request(earlier.id)), root=Path(earlier.project))
    earlier = standing_run(host, earlier)
    gone = "".join(hunk.old_text for hunk in earlier.hunks if hunk.state == "applied")
    return replace(
        request,
        refines=earlier.id,
        conversation=earlier.conversation,
        # A conversation belongs to the backend that held it, whatever `auto` or the settings say by now.
        backend=request.backend or (earlier.backend if request.session else None),
        feedback=(*request.feedback, *filter(None, [feedback])),
        comments=(*(c for c in request.comments if c.prompt not in gone), *filter(None, [comment])),
    )


def standing_run(host: Host, record: Record) -> Record:
    """A refinement that came to no change stands for the run that it was to refine."""
    while record.kind == "edit" and record.refines and not (record.hunks or record.candidates):
        if record.status == "running" or (earlier := host.store.get(record.refines)) is None or earlier.superseded:
            break
        record = earlier
    return record


class Continuation:
    """What a run inherits from the one that it refines, written into its copy. For any other run: nothing."""

    def __init__(self, run: Run, copy: Copy) -> None:
        self._run, self._copy = run, copy
        self.selection = run.request.selection
        self.changes: list[FileChange] = []
        self.notes: list[str] = []
        self._without_typing: dict[str, FileState | None] = {}
        self._earlier = earlier = run.host.store.get(run.request.refines) if run.request.refines else None
        self.is_open = earlier is not None and earlier.status in OPEN
        if earlier is None:
            return
        proposal = load_proposal(run.host.store, earlier.id)
        self._without_typing = {change.source: change.before for change in proposal.changes}
        self._without_typing |= {c.path: c.after for c in proposal.select(earlier.hunk_ids("applied"))}
        # After a conflict the task is done again from the start.
        if earlier.status != "conflict" and self._write_pending_hunks(proposal, earlier.hunk_ids("pending")):
            self.changes = copy.changes()
        if self.changes or earlier.hunk_ids("applied"):
            self.notes.append("Your earlier change is already in the files. Go on from there.")
        elif earlier.hunks:
            self.notes.append("Your earlier change is not in the files.")
        if rejected := earlier.hunk_ids("rejected") if earlier.status not in ("rejected", "undone") else set():
            patch = fenced(git_patch(proposal.select(rejected))[:_REJECTED_SHOWN], "diff")
            self.notes.append(f"The user rejected this part of it. Do not make it again unless asked to:\n{patch}")
        self.notes.append("The user may have edited the files since. Read them again, and keep what the user wrote.")
        self.selection = _found_again(self.selection, copy)

    def conclude(self, changes: Sequence[FileChange]) -> None:
        """Settle what the run's result means for the one that it refines."""
        run, earlier = self._run, self._earlier
        if earlier is None or not self.changes:
            return
        run.withdraws_earlier = not self._copy.changes()
        if changes and earlier.message:
            run.record.message = refined_message(earlier.message, run.record.message)
        now = run.host.store.get(earlier.id)
        if changes and now and now.hunk_ids("rejected") - earlier.hunk_ids("rejected"):
            message = f"It goes on from hunks of run {earlier.id} that you have rejected since, so it waits for review."
            run.warn(Problem("needs_review", message))

    def keep_typing(self, changes: Sequence[FileChange]) -> bool:
        """An agent that writes from memory puts back lines that the user has since changed. Undo that."""
        touched = False
        for change in changes:
            now, new, old = map(lines_of, (change.before, change.after, self._without_typing.get(change.path)))
            decoded = text_of(change.after)
            if now is None or new is None or old is None or decoded is None or change.after is None:
                continue
            # Typing that meets an edit of the agent's stays out of the merge: that line was changed on purpose.
            if (undone := _undone(old, now, new)) and (kept := merge_lines(old, new, undone).lines) != new:
                data = decoded.encoding.encode("".join(kept), change.path)
                self._copy.write(change.path, replace(change.after, data=data))
                self._run.warn(f"The backend undid lines that you typed in {change.path}; yours were kept.")
                touched = True
        return touched

    def _write_pending_hunks(self, proposal: Proposal, pending: set[int]) -> bool:
        has_written = False
        for change in proposal.select(pending):
            try:
                present = self._copy.read(change.source)
                after = _merged_where_clean(proposal, pending, change, present)
            except PatchbayError:  # A conflict, or the file is excluded by now.
                continue
            self._copy.write(change.source, None)
            self._copy.write(change.path, after)
            has_written = True
        return has_written


def _merged_where_clean(
    proposal: Proposal, ids: set[int], change: FileChange, now: FileState | None
) -> FileState | None:
    try:
        return merge_change(change, now)
    except Conflict:
        rest = proposal.select(ids - proposal.conflicting(ids, change.path, now))
        if (clean := next((part for part in rest if part.path == change.path), None)) is None:
            raise
        return merge_change(clean, now)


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
