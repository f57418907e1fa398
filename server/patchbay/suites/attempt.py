"""One agent on one task, whatever the agent does: it may raise, exit, or never return."""

from __future__ import annotations

import os
import time
import traceback
from concurrent.futures import wait
from contextlib import suppress

from patchbay.backends.plugins.styles import describe_error
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import Redactor
from patchbay.runs.log import redacted
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.suites.agents import Agent
from patchbay.suites.env import RepoEnv
from patchbay.suites.results import Outcome, RunResult
from patchbay.suites.tasks import Task
from patchbay.text.patches import git_patch

_WATCH = 0.1  # Seconds between looks at an agent that has not returned.
_LAST_WORDS = 2  # Seconds for it to return once its task is over.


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
    """For a task that no run was made for."""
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
