"""A session's way onto the user's branch: on request, or in `current` mode as its files are saved."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, Problem, Remedy, UsageError, unknown
from patchbay.git.commits import drop_landings, landing_commits, present_name, session_ref
from patchbay.git.repository import Repository, gits_names, in_gits_spelling
from patchbay.landing.editor import Editor
from patchbay.landing.evidence import Presence, Traces, find_landed
from patchbay.landing.finishing.branch_files import BranchFiles, versions_in
from patchbay.landing.finishing.finish import BranchCommit, SessionRun, finish
from patchbay.landing.finishing.lineage import LandedChange
from patchbay.landing.finishing.report import FinishOptions, FinishReport, PlannedCommit, RunOutcome
from patchbay.landing.present import Present
from patchbay.process.secrets import Redactor
from patchbay.records import FileChange, Record
from patchbay.runs.deciding.base import base_of
from patchbay.runs.deciding.commit_message import message_of, run_of_commit, trailers_of
from patchbay.runs.deciding.journal import exclusive, follow_renamed_folder
from patchbay.runs.deciding.proposals import differences
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.settings.model import GitSettings
from patchbay.store.tables import Landing
from patchbay.text.patches import git_patch

_FINISH = "patchbay.finishSession"
_NOT_REPEATED = ("hooks", "preview", "messages", "leave_out")  # The runs that they name may have left the session.
_UNDECIDED = Problem("needs_review", "Some of its hunks are not decided.")


@dataclass(frozen=True)
class Rehearsal:
    """The commits that finishing would make, oldest first, and the commit that they rest on."""

    head: str | None
    commits: Sequence[BranchCommit]


class RehearsalOutdated(Exception):
    """Nothing was committed, as HEAD or the planned commits are no longer those that were rehearsed."""


def rehearse(host: Host, root: Path, options: FinishOptions, held: Mapping[str, Problem] | None = None) -> Rehearsal:
    """What finishing would commit. It changes nothing, and raises PatchbayError if there is no session."""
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


def finish_if_decided(host: Host, record: Record) -> None:
    """In `current` mode, commit the run once all its hunks are decided and saved. The caller holds the project."""
    if not record.undecided_ids() and host.store.landings.latest(Path(record.project), ["session"]):
        _finish_automatically(host, Path(record.project), record)


def file_saved(host: Host, root: Path, path: str) -> list[Record]:
    """The editor saved or closed a file. Returns the runs that `current` mode then failed to commit."""
    if not host.store.landings.awaiting(root, path):
        return []
    locks = host.store.locks
    with exclusive(host, root):
        for landing in (one for one in host.store.landings.awaiting(root, path) if path in one.unsaved):
            is_inherited = not locks.is_alive(landing.owner) and path not in never_saved(host, root, landing)
            if landing.owner == host.editors_name or is_inherited:
                landing.unsaved.remove(path)
                host.store.landings.update(landing)
        return _finish_automatically(host, root)


def _finish_automatically(host: Host, root: Path, current: Record | None = None) -> list[Record]:
    git = host.settings(root).settings.git
    if git.mode != "current" or (repository := Repository.at(root)) is None:
        return []
    session = _Session(host, repository, git, current)
    undecided = [run for run, record in session.records.items() if record.undecided_ids()]
    if len(undecided) < len(session.records):
        session.finish(FinishOptions(), dict.fromkeys(undecided, _UNDECIDED), is_automatic=True)
    return session.newly_failed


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
        self.records = {
            run: current if current and current.id == run else find_run(host, run) for run in self._landings
        }
        on_refs = landing_commits(repository, (commit for record in self.records.values() for commit in record.commits))
        self._bases = {number: commit.base for number, commit in on_refs.items()}

    def rehearse(self, options: FinishOptions, held: Mapping[str, Problem]) -> Rehearsal:
        return Rehearsal(self._repository.head(), self._commit(replace(options, preview=True), held)[1])

    def finish(self, options: FinishOptions, held: Mapping[str, Problem], is_automatic: bool = False) -> FinishReport:
        """Commit the runs. If it `is_automatic`, unsaved files are something to wait for, and no error."""
        amended = self._repository.head() if options.amend else None
        (runs, commits), root = self._commit(options, held), self._repository.root
        problems = {run.id: _with_remedies(run.id, run.problem, root, options) for run in runs if run.problem}
        done = FinishReport(problems=list(problems.values()))
        if options.preview:
            done.planned = [PlannedCommit(commit.runs, commit.message, git_patch(commit.changes)) for commit in commits]
            done.runs = [RunOutcome(r.id, "waiting" if r.outcome == "committed" else r.outcome, None) for r in runs]
            return done
        done.commits = [commit.id for commit in commits if commit.id]
        done.runs = [RunOutcome(run.id, run.outcome, run.commit) for run in runs]
        if amended and done.commits:
            for record in (record for record in self._host.store.newest([root]) if record.branch_commit == amended):
                self._host.publish(replace(record, branch_commit=done.commits[0]))
        if leaving := [run for run in runs if run.problem is None]:
            self._clear_refs([landing for run in leaving for landing in self._landings[run.id]])
        for run in runs:
            record, problem = self.records[run.id], problems.get(run.id)
            if problem is None:
                self._leave(record, run, is_automatic)
            elif record.failure != problem and problem.code != "unsaved" and run.problem is not _UNDECIDED:
                record.failure = problem
                self.newly_failed.append(record)
            else:
                continue
            self._publish(record)
        return done

    def _commit(
        self, options: FinishOptions, held: Mapping[str, Problem]
    ) -> tuple[list[SessionRun], list[BranchCommit]]:
        messages = {self._run_named(name): message for name, message in options.messages.items()}
        options = replace(options, messages=messages, leave_out=list(map(self._run_named, options.leave_out)))
        present = base_of(self._host, self._repository.root)
        is_unsaved = cache(lambda path: present.file(path).unsaved)
        runs = [self._run_of(record, options, is_unsaved) for record in self.records.values()]
        to_finish = [run for run in runs if run.outcome == "waiting"]
        for run in to_finish:
            run.problem = run.problem or held.get(run.id)
        return runs, finish(self._repository, to_finish, replace(options, hooks=self._git.hooks), present)

    def _run_named(self, name: str) -> str:
        run = name if name in self.records else run_of_commit(self._host.store, [self._repository.root], name)
        if run is None or run not in self.records:
            raise UsageError(unknown("run of this session:", name, self.records))
        return run

    def _run_of(self, record: Record, options: FinishOptions, is_unsaved: Callable[[str], bool]) -> SessionRun:
        host, root, landings = self._host, self._repository.root, self._landings[record.id]
        is_applied = bool(record.hunk_ids("applied"))
        message = message_of(record, "accept" if is_applied else landings[-1].kind)
        run = SessionRun(record.id, message, trailers_of(record, self._git.trailers), [], is_applied)
        if record.id in options.leave_out:
            run.outcome = "discarded"
            return run
        try:
            if record.amended_from:
                run.amendments = differences(host.store, record.id, record.amended_from, record.revision)
            landed = without_repeats(host, record, landings)
            run.changes = [
                LandedChange(record.id, change, one.id, one.kind == "undo", self._bases.get(one.id))
                for one, changes in landed
                for change in in_gits_spelling(self._repository, changes)
            ]
            paths = {path for landing in landings for path in landing.paths}
            if unsaved := ", ".join(sorted({*filter(is_unsaved, paths), *unsaved_elsewhere(host, root, landings)})):
                raise PatchbayError(f"There are unsaved changes in {unsaved}. Save, then finish again.", "unsaved")
            lost = (never_saved(host, root, one) & {change.path for change in changes} for one, changes in landed)
            if is_applied and (files := sorted(set[str]().union(*lost).difference(options.omit))):
                raise _never_saved_error(record.id, files)
        except PatchbayError as error:
            run.problem = error.problem
        return run

    def _leave(self, record: Record, run: SessionRun, is_automatic: bool) -> None:
        record.branch_commit, record.failure = run.commit or record.branch_commit, None
        if is_automatic and run.outcome == "discarded" and run.is_applied:  # There is no reply to say so.
            record.warn(
                "Nothing of this run is in the saved files, so it has left the session without a commit. "
                "To have it back, accept it again."
            )
        branch = self._repository.branch()  # An undo must know where the change is now.
        with self._host.store.database.transaction():
            for landing in self._landings[run.id]:
                self._host.store.landings.update(
                    replace(landing, state="finished", branch=branch, branch_commit=run.commit)
                )

    def _clear_refs(self, leaving: Sequence[Landing]) -> None:
        """Take those landings off the refs that they were committed on."""
        host, repository, numbers = self._host, self._repository, {landing.id for landing in leaving}
        unfinished = host.store.landings.in_state(repository.root, "landed", "session")
        for branch, run in {landing.branch or "": landing.run for landing in leaving}.items():
            on_ref = [landing for landing in unfinished if landing.branch == branch]
            records = [self.records.get(name) or find_run(host, name) for name in {one.run for one in on_ref}]
            found = landing_commits(repository, (commit for record in records for commit in record.commits))
            commits = [found[landing.id] for landing in on_ref if landing.id in found]
            try:
                new_ids = drop_landings(repository, branch, commits, {found[n].id for n in numbers & found.keys()}, run)
            except PatchbayError as error:
                ref = f"refs/{session_ref(branch)}"
                self.records[run].warn(f"{ref} may still hold unsaved text. Run `git update-ref -d {ref}`. {error}")
                continue
            for record in (record for record in records if new_ids.keys() & record.commits):
                record.commits = [new_ids.get(commit, commit) for commit in record.commits]
                self._publish(record)

    def _publish(self, record: Record) -> None:
        if record is not self._current:
            self._host.publish(record)


def _never_saved_error(run: str, paths: list[str]) -> PatchbayError:
    remedies = (
        Remedy("Land It Again", "patchbay.accept", {"id": run}),
        Remedy("Commit Without It", _FINISH, {"omit": paths}),
    )
    message = (
        f"It landed in an editor that has not saved {', '.join(paths)}. "
        "Save it there, accept the run again, or commit without that file."
    )
    return PatchbayError(message, "unsaved", remedies)


def _with_remedies(run: str, problem: Problem, root: Path, options: FinishOptions) -> Problem:
    """A remedy that finishes again keeps the options that were given."""
    message = f"Run {run}: {Redactor(os.environ)(problem.message)}"  # It may quote a hook.
    remedies = list(problem.remedies)
    if problem.code == "needs_your_lines":
        remedies.append(Remedy("Include My Lines", _FINISH, {"include_mine": True}))
    if problem.code == "commit_refused":
        message += "\nMend that and finish again, give the run another message, or leave it out."
    if problem.code in ("needs_your_lines", "commit_refused", "damaged_record"):
        remedies.append(Remedy("Leave It Uncommitted", _FINISH, {"leave_out": [run]}))
    given = {name: value for name, value in vars(options).items() if value and name not in _NOT_REPEATED}
    given |= {"messages": {run: options.messages[run]}} if run in options.messages else {}

    def again(more: dict[str, Any]) -> dict[str, Any]:
        paths = {name: [*given.get(name, ()), *more.get(name, ())] for name in ("add", "omit")}
        return {"uri": root.as_uri()} | given | more | {name: both for name, both in paths.items() if both}

    kept = (replace(one, argument=again(one.argument)) if one.command == _FINISH else one for one in remedies)
    return Problem(problem.code, message, tuple(kept))


# --- Which unfinished landings are in the user's files, and so make up the session.


def session_landings(host: Host, repository: Repository) -> list[Landing]:
    """The unfinished landings of the checked-out branch, and those that a switch has carried along to it.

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


def unfinished(host: Host, root: Path) -> set[str]:
    """The runs that finishing would commit, or would leave waiting. It is asked often, so it rehearses nothing."""
    follow_renamed_folder(host, root)
    repository = Repository.at(root)
    if repository is None or not (landings := session_landings(host, repository)):
        return set()
    lost = {landing.run for landing in landings if never_saved(host, root, landing)}
    # Only an undo or a commit leaves a doubt about a run whose files differ from HEAD.
    if any(one.kind == "undo" for one in landings) or repository.last_commit_time() >= int(landings[0].time):
        found = _uncommitted(host, repository, [[landing] for landing in landings], Presence.SOME)
    else:
        changed = _changed_files(host, repository, landings)
        found = [landing for landing in landings if changed.keys() & landing.paths]
    return lost.union(landing.run for landing in found)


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
    others = (one for one in landings if one.unsaved and one.owner != host.editors_name and locks.is_alive(one.owner))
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
    """The landings' files that may differ from HEAD, each with git's name for it."""
    if not (names := gits_names(repository, _paths(landings))):
        return {}
    present, paths = Present(repository.root, host.editor), list(names.values())
    changed = repository.uncommitted(paths).union(repository.hidden(paths), repository.ignored(paths))
    return {path: name for path, name in names.items() if name in changed or present.file(path).unsaved}


def _paths(landings: Iterable[Landing]) -> set[str]:
    return {path for landing in landings for path in landing.paths}


def _readable(host: Host, landings: Iterable[Landing]) -> list[FileChange]:
    """The landings' changes, or none if they are damaged: that must not stop the other runs."""
    try:
        return [change for landing in landings for change in host.store.landings.changes(landing)]
    except PatchbayError:
        return []
