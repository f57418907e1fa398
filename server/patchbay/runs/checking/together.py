"""Several proposals, checked as one tree on the present text. Where that fails, the earlier ones win.

a b c d e f g h   fails
a b c d           passes
a b c d e f       passes
a b c d e f g     fails, so g is a culprit
a b c d e f   h   passes
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import Cancelled, PatchbayError, Problem, Remedy, UsageError
from patchbay.landing.combine import Conflict
from patchbay.records import CheckVerdict, Record
from patchbay.runs.checking.branch import end_of
from patchbay.runs.checking.queue import OutOfDate, Subject, Urgency
from patchbay.runs.checking.verdict import PresentText, moment_of, progress_of, renew_verdicts, with_result
from patchbay.runs.deciding import review
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.clashes import about_other_changes
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.store.tables import TreeVerdict
from patchbay.text.models.quoting import fenced

_TRIES = 4
_OUTPUT_TOLD = 4000  # Characters.
_CHANGES_TOLD = 8  # The latest.


def check_together(host: Host, runs: Mapping[str, int | None], accepts: bool) -> list[Record]:
    """The runs' records, in their order. One that does not pass with the earlier ones has an error that says why.

    Each run comes with the revision that was shown. All have the same base, which for accepting is the user's files.
    """
    problem = Problem("failed", "The runs or the branch kept changing during the check. Try again once they are quiet.")
    for _ in range(_TRIES):
        try:
            with suppress(OutOfDate):
                return _Batch(host, runs).settle(accepts)
        except UsageError:
            raise
        except PatchbayError as error:
            is_cancelled = isinstance(error, Cancelled)
            problem = (
                Problem("failed", "The check was cancelled, so nothing landed.") if is_cancelled else error.problem
            )
            break
    return [find_run(host, run).refusing(problem) for run in runs]


class _Batch:
    def __init__(self, host: Host, shown: Mapping[str, int | None]) -> None:
        self._host, self._shown, self._records = host, shown, [find_run(host, run) for run in shown]
        self._root, self._branch = Path(self._records[0].project), branch_of(self._records[0])
        self._has_check = bool(host.settings(self._root).settings.verify.command)
        self._refused: dict[str, Problem] = {}  # That is no part of a run's record.
        self._failed: dict[str, tuple[Problem, str | None]] = {}  # With the words for its agent.
        self._passed: tuple[Subject, TreeVerdict] | None = None

    def settle(self, accepts: bool) -> list[Record]:
        host, before = self._host, self._state()
        if not (accepts or self._has_check):
            raise PatchbayError("There is no check to run. Set verify.command.")
        passing = self._passing([record for record in self._records if self._may_land(record)])
        if self._state() != before:
            raise OutOfDate
        replies = self._land(passing) if accepts else {}
        for record in self._records:
            reply = replies.get(record.id)
            if record.id in self._refused:
                replies[record.id] = record.refusing(self._refused[record.id])
            elif not (reply and reply.error):
                replies[record.id] = review.change_run(host, record.id, self._note)
        return [replies[record.id] for record in self._records]

    def _land(self, passing: Sequence[Record]) -> dict[str, Record]:
        replies = {}
        for place, record in enumerate(passing, 1):
            replies[record.id] = review.accept(self._host, record.id, revision=record.revision)
            if replies[record.id].error:
                waits = Problem(
                    "failed", f"It was checked with run {record.id}, which could not land. Mend that first."
                )
                self._refused |= {later.id: waits for later in passing[place:]}
                break
        return replies

    def _state(self) -> object:
        """What must be as it was for the result to hold. Typing only makes the verdicts stale, as it always does."""
        records = (find_run(self._host, record.id) for record in self._records)
        return moment_of(self._host, self._root), [(one.revision, one.undecided_ids()) for one in records]

    def _may_land(self, record: Record) -> bool:
        try:
            review.check_revision(record, self._shown[record.id])
            review.open_hunks(record, None, "accept")
            review.check_needs_no_force(record, None)
        except PatchbayError as error:
            self._refused[record.id] = error.problem
        return record.id not in self._refused

    def _passing(self, waiting: list[Record]) -> list[Record]:
        passing: list[Record] = []
        while True:
            fitting, conflicts = self._fitting(passing, waiting)
            if not fitting or not self._has_check or self._passes([*passing, *fitting]):
                self._failed |= conflicts
                return [*passing, *fitting]
            good = self._how_many_pass(passing, fitting)
            passing, culprit = [*passing, *fitting[:good]], fitting[good]
            self._blame(culprit, passing)
            waiting = [record for record in waiting if record not in (*passing, culprit)]

    def _how_many_pass(self, passing: Sequence[Record], failing: Sequence[Record]) -> int:
        return bisect_left(
            range(1, len(failing)), True, key=lambda count: not self._passes([*passing, *failing[:count]])
        )

    def _fitting(
        self, passing: Sequence[Record], waiting: Sequence[Record]
    ) -> tuple[list[Record], dict[str, tuple[Problem, str | None]]]:
        """Those that merge, and the others' conflicts. They hold only once all that merge have passed."""
        present, fitting, conflicts = PresentText(self._host, self._root, self._branch), [], {}
        for record in passing:
            present = present.after(record)
        for record in waiting:
            try:
                present = present.after(record)
                fitting.append(record)
            except Conflict as conflict:
                others = [one.id for one in (*passing, *fitting) if set(conflict.paths) & set(one.files_changed)]
                conflicts[record.id] = self._conflict(record, conflict, others)
        return fitting, conflicts

    def _conflict(self, record: Record, conflict: Conflict, others: Sequence[str]) -> tuple[Problem, str | None]:
        present, runs = PresentText(self._host, self._root, self._branch), []
        with suppress(Conflict):  # Else the user's own text is in its way.
            present = present.after(record)
            runs = [run for run in others if not present.takes(find_run(self._host, run))] or list(others)
        said = f"Run {', '.join(runs)} changes the same lines of {', '.join(conflict.paths)}." if runs else conflict
        problem = Problem("conflict", f"{said} Refine it to do the task again.", (_back_to_its_agent(record),))
        return problem, "\n\n".join(about_other_changes(self._host, runs)) or None

    def _passes(self, records: Sequence[Record]) -> bool:
        subject, result = self._verdict(records)
        if result.state == "not_checked":
            raise PatchbayError(
                f"They were NOT CHECKED together, so nothing landed.{end_of(result)}", "check_cannot_run"
            )
        if result.state == "passed":  # Each set that passes holds the one before it.
            self._passed = subject, result
        return result.state == "passed"

    def _blame(self, culprit: Record, passing: Sequence[Record]) -> None:
        result, others = self._verdict([*passing, culprit])[1], [record.id for record in passing]
        said = f"The check fails with run {culprit.id} on top of {', '.join(others) or 'the present text'}."
        if not passing and self._verdict([])[1].state == "failed":
            said = f"The check fails with run {culprit.id}, and without it too. To land it anyway, accept it alone."
        problem = Problem("fails_together", f"{said}{end_of(result)}", (_back_to_its_agent(culprit),))
        told = f"The project's check fails once your change meets the others:\n{fenced(result.output[-_OUTPUT_TOLD:])}"
        self._failed[culprit.id] = (
            problem,
            "\n\n".join([told, *about_other_changes(self._host, others[-_CHANGES_TOLD:])]),
        )

    def _verdict(self, records: Sequence[Record]) -> tuple[Subject, TreeVerdict]:
        host = self._host

        def subject() -> Subject:
            present = PresentText(host, self._root, self._branch)
            try:
                for record in records:
                    present = present.after(record)
            except Conflict:  # The user has typed in the way.
                raise OutOfDate from None
            return present.subject

        with ExitStack() as stack:
            cancel = host.leaving
            for record in records:  # A decision on any of them, or its cancel, stops the check.
                cancel = stack.enter_context(host.checks.wanted_for(record.id, cancel))
            progress = stack.enter_context(progress_of(host, (records or self._records)[-1]))
            progress.doing = f"Checking {len(records)} of {len(self._records)} runs together"
            return host.checks.verdict(host.store, subject, Urgency.ASKED, cancel, progress)

    def _note(self, record: Record) -> None:
        record.failure, record.setback = self._failed.get(record.id, (None, None))
        if record.failure and record.failure.code == "conflict" and self._branch is None:
            review.blame_hunks(self._host, record, record.undecided_ids())
        if self._passed and not (record.failure or record.undecided_ids()):
            verdict = replace(record.verification or CheckVerdict("running"), revision=record.revision)
            record.verification, record.accepted_failing = with_result(verdict, *self._passed), False
            record.drop_warnings("check_fails", "check_failed_before")
            renew_verdicts(self._host, [record])


def _back_to_its_agent(record: Record) -> Remedy:
    return Remedy("Send It Back to Its Agent", "patchbay.refine", {"id": record.id})
