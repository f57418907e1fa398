"""A team at work: each job is a run of its own, and a part of the team's run."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from patchbay.backends.interface import Teamwork
from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change
from patchbay.records import FileChange
from patchbay.runs.assignment import Assignment
from patchbay.runs.prompt import compose
from patchbay.runs.rescue import keeping_work
from patchbay.runs.run import Run
from patchbay.teams.file import Job
from patchbay.teams.parts import Parts
from patchbay.workspace.copy import Copy

_EXPECTED = "Do the task, and change no more than it needs. End with a short report for the rest of the team."


@dataclass
class JobAttempt:
    """One call on a job's agent. `changes` are its own, and are kept even if it fails."""

    job: Job
    name: str
    run: Run = field(init=False)
    changes: list[FileChange] = field(default_factory=list)

    def perform(self, run: Run, copy: Copy, background: Sequence[str], teamwork: Teamwork | None = None) -> None:
        record = run.record
        author = Assignment.of(run, self.job.backend, self.job.model).check_ready()
        record.backend, record.model = author.name, author.backend.model_for(False) or None
        run.stage(f"{self.job.agent} is working")
        prompt = compose(run.request, copy, author.instructions(copy), background=[self.job.persona, *background])
        before = copy.changes()
        try:
            # Agents that work side by side have a copy each. Otherwise the copy holds the whole team's work.
            with keeping_work(run if teamwork else run.parent or run, copy):
                result = author.once(copy, author.turn(copy, prompt), before, teamwork)
            self.changes = difference(before, run.changes_of(result))
        except PatchbayError:
            with suppress(PatchbayError):
                self.changes = run.unfinished_work = difference(before, copy.changes())
            raise


@dataclass
class Crew:
    """`held_back` is what any of the team's backends must not find in an untrusted project."""

    parent: Run
    parts: Parts
    held_back: Sequence[str]
    programs: Collection[str]  # The jobs whose backends run commands of their own, rather than our tools.
    turns: list[JobAttempt] = field(default_factory=list)
    left_out: list[tuple[JobAttempt, str]] = field(default_factory=list)  # With the reason.
    messages: list[dict[str, str]] = field(default_factory=list)
    conflicts: list[dict[str, Any]] = field(default_factory=list)

    def start(
        self,
        job: Job,
        act: Callable[[JobAttempt, Run], None],
        results: Sequence[str] = (),
        name: str = "",
        **labels: Any,
    ) -> JobAttempt:
        """`act` is the work of the turn's run. `results` are the earlier tasks'."""
        turn = JobAttempt(job, name or job.name)

        def work(run: Run) -> list[FileChange]:
            run.cancel.check()
            act(turn, run)
            return turn.changes

        request = replace(
            self.parent.request,
            kind="edit",
            prompt=job.description.fill(results),
            expected_output=job.expected_output.fill(results).strip() or _EXPECTED,
            backend=job.backend,
            model=job.model,
            refines=None,
            plan=None,
        )
        names = {"name": turn.name, "agent": job.agent, "task": job.number}
        turn.run = self.parts.start(request, work, **names, **labels)
        self.turns.append(turn)
        return turn


# Changes from several agents in one copy.


def difference(earlier: Sequence[FileChange], later: Sequence[FileChange]) -> list[FileChange]:
    """What leads from one version to the other, each given as its changes to the same start."""
    start = {change.path: change.before for change in (*earlier, *later)}
    old, new = (start | {change.path: change.after for change in version} for version in (earlier, later))
    return [FileChange(path, old[path], new[path]) for path in sorted(start) if old[path] != new[path]]


def merge_into(copy: Copy, changes: Sequence[FileChange]) -> None:
    """Merge all of the changes into the copy, or none. The Conflict names every file in the way."""
    merged, clashes = [], []
    for change in changes:
        ours = copy.read(change.source)
        try:
            merged.append(FileChange(change.path, ours, merge_change(change, ours), change.renamed_from))
        except Conflict:
            clashes.append(change.path)
    if clashes:
        raise Conflict(*clashes)
    ordered = sorted(merged, key=lambda change: change.after is not None)  # A deletion may make way for a folder.
    for done, change in enumerate(ordered):
        try:
            copy.apply([change])
        except PatchbayError:  # One side made a file where the other has a folder.
            copy.apply([applied.reversed() for applied in ordered[:done]])
            raise Conflict(change.path) from None
