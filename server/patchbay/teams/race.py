"""One task, several backends at once, and the best result as the proposal."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay import limits
from patchbay.backends.factory import check_backend_name
from patchbay.errors import Cancelled, PatchbayError, UsageError
from patchbay.records import BROKEN_OFF, FileChange, Record
from patchbay.runs.checking.verdict import renew_verdicts
from patchbay.runs.deciding.journal import exclusive
from patchbay.runs.deciding.proposals import add_revision, load_proposal, needs_force
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.runs.proposing import propose
from patchbay.runs.run import Run, Work
from patchbay.runs.runner import Runner
from patchbay.runs.solve import solve
from patchbay.teams.parts import Parts, succeeded

_WINNERS_OWN = ("backend", "model", "auth", "output", "structured", "steps", "feedback", "message", "installed")


def race(runner: Runner, backends: Sequence[str]) -> Work:
    """The work of a run whose candidates are runs of their own. Raises UsageError before anything is spent."""
    if not 1 <= len(backends) <= limits.RUNS_AT_ONCE:
        raise UsageError(f"`backends` must name from 1 to {limits.RUNS_AT_ONCE} backends.")
    for backend in backends:
        check_backend_name(backend)

    def work(run: Run) -> Sequence[FileChange]:
        run.record.backend = "race"
        run.stage(f"Racing {len(backends)} backends")
        with run.copy():  # It refuses an excluded file before its selection is stored.
            request = replace(run.request, plan=None)
        run.remember(replace(request, plan={"backends": list(backends)}))
        with Parts(runner, run) as parts:
            entrants = [parts.start(replace(request, backend=backend), solve, chosen=False) for backend in backends]
            parts.wait()
        ranked = sorted(entrants, key=lambda entrant: _rank(entrant.record))
        run.record.candidates = [run.record.candidates[entrants.index(entrant)] for entrant in ranked]
        winner = ranked[0].record
        if isinstance(run.cancel.reason, Cancelled) or not succeeded(winner):
            run.cancel.check()
            reasons = "".join(f"\n- {e.record.backend}: {e.record.error or e.record.status}" for e in ranked)
            raise PatchbayError(f"Every backend in the race failed.{reasons}")
        run.remember(ranked[0].request)
        run.record.message = winner.message
        propose(run, changes := run.host.store.proposal(winner.id)[0])
        _adopt(run.host, run.record, winner)
        return changes

    return work


def choose(host: Host, run: str, force: bool = False) -> Record:
    """Make that candidate its race's proposal, and return the race."""
    candidate = find_run(host, run)
    if not is_candidate(host, candidate):
        raise UsageError(f"`id` {run} is not a candidate of a race. A race's record lists them in `candidates`.")
    with exclusive(host, Path(candidate.project), about=find_run(host, candidate.parent or "")):
        parent = find_run(host, candidate.parent or "")
        if parent.status == "running":
            return parent.refusing(f"Race {parent.id} is still running. Wait for it, or cancel it, then choose.")
        if not candidate.hunks:
            return parent.refusing(f"Candidate {run} is {candidate.status}, and has no change to choose.")
        if candidate.status in BROKEN_OFF and not force:
            return parent.refusing(needs_force(candidate))
        if parent.hunk_ids("applied"):
            return parent.refusing(f"Part of race {parent.id} has landed. Undo it, then choose again.")
        if parent.tried:
            return parent.refusing(f"Race {parent.id} is being tried. Lift it, then choose again.")
        _keep_amendment(host, parent)
        candidate = find_run(host, run)
        parent.outcome, parent.superseded, parent.undone, parent.failure = "completed", False, [], None
        parent.amended_from, parent.handed_on = None, []
        with host.store.database.transaction():
            host.store.landings.drop_plan(parent.id)
            add_revision(host, parent, load_proposal(host.store, candidate.id))
            _adopt(host, parent, candidate)
            host.store.save_request(parent.id, host.store.request(candidate.id))
            host.store.save(parent)
        renew_verdicts(host, [parent])
        return host.publish(parent)


def _keep_amendment(host: Host, race: Record) -> None:
    """What the user has typed into the chosen candidate stays with that one."""
    chosen = next((host.store.get(row["id"]) for row in race.candidates if row["chosen"]), None)
    if chosen and race.amended_from:
        add_revision(host, chosen, load_proposal(host.store, race.id))
        chosen.verification = chosen.verification and replace(chosen.verification, stale=True)
        host.publish(chosen)


def is_candidate(host: Host, record: Record) -> bool:
    parent = host.store.get(record.parent) if record.parent else None
    return parent is not None and parent.kind != "team" and any(row["id"] == record.id for row in parent.candidates)


def _adopt(host: Host, parent: Record, candidate: Record) -> None:
    parent.verification = candidate.verification and replace(candidate.verification, revision=parent.revision)
    if host.store.turns(parent.conversation)[-1] == parent.id:  # The conversation goes on with that candidate's agent.
        memory = host.store.memories.get(candidate.conversation)
        host.store.memories.set(parent.conversation, memory and replace(memory, run=parent.id))
    for name in _WINNERS_OWN:
        setattr(parent, name, getattr(candidate, name))
    earlier = {warning for row in parent.candidates if row["chosen"] for warning in row["warnings"]}
    parent.warnings = [warning for warning in parent.warnings if warning not in earlier]
    parent.cautions = []
    parent.warn(*candidate.cautions, *candidate.warnings)
    for row in parent.candidates:
        row["chosen"] = row["id"] == candidate.id


def _rank(record: Record) -> tuple[float, ...]:
    """Least is best: a change at all, the check, the reviewer, then the smaller diff and the lower cost."""
    feedback = record.feedback
    lines = sum(len((hunk.old_text + hunk.new_text).splitlines()) or 1 for hunk in record.hunks)
    return (
        {"superseded": 0, "no_change": 1}.get(record.status, 2),
        bool(record.verification and not record.verification.passed),
        bool(feedback and feedback.validity != "valid"),
        -feedback.score if feedback and feedback.score is not None else math.inf,
        lines,
        math.inf if record.cost is None else record.cost,
    )
