"""Judging an attempt: by the project's check, then by the reviewer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from patchbay.backends.user import User
from patchbay.errors import Cancelled, PatchbayError, Problem
from patchbay.landing.intent import damage_in
from patchbay.records import CheckVerdict, Feedback, FileChange, Record
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.check import CheckResult, check_result
from patchbay.runs.checking.feedback import read_feedback, review_prompt
from patchbay.runs.checking.obstacles import failure_before, obstacles
from patchbay.runs.checking.offer import offer_a_check
from patchbay.runs.checking.tests import adds_tests, is_test_file, weakened_tests
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.text.printable import printable
from patchbay.text.quoting import patch_for_models
from patchbay.workspace.copy import Copy


class Judge:
    def __init__(self, run: Run) -> None:
        self._run, self._verify = run, run.settings.verify
        reviewer = self._verify.reviewer if run.request.kind != "ask" else None
        self._reviewer = Assignment.of(run, reviewer).check_ready() if reviewer else None
        self._before: list[Problem] | None = None  # What was in the way of the check without the change, once tried.
        self._obstacles: list[Problem] = []  # Of the last attempt.
        self.held_back = self._reviewer.backend.held_back if self._reviewer else ()

    def objection(self, copy: Copy, changes: Sequence[FileChange], attempt: int) -> str | None:
        """What another attempt should be told, or None if there is no call for one. The verdicts go in the record."""
        run, record = self._run, self._run.record
        record.feedback, checking = None, bool(self._verify.command)
        try:
            if checking and not (result := self._check(copy, changes, attempt)).passed:
                return self._about_failure(result, copy, changes)
            checking = False
            if damage := damage_in(changes):
                return f"Your change is in the files, but it cannot be used. {damage}"
            return self._review(self._reviewer, copy, changes) if self._reviewer else None
        except Cancelled:
            raise
        except PatchbayError as error:  # The change is paid for, and can still be reviewed by hand.
            reason = run.told(error.problem).message
            if not checking:
                record.feedback = Feedback(False, "unknown", None, reason)
                return None
            if record.verification is None or record.verification.attempts != attempt:
                record.verification = CheckVerdict(False, attempt, reason)
            run.warn(f"The check broke off. {reason}")
            return None

    def conclude(self, copy: Copy, changes: Sequence[FileChange]) -> None:
        """Say what the user should know of the last attempt."""
        run, record = self._run, self._run.record
        if changes and not self._verify.command and run.whole is None:
            offer_a_check(run)
        if record.verification and (tests := ", ".join(weakened_tests(changes))):
            message = f"The change alters existing tests: {tests}. Read them before you trust the check."
            run.warn(Problem("tests_weakened", message))
        if record.verification and record.verification.passed and self._verify.evidence:
            self._try_only_the_tests(record.verification, copy, changes)
        for obstacle in self._obstacles:
            run.warn(obstacle)
        if record.verification and record.verification.failed_before and not record.verification.passed:
            run.warn(failure_before(copy))
        if record.feedback and record.feedback.validity == "unknown":
            run.warn(f"The reviewer's verdict is unknown. {record.feedback.feedback}")

    def _check(self, copy: Copy, changes: Sequence[FileChange], attempt: int) -> CheckResult:
        run, record = self._run, self._run.record
        run.stage("Running the check")
        result = check_result(copy, self._verify, run.cancel)
        run.log.line(result.output)
        failed_before = record.verification.failed_before if record.verification else None
        record.verification = CheckVerdict(result.passed, attempt, result.output, failed_before)
        self._obstacles = obstacles(result, self._verify, copy)
        return result

    def _about_failure(self, result: CheckResult, copy: Copy, changes: Sequence[FileChange]) -> str | None:
        """None if a repair could not help: a model that is told to get past an obstacle is paid to cheat."""
        run, verdict = self._run, self._run.record.verification
        if self._before is None and verdict:
            run.stage("The check failed: trying it without the change")
            before = check_result(copy, self._verify, run.cancel, without=changes)
            verdict.failed_before, self._before = not before.passed, obstacles(before, self._verify, copy)
        if any(obstacle in (self._before or ()) for obstacle in self._obstacles):
            return None
        # The change itself is why the check cannot run.
        self._obstacles = [obstacle for obstacle in self._obstacles if obstacle.code == "withheld"]
        return f"Your change is in the files, but the project's check fails:\n{fenced(result.output)}"

    def _try_only_the_tests(self, verdict: CheckVerdict, copy: Copy, changes: Sequence[FileChange]) -> None:
        run, rest = self._run, [change for change in changes if not is_test_file(change)]
        if not (rest and any(map(adds_tests, changes))):
            return
        run.stage("Trying the new tests without the rest of the change")
        try:
            result = check_result(copy, self._verify, run.cancel, without=rest)
        except Cancelled:
            raise
        except PatchbayError as error:
            run.warn(f"The new tests could not be tried without the rest of the change. {error}")
            return
        run.log.line(result.output)
        verdict.tests_fail_without = not result.passed
        if result.passed:
            message = "The new tests also pass without the rest of the change, so they do not show that it works."
            run.warn(Problem("tests_prove_nothing", message))

    def _review(self, reviewer: Assignment, copy: Copy, changes: Sequence[FileChange]) -> str | None:
        run, record = self._run, self._run.record
        run.stage(f"Asking {reviewer.name} for a review")
        goal = "\n\n".join([run.request.prompt, *run.request.feedback])
        checked = record.verification.output if record.verification else None
        turn = replace(reviewer.first_turn(copy), read_only=True, run_check=None, user=User())
        with copy.scratch_writes(), reviewer.with_new_agent(copy, turn):
            outcome = reviewer.take_turn(review_prompt(goal, patch_for_models(changes), record.structured, checked))
        feedback = record.feedback = read_feedback(outcome)
        feedback.feedback = printable(feedback.feedback)
        if feedback.stop or feedback.validity == "unknown":
            return None
        return f"Your change is in the files, but a reviewer does not accept it yet:\n{feedback.feedback}"


def is_approved(record: Record) -> bool:
    """Whether nothing speaks against landing the change unseen."""
    is_checked = record.verification is None or record.verification.passed
    is_reviewed = record.feedback is None or record.feedback.stop
    return is_checked and is_reviewed and all(caution.code != "needs_review" for caution in record.cautions)
