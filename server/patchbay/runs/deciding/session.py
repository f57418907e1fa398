"""A session's way onto the user's branch: on request, or in `current` mode as its files are saved."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, Problem, Remedy, UsageError, unknown
from patchbay.git.repository import Repository
from patchbay.git.session import bases_of
from patchbay.git.spelling import gits_names, in_gits_spelling
from patchbay.landing.editor import Editor
from patchbay.landing.evidence import find_landed
from patchbay.landing.finish import BranchCommit, FinishOptions, FinishOutcome, SessionRun, finish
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


@dataclass(frozen=True)
class Rehearsal:
    """The commits that finishing would make, oldest first, and the commit that they rest on."""

    head: str | None
    commits: Sequence[BranchCommit]


class RehearsalOutdated(Exception):
    """Nothing was committed, as HEAD or the planned commits are no longer those that were rehearsed."""


def rehearse(host: Host, root: Path, options: FinishOptions, held: Mapping[str, Problem] | None = None) -> Rehearsal:
    """It changes nothing, and raises PatchbayError where `finish_session` would report that there is no session."""
    with _open_session(host, root) as session:
        return session.rehearse(options, held or {})


def finish_session(
    host: Host,
    root: Path,
    options: FinishOptions,
    held: Mapping[str, Problem] | None = None,
    rehearsed: Rehearsal | None = None,
) -> FinishReport:
    """The runs in `held` wait, each with its problem. `rehearsed` must have had the same `options` and `held`.

    Raises RehearsalOutdated, and UsageError for a run that the options name and the session does not hold.
    """
    try:
        with _open_session(host, root) as session:
            if rehearsed and session.rehearse(options, held or {}) != rehearsed:
                raise RehearsalOutdated
            return session.finish(options, held or {})
    except UsageError:
        raise
    except PatchbayError as error:
        return FinishReport(problems=[error.problem])


def finish_saved(host: Host, repository: Repository, git: GitSettings, current: Record | None = None) -> list[Record]:
    """Finish the runs whose files are saved, with the project held. Returns those that newly failed to."""
    session = _Session(host, repository, git, current)
    session.finish(FinishOptions(), {}, is_automatic=True)
    return session.newly_failed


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
        rehearsed = _Session(host, repository, host.settings(root).settings.git).finish(FinishOptions(preview=True), {})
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


@contextmanager
def _open_session(host: Host, root: Path) -> Iterator[_Session]:
    git = host.settings(root).settings.git
    if (repository := Repository.at(root)) is None:
        raise PatchbayError(f"{root} is not a git repository, so there is no session. Run `git init` to have one.")
    if git.mode == "off":
        raise PatchbayError("git.mode is off, so Patchbay makes no commits. Set it to session to have them.")
    follow_renamed_folder(host, root)
    with exclusive(host, root):
        yield _Session(host, repository, git)


class _Session:
    """The unfinished runs, while the project is held. `current` is changed in place, and its caller saves it."""

    def __init__(self, host: Host, repository: Repository, git: GitSettings, current: Record | None = None) -> None:
        self.newly_failed: list[Record] = []
        self._host, self._repository, self._git, self._current = host, repository, git, current
        self._landings: dict[str, list[Landing]] = {}
        for landing in session_landings(host, repository):
            self._landings.setdefault(landing.run, []).append(landing)
        self._records = {
            run: current if current and current.id == run else find_run(host, run) for run in self._landings
        }

    def rehearse(self, options: FinishOptions, held: Mapping[str, Problem]) -> Rehearsal:
        return Rehearsal(self._repository.head(), self._commit(replace(options, preview=True), held)[1])

    def finish(self, options: FinishOptions, held: Mapping[str, Problem], is_automatic: bool = False) -> FinishReport:
        """If it `is_automatic`, unsaved files are something to wait for, and no error."""
        (runs, commits), root = self._commit(options, held), self._repository.root
        problems = {run.id: _with_remedies(run.id, run.problem, root, options) for run in runs if run.problem}
        done = FinishReport(problems=list(problems.values()))
        if options.preview:
            done.planned = [PlannedCommit(commit.runs, commit.message, git_patch(commit.changes)) for commit in commits]
            done.runs = [RunOutcome(r.id, "waiting" if r.outcome == "committed" else r.outcome, None) for r in runs]
            return done
        done.commits = [commit.id for commit in commits if commit.id]
        done.runs = [RunOutcome(run.id, run.outcome, run.commit) for run in runs]
        for run in runs:
            record, problem = self._records[run.id], problems.get(run.id)
            if problem is None:
                _leave_session(self._host, record, run, self._landings[run.id], is_automatic)
            elif record.failure != problem and problem.code != "unsaved":
                record.failure = problem
                self.newly_failed.append(record)
            else:
                continue
            if record is not self._current:
                self._host.publish(record)
        return done

    def _commit(
        self, options: FinishOptions, held: Mapping[str, Problem]
    ) -> tuple[list[SessionRun], list[BranchCommit]]:
        host, repository = self._host, self._repository
        if strangers := [run for run in (*options.leave_out, *options.messages) if run not in self._landings]:
            raise UsageError(unknown("run of this session:", strangers[0], self._landings))
        landed = [(self._records[run], landings) for run, landings in self._landings.items()]
        runs = _session_runs(host, repository, self._git, landed, options.leave_out)
        to_finish = [run for run in runs if run.outcome == "waiting"]
        for run in to_finish:
            run.problem = run.problem or held.get(run.id)
        if all(run.problem for run in to_finish):
            return runs, []
        unsaved = Present(repository.root, host.editor).unsaved(None, lambda _: None)
        return runs, finish(repository, to_finish, replace(options, hooks=self._git.hooks), unsaved)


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
    message = f"Run {run}: {Redactor(os.environ)(problem.message)}"  # It may quote a hook.
    remedies = list(problem.remedies)
    if problem.code == "needs_your_lines":
        remedies.append(Remedy("Include My Lines", "patchbay.finishSession", again | {"include_mine": True}))
    if problem.code == "commit_refused":
        message += "\nMend that and finish again, give the run another message, or leave it out."
    if problem.code in ("needs_your_lines", "commit_refused", "damaged_record"):
        remedies.append(Remedy("Leave It Uncommitted", "patchbay.finishSession", again | {"leave_out": [run]}))
    return Problem(problem.code, message, tuple(remedies))
