"""Finishing a session: the agent's surviving lines become commits on the user's branch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from patchbay.errors import PatchbayError
from patchbay.git.branch import commit_on_branch
from patchbay.git.repository import Repository
from patchbay.git.session import with_trailers
from patchbay.landing.combine import Conflict, compose, lines_of, merge_change, text_of
from patchbay.landing.disk import read_file
from patchbay.landing.peel import Files, peel
from patchbay.records import FileChange, FileState
from patchbay.text.merge import make_way, pieces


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
    left: list[FileChange] = field(default_factory=list)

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
    saved = {path: branch.as_stored(read_file(repository.root, path), path) for path in branch.paths}
    for run in reversed(runs):
        run.left = peel([branch.change_as_stored(change) for change in run.changes], saved, branch.head)
    if not options.squash:
        for run in _in_order(runs):
            branch.commit([run], run.left)
        return branch.commits
    trial = dict(branch.head)
    for run in _in_order(runs):
        try:
            branch.merged(trial, run.left)
        except PatchbayError as error:
            run.error = str(error)
    ready = [run for run in runs if run.left and not run.error]
    branch.commit(ready, compose(run.left for run in ready))
    return branch.commits


def _in_order(runs: Sequence[SessionRun]) -> Iterator[SessionRun]:
    """The runs that may go ahead: none overtakes one that is stuck in the same file."""
    stuck: dict[str, str] = {}
    for run in runs:
        if not run.error and run.left and (shared := sorted(run.paths & stuck.keys())):
            run.error = f"It follows run {stuck[shared[0]]} in {shared[0]}. Finish that one first."
        if not run.error:
            yield run
        if run.error:
            stuck |= dict.fromkeys(run.paths, run.id)


class _Branch:
    """The session's files on the user's branch, in the form in which git stores them."""

    def __init__(self, repository: Repository, paths: set[str], options: FinishOptions) -> None:
        self.paths, self.commits = paths, list[str]()
        self._repository, self._options = repository, options
        self._stored: dict[tuple[str, FileState], FileState] = {}
        self._created: set[str] = set()
        self._read_head()

    def as_stored(self, state: FileState | None, path: str) -> FileState | None:
        if state is None:
            return None
        if (path, state) not in self._stored:  # One run's result is mostly the next one's start.
            entry = self._repository.store(state, path)
            self._stored[path, state] = (
                state if entry.holds(state.data) else self._repository.files({path: entry})[path]
            )
        return self._stored[path, state]

    def change_as_stored(self, change: FileChange) -> FileChange:
        # A new buffer that was still blank holds none of the user's lines.
        if change.before and not (change.before.data.strip() or change.path in self.head or change.renamed_from):
            change = replace(change, before=None)
        if change.before is None:
            self._created.add(change.path)
        before, after = self.as_stored(change.before, change.source), self.as_stored(change.after, change.path)
        return replace(change, before=before, after=after)

    def commit(self, runs: Sequence[SessionRun], changes: Sequence[FileChange]) -> None:
        commit = None
        try:
            mine, theirs = self.merged(dict(self.head), changes)
            if mine:
                self._commit(mine, f"Update {', '.join(change.path for change in mine)}\n")
            if theirs:
                commit = self._commit(theirs, _message(runs, self._options.message))
        except PatchbayError as error:
            for run in runs:
                run.error = str(error)
        for run in runs:
            run.commit = commit

    def merged(
        self, files: dict[str, FileState], changes: Sequence[FileChange]
    ) -> tuple[list[FileChange], list[FileChange]]:
        """Make the changes to `files`. Returns the user's own lines that they rest on, and the changes as made."""
        mine, theirs, resting = [], [], []
        for change in changes:
            now = files.get(change.source)
            # The user has added to a file that a run made, and HEAD has none of it.
            start = FileState(b"", change.before.mode) if change.before and change.source in self._created else None
            try:
                after = merge_change(change, now or start)
            except Conflict:
                resting.append(change.source)
                mine.append(FileChange(change.source, now, _with_users_lines(change, now)))
                now = mine[-1].after
                after = merge_change(change, now)
            if after != now or change.renamed_from:
                theirs.append(replace(change, before=now, after=after))
        if resting and not self._options.include_mine:
            raise PatchbayError(
                f"The change rests on your uncommitted lines in {', '.join(resting)}. "
                "Commit them, or finish with include_mine."
            )
        for path, state in _outcome([*mine, *theirs]).items():
            files.pop(path, None)
            files |= {path: state} if state else {}
        return mine, theirs

    def _commit(self, changes: Sequence[FileChange], message: str) -> str:
        repository = self._repository
        index = repository.files(repository.staged(_outcome(changes)))
        staged = []
        for change in changes:
            try:
                staged.append(replace(change, after=merge_change(change, index.get(change.source))))
            except Conflict:  # The user has staged something else for these lines, and that stays.
                continue
        files, entries = (
            {path: repository.store(state) if state else None for path, state in _outcome(part).items()}
            for part in (changes, staged)
        )
        self.commits.append(commit_on_branch(repository, files, entries, message, self._options.hooks))
        self._read_head()
        return self.commits[-1]

    def _read_head(self) -> None:
        self.head = self._repository.files(self._repository.committed(self._repository.head(), self.paths))


def _outcome(changes: Sequence[FileChange]) -> Files:
    files: Files = {}
    for change in changes:
        files[change.source] = None
        files[change.path] = change.after
    return files


def _with_users_lines(change: FileChange, committed: FileState | None) -> FileState | None:
    """The committed file, with just those of the user's lines that the change needs."""
    base, theirs, decoded = lines_of(change.before), lines_of(change.after), text_of(committed)
    if base is None or theirs is None or committed is None or decoded is None:
        return change.before
    lines = make_way(base, lines_of(committed) or [], pieces(base, theirs))
    return replace(committed, data=decoded.encoding.encode("".join(lines), change.path))


def _message(runs: Sequence[SessionRun], given: str | None) -> str:
    subjects = [run.message.partition("\n")[0] for run in runs]
    listed = "\n".join([f"{subjects[0]}, and {len(runs) - 1} more", "", *(f"- {subject}" for subject in subjects)])
    names = dict.fromkeys(name for run in runs for name in run.trailers)
    trailers = {name: " ".join(dict.fromkeys(run.trailers[name] for run in runs)) for name in names}
    return with_trailers(given or (runs[0].message if len(runs) == 1 else listed), trailers)
