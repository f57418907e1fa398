"""A run's change is proposed, judged by the check and then by the reviewer, and mended while that may help."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace

from patchbay.backends.user import User
from patchbay.errors import PatchbayError, Problem, Remedy, Stopped
from patchbay.landing.intent import damage_in, restored
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Feedback, FileChange, Record
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.agents_try import verdict_on_its_text
from patchbay.runs.checking.feedback import read_feedback, review_prompt
from patchbay.runs.checking.formatting import formatted
from patchbay.runs.checking.offer import offer_a_check
from patchbay.runs.checking.queue import Urgency
from patchbay.runs.checking.verdict import CheckFailure, check_proposal, start_checking
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.prompt import fenced
from patchbay.runs.proposing import propose
from patchbay.runs.run import Run
from patchbay.text.models.quoting import patch_for_models
from patchbay.text.printable import printable
from patchbay.workspace.check_folder import keep_installed
from patchbay.workspace.copy import Copy

# Takes what is wrong with the copy's changes, and those. Gives them as they are after a turn that was told so.
Mend = Callable[[str, Sequence[FileChange]], list[FileChange]]
_LOOK_AGAIN = 0.1  # Seconds.
_EARLIER_OUTPUT_TOLD = 4000  # Characters.


class Judge:
    """Made before the copy, so that a reviewer that is not ready fails the run before anything is spent."""

    def __init__(self, run: Run) -> None:
        self._run, self._verify = run, run.settings.verify
        reviewer = self._verify.reviewer if run.request.kind != "ask" else None
        self._reviewer = Assignment.of(run, reviewer).check_ready() if reviewer else None
        self._failure: CheckFailure | None = None  # Of the last attempt.
        self.held_back = self._reviewer.backend.held_back if self._reviewer else ()
        if self._verify.command and run.request.kind != "ask":
            in_background(lambda: run.host.checks.prepare(run.host.store, run.request.root, run.settings))

    def judged(self, copy: Copy, changes: list[FileChange], mend: Mend) -> list[FileChange]:
        """Up to `verify.attempts`. If mending breaks off, or the user decides meanwhile, the last attempt stands."""
        run, attempts = self._run, self._verify.attempts
        is_last = False
        for attempt in range(1, attempts + 1):
            is_last |= attempt == attempts
            if not (run.record.hunks or run.inheritance.is_changed_by(changes)):
                break
            if whole := [new for new, old in zip(restored(changes), changes, strict=True) if new != old]:
                copy.apply(whole)  # The formatter and the agent are to see what would land.
                changes = copy.changes()
            changes = formatted(run, copy, changes)
            if not self.propose_and_check(copy, changes, attempt):
                break
            objection = self.objection(copy, changes, may_be_mended=not is_last)
            if objection is None or is_last or run.is_decided():
                break
            run.stage(f"{run.record.backend} is repairing it (attempt {attempt + 1} of {attempts})")
            try:
                with run.repairing():
                    earlier, changes = changes, mend(objection, changes)
            except PatchbayError as error:
                run.warn(f"The repair broke off, so this is the attempt before it. {error}")
                break
            # It was told that the check failed before, and has left that alone. Asking again would only cost.
            is_last = changes == earlier and self._failure is not None and self._failure.before is not None
        return changes

    def propose_and_check(
        self, copy: Copy | None, changes: Sequence[FileChange], attempt: int = 1, patience: float = math.inf
    ) -> bool:
        """Returns whether there is a proposal to judge further. After `patience` seconds the check goes on alone."""
        run, self._failure = self._run, None
        if not propose(run, changes, copy):
            return False
        if not self._verify.command:
            if run.whole is None:
                offer_a_check(run)
            return True
        run.flush()
        start_checking(run.host, run.record, attempt)  # The diff is shown from here on.
        cancel, deadline = Cancel(), time.monotonic() + patience

        def check() -> CheckFailure | None:
            return check_proposal(run.host, run.record, Urgency.NEW_CHANGE, cancel)

        with run.time_standing_still(), run.cancel.on_stop(lambda: cancel.stop(run.cancel.reason)):
            with suppress(PatchbayError, OSError):  # The check then says what it misses.
                run.note_installed(keep_installed(copy) if copy else None)
            checking = in_background(check, finish_before_exit=True)
            while not wait([checking], _LOOK_AGAIN).done:
                if not run.lands_by_itself() and (time.monotonic() > deadline or run.holds_up_next_turn()):
                    return False
        self._failure = checking.result()
        return True

    def objection(self, copy: Copy, changes: Sequence[FileChange], may_be_mended: bool = False) -> str | None:
        """What another attempt should be told, or None if there is no call for one."""
        run = self._run
        if run.is_decided():
            return None
        if (verdict := run.record.verification) and not verdict.passed:
            failure = self._failure and may_be_mended and self._as_the_agent_has_it(self._failure, copy)
            return _about(failure) if failure else None
        if damage := damage_in(changes):
            return f"Your change is in the files, but it cannot be used. {damage}"
        return self._review(self._reviewer, copy, changes) if self._reviewer else None

    def _as_the_agent_has_it(self, failure: CheckFailure, copy: Copy) -> CheckFailure | None:
        """The user has typed on, and half a line can fail any check. The agent can mend only what fails in its copy."""
        run, host = self._run, self._run.host
        changes = load_proposal(host.store, run.record.id).changes
        try:
            subject, result = verdict_on_its_text(run, copy, changes, "Trying it on the text that the agent had")
        except Stopped:
            return None
        except PatchbayError:
            return failure
        if result.state == "failed":
            return replace(failure, output=result.output)
        checked = run.record.verification.basis.tree if run.record.verification else ""
        if result.state == "passed" and (paths := host.checks.trees(subject.root).changed_since(checked, subject.tree)):
            again = Remedy("Do It Again on the Present Text", "patchbay.refine", {"id": run.record.id})
            message = f"The check passes on the text that the agent had, and fails with your edits to {_some(paths)}."
            run.warn(Problem("check_fails", message, (again,)))
        return None

    def _review(self, reviewer: Assignment, copy: Copy, changes: Sequence[FileChange]) -> str | None:
        run, record = self._run, self._run.record
        run.host.publish(record)
        run.stage(f"Asking {reviewer.name} for a review")
        goal = "\n\n".join([run.request.prompt, *run.request.feedback])
        checked = record.verification.output if record.verification else None
        prompt = review_prompt(goal, patch_for_models(changes), record.structured, checked)
        turn = replace(reviewer.turn(copy, prompt), read_only=True, run_check=None, user=User())
        try:
            with copy.scratch_writes():
                feedback = read_feedback(reviewer.once(copy, turn).outcome)
        except PatchbayError as error:  # The change is paid for, and can still be reviewed by hand.
            feedback = Feedback(False, "unknown", None, run.told(error.problem).message)
        run.note_feedback(feedback := replace(feedback, feedback=printable(feedback.feedback)))
        if feedback.stop or feedback.validity == "unknown":
            return None
        return f"Your change is in the files, but a reviewer does not accept it yet:\n{feedback.feedback}"


def is_approved(record: Record) -> bool:
    """Whether nothing speaks against landing the change unseen."""
    is_checked = record.verification is None or record.verification.passed
    is_reviewed = record.feedback is None or record.feedback.stop
    return is_checked and is_reviewed and all(caution.code != "needs_review" for caution in record.cautions)


def _about(failure: CheckFailure) -> str:
    words = f"Your change is in the files, but the project's check fails:\n{fenced(failure.output)}"
    if failure.before is None:
        return words
    how = "in the same way." if failure.before == failure.output else "like this:"
    quoted = "" if failure.before == failure.output else f"\n{fenced(failure.before[-_EARLIER_OUTPUT_TOLD:])}"
    advice = "Mend what your change or your task accounts for, and leave the other failures alone."
    return f"{words}\n\nIt already failed before your change, {how}{quoted}\n{advice}"


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (" and others" if paths[5:] else "")
