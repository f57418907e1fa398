"""One agent on one task, and the record of how that went. The agent may raise, exit, or never return."""

from __future__ import annotations

import json
import os
import time
import traceback
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from patchbay.backends.adapters import describe_error
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import Redactor
from patchbay.records import FileState
from patchbay.runs.log import redacted
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.suites.actions import Turn
from patchbay.suites.agents import Agent
from patchbay.suites.env import RepoEnv
from patchbay.suites.tasks import Task
from patchbay.text.patches import git_patch
from patchbay.workspace import disk

_WATCH = 0.1  # Seconds between looks at an agent that has not returned.
_LAST_WORDS = 2  # Seconds for it to return once its task is over.


@dataclass(frozen=True)
class RunResult:
    """`output` is the test's. `run` is for `patchbay show`. `resumed` is whether it was scored by an earlier call."""

    task_id: str
    passed: bool = False
    score: int = 0
    steps: int = 0
    cost: float | None = None
    error: str | None = None
    agent: str = ""
    started: float = 0.0
    seconds: float = 0.0
    output: str = ""
    run: str | None = None
    resumed: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Outcome:
    """A result with its trajectory, patch and log, all redacted. Its cost is listed under the name in `backend`."""

    result: RunResult
    backend: str = ""
    trajectory: list[Turn] = field(default_factory=list)
    patch: str = ""
    log: str = ""


class Records:
    """A folder of results, to read, replay or resume: a trajectory as TASK.json, and the rest in TASK/."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).expanduser().resolve()
        with disk.explained("make the folder", str(self.folder)):
            self.folder.mkdir(parents=True, exist_ok=True)

    def scored(self, task_id: str, fingerprint: str) -> RunResult | None:
        """The result of this very task and agent, unless it was an error: that may have been mended since."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads((self.folder / task_id / "result.json").read_bytes())
            values = {part.name: kept["result"][part.name] for part in fields(RunResult)}
            if kept["fingerprint"] == fingerprint and values["error"] is None:
                return replace(RunResult(**values), resumed=True)
        return None

    def keep(self, outcome: Outcome, fingerprint: str) -> None:
        result = outcome.result
        summary = {
            "run_name": self.folder.name,
            "setting": "solo",
            "started": result.started,
            "fingerprint": fingerprint,
            "result": result.to_json() | {"status": "Error" if result.error else "Submitted"},
        }
        files = {
            ".json": json.dumps(outcome.trajectory, indent=1),
            "/solo.patch": outcome.patch,
            "/solo.log": outcome.log,
            "/result.json": json.dumps(summary, indent=2),  # Last: it says that the rest is there.
        }
        for ending, text in files.items():
            disk.write_state(self.folder, result.task_id + ending, FileState(text.encode(errors="replace")))


def attempt(task: Task, agent: Agent, settings: Settings, store: Store, cancel: Cancel) -> Outcome:
    started = time.time()
    with RepoEnv(task, settings, store=store, cancel=cancel) as env:
        raised = _drive(agent, env, cancel)
        cancel.check()
        if (episode := env.episode) is None:
            return failure(task, agent.label, raised or PatchbayError("The agent's run() never called reset()."))
        episode.finish(PatchbayError(describe_error(raised) if raised else "The agent's run() did not submit."))
    run, record = episode.run, episode.run.record
    error = record.error or (run.redact(describe_error(raised)) if raised else None)
    scored = env.last if env.done and env.last else None
    passed = bool(scored and scored.passed and not error)
    result = RunResult(
        task_id=task.id,
        passed=passed,
        score=int(passed),
        steps=env.steps,
        cost=run.meter.cost,
        error=error,
        agent=run.redact(agent.label),
        started=started,
        seconds=round(time.time() - started, 3),
        output=scored.text if scored else "",
        run=record.id,
    )
    log = ""
    with suppress(OSError):
        log = run.log.path.read_text(encoding="utf-8", errors="replace")
    if raised and not isinstance(raised, PatchbayError):
        log += run.redact("".join(traceback.format_exception(raised)))
    patch = run.redact(git_patch(episode.changes))
    return Outcome(result, record.backend, redacted(env.trajectory, run.redact), patch, log)


def failure(task: Task, agent: str, error: BaseException) -> Outcome:
    """The outcome of a task that failed before it had a run."""
    redact = Redactor(os.environ)
    return Outcome(RunResult(task.id, error=redact(describe_error(error)), agent=redact(agent), started=time.time()))


def _drive(agent: Agent, env: RepoEnv, cancel: Cancel) -> BaseException | None:
    """What the agent raised. A thread cannot be killed, so one that outlasts its run is left behind, powerless."""
    raised: list[BaseException] = []

    def act() -> None:
        try:
            agent.run(env)
        except BaseException as error:
            raised.append(error)

    acting = in_background(act)
    while not acting.done():
        wait([acting], _WATCH)
        if (episode := env.episode) is None:
            continue
        if cancel.reason:
            episode.run.cancel.stop(cancel.reason)
        record = episode.run.record
        if episode.run.done.is_set() and (record.status == "failed" or cancel.reason or env.done):
            wait([acting], _LAST_WORDS)
            break
    return raised[0] if raised else None
