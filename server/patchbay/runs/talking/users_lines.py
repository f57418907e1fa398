"""An agent that writes a file from memory puts back lines that the user has since changed. That is undone here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchbay.errors import PatchbayError
from patchbay.landing.combine import reviewed_lines, with_reviewed_lines
from patchbay.records import FileChange, FileState, Record
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.talking import news
from patchbay.runs.talking.inheritance import Inheritance
from patchbay.store.store import Store
from patchbay.text.lines import to_lf
from patchbay.text.merge import Piece, merge_lines, pieces
from patchbay.workspace.copy import Copy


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
    """To that file, from the agent's text to the user's: the typing since its last change, and every amendment."""
    changed_it = [turn for turn in reversed(turns) if change.path in turn.files_changed and not turn.rewound]
    for turn in changed_it:
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            if turn is changed_it[0]:
                left = news.files_left_by(load_proposal(store, turn.id), turn).get(change.path)
                yield FileChange(change.path, left, change.before)
            yield from (amended for amended in news.amendments(store, turn) if amended.path == change.path)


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
