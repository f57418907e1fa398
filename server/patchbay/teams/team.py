"""The work of a team's run: from its file to one change, checked as a whole."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, Problem
from patchbay.records import FileChange, Record, Review
from patchbay.runs.assignment import Assignment, check_can_be_copied
from patchbay.runs.checking.judge import Judge
from patchbay.runs.host import Host
from patchbay.runs.log import redacted
from patchbay.runs.prompt import compose
from patchbay.runs.request import Request
from patchbay.runs.run import Run, Work
from patchbay.runs.runner import Runner
from patchbay.settings.folders import state_folder
from patchbay.settings.project import project_of
from patchbay.teams.coop import in_cooperation
from patchbay.teams.crew import Crew, JobAttempt
from patchbay.teams.file import Team, read_team
from patchbay.teams.parts import Parts
from patchbay.teams.sequence import in_sequence
from patchbay.text.patches import git_patch
from patchbay.text.subjects import subject_from
from patchbay.workspace.copy import Copy


def run_team(
    file: str | Path, inputs: Mapping[str, Any] | None = None, folder: str | Path = ".", land: bool = False
) -> Record:
    """Run a team file on the project that holds `folder`, and wait for its record. Naming the file trusts it."""
    runner, root = Runner(Host()), project_of(Path(folder).resolve(strict=True))
    review: Review = "apply" if land else "preview"
    return runner.start(*team_run(runner, root, Path(file).absolute(), inputs or {}, review, trust_file=True)).result()


def team_run(
    runner: Runner, root: Path, file: Path, inputs: Mapping[str, Any], review: Review | None, trust_file: bool
) -> tuple[Request, Work]:
    """What to start. Whatever is wrong with the file fails that run before anything is spent."""
    plan = {"file": str(file), "inputs": dict(inputs)}
    request = Request(root, f"Run the team in {file.name}", "team", review=review, plan=plan)
    return request, team_work(runner, file, inputs, trust_file)


def team_work(runner: Runner, file: Path, inputs: Mapping[str, Any], trust_file: bool) -> Work:
    def work(run: Run) -> list[FileChange]:
        run.record.backend = "team"
        team = _read(run, file, inputs, trust_file)
        authors, judge = _ready(run, team), Judge(run)
        held_back = [*judge.held_back, *(name for author in authors.values() for name in author.backend.held_back)]
        programs = {name for name, author in authors.items() if author.backend.needs_folder}
        if programs or team.mode == "coop":
            check_can_be_copied(run.request.root, "This team")
        parts = Parts(runner, run)
        crew = Crew(run, parts, list(dict.fromkeys(held_back)), programs)
        with run.copy(crew.held_back) as copy:
            try:
                with parts:
                    merged = (in_cooperation if team.mode == "coop" else in_sequence)(crew, team, copy)
                lead = next((turn for turn in reversed(merged) if turn.changes), merged[-1])
                _sum_up(crew, team, merged)
                changes = _checked(run, authors[lead.job.name], judge, copy)
            finally:
                run.record.warn(*(warning for turn in crew.turns for warning in turn.run.record.warnings))
                _keep_results(crew, team)
        _hand_over(crew, lead, changes)
        return changes

    return work


def _read(run: Run, file: Path, inputs: Mapping[str, Any], trust_file: bool) -> Team:
    root, real = run.request.root, Path(os.path.realpath(file))
    if not (trust_file or run.resolved.trusted) and (root in file.parents or root in real.parents):
        raise PatchbayError(
            f"This project is not trusted, and its team file {file.name} can run any command. "
            "Read it, then run `patchbay trust` to allow it.",
            "untrusted",
        )
    team = read_team(file, inputs)
    if (buffer := run.buffers.get(real)) and buffer.edited:
        run.warn(f"{file.name} has unsaved changes. The team ran as it is saved.")
    tasks = [f"{job.number}. {job.description.fill().strip()}" for job in team.jobs]
    team = replace(team, name=team.name.strip() or file.stem)
    run.remember(replace(run.request, prompt="\n\n".join([f"The tasks of the team {team.name}:", *tasks])))
    run.record.prompt = f"{team.name}: {'; '.join(subject_from(job.description.fill()) for job in team.jobs)}"
    return team


def _ready(run: Run, team: Team) -> dict[str, Assignment]:
    """For each job, its backend as the team's run would call on it for a repair."""
    by_agent: dict[str, Assignment] = {}
    for job in team.jobs:
        try:
            by_agent[job.agent] = by_agent.get(job.agent) or Assignment.of(run, job.backend, job.model).check_ready()
        except PatchbayError as error:
            raise PatchbayError(f"The backend of the agent {job.agent} is not ready. {error}") from None
    return {job.name: by_agent[job.agent] for job in team.jobs}


def _sum_up(crew: Crew, team: Team, merged: Sequence[JobAttempt]) -> None:
    record, last = crew.parent.record, merged[-1].run.record
    if team.mode == "sequence":
        record.output, record.structured = last.output, last.structured
    else:
        reports = (f"## {turn.name}\n\n{turn.run.record.output.strip()}" for turn in merged)
        record.output = "\n\n".join(reports)
    steps = [turn.run.record.steps for turn in crew.turns if turn.run.record.steps is not None]
    record.steps = sum(steps) if steps else None
    messages = [turn.run.record.message for turn in merged if turn.run.record.hunks and turn.run.record.message]
    subjects = list(dict.fromkeys(message.partition("\n")[0] for message in messages))
    if len(subjects) > 1:
        record.message = "\n".join([subject_from("; ".join(subjects)), "", *(f"- {line}" for line in subjects)])
    elif messages:
        record.message = messages[-1]


def _checked(run: Run, author: Assignment, judge: Judge, copy: Copy) -> list[FileChange]:
    record = run.record
    result = record.output, record.structured

    def mend(objection: str, so_far: Sequence[FileChange]) -> list[FileChange]:
        prompt = compose(run.request, copy, author.instructions(copy), [objection])
        return run.changes_of(author.once(copy, replace(author.turn(copy, prompt), debug=True), so_far))

    changes = judge.judged(copy, copy.changes(), mend)
    # The record is the team's, not that of the one who repaired.
    (record.output, record.structured), record.model, record.auth = result, None, None
    return changes


def _hand_over(crew: Crew, lead: JobAttempt, changes: Sequence[FileChange]) -> None:
    """Say what the proposal lacks, and name the agent that `refine` goes on with."""
    run = crew.parent
    missing = "\n".join(
        f"{reason}\nIts work is left out, and kept in {_patch_file(crew, turn)}." for turn, reason in crew.left_out
    )
    if missing and not changes:
        raise PatchbayError(missing)
    job = crew.left_out[0][0].job if missing else lead.job
    run.remember(replace(run.request, backend=job.backend, model=job.model, plan=None))
    if missing:
        run.record.failure = run.told(Problem("failed", f"{missing}\nAccept the rest, or refine it with {job.agent}."))
        run.record.review = "preview"  # Half of the work never lands unseen.


# What a team leaves in its run's folder, and finding that again.

_RESULT = "result.json"
_FROM_THE_RECORD = ("id", "task", "backend", "model", "cost", "steps", "seconds", "files_changed", "error")


def _patch_file(crew: Crew, turn: JobAttempt) -> Path:
    return crew.parent.folder / f"{crew.parent.redact(turn.name)}.patch"


def _keep_results(crew: Crew, team: Team) -> None:
    """Each agent's patch and log, beside a result.json."""
    parent, record = crew.parent, crew.parent.record
    results = {
        row["name"]: {"status": row["outcome"], **{key: row[key] for key in _FROM_THE_RECORD}}
        for row in record.candidates
    }
    summary = {
        "run_name": team.name,
        "setting": team.mode,
        "id": record.id,
        "project": record.project,
        "started": record.started,
        "cost": parent.meter.cost,
        "verification": record.verification and asdict(record.verification),
        "results": results,
        "left_out": [turn.name for turn, _ in crew.left_out],
        "conflicts": crew.conflicts,
        "messages": crew.messages,
    }
    try:
        for turn in crew.turns:
            patch = _patch_file(crew, turn)
            patch.write_bytes(parent.redact(git_patch(turn.changes)).encode(errors="replace"))
            shutil.copy(turn.run.log.path, patch.with_suffix(".log"))
        (parent.folder / _RESULT).write_text(json.dumps(redacted(summary, parent.redact), indent=2), encoding="ascii")
    except OSError as error:  # The proposal is worth more than these files.
        parent.warn(f"The agents' patches and logs could not be kept in {parent.folder}: {error.strerror}.")


def discover_runs(run_name: str | None = None, folder: Path | str | None = None) -> list[dict[str, Any]]:
    """The teams that have run on this machine or, in `folder`, the tasks that a suite recorded. Oldest first.

    Each is its result.json with `log_dir`, the folder that also holds the patches and logs.
    """
    runs = []
    for file in (Path(folder) if folder else state_folder() / "runs").rglob(_RESULT):
        with suppress(OSError, ValueError):
            result = json.loads(file.read_bytes())
            if isinstance(result, dict) and "setting" in result and run_name in (None, result.get("run_name")):
                runs.append(result | {"log_dir": str(file.parent)})
    return sorted(runs, key=lambda run: run.get("started", 0))
