"""What the user has done with an agent's changes, in words for that agent."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress

from patchbay.errors import PatchbayError
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, FileState, Record
from patchbay.runs.deciding.proposals import differences, load_proposal
from patchbay.runs.prompt import fenced
from patchbay.store.store import Store
from patchbay.text.models.quoting import patch_for_models
from patchbay.workspace.copy import Copy

_TURNS_FOLLOWED = 20  # Of those that changed files, the latest.
_DIFF_SHOWN = 16_000  # Characters.
_OUTPUT_SHOWN = 4000  # Characters of a failed check.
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
            edits += _edits_since(proposal, turn, copy, but=followed)
            followed.update(turn.files_changed)
    for edit in edits[:_FILES_SHOWN]:
        yield f"edits of {edit.path}", _with_diff(f"The user has edited {edit.path} since you changed it", [edit])
    if rest := edits[_FILES_SHOWN:]:
        yield "more edits", f"The user has also edited {', '.join(edit.path for edit in rest)[:_DIFF_SHOWN]}."


def files_left_by(proposal: Proposal, record: Record) -> dict[str, FileState | None]:
    """Each of the run's files as it left it in the project."""
    left = {change.source: change.before for change in proposal.changes}
    for change in proposal.select(record.hunk_ids("applied")):
        left |= {change.source: None, change.path: change.after}
    return left


def _edits_since(proposal: Proposal, record: Record, copy: Copy, but: Container[str]) -> Iterator[FileChange]:
    for path, state in files_left_by(proposal, record).items():
        with suppress(PatchbayError):  # It is excluded by now.
            if path not in but and (now := copy.read(path)) != state:
                yield FileChange(path, state, now)


def amendments(store: Store, record: Record) -> list[FileChange]:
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


def about_conflicts(changes: Sequence[FileChange]) -> str:
    words = "This part is not in the files, as the user has changed the same lines. Make it anew if it is still needed"
    return _with_diff(words, changes)


def _with_diff(words: str, changes: Sequence[FileChange]) -> str:
    patch = patch_for_models(changes)
    cut = "\nThe diff is cut here." if len(patch) > _DIFF_SHOWN else ""
    return f"{words}:\n{fenced(patch[:_DIFF_SHOWN], 'diff')}{cut}"
