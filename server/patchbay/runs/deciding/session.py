"""A session's way onto the user's branch: on request, or in `current` mode as its files are saved."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, Problem, Remedy, UsageError, unknown
from patchbay.git.repository import Repository
from patchbay.git.session import bases_of
from patchbay.git.spelling import gits_names, in_gits_spelling
from patchbay.landing.editor import Editor
from patchbay.landing.evidence import find_landed
from patchbay.landing.finish import FinishOptions, FinishOutcome, SessionRun, finish
from patchbay.landing.lineage import LandedChange
from patchbay.landing.present import Present
from patchbay.process.secrets import Redactor
from patchbay.records import Record
from patchbay.runs.deciding.commit_message import message_of, trailers_of
from patchbay.runs.deciding.journal import exclusive
from patchbay.runs.deciding.renames import follow_renamed_folder, session_landings
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.settings.model import GitSettings
from patchbay.store.landings import Landing
from patchbay.text.unified import git_patch


@dataclass(frozen=True)
class RunOutcome:
    id: str
    outcome: FinishOutcome
    commit: str | None


@dataclass(frozen=True)
class PlannedCommit:
    runs: list[str]
    message: str
    patch: str


@dataclass
class FinishReport:
    commits: list[str] = field(default_factory=list)
    runs: list[RunOutcome] = field(default_factory=list)
    planned: list[PlannedCommit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return "\n".join(problem.message for problem in self.problems) or None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"error": self.error}


def finish_session(host: Host, root: Path, options: FinishOptions) -> FinishReport:
    """Raises UsageError for a run that the options name and the session does not hold."""
    try:
        git = host.settings(root).settings.git
        if (repository := Repository.at(root)) is None:
            raise PatchbayError(f"{root} is not a git repository, so there is no session. Run `git init` to have one.")
        if git.mode == "off":
            raise PatchbayError("git.mode is off, so Patchbay makes no commits. Set it to session to have them.")
        follow_renamed_folder(host, root)
        with exclusive(host, root):
            return _finish(host, repository, git, options)[0]
    except UsageError:
        raise
    except PatchbayError as error:
        return FinishReport(problems=[error.problem])


def finish_saved(host: Host, repository: Repository, git: GitSettings, current: Record | None = None) -> list[Record]:
    """Finish the runs whose files are saved, with the project held. Returns those that newly failed to."""
    return _finish(host, repository, git, FinishOptions(), is_automatic=True, current=current)[1]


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
        return finish_saved(host, repository, git) if repository else []


def unfinished(host: Host, root: Path) -> int:
    """How many runs finishing would commit, or would leave waiting."""
    follow_renamed_folder(host, root)
    repository = Repository.at(root)
    if repository is None or not (landings := session_landings(host, repository)):
        return 0
    paths = sorted({path for landing in landings for path in landing.paths})
    present, names = Present(root, host.editor), gits_names(repository, paths)
    uncommitted = repository.uncommitted(names.values())
    waiting = {path for path in paths if names[path] in uncommitted or present.file(path).unsaved}
    runs = {landing.run for landing in landings if not waiting.isdisjoint(landing.paths)}
    since = landings[0].time
    # A rehearsal is slower, and only an undo or a commit of the user's leaves a doubt.
    if any(one.kind == "undo" for one in landings) or any(repository.last_commit_time(p, since) for p in waiting):
        rehearsed = _finish(host, repository, host.settings(root).settings.git, FinishOptions(preview=True))[0]
        runs &= {run.id for run in rehearsed.runs if run.outcome == "waiting"}
    return len(runs)


def unsaved_elsewhere(host: Host, root: Path, landings: Sequence[Landing]) -> set[str]:
    """The files that have those landings only in the buffers of another editor, which we cannot see."""
    locks, disk = host.store.locks, Present(root, Editor())
    others = (one for one in landings if one.unsaved and one.owner != locks.name and locks.is_alive(one.owner))
    changes = (change for one in others for change in host.store.landings.changes(one) if change.path in one.unsaved)
    # The disk has a save before that editor's server has heard of it.
    here = Present(root, host.editor)  # A terminal lands through this editor.
    return {change.path for change in changes if not (find_landed(disk, [change]) or find_landed(here, [change]))}


def _finish(
    host: Host,
    repository: Repository,
    git: GitSettings,
    options: FinishOptions,
    is_automatic: bool = False,
    current: Record | None = None,
) -> tuple[FinishReport, list[Record]]:
    """If it `is_automatic`, unsaved files are something to wait for, and no error. `current` is changed in place."""
    by_run: dict[str, list[Landing]] = {}
    for landing in session_landings(host, repository):
        by_run.setdefault(landing.run, []).append(landing)
    if strangers := [run for run in (*options.leave_out, *options.messages) if run not in by_run]:
        raise UsageError(unknown("run of this session:", strangers[0], by_run))
    records = {run: current if current and current.id == run else find_run(host, run) for run in by_run}
    runs = _session_runs(host, repository, git, [(records[run], by_run[run]) for run in by_run], options.leave_out)
    commits = []
    if any(run.problem is None and run.outcome == "waiting" for run in runs):
        unsaved = Present(repository.root, host.editor).unsaved(None, lambda _: None)
        to_finish = [run for run in runs if run.outcome == "waiting"]
        commits = finish(repository, to_finish, replace(options, hooks=git.hooks), unsaved)
    problems = {run.id: _with_remedies(run.id, run.problem, repository.root, options) for run in runs if run.problem}
    done = FinishReport(problems=list(problems.values()))
    if options.preview:
        done.planned = [PlannedCommit(commit.runs, commit.message, git_patch(commit.changes)) for commit in commits]
        done.runs = [RunOutcome(run.id, "waiting" if run.outcome == "committed" else run.outcome, None) for run in runs]
        return done, []
    done.commits = [commit.id for commit in commits if commit.id]
    done.runs = [RunOutcome(run.id, run.outcome, run.commit) for run in runs]
    failed = []
    for run in runs:
        record, problem = records[run.id], problems.get(run.id)
        if problem is None:
            _leave_session(host, record, run, by_run[run.id], is_automatic)
        elif record.failure != problem and problem.code != "unsaved":
            record.failure = problem
            failed.append(record)
        else:
            continue
        if record is not current:
            host.publish(record)
    return done, failed


def _session_runs(
    host: Host,
    repository: Repository,
    git: GitSettings,
    landed: Sequence[tuple[Record, Sequence[Landing]]],
    leave_out: Collection[str],
) -> list[SessionRun]:
    present = Present(repository.root, host.editor)
    # Each landing has one commit on the session's ref, unless that failed.
    commits = [record.commits[-len(landings) :][0] if record.commits else "" for record, landings in landed]
    runs = []
    for (record, landings), base in zip(landed, bases_of(repository, commits), strict=True):
        run = SessionRun(record.id, message_of(record, landings[-1].kind), trailers_of(record, git.trailers), [])
        runs.append(run)
        if record.id in leave_out:
            run.outcome = "discarded"
            continue
        try:
            run.changes = [
                LandedChange(record.id, change, landing.id, landing.kind == "undo", base)
                for landing in landings
                for change in in_gits_spelling(repository, host.store.landings.changes(landing))
            ]
            elsewhere = unsaved_elsewhere(host, present.root, landings)
            paths = {path for landing in landings for path in landing.paths}
            if unsaved := ", ".join(sorted({path for path in paths if present.file(path).unsaved} | elsewhere)):
                run.problem = Problem("unsaved", f"There are unsaved changes in {unsaved}. Save, then finish again.")
        except PatchbayError as error:
            run.problem = error.problem
    return runs


def _leave_session(
    host: Host, record: Record, run: SessionRun, landings: Sequence[Landing], is_automatic: bool
) -> None:
    record.branch_commit, record.failure = run.commit or record.branch_commit, None
    if is_automatic and run.outcome == "discarded" and landings[-1].kind != "undo":  # There is no reply to say so.
        record.warn("Nothing of this run is in the saved files, so it has left the session without a commit.")
    with host.store.database.transaction():
        for landing in landings:
            host.store.landings.update(replace(landing, state="finished"))


def _with_remedies(run: str, problem: Problem, root: Path, options: FinishOptions) -> Problem:
    again: dict[str, Any] = {"uri": root.as_uri(), "squash": options.squash, "include_mine": options.include_mine}
    again |= {"message": options.message} if options.message else {}
    message, remedies = f"Run {run}: {Redactor(os.environ)(problem.message)}", []  # It may quote a hook.
    if problem.code == "needs_your_lines":
        remedies.append(Remedy("Include My Lines", "patchbay.finishSession", again | {"include_mine": True}))
    if problem.code == "commit_refused":
        message += "\nMend that and finish again, give the run another message, or leave it out."
    if problem.code in ("needs_your_lines", "commit_refused", "damaged_record"):
        remedies.append(Remedy("Leave It Uncommitted", "patchbay.finishSession", again | {"leave_out": [run]}))
    return Problem(problem.code, message, tuple(remedies))
