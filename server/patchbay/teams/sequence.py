"""Tasks in order over one copy."""

from __future__ import annotations

from collections.abc import Sequence

from patchbay.errors import PatchbayError
from patchbay.records import Record
from patchbay.runs.run import Run
from patchbay.teams.crew import Crew, JobAttempt, difference, merge_into
from patchbay.teams.file import Job, Team
from patchbay.teams.parts import succeeded
from patchbay.text.models.quoting import fenced
from patchbay.workspace.copy import Copy

_RESULT_SHOWN = 16_000  # Characters, from the end. A description that quotes a result gets it whole.


def in_sequence(crew: Crew, team: Team, copy: Copy) -> list[JobAttempt]:
    """Every task's turn. The first that fails raises, and blocks the rest."""
    done, finished_before = list[JobAttempt](), _finished_before(crew.parent)

    def act(turn: JobAttempt, run: Run) -> None:
        if not (finished_before and _take_over(turn, run, copy, finished_before.pop(0))):
            finished_before.clear()
            turn.perform(run, copy, [_as_context(earlier) for earlier in done])

    for job in team.jobs:
        crew.parent.stage(f"Task {job.number} of {len(team.jobs)}: {job.agent}")
        turn = crew.start(job, act, [earlier.run.record.output.strip() for earlier in done])
        turn.run.done.wait()
        if not succeeded(turn.run.record):
            raise _blocked(crew, turn, team.jobs[job.number :])
        done.append(turn)
    return done


def _as_context(turn: JobAttempt) -> str:
    record = turn.run.record
    changed = f" It changed {', '.join(record.files_changed[:50])}." if record.files_changed else ""
    said = f" Its result:\n{fenced(record.output[-_RESULT_SHOWN:])}" if record.output.strip() else ""
    return f"Earlier, {turn.job} was done.{changed}{said}"


def _blocked(crew: Crew, failed: JobAttempt, rest: Sequence[Job]) -> PatchbayError:
    def refuse(*_: object) -> None:
        raise PatchbayError(f"Blocked, because {failed.job} did not finish.")

    for job in rest:
        crew.start(job, refuse, outcome="Blocked").run.done.wait()
    if stopped := crew.parent.cancel.reason or (failed.run.record.status == "cancelled" and failed.run.cancel.reason):
        return stopped
    blocked = f" That blocked {', '.join(map(str, rest))}." if rest else ""
    return PatchbayError(
        f"The team's {failed.job} failed: {failed.run.record.error}\n"
        f"Nothing is proposed.{blocked} In an editor, refine this run to go on from the task that failed."
    )


def _finished_before(parent: Run) -> list[Record]:
    """The tasks that the run being refined got through, in order."""
    store = parent.host.store
    earlier = store.get(parent.request.refines) if parent.request.refines else None
    finished = []
    for row in earlier.candidates if earlier else ():
        if (record := store.get(row["id"])) is None or not succeeded(record):
            break
        finished.append(record)
    return finished


def _take_over(turn: JobAttempt, run: Run, copy: Copy, earlier: Record) -> bool:
    """Lay what was already paid for, if the task is still the same and its change still fits."""
    was, now = run.host.store.request(earlier.id), run.stored_request()
    if any(was[key] != now[key] for key in ("prompt", "expected_output", "backend", "model")):
        return False
    before = copy.changes()
    try:
        merge_into(copy, run.host.store.proposal(earlier.id)[0])
    except PatchbayError:
        return False
    run.stage(f"Kept from run {earlier.id}")
    for name in ("backend", "model", "output", "structured", "message"):
        setattr(run.record, name, getattr(earlier, name))
    turn.changes = difference(before, copy.changes())
    return True
