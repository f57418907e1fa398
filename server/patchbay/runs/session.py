"""A session's way onto the user's branch: on request, or in `current` mode as its files are saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.landing.editor import Editor
from patchbay.landing.evidence import find_landed
from patchbay.landing.finish import FinishOptions, SessionRun, finish
from patchbay.landing.present import Present
from patchbay.process.secrets import Redactor
from patchbay.records import Record
from patchbay.runs.host import Host
from patchbay.runs.journal import exclusive, message_of, trailers_of
from patchbay.runs.lookup import find_run
from patchbay.store.landings import Landing


@dataclass
class Finished:
    commits: list[str] = field(default_factory=list)
    error: str | None = None


def finish_session(host: Host, root: Path, options: FinishOptions) -> Finished:
    try:
        git = host.settings(root).settings.git
        if (repository := Repository.at(root)) is None:
            raise PatchbayError(f"{root} is not a git repository, so there is no session. Run `git init` to have one.")
        if git.mode == "off":
            raise PatchbayError("git.mode is off, so Patchbay makes no commits. Set it to session to have them.")
        with exclusive(host, root):
            return _finish(host, repository, replace(options, hooks=git.hooks), patient=False)[0]
    except PatchbayError as error:
        return Finished(error=str(error))


def finish_saved(host: Host, repository: Repository, hooks: bool, current: Record | None = None) -> list[Record]:
    """Finish the runs whose files are saved, with the project held. Returns those that newly failed to."""
    return _finish(host, repository, FinishOptions(hooks=hooks), patient=True, current=current)[1]


def file_saved(host: Host, root: Path, path: str) -> list[Record]:
    """The editor saved or closed a file. Returns the runs that `current` mode then failed to commit."""
    if not host.store.landings.awaiting(root, path):
        return []
    with exclusive(host, root):
        for landing in host.store.landings.awaiting(root, path):
            if path in landing.unsaved and landing.owner == host.store.locks.name:
                landing.unsaved.remove(path)
                host.store.landings.update(landing)
        git = host.settings(root).settings.git
        repository = Repository.at(root) if git.mode == "current" else None
        return finish_saved(host, repository, git.hooks) if repository else []


def unfinished(host: Host, root: Path) -> int:
    """How many runs the session holds, not counting those whose files the user has committed since."""
    repository = Repository.at(root)
    if repository is None or not (landings := _session(host, repository)):
        return 0
    paths = sorted({path for landing in landings for path in landing.paths})
    present = Present(root, host.editor)
    waiting = repository.uncommitted(paths) | {path for path in paths if present.file(path).unsaved}
    committed_at = {path: repository.last_commit_time(path, landings[0].time) for path in waiting}
    latest = {landing.run: landing for landing in landings}.values()
    return sum(
        landing.kind != "undo" and any(path in waiting and committed_at[path] < landing.time for path in landing.paths)
        for landing in latest
    )


def unsaved_elsewhere(host: Host, root: Path, landings: Sequence[Landing]) -> set[str]:
    """The files that have those landings only in the buffers of another editor, which we cannot see."""
    locks, disk = host.store.locks, Present(root, Editor())
    others = (one for one in landings if one.unsaved and one.owner != locks.name and locks.is_alive(one.owner))
    changes = (change for one in others for change in host.store.landings.changes(one) if change.path in one.unsaved)
    # The disk has a save before that editor's server has heard of it.
    return {change.path for change in changes if not find_landed(disk, [change])}


def _session(host: Host, repository: Repository) -> list[Landing]:
    branch = repository.branch()
    return [landing for landing in host.store.landings.in_state(repository.root, "session") if landing.branch == branch]


def _finish(
    host: Host, repository: Repository, options: FinishOptions, patient: bool, current: Record | None = None
) -> tuple[Finished, list[Record]]:
    """If `patient`, unsaved files are something to wait for, and no error. `current` is changed in place."""
    by_run: dict[str, list[Landing]] = {}
    for landing in _session(host, repository):
        by_run.setdefault(landing.run, []).append(landing)
    records = {run: current if current and current.id == run else find_run(host, run) for run in by_run}
    runs = [_session_run(host, records[run], landings) for run, landings in by_run.items()]
    waiting = {run.id for run in runs if run.error}
    commits = finish(repository, runs, options) if len(waiting) < len(runs) else []
    failed = []
    for run in runs:
        record, run.error = records[run.id], run.error and Redactor(os.environ)(run.error)  # It may quote a hook.
        if not run.error:
            record.branch_commit, record.error = run.commit or record.branch_commit, None
            with host.store.database.transaction():
                for landing in by_run[run.id]:
                    host.store.landings.update(replace(landing, state="finished"))
        elif patient and run.id not in waiting and record.error != run.error:
            record.error = run.error
            failed.append(record)
        else:
            continue
        if record is not current:
            host.publish(record)
    errors = dict.fromkeys(f"Run {run.id}: {run.error}" for run in runs if run.error)
    return Finished(commits, "\n".join(errors) or None), failed


def _session_run(host: Host, record: Record, landings: Sequence[Landing]) -> SessionRun:
    changes = [change for landing in landings for change in host.store.landings.changes(landing)]
    run = SessionRun(record.id, message_of(record, landings[-1].kind), trailers_of(record), changes)
    present = Present(Path(record.project), host.editor)
    elsewhere = unsaved_elsewhere(host, present.root, landings)
    if unsaved := {path for path in run.paths if present.file(path).unsaved} | elsewhere:
        run.error = f"There are unsaved changes in {', '.join(sorted(unsaved))}. Save, then finish again."
    return run
