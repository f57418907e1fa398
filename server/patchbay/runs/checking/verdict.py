"""A run's verdict: the check on what would land, and what more it takes to know what that result means."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from patchbay.errors import PatchbayError, Problem, ProblemCode, Stopped
from patchbay.git.repository import Repository
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import Redactor
from patchbay.records import CheckBasis, CheckVerdict, Record
from patchbay.runs.checking.progress import CheckProgress
from patchbay.runs.checking.queue import OutOfDate, Subject, Urgency
from patchbay.runs.checking.staleness import FAILED_BEFORE, PresentText, failed_without, renew_verdicts, with_result
from patchbay.runs.checking.tests import adds_tests, is_test_file, weakened_tests
from patchbay.runs.deciding.proposals import load_proposal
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
    """One that a change to the code could mend. `before` is the output without the change, if that failed too."""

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
    """After `start_checking`. The user may decide and amend meanwhile, and the check then starts over."""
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
    """It changes with a pull, a commit, a switch and a landing, but not with typing."""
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
            present = PresentText(self._host, subject.root)
            verdict = replace(verdict, failed_before=failed_without(self._host, record, present))
        self._tell(verdict := replace(verdict, revision=record.revision))
        if result.state == "failed":
            return self._try_without_the_change(verdict, result)
        tested = [change.path for change in changes if is_test_file(change)]
        has_evidence = any(map(adds_tests, changes)) and len(tested) < len(changes)
        if result.state == "passed" and subject.settings.verify.evidence and has_evidence:
            self._try_only_the_tests(verdict, tested)
        return None

    def _try_without_the_change(self, verdict: CheckVerdict, result: TreeVerdict) -> CheckFailure | None:
        """None if a repair could not help: a model that is told to get past an obstacle is paid to cheat."""
        record = self._record
        self._progress.doing = "The check failed: trying it without the change"
        if (before := self._side_verdict(lambda text: text.without(record))) is None:
            return None
        failed_before = before.state == "failed"
        # Otherwise the change itself is why the check cannot run.
        cannot_run = [one for one in result.obstacles if one.code == "check_cannot_run" and one in before.obstacles]
        record.warn(*cannot_run)
        if failed_before and not cannot_run:
            record.warn(FAILED_BEFORE)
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
                found = subject(PresentText(host, Path(record.project)))
                if not host.store.catch_up(record):
                    return found

        again = urgency == Urgency.ASKED
        return host.checks.verdict(host.store, subject_now, urgency, self._cancel, self._progress, again)

    def _tell(self, verdict: CheckVerdict) -> None:
        self._host.store.catch_up(self._record)
        self._record.verification = verdict
        renew_verdicts(self._host, [self._record])
        self._host.publish(self._record)
