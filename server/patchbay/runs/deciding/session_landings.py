"""Which unfinished landings are in the user's files, and so make up the session."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.git.session import present_name
from patchbay.git.spelling import gits_names, in_gits_spelling
from patchbay.landing.branch_files import BranchFiles, versions_in
from patchbay.landing.editor import Editor
from patchbay.landing.evidence import find_landed
from patchbay.landing.present import Present
from patchbay.landing.traces import Presence, Traces
from patchbay.records import FileChange, Record
from patchbay.runs.deciding.renames import follow_renamed_folder
from patchbay.runs.host import Host
from patchbay.store.landings import Landing


def session_landings(host: Host, repository: Repository) -> list[Landing]:
    """Those of the checked-out branch, and those that a switch has carried along to it.

    A switch leaves work behind only in a stash or in a commit of the old branch. Where one has changed a run's files,
    those have to show that the run came along.
    """
    current, landings = repository.branch(), host.store.landings.in_state(repository.root, "session")
    if all(landing.branch == current for landing in landings):
        return landings
    renames, groups = repository.renames(), defaultdict[tuple[str, str], list[Landing]](list)
    for landing in landings:
        groups[landing.run, present_name(landing.branch or "", landing.time, renames)].append(landing)
    began = {branch: group[0].time for (_, branch), group in reversed(groups.items()) if branch != current}
    put_away = {branch: repository.put_away(branch, since) for branch, since in began.items()}
    doubtful = [group for (_, branch), group in groups.items() if _paths(group) & put_away.get(branch, set())]
    paths = _paths(landing for group in doubtful for landing in group)
    related = [group for group in groups.values() if paths & _paths(group)]
    left_behind = {landing.id for group in doubtful for landing in group}
    left_behind -= {landing.id for landing in _uncommitted(host, repository, related, Presence.MOST)}
    return [landing for landing in landings if landing.id not in left_behind]


def unfinished(host: Host, root: Path) -> int:
    """How many runs finishing would commit, or would leave waiting. It is asked often, so it rehearses nothing."""
    follow_renamed_folder(host, root)
    repository = Repository.at(root)
    if repository is None or not (landings := session_landings(host, repository)):
        return 0
    lost = {landing.run for landing in landings if never_saved(host, root, landing)}
    # Only an undo or a commit leaves a doubt about a run whose files differ from HEAD.
    if any(one.kind == "undo" for one in landings) or repository.last_commit_time() >= int(landings[0].time):
        found = _uncommitted(host, repository, [[landing] for landing in landings], Presence.SOME)
    else:
        changed = _changed_files(host, repository, landings)
        found = [landing for landing in landings if changed.keys() & landing.paths]
    return len(lost.union(landing.run for landing in found))


def without_repeats(host: Host, record: Record, landings: Sequence[Landing]) -> list[tuple[Landing, list[FileChange]]]:
    """A run's landings with their changes, apart from those to a file that lost them and was given them again."""
    files = {hunk.id: hunk.path for hunk in record.hunks}
    kept, repeated = [], set[int]()
    for landing in reversed(landings):
        is_undo, hunks = landing.kind == "undo", set(landing.hunks)
        stale = {files.get(hunk) for hunk in hunks & repeated} - {files.get(hunk) for hunk in hunks - repeated}
        changes = [change for change in host.store.landings.changes(landing) if is_undo or change.path not in stale]
        kept.append((landing, changes))
        repeated = repeated - hunks if is_undo else repeated | hunks
    return kept[::-1]


def unsaved_elsewhere(host: Host, root: Path, landings: Sequence[Landing]) -> set[str]:
    """The files that have those landings only in the buffers of another editor, which we cannot see."""
    locks, disk = host.store.locks, Present(root, Editor())
    others = (one for one in landings if one.unsaved and one.owner != locks.name and locks.is_alive(one.owner))
    changes = (change for one in others for change in host.store.landings.changes(one) if change.path in one.unsaved)
    # The disk has a save before that editor's server has heard of it.
    here = Present(root, host.editor)  # A terminal lands through this editor.
    return {change.path for change in changes if not (find_landed(disk, [change]) or find_landed(here, [change]))}


def never_saved(host: Host, root: Path, landing: Landing) -> set[str]:
    """The files that had the landing only in an editor that has gone. It may restore them when it starts again."""
    if not landing.unsaved or landing.kind == "undo" or host.store.locks.is_alive(landing.owner):
        return set()
    present = Present(root, Editor())
    changes = (change for change in _readable(host, [landing]) if change.path in landing.unsaved)
    saved = ((change, Traces([replace(change, after=present.file(change.path).state)])) for change in changes)
    return {change.path for change, traces in saved if not traces.take([change], Presence.SOME)}


def _uncommitted(
    host: Host, repository: Repository, groups: Sequence[Sequence[Landing]], least: Presence
) -> list[Landing]:
    """The landings of those groups that show in the difference between HEAD and the user's files."""
    if not (changed := _changed_files(host, repository, [landing for group in groups for landing in group])):
        return []
    groups = [group for group in groups if changed.keys() & _paths(group)]
    changes = [_readable(host, group) for group in groups]
    known = versions_in(in_gits_spelling(repository, [change for some in changes for change in some]))
    committed = BranchFiles(repository, known, is_rehearsal=False).committed(changed.values())
    present = Present(repository.root, host.editor)
    traces = Traces(FileChange(path, committed.get(name), present.file(path).newest) for path, name in changed.items())
    newest_first = zip(reversed(groups), reversed(changes), strict=True)
    return [landing for group, its_changes in newest_first if traces.take(its_changes, least) for landing in group]


def _changed_files(host: Host, repository: Repository, landings: Iterable[Landing]) -> dict[str, str]:
    """Their files that may differ from HEAD, each with git's name for it."""
    if not (names := gits_names(repository, _paths(landings))):
        return {}
    present, paths = Present(repository.root, host.editor), list(names.values())
    changed = repository.uncommitted(paths).union(repository.hidden(paths), repository.ignored(paths))
    return {path: name for path, name in names.items() if name in changed or present.file(path).unsaved}


def _paths(landings: Iterable[Landing]) -> set[str]:
    return {path for landing in landings for path in landing.paths}


def _readable(host: Host, landings: Iterable[Landing]) -> list[FileChange]:
    """One damaged landing must not stop the others."""
    try:
        return [change for landing in landings for change in host.store.landings.changes(landing)]
    except PatchbayError:
        return []
