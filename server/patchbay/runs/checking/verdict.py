"""Judging an attempt: by the project's check, then by the reviewer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from patchbay.backends.user import User
from patchbay.errors import Cancelled, PatchbayError, Problem
from patchbay.records import CheckVerdict, Feedback, FileChange, Record
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.check import edited_tests, run_check
from patchbay.runs.checking.feedback import read_feedback, review_prompt
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.text.printable import printable
from patchbay.text.unified import git_patch
from patchbay.workspace.copy import Copy


class Judge:
    def __init__(self, run: Run) -> None:
        self._run, self._verify = run, run.settings.verify
        reviewer = self._verify.reviewer if run.request.kind != "ask" else None
        self._reviewer = Assignment.of(run, reviewer).check_ready() if reviewer else None
        self.held_back = self._reviewer.backend.held_back if self._reviewer else ()

    def objection(self, copy: Copy, changes: Sequence[FileChange], attempt: int) -> str | None:
        """What another attempt should be told, or None if there is no call for one. The verdicts go in the record."""
        run, record = self._run, self._run.record
        record.feedback, checking = None, bool(self._verify.command)
        try:
            if checking and (failure := self._check(copy, changes, attempt)):
                return failure
            checking = False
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

    def add_warnings(self, changes: Sequence[FileChange]) -> None:
        run, record = self._run, self._run.record
        if record.verification and (tests := edited_tests(changes)):
            run.warn(f"The change edits tests ({', '.join(tests)}), so read them before you trust the check.")
        if record.verification and record.verification.failed_before and not record.verification.passed:
            run.warn(Problem("check_failed_before", "The check already failed before this change."))
        if record.feedback and record.feedback.validity == "unknown":
            run.warn(f"The reviewer's verdict is unknown. {record.feedback.feedback}")

    def _check(self, copy: Copy, changes: Sequence[FileChange], attempt: int) -> str | None:
        run, record = self._run, self._run.record
        run.stage("Running the check")
        passed, output = run_check(copy, self._verify, run.cancel)
        run.log.line(output)
        failed_before = record.verification.failed_before if record.verification else None
        record.verification = CheckVerdict(passed, attempt, output, failed_before)
        if passed:
            return None
        if failed_before is None:
            run.stage("The check failed: trying it without the change")
            record.verification.failed_before = not run_check(copy, self._verify, run.cancel, without=changes)[0]
        return f"Your change is in the files, but the project's check fails:\n{fenced(record.verification.output)}"

    def _review(self, reviewer: Assignment, copy: Copy, changes: Sequence[FileChange]) -> str | None:
        run, record = self._run, self._run.record
        run.stage(f"Asking {reviewer.name} for a review")
        goal = "\n\n".join([run.request.prompt, *run.request.feedback])
        checked = record.verification.output if record.verification else None
        turn = replace(reviewer.first_turn(copy), read_only=True, run_check=None, user=User())
        with copy.scratch_writes(), reviewer.with_new_agent(copy, turn):
            outcome = reviewer.take_turn(review_prompt(goal, git_patch(changes), record.structured, checked))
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
