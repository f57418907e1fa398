"""A run's life: started, worked on in a thread of its own, and ended as a proposal, an answer or an error."""

from __future__ import annotations

import contextlib
import itertools
import logging
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from patchbay import limits
from patchbay.backends.factory import check_backend_name
from patchbay.errors import Cancelled, PatchbayError, Problem, Remedy, Stopped
from patchbay.git.commits import session_ref
from patchbay.git.repository import Repository
from patchbay.landing.editor import Buffer
from patchbay.process.background import in_background
from patchbay.records import FileChange, Record, is_approved
from patchbay.runs.checking.verdict import renew_verdicts
from patchbay.runs.deciding import onto_branch, review, trying
from patchbay.runs.deciding.proposals import needs_force
from patchbay.runs.host import Host, Message
from patchbay.runs.meter import check_daily_budget
from patchbay.runs.proposing import keep_unfinished, propose
from patchbay.runs.request import Request
from patchbay.runs.rescue import forget_kept_work
from patchbay.runs.run import Run, Work
from patchbay.runs.solve import solve
from patchbay.runs.talking.turn_input import join_conversation
from patchbay.runs.talking.turns import next_turn
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved
from patchbay.text.printable import printable

_PRUNE_EVERY = 25


class LiveRuns:
    """The runs that this process has under way, for all its clients."""

    def __init__(self) -> None:
        self.by_id: dict[str, Run] = {}
        self.lock, self.ended = threading.Lock(), itertools.count()

    def stop_all(self, reason: Stopped | None = None, seconds: float = 3) -> None:
        runs = list(self.by_id.values())
        for run in runs:
            run.cancel.stop(reason)
        deadline = time.monotonic() + seconds
        for run in runs:
            run.done.wait(max(0, deadline - time.monotonic()))


class Runner:
    """It starts runs for one client."""

    def __init__(self, host: Host, runs: LiveRuns | None = None) -> None:
        self.host, self.runs = host, runs or LiveRuns()

    def start(
        self,
        request: Request,
        work: Work = solve,
        buffers: Mapping[Path, Buffer] | None = None,
        parent: Run | None = None,
        on_end: Callable[[Record], None] = lambda _: None,
        is_in_terminal: bool = False,
    ) -> Run:
        """Returns at once. A wrong backend name raises UsageError; any other trouble ends up in the record.

        Work that `is_in_terminal` is not held to the daily budget: it would be lost, and not be stopped.
        """
        if request.backend:
            check_backend_name(request.backend)
        if request.branch is not None:
            onto_branch.repository_for(request.root, request.branch)
        try:
            resolved = parent.resolved if parent else self.host.settings(request.root)
        except PatchbayError as error:
            resolved, work = Resolved(Settings(), False, []), _failing(error)
        editor = self.host.editor
        buffers = parent.buffers if parent else editor.buffers() if buffers is None else editor.with_others(buffers)
        run = Run(self.host, request, resolved, buffers, parent)
        run.record.in_terminal = is_in_terminal
        run.record.warn(*resolved.warnings, *(Problem("untrusted", warning) for warning in resolved.distrusted))
        try:
            self.host.store.add(run.record, run.stored_request())
        except PatchbayError as error:
            work = _failing(error)
        with self.runs.lock:
            others = sum(other.parent is None for other in self.runs.by_id.values())
            if parent is None and others >= limits.RUNS_AT_ONCE:
                advice = "Wait for one to end, or cancel one."
                work = _failing(PatchbayError(f"The limit of {limits.RUNS_AT_ONCE} runs at once is reached. {advice}"))
            self.runs.by_id[run.record.id] = run
        self.host.listener.changed(run.record)
        in_background(lambda: self._carry_out(run, work if is_in_terminal else _within_budget(work), on_end))
        if self.host.leaving.reason:  # It left while this was being asked for.
            self._let_go(run)
        return run

    def tell(self, record: Record, message: Message) -> bool:
        """Whether the run has taken it, in whichever engine that is under way."""
        if run := self.live(record.id):
            return run.dialogue.take(message)
        return record.status == "running" and self.host.tell_elsewhere(record, message)

    def live(self, run: str) -> Run | None:
        return self.runs.by_id.get(run)

    def leave(self) -> None:
        """The client has gone."""
        self.host.leaving.stop()
        for run in list(self.runs.by_id.values()):
            if run.record.client == self.host.client:
                self._let_go(run)

    def _let_go(self, run: Run) -> None:
        if not (run.settings.background or run.request.is_detached):
            run.cancel.stop()
        elif run.record.client:
            run.record.client = ""
            with contextlib.suppress(PatchbayError):  # The run meets the same trouble, and tells of it.
                self.host.publish(run.record)

    def _carry_out(self, run: Run, work: Work, on_end: Callable[[Record], None]) -> None:
        try:
            _attempt(run, work, self.live)
            self._follow_up(run)
            _conclude(run)
            forget_kept_work(self.host, run.record.id)
        except Exception as error:  # The store itself failed, so only the caller can be told.
            if not isinstance(error, PatchbayError):
                logging.getLogger(__name__).exception("Run %s could not be recorded", run.record.id)
            run.record.failure = run.told(_problem_of(run, error))
            if not run.record.hunk_ids("applied"):
                run.record.outcome = "failed"
            self.host.listener.changed(run.record)
        finally:
            run.dialogue.close()
            run.log.close()
            with self.runs.lock:
                del self.runs.by_id[run.record.id]
            try:
                on_end(run.record)
                self.host.listener.ended(run.record, run.follow_up.record.id if run.follow_up else None)
            finally:
                run.end()
        with contextlib.suppress(PatchbayError, OSError):
            self.host.store.measure(run.record.id)
            if next(self.runs.ended) % _PRUNE_EVERY == 0:
                self.host.store.prune()

    def _follow_up(self, run: Run) -> None:
        """Steering that the agent did not take is the next turn, unless the user has called a halt."""
        words, files = run.dialogue.close()
        if not words:
            return
        if run.parent or run.record.outcome == "cancelled":
            send = Remedy("Send It Now", "patchbay.steer", {"id": run.record.id, "text": words})
            run.warn(Problem("not_delivered", f"The run ended before the agent heard this: {words}", (send,)))
        else:
            request = next_turn(self.host, run.record, words, files, run.request.is_attended)
            run.follow_up = self.start(replace(request, is_detached=run.request.is_detached))


def _within_budget(work: Work) -> Work:
    def checked(run: Run) -> Sequence[FileChange]:
        check_daily_budget(run.host.store.costs, run.settings)
        return work(run)

    return checked


def _failing(error: PatchbayError) -> Work:
    def work(_: Run) -> Sequence[FileChange]:
        raise error

    return work


def _attempt(run: Run, work: Work, live_run: Callable[[str], Run | None]) -> None:
    record, settings = run.record, run.settings
    too_long = Stopped(f"The run timed out after {settings.timeout:g} s. Raise the `timeout` setting, or ask for less.")
    outer = run.parent.cancel if run.parent else run.cancel
    try:
        join_conversation(run, live_run)
        with run.cancel.after(settings.timeout, too_long), outer.on_stop(lambda: run.cancel.stop(outer.reason)):
            if repository := Repository.at(run.request.root):
                _note_branch(run, repository)
            run.unfinished_work = changes = work(run)
        if isinstance(run.cancel.reason, Cancelled) and not record.hunks:
            raise run.cancel.reason
        if run.cancel.reason and not record.hunks:  # The work was done, and paid for, before it could be stopped.
            run.warn(str(run.cancel.reason))
        if not record.hunks:
            propose(run, changes)
        record.superseded |= run.parent is not None  # Only the race or team itself is up for review.
        record.outcome = "completed"
    except Exception as error:
        if not isinstance(error, PatchbayError):
            run.log.line(traceback.format_exc())
        run.flush()
        record.output = record.output or str(run.said).strip()
        with contextlib.suppress(PatchbayError):
            keep_unfinished(run, run.unfinished_work)
        record.failure = None if isinstance(error, Cancelled) else run.told(_problem_of(run, error))
        if run.is_decided():  # It is too late for the proposal to count as unfinished.
            record.outcome = "completed"
            return
        if record.hunks and run.parent is None:
            run.warn(needs_force(record))
        record.outcome = "cancelled" if isinstance(error, Cancelled) else "failed"


def _note_branch(run: Run, repository: Repository) -> None:
    record, current = run.record, repository.branch()
    record.branch = run.request.branch or current
    if record.branch != current:
        record.onto, record.onto_tip = record.branch, repository.tip(record.branch)
    elif run.settings.git.mode != "off":
        record.ref = session_ref(current)


def _problem_of(run: Run, error: Exception) -> Problem:
    if isinstance(error, PatchbayError):
        return error.problem
    advice = "Mend that, then try again." if isinstance(error, OSError) else "This is a bug: please report it."
    return Problem("failed", f"{type(error).__name__}: {error}. {advice} The log is {run.record.log}")


def _conclude(run: Run) -> None:
    host, record, settings = run.host, run.record, run.settings
    record.seconds = round(time.time() - record.started, 3)
    run.count_cost()
    record.usage = run.meter.usage
    if run.meter.has_unknown and (settings.budget_usd is not None or settings.daily_budget_usd is not None):
        run.warn("The cost of this run is unknown, so no budget counts it. If its model has no price, set `prices`.")
    elif run.meter.has_unknown and record.cost is not None:
        run.warn("Part of this run's cost is unknown, and is not in `cost`.")
    run.flush()
    run.log.line(f"== {record.status}{f': {record.error}' if record.error else ''}")
    lands = run.lands_by_itself() and not isinstance(run.cancel.reason, Cancelled)
    renew_verdicts(host, [record])
    if lands and record.status == "proposed" and is_approved(record):
        host.store.save(record)
        run.record = in_background(lambda: onto_branch.accept(host, record.id), finish_before_exit=True).result()
        return
    if run.has_committed and record.status == "no_change" and (earlier := run.inheritance.earlier):
        review.reword(host, earlier.id, run.redact(printable(record.message or "")))  # "Now commit that."
    if record.status == "proposed" and not record.tried and trying.is_followed(host, record):
        host.store.save(record)
        tried = review.try_out(host, record.id, follow=True)
        host.store.catch_up(record)
        if tried.error:
            record.warn(f"Your files still have the turn before it. {tried.error}")
    host.publish(record)
