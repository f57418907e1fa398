"""What a run inherits from its conversation: the pending proposal, and the news of what the user has done since."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change, reviewed_lines, with_reviewed_lines
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.records import BROKEN_OFF, OPEN, FileChange, FileState, Record
from patchbay.runs.deciding.proposals import differences, load_proposal
from patchbay.store.store import Store
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, merge_lines, pieces
from patchbay.text.models.quoting import DIFF_SHOWN, fenced, with_diff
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
        """Whether those changes hold anything new to propose. Work that was left unfinished counts as new."""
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
        notes += [_about_conflicts(shown)] if shown else []
    if changes or earlier.hunk_ids("applied"):
        notes.insert(0, "Your earlier change is already in the files. Go on from there.")
        notes += filter(None, [about_verdict(earlier)] if changes else [])
    elif earlier.hunks:
        notes.insert(0, "Your earlier change is not in the files.")
    notes += filter(None, [earlier.setback] if earlier.status in OPEN else [])
    replaces = [earlier.id, *(inner.id for inner in within)]
    return Inheritance(earlier, changes, replaces, {earlier.id: left_out}, seen_landing, notes)


def ignored_files_as_landed(store: Store, turns: Sequence[Record], present: Present) -> list[str]:
    """The ignored files that the conversation made, except any that the user has edited since: it may hold a secret."""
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
    """Write one file's hunks. Returns the ids that conflict, or all if the file is excluded by now."""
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


# What the user has done with an agent's changes, in words for that agent.

_TURNS_FOLLOWED = 20  # Of those that changed files, the latest.
_OUTPUT_SHOWN = 4000  # Characters of a failed check.
_FILES_SHOWN = 20


def news_of_turns(store: Store, turns: Sequence[Record], copy: Copy, refined: str | None) -> Iterator[tuple[str, str]]:
    """Each piece of news with its subject. The copy has to hold the present text, without any pending hunk."""
    followed: set[str] = set()
    edits: list[FileChange] = []
    for turn in reversed(turns[-_TURNS_FOLLOWED:]):
        rejected = turn.hunk_ids("rejected")
        if not (rejected or turn.amended_from) and followed.issuperset(turn.files_changed):
            continue
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            proposal = load_proposal(store, turn.id)
            # To refine a run that was rejected entirely is to ask for another try.
            if rejected and not (turn.id == refined and len(rejected) == len(turn.hunks)):
                words = "The user rejected or undid this change of yours. Do not make it again unless asked to"
                yield f"rejected in {turn.id}", with_diff(words, proposal.select(rejected))
            if amended := _amendments(store, turn):
                words = "The user amended your proposal like this. Keep the user's version"
                yield f"amended in {turn.id}", with_diff(words, amended)
            edits += _edits_since(proposal, turn, copy, but=followed)
            followed.update(turn.files_changed)
    for edit in edits[:_FILES_SHOWN]:
        yield f"edits of {edit.path}", with_diff(f"The user has edited {edit.path} since you changed it", [edit])
    if rest := edits[_FILES_SHOWN:]:
        yield "more edits", f"The user has also edited {', '.join(edit.path for edit in rest)[:DIFF_SHOWN]}."


def _files_left_by(proposal: Proposal, record: Record) -> dict[str, FileState | None]:
    """Each of the run's files as it left it in the project."""
    left = {change.source: change.before for change in proposal.changes}
    for change in proposal.select(record.hunk_ids("applied")):
        left |= {change.source: None, change.path: change.after}
    return left


def _edits_since(proposal: Proposal, record: Record, copy: Copy, but: Container[str]) -> Iterator[FileChange]:
    for path, state in _files_left_by(proposal, record).items():
        with suppress(PatchbayError):  # It is excluded by now.
            if path not in but and (now := copy.read(path)) != state:
                yield FileChange(path, state, now)


def _amendments(store: Store, record: Record) -> list[FileChange]:
    """From the files as the agent proposed them, to the same as the user amended them."""
    return differences(store, record.id, record.amended_from, record.revision) if record.amended_from else []


def about_verdict(record: Record) -> str | None:
    if (verdict := record.verification) is None or verdict.state != "failed":
        return None
    before = " It already failed before that change." if verdict.failed_before else ""
    return f"The project's check fails with your change:\n{fenced(verdict.output[-_OUTPUT_SHOWN:])}{before}"


def about_history(turn: Record | None) -> dict[str, str]:
    """By subject: what was set aside of the turn's work."""
    told = [one.message for one in turn.cautions if one.code == "history_changed"] if turn else []
    return {f"set aside in {turn.id}": f"The user was told this: {' '.join(told)}"} if turn and told else {}


def _about_conflicts(changes: Sequence[FileChange]) -> str:
    words = "This part is not in the files, as the user has changed the same lines. Make it anew if it is still needed"
    return with_diff(words, changes)


# An agent that writes a file from memory puts back lines that the user has since changed. That is undone here.


def keep_users_lines(
    store: Store, turns: Sequence[Record], inheritance: Inheritance, copy: Copy, changes: Sequence[FileChange]
) -> list[str]:
    """`turns` are the conversation's earlier ones, oldest first. Returns the files in which lines were put back."""
    inherited = {change.path: change.after for change in inheritance.changes}
    own = [change for change in (*changes, *inheritance.taken_back_by(changes)) if change.after]
    own = [change for change in own if change.after != inherited.get(change.path, change.before)]
    kept = []
    for change in own:
        given = inherited.get(change.path, change.before)
        for edit in _users_edits(store, turns, change):
            kept += [change.path] if _put_back(edit, given, copy) else []
    return list(dict.fromkeys(kept))


def _users_edits(store: Store, turns: Sequence[Record], change: FileChange) -> Iterator[FileChange]:
    """What the user made of the agent's text in that file: the typing since its last change, and every amendment."""
    changed_it = [turn for turn in reversed(turns) if change.path in turn.files_changed and not turn.rewound]
    for turn in changed_it:
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            if turn is changed_it[0]:
                left = _files_left_by(load_proposal(store, turn.id), turn).get(change.path)
                yield FileChange(change.path, left, change.before)
            yield from (amended for amended in _amendments(store, turn) if amended.path == change.path)


def _put_back(edit: FileChange, given: FileState | None, copy: Copy) -> bool:
    path, state = edit.path, copy.read(edit.path)
    old, users, start, new = (reviewed_lines(path, version) for version in (edit.before, edit.after, given, state))
    if old is None or users is None or start is None or new is None or state is None:
        return False
    gone_already = _undone(old, users, start)
    undone = [piece for piece in _undone(old, users, new) if piece not in gone_already]
    # An edit that meets one of the agent's stays out of the merge: that line was changed on purpose.
    if is_needed := bool(undone) and (kept := merge_lines(old, new, undone).lines) != new:
        copy.write(path, with_reviewed_lines(state, kept, path, edit.after))
    return is_needed


def _undone(old: Sequence[str], users: Sequence[str], new: Sequence[str]) -> list[Piece]:
    """The user's edits of `old` whose lines `new` has lost, or whose deletions it has brought back."""
    had, has = Counter(map(to_lf, users)), Counter(map(to_lf, new))

    def any_in(lines: Sequence[str], bag: Counter[str]) -> bool:
        return any(to_lf(line) in bag for line in [line for line in lines if line.strip()] or lines)

    lost, back, edits = had - has, has - had, pieces(old, users)
    return [edit for edit in edits if any_in(edit.lines, lost) or any_in(old[edit.start : edit.end], back)]
