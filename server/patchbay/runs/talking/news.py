"""What the user has done with an agent's changes, in words for that agent."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

from patchbay.errors import PatchbayError
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, Record
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.prompt import fenced
from patchbay.store.store import Store
from patchbay.text.quoting import patch_for_models
from patchbay.workspace.copy import Copy

_TURNS_FOLLOWED = 20  # Of those that changed files, the latest.
_DIFF_SHOWN = 16_000  # Characters.
_FILES_SHOWN = 20


def of_turns(store: Store, turns: Sequence[Record], copy: Copy, refined: str | None) -> Iterator[tuple[str, str]]:
    """Each piece of news with its subject. The copy has to hold the present text, without any pending hunk."""
    followed: set[str] = set()
    edits: list[FileChange] = []
    for turn in reversed(turns[-_TURNS_FOLLOWED:]):
        rejected = turn.hunk_ids("rejected")
        if not (rejected or turn.amended_from) and followed.issuperset(turn.files_changed):
            continue
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            proposal = load_proposal(store, turn.id)
            # To refine a run that was rejected whole is to ask for another try.
            if rejected and not (turn.id == refined and len(rejected) == len(turn.hunks)):
                words = "The user rejected or undid this change of yours. Do not make it again unless asked to"
                yield f"rejected in {turn.id}", _with_diff(words, proposal.select(rejected))
            if amended := amendments(store, turn):
                words = "The user amended your proposal like this. Keep the user's version"
                yield f"amended in {turn.id}", _with_diff(words, amended)
            edits += edits_since(proposal, turn, copy, but=followed)
            followed.update(turn.files_changed)
    for edit in edits[:_FILES_SHOWN]:
        yield f"edits of {edit.path}", _with_diff(f"The user has edited {edit.path} since you changed it", [edit])
    if rest := edits[_FILES_SHOWN:]:
        yield "more edits", f"The user has also edited {', '.join(edit.path for edit in rest)[:_DIFF_SHOWN]}."


def edits_since(proposal: Proposal, record: Record, copy: Copy, but: Container[str] = ()) -> Iterator[FileChange]:
    """From each of its files as the run left it in the project, to that file in the copy."""
    left = {change.source: change.before for change in proposal.changes}
    for change in proposal.select(record.hunk_ids("applied")):
        left |= {change.source: None, change.path: change.after}
    for path, state in left.items():
        with suppress(PatchbayError):  # It is excluded by now.
            if path not in but and (now := copy.read(path)) != state:
                yield FileChange(path, state, now)


def amendments(store: Store, record: Record) -> list[FileChange]:
    """From the files as the agent proposed them, to the same as the user amended them."""
    if record.amended_from is None:
        return []
    now = {change.path: change.after for change in load_proposal(store, record.id).changes}
    own = load_proposal(store, record.id, record.amended_from).changes
    amended = (FileChange(change.path, change.after, now.get(change.path, change.before)) for change in own)
    return [change for change in amended if change.before != change.after]


def about_conflicts(changes: Sequence[FileChange]) -> str:
    words = "This part is not in the files, as the user has changed the same lines. Make it anew if it is still needed"
    return _with_diff(words, changes)


def _with_diff(words: str, changes: Sequence[FileChange]) -> str:
    patch = patch_for_models(changes)
    cut = "\nThe diff is cut here." if len(patch) > _DIFF_SHOWN else ""
    return f"{words}:\n{fenced(patch[:_DIFF_SHOWN], 'diff')}{cut}"
