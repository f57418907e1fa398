"""Finishing a session: the agent's surviving lines become commits on the user's branch."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from patchbay.errors import PatchbayError
from patchbay.git.branch import commit_on_branch
from patchbay.git.repository import Repository
from patchbay.git.session import with_trailers
from patchbay.landing.combine import Conflict, compose, merge_change
from patchbay.landing.disk import read_file
from patchbay.landing.remains import Remains, remains
from patchbay.records import FileChange, FileState


@dataclass(frozen=True)
class FinishOptions:
    squash: bool = False
    message: str | None = None
    include_mine: bool = False
    hooks: bool = True


@dataclass
class SessionRun:
    """A run's unfinished landings. Finishing sets `commit`, or `error`, or neither if nothing was left of it."""

    id: str
    message: str
    trailers: Mapping[str, str]
    changes: Sequence[FileChange]
    error: str | None = None
    commit: str | None = None
    left: list[Remains] = field(default_factory=list)

    @property
    def paths(self) -> set[str]:
        return {path for change in self.changes for path in (change.source, change.path)}


def finish(repository: Repository, runs: Sequence[SessionRun], options: FinishOptions) -> list[str]:
    """Commit the runs, oldest first, and return the commits. A run that comes with an `error` is held back."""
    if operation := repository.operation_under_way():
        for run in runs:
            run.error = run.error or f"A {operation} is in progress. Complete or abort it, then finish the session."
        return []
    branch = _Branch(repository, {path for run in runs for path in run.paths}, options)
    ready = _ready(branch, runs, options.include_mine)
    for batch in [list(ready)] if options.squash else ([run] for run in ready):
        branch.commit(batch)
    return branch.commits


def _ready(branch: _Branch, runs: Sequence[SessionRun], include_mine: bool) -> Iterator[SessionRun]:
    """The runs that may go ahead. To the later ones, the lines of one that is stuck are just uncommitted lines."""
    stuck: dict[str, str] = {}
    outdated = {path for run in runs for path in run.paths}
    for index, run in enumerate(runs):
        if not run.error and run.paths & outdated:
            _find_left(branch, [one for one in runs[:index] if not (one.error or one.commit)], runs[index:])
            outdated = set()
        run.error = run.error or _obstacle(run, stuck, include_mine)
        if not run.error and run.left:
            yield run
        if run.error:
            stuck |= dict.fromkeys(run.paths, run.id)
            outdated |= run.paths


def _find_left(branch: _Branch, ahead: Sequence[SessionRun], runs: Sequence[SessionRun]) -> None:
    found = branch.remains([change for run in (*ahead, *runs) for change in run.changes])
    left = iter(found[sum(len(run.changes) for run in ahead) :])
    for run in runs:
        run.left = [part for part in islice(left, len(run.changes)) if part.agents]


def _obstacle(run: SessionRun, stuck: Mapping[str, str], include_mine: bool) -> str | None:
    resting = sorted({part.users.path for part in run.left if part.users})
    # A stuck run's lines may not be committed as the user's, nor its file be moved away from under it.
    moved = [c.source for c in run.changes if c.renamed_from or not c.after]
    if path := next((path for path in (*resting, *moved) if path in stuck), None):
        return f"It follows run {stuck[path]} in {path}. Finish that one first."
    if resting and not include_mine:
        advice = "Commit them, or finish with include_mine."
        return f"The change rests on your uncommitted lines in {', '.join(resting)}. {advice}"
    return None


class _Branch:
    """The session's files on the user's branch, in the form in which git stores them."""

    def __init__(self, repository: Repository, paths: set[str], options: FinishOptions) -> None:
        self.commits: list[str] = []
        self._repository, self._paths, self._options = repository, paths, options
        self._stored: dict[tuple[str, FileState], FileState] = {}

    def remains(self, changes: Sequence[FileChange]) -> list[Remains]:
        head = self._head()
        saved = {path: self._as_stored(read_file(self._repository.root, path), path) for path in self._paths}
        stored = []
        for change in changes:
            before, after = self._as_stored(change.before, change.source), self._as_stored(change.after, change.path)
            # A new buffer that was still blank holds none of the user's lines.
            blank = before and after and not (before.data.strip() or change.path in head or change.renamed_from)
            stored.append(replace(change, before=None if blank else before, after=after))
        return remains(stored, {path: state for path, state in saved.items() if state}, head)

    def commit(self, runs: Sequence[SessionRun]) -> None:
        """One commit for the runs, after one for the user's lines that they rest on."""
        parts = [part for run in runs for part in run.left]
        try:
            # Composing the agents' changes alone leaves the user's on the near side of them.
            agents = compose([part.agents] for part in parts if part.agents)
            head = self._head() if any(part.users for part in parts) else None
            users = [FileChange(c.source, head.get(c.source), c.before) for c in agents] if head is not None else []
            users = [change for change in users if change.before != change.after]
            self._commit(users, f"Update {', '.join(change.path for change in users)}\n")
            commit = self._commit(agents, _message(runs, self._options.message)) if agents else None
        except Conflict as conflict:
            commit, advice = None, "Finish without squash, or commit those files by hand."
            for run in runs:
                run.error = f"Your lines and the agent's cannot be told apart in {', '.join(conflict.paths)}. {advice}"
        except PatchbayError as error:
            commit = None
            for run in runs:
                run.error = str(error)
        for run in runs:
            run.commit = commit

    def _commit(self, changes: Sequence[FileChange], message: str) -> str | None:
        if not changes:
            return None
        repository, head = self._repository, self._head()
        # A hook may have formatted the last commit, so these are merged into HEAD as it is now.
        made = [replace(c, before=head.get(c.source), after=merge_change(c, head.get(c.source))) for c in changes]
        index, staged = repository.files(repository.staged(_outcome(made))), []
        for change in made:
            # On a conflict the user has staged something else for these lines, and that stays.
            with contextlib.suppress(Conflict):
                staged.append(replace(change, after=merge_change(change, index.get(change.source))))
        outcomes = _outcome(made), _outcome(staged)
        entries = {state: repository.store(state) for state in {s for o in outcomes for s in o.values() if s}}
        files, to_stage = ({path: entries[state] if state else None for path, state in o.items()} for o in outcomes)
        self.commits.append(commit_on_branch(repository, files, to_stage, message, self._options.hooks))
        return self.commits[-1]

    def _head(self) -> dict[str, FileState]:
        return self._repository.files(self._repository.committed(self._repository.head(), self._paths))

    def _as_stored(self, state: FileState | None, path: str) -> FileState | None:
        if state is None:
            return None
        if (path, state) not in self._stored:  # One run's result is mostly the next one's start.
            entry = self._repository.store(state, path)
            as_it_is = entry.holds(state.data)
            self._stored[path, state] = state if as_it_is else self._repository.files({path: entry})[path]
        return self._stored[path, state]


def _outcome(changes: Sequence[FileChange]) -> dict[str, FileState | None]:
    return dict.fromkeys(change.source for change in changes) | {change.path: change.after for change in changes}


def _message(runs: Sequence[SessionRun], given: str | None) -> str:
    subjects = [run.message.partition("\n")[0] for run in runs]
    listed = "\n".join([f"{subjects[0]}, and {len(runs) - 1} more", "", *(f"- {subject}" for subject in subjects)])
    names = dict.fromkeys(name for run in runs for name in run.trailers)
    trailers = {name: " ".join(dict.fromkeys(run.trailers[name] for run in runs)) for name in names}
    return with_trailers(given or (runs[0].message if len(runs) == 1 else listed), trailers)
