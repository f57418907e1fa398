"""A run's base: the user's files without any tried hunks, or the files of the branch that the run works on."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.landing.combine import Conflict, merge_change
from patchbay.landing.editor import Buffer, Editor
from patchbay.landing.evidence import Presence, Traces, find_landed_hunks
from patchbay.landing.finishing.branch_files import BranchFiles, committed_versions
from patchbay.landing.present import Present, Substitute, fixed
from patchbay.landing.tried import lifting
from patchbay.records import FileChange, FileState, Record
from patchbay.runs.deciding.proposals import load_proposal, without_renames
from patchbay.runs.host import Host
from patchbay.store.store import Store
from patchbay.store.tables import Landing


def base_of(host: Host, root: Path, branch: str | None = None, buffers: Mapping[Path, Buffer] | None = None) -> Present:
    if branch is None:
        return Present(root, host.editor, buffers, without_tried(host.store, root))
    repository = Repository(root)
    return Present(root, host.editor, {}, fixed(committed_versions(repository, repository.tip(branch))))


def branch_of(record: Record) -> str | None:
    """The branch that the run works on. Once the user has checked that out, it works on the user's files again."""
    repository = Repository.at(Path(record.project)) if record.onto else None
    return record.onto if repository and repository.branch() != record.onto else None


def without_tried(store: Store, root: Path, but: str | None = None) -> dict[str, Substitute]:
    trials = (trial for trial in trials_in(store, root) if trial.landing.run != but)
    return lifting(change for trial in trials for change in trial.changes)


@dataclass(frozen=True)
class TriedHunks:
    """What a landing of the state "tried" has laid over the files, less what the user has since `committed` of it."""

    landing: Landing
    changes: list[FileChange]
    committed: frozenset[int] = frozenset()


def trials_in(store: Store, root: Path) -> list[TriedHunks]:
    """Oldest first."""
    found = []
    for landing in store.landings.in_state(root, "tried"):
        with suppress(PatchbayError):  # One damaged run must not stop all others.
            found.append(trial_of(store, root, landing))
    return found


def trial_of(store: Store, root: Path, landing: Landing) -> TriedHunks:
    changes, repository = store.landings.changes(landing), Repository.at(root)
    if repository is None or (head := repository.head()) == landing.branch_commit:
        return TriedHunks(landing, changes)
    proposal, files = load_proposal(store, landing.run), BranchFiles(repository, {}, is_rehearsal=False)
    then, now = (files.at(commit, landing.paths) for commit in (landing.branch_commit, head))
    since = [FileChange(path, then.get(path), now.get(path)) for path in landing.paths]
    hunks = proposal.numbered.keys() & landing.hunks

    def found_in(commit: Mapping[str, FileState]) -> set[int]:
        files = Present(root, Editor(), instead=fixed({path: commit.get(path) for path in landing.paths}))
        return set(find_landed_hunks(files, proposal, hunks))

    committed = found_in(now) - found_in(then)  # A hunk that takes back the user's own edit was in HEAD all along.
    committed |= {n for n in hunks - committed if Traces(since).take(proposal.select([n]), Presence.MOST)}  # Retouched.
    taken = {change.path: change for change in without_renames(proposal.select(committed))}
    left = {change.path for change in without_renames(proposal.select(hunks - committed))}
    return TriedHunks(
        landing, [_less(one, taken.get(one.path)) for one in changes if one.path in left], frozenset(committed)
    )


def _less(change: FileChange, part: FileChange | None) -> FileChange:
    with suppress(Conflict):
        return replace(change, before=merge_change(part, change.before)) if part else change
    return change
