"""A run's verdict: the check on what would land, what its result means, and whether it still holds."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from patchbay.errors import PatchbayError, Problem, ProblemCode, Stopped
from patchbay.git.repository import Repository
from patchbay.landing.combine import Conflict, merge_change
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import Redactor
from patchbay.records import CheckBasis, CheckVerdict, FileChange, FileState, Record
from patchbay.runs.checking.check import CheckProgress
from patchbay.runs.checking.queue import OutOfDate, Subject, Urgency
from patchbay.runs.checking.tests import adds_tests, is_test_file, weakened_tests
from patchbay.runs.deciding.base import base_of, branch_of
from patchbay.runs.deciding.proposals import load_proposal, pending_changes
from patchbay.runs.host import Host
from patchbay.runs.log import RunLog
from patchbay.store.tables import TreeVerdict

# The warnings that belong to a verdict, and go with it.
_OF_A_VERDICT: tuple[ProblemCode, ...] = (
    "no_check", "withheld", "check_cannot_run", "check_failed_before", "tests_weakened", "tests_prove_nothing", "flaky",
    "check_fails",
)  # fmt: skip


@dataclass(frozen=True)
class CheckFailure:
    """A failure that a repair could mend. `before` is the output without the change, if that failed too."""

    output: str
    before: str | None


def start_checking(host: Host, record: Record, attempt: int | None = None) -> None:
    """Tell everyone that its verdict is on the way."""
    attempt = attempt or (record.verification.attempts if record.verification else 1)
    basis = CheckBasis(moment=moment_of(host, Path(record.project)), owner=host.store.locks.owner())
    record.verification = CheckVerdict("running", attempt, revision=record.revision, basis=basis)
    record.drop_warnings(*_OF_A_VERDICT)
    host.publish(record)


def check_proposal(host: Host, record: Record, urgency: Urgency, cancel: Cancel) -> CheckFailure | None:
    """Call `start_checking` first. The user may decide and amend meanwhile, and the check then starts over."""
    while True:
        with host.checks.wanted_for(record.id, cancel) as own, progress_of(host, record) as progress:
            try:
                return _Judging(host, record, urgency, own, progress).judge()
            except OutOfDate:
                host.store.catch_up(record)
                if _has_nothing_to_land(record):
                    reason = "Nothing of the change is left to land."
                    break
                start_checking(host, record)
            except (PatchbayError, OSError) as error:  # The change is paid for, and can still be reviewed by hand.
                reason = Redactor(os.environ)(str(error))
                if not isinstance(error, Stopped):
                    record.warn(Problem("check_cannot_run", f"The check broke off. {reason}"))
                break
    if record.verification and record.verification.state == "running":
        record.verification = replace(record.verification, state="not_checked", output=reason)
    host.publish(record)
    return None


@contextmanager
def progress_of(host: Host, record: Record) -> Iterator[CheckProgress]:
    redact, listener = Redactor(os.environ), host.listener
    with closing(RunLog(host.store.folder_of(record.id) / "log.txt", redact)) as log:
        yield CheckProgress(
            log, redact, partial(listener.stage, record.id), partial(listener.output, record.id, "check")
        )


def moment_of(host: Host, root: Path) -> str:
    """A mark that changes with a pull, a commit, a switch and a landing, but not with typing."""
    repository = Repository.at(root)
    return f"{repository and repository.head()} {host.store.landings.latest(root)}"


def _has_nothing_to_land(record: Record) -> bool:
    return record.superseded or not record.hunk_ids("pending", "conflict", "applied")


class _Judging:
    def __init__(self, host: Host, record: Record, urgency: Urgency, cancel: Cancel, progress: CheckProgress) -> None:
        self._host, self._record, self._urgency, self._cancel, self._progress = host, record, urgency, cancel, progress

    def judge(self) -> CheckFailure | None:
        record = self._record
        subject, result = self._verdict(lambda text: text.once_landed(record), self._urgency)
        verdict = with_result(record.verification or CheckVerdict("running"), subject, result)
        proposal = load_proposal(self._host.store, record.id)
        changes = proposal.select(record.hunk_ids("pending", "conflict", "applied"))
        if tests := ", ".join(weakened_tests(changes)):
            message = f"The change alters existing tests: {tests}. Read them before you trust the check."
            record.warn(Problem("tests_weakened", message))
        if result.flaky:
            record.warn(Problem("flaky", "The check is flaky: it has both failed and passed on these very files."))
        record.warn(*result.obstacles_for(record.id))
        if result.state == "passed" and verdict.attempts > 1:  # The failed attempt has found that out.
            present = PresentText.of(self._host, record)
            verdict = replace(verdict, failed_before=_failed_without(self._host, record, present))
        self._tell(verdict := replace(verdict, revision=record.revision))
        if result.state == "failed":
            return self._try_without_the_change(verdict, result)
        tested = [change.path for change in changes if is_test_file(change)]
        has_evidence = any(map(adds_tests, changes)) and len(tested) < len(changes)
        if result.state == "passed" and subject.settings.verify.evidence and has_evidence:
            self._try_only_the_tests(verdict, tested)
        return None

    def _try_without_the_change(self, verdict: CheckVerdict, result: TreeVerdict) -> CheckFailure | None:
        """The failure to repair. None if it is an obstacle: a model that is told to get past one is paid to cheat."""
        record = self._record
        self._progress.doing = "The check failed: trying it without the change"
        if (before := self._side_verdict(lambda text: text.without(record))) is None:
            return None
        failed_before = before.state == "failed"
        # Otherwise the change itself is why the check cannot run.
        cannot_run = [one for one in result.obstacles if one.code == "check_cannot_run" and one in before.obstacles]
        record.warn(*cannot_run)
        if failed_before and not cannot_run:
            record.warn(_FAILED_BEFORE)
        verdict = replace(verdict, failed_before=None if before.state == "not_checked" else failed_before)
        self._tell(replace(verdict, state="not_checked") if cannot_run else verdict)
        if cannot_run or any(obstacle.code == "withheld" for obstacle in result.obstacles):
            return None
        return CheckFailure(result.output, before.output if failed_before else None)

    def _try_only_the_tests(self, verdict: CheckVerdict, tests: list[str]) -> None:
        record = self._record
        self._progress.doing = "Trying the new tests without the rest of the change"
        result = self._side_verdict(lambda text: replace(text.without(record, but=tests), installed=record.installed))
        if result is None or result.state == "not_checked":
            return
        if result.state == "passed":
            message = "The new tests also pass without the rest of the change, so they do not show that it works."
            record.warn(Problem("tests_prove_nothing", message))
        self._tell(replace(verdict, tests_fail_without=result.state == "failed"))

    def _side_verdict(self, subject: Callable[[PresentText], Subject]) -> TreeVerdict | None:
        try:
            return self._verdict(subject, max(self._urgency, Urgency.SIDE_QUESTION))[1]
        except Stopped:
            raise
        except PatchbayError as error:
            self._record.warn(f"The check could not be tried without the change. {error}")
            self._host.publish(self._record)
            return None

    def _verdict(self, subject: Callable[[PresentText], Subject], urgency: Urgency) -> tuple[Subject, TreeVerdict]:
        host, record = self._host, self._record

        def subject_now() -> Subject:
            """A landing between the look at the record and that at the files would count twice, or not at all."""
            while True:
                host.store.catch_up(record)
                if _has_nothing_to_land(record):
                    raise OutOfDate
                found = subject(PresentText.of(host, record))
                if not host.store.catch_up(record):
                    return found

        again = urgency == Urgency.ASKED
        return host.checks.verdict(host.store, subject_now, urgency, self._cancel, self._progress, again)

    def _tell(self, verdict: CheckVerdict) -> None:
        self._host.store.catch_up(self._record)
        self._record.verification = verdict
        renew_verdicts(self._host, [self._record])
        self._host.publish(self._record)


# What would land now, and whether a verdict is still about that.

_FAILED_BEFORE = Problem("check_failed_before", "The check already failed before this change.")
_NAMES_KEPT = 1000  # The record is sent on every change.


class PresentText:
    """The base of a run at this moment: the user's files, unsaved text included, or those of a `branch`."""

    def __init__(self, host: Host, root: Path, branch: str | None = None) -> None:
        self._host, self._present = host, base_of(host, root, branch)
        self._landed: dict[str, FileState | None] = {}
        saved = host.checks.saved_files(root, host.settings(root).settings)
        unsaved = self._present.unsaved(None, lambda _: None)
        paths = (path for path in (*unsaved.saved_instead, *unsaved) if not saved.exclusions.excludes(path))
        self.subject = saved.with_files({path: self._file(path) for path in paths})

    @classmethod
    def of(cls, host: Host, record: Record) -> PresentText:
        return cls(host, Path(record.project), branch_of(record))

    def once_landed(self, record: Record) -> Subject:
        """The present text with the run's undecided hunks. Raises Conflict."""
        return self.after(record).subject

    def after(self, record: Record) -> PresentText:
        """As it would be once the run is accepted. Raises Conflict."""
        later = copy(self)
        files = self._merged(pending_changes(self._host.store, record), [*record.ignored, *record.vouched])
        later.subject = replace(self.subject.with_files(files), installed=record.installed or self.subject.installed)
        later._landed = self._landed | files
        return later

    def takes(self, record: Record) -> bool:
        with suppress(Conflict):
            return bool(self.after(record))
        return False

    def without(self, record: Record, but: Iterable[str] = ()) -> Subject:
        """The present text without the run's change, except in the files of `but`. Raises Conflict."""
        proposal, applied, kept = load_proposal(self._host.store, record.id), record.hunk_ids("applied"), set(but)
        undecided = proposal.select(record.hunk_ids("pending", "conflict"), applied)
        changes = [change.reversed() for change in proposal.select(applied) if change.path not in kept]
        changes += [change for change in undecided if change.path in kept]
        return self.subject.with_files(self._merged(changes, [*kept.intersection(record.ignored), *record.vouched]))

    def _merged(self, changes: Sequence[FileChange], ignored: Iterable[str]) -> dict[str, FileState | None]:
        """An `ignored` file of the change is no part of the saved files, even once it has landed."""
        files = {path: self._file(path) for path in ignored} | dict.fromkeys(change.source for change in changes)
        for change in changes:
            files[change.path] = merge_change(change, self._file(change.source))
            if change.renamed_from and self._file(change.path) not in (None, files[change.path]):
                raise Conflict(change.path)
        return files

    def _file(self, path: str) -> FileState | None:
        return self._landed[path] if path in self._landed else self._present.file(path).newest


def renew_verdicts(host: Host, records: Iterable[Record]) -> list[Record]:
    """Have each verdict say what holds now. Returns the records whose verdict has changed by that."""
    present, changed = cache(lambda root, branch: PresentText(host, Path(root), branch)), []
    for record in records:
        verdict = record.verification
        if verdict is None or verdict.state not in ("passed", "failed") or (record.parent and record.superseded):
            continue
        if (branch := branch_of(record)) and not (record.undecided_ids() or record.superseded):
            continue  # Its verdict is that of its commit.
        try:
            record.verification = _renewed(host, record, verdict, present(record.project, branch))
        except (PatchbayError, OSError) as error:  # A conflict, or what would land cannot be found out.
            paths = list(error.paths) if isinstance(error, Conflict) else []
            record.verification = replace(verdict, stale=True, changed_since=paths)
        changed += [record] if record.verification != verdict else []
    return changed


def with_result(verdict: CheckVerdict, subject: Subject, result: TreeVerdict) -> CheckVerdict:
    """The run's verdict, filled in with the result for its tree."""
    basis = subject.basis._replace(time=result.time, moment=verdict.basis.moment)
    return CheckVerdict(
        result.state, verdict.attempts, result.output, revision=verdict.revision, flaky=result.flaky, basis=basis
    )


def _failed_without(host: Host, record: Record, present: PresentText) -> bool | None:
    """Whether the check fails without the run's change, if that is known."""
    with suppress(PatchbayError):
        if known := host.store.verdicts.get(present.without(record).key):
            return known.state == "failed"
    return None


def _renewed(host: Host, record: Record, verdict: CheckVerdict, present: PresentText) -> CheckVerdict:
    if record.superseded:
        return replace(verdict, stale=True)
    subject = present.once_landed(record)
    then, now = verdict.basis, subject.basis
    # An editor may have a check that the terminal knows nothing of.
    has_other_check = subject.settings.verify.command and then.settings != now.settings
    holds = (then.tree, then.surroundings) == (now.tree, now.surroundings) and not has_other_check
    known = host.store.verdicts.get(subject.key) if holds or record.undecided_ids() else None
    if known and (not holds or (known.time > then.time and known.state != verdict.state)):
        record.drop_warnings("withheld", "check_cannot_run", "check_failed_before", "check_fails")
        failed_before = _failed_without(host, record, present)
        record.warn(
            *([_FAILED_BEFORE] if failed_before and known.state == "failed" else []), *known.obstacles_for(record.id)
        )
        return replace(with_result(verdict, subject, known), revision=record.revision, failed_before=failed_before)
    changed = [] if then.tree == now.tree else host.checks.trees(subject.root).changed_since(then.tree, subject.tree)
    return replace(verdict, stale=not holds, changed_since=changed[:_NAMES_KEPT])
