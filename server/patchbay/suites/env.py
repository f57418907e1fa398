"""A task as an environment: reset, then step with the coding tools until it is done."""

from __future__ import annotations

import secrets
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from patchbay.backends.interface import OwnInstructions
from patchbay.errors import PatchbayError, Stopped, UsageError, unknown
from patchbay.process.cancel import Cancel
from patchbay.records import FileChange, Record, Usage
from patchbay.runs.checking.check import run_check
from patchbay.runs.host import Host
from patchbay.runs.prompt import compose, instructions_for
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.runner import Runner
from patchbay.settings.check import Dollars, check_value
from patchbay.settings.model import CheckSettings, GitSettings, Settings
from patchbay.settings.project import project_of
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.store.store import Store
from patchbay.suites.actions import Action, Submit, Turn, as_call, outside_turn
from patchbay.suites.tasks import Task, answers_to, lay, score
from patchbay.tools.commands import CommandPolicy
from patchbay.tools.tool import OutputLimits, Tool, parameters
from patchbay.tools.toolbox import READING, WRITING, Toolbox
from patchbay.workspace.copy import Copy

_MOST_STEPS = 10_000
_RESULT_KEPT = 2000  # Characters of an observation, in the trajectory.


@dataclass(frozen=True)
class Observation:
    """`passed` and `score` mean something once it is `done`."""

    text: str
    done: bool = False
    is_error: bool = False
    passed: bool = False

    @property
    def score(self) -> int:
        return int(self.passed)


def usual_settings() -> Settings:
    return resolve_settings(project_of(Path.cwd())).settings


class RepoEnv:
    """Each `reset` starts a run, which has the usual timeout, budgets, log and sandbox."""

    def __init__(
        self,
        task: Task,
        settings: Settings | None = None,
        *,
        store: Store | None = None,
        cancel: Cancel | None = None,
    ) -> None:
        if not isinstance(task, Task):
            raise UsageError(f"RepoEnv takes one of the tasks that load_tasks gives, not a {type(task).__name__}.")
        self.task, self.settings = task.with_files(), settings or usual_settings()
        self.agent_name = "agent"  # What its run and its costs are listed under.
        self.trajectory: list[Turn] = []
        self.last: Observation | None = None
        self.episode: Episode | None = None
        self._store, self._cancel = store or Store(), cancel or Cancel()
        self._tools: dict[str, Tool] = {}
        self._steps = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def done(self) -> bool:
        return self.last is not None and self.last.done

    @property
    def steps(self) -> int:
        """A backend's own count, if it gave one."""
        return (self.episode and self.episode.run.record.steps) or self._steps

    def reset(self) -> Observation:
        """Start the task afresh. The observation is the problem."""
        self.close()
        self.trajectory, self.last, self._steps = [], None, 0
        self.episode = episode = Episode(self.task, self.settings, self._store, self.agent_name)
        if self._cancel.reason:
            episode.run.cancel.stop(self._cancel.reason)
        with episode.copy() as copy:
            self._tools = _tools(episode.run, copy)
            instructions = instructions_for(None, copy, OwnInstructions(), episode.run.warn)
            self.last = Observation(compose(episode.run.request, copy, instructions))
        return self.last

    def step(self, action: Action | dict[str, Any]) -> Observation:
        """An action that fails is an observation with `is_error`. A timeout or a spent budget raises."""
        episode = self._started()
        with episode.copy():
            self._steps += 1
            if self._steps > _MOST_STEPS:
                raise Stopped(f"The agent did not submit within {_MOST_STEPS:,} steps.")
            call, self.last = self._act(episode.run, action)
            if call:
                self.trajectory.append(call | {"result": self.last.text[-_RESULT_KEPT:]})
        if call and call["tool"] == Submit.tool and not self.last.is_error:
            self.last = self._scored(episode)
        return self.last

    def spend(self, cost: float | None, usage: Usage | None = None) -> None:
        """Count one call to a model, in US dollars: towards the result, the budgets and `patchbay cost`."""
        run = self._started().run
        amount = check_value("cost", cost, Dollars | None)
        run.meter.charge(f"{run.record.id}-{secrets.token_hex(4)}", run.record.backend, amount, usage)

    @contextmanager
    def direct(self) -> Iterator[tuple[Run, Copy]]:
        """The run and its copy, for an agent that brings its own tools. What it does there is one step."""
        episode = self._started()
        with episode.copy() as copy:
            self._steps += 1
            yield episode.run, copy
            self.trajectory += filter(None, [outside_turn(episode.run.record.output, copy.changes())])

    def close(self) -> None:
        if self.episode:
            self.episode.close()

    def _started(self) -> Episode:
        if self.episode is None:
            raise UsageError("The task has not started. Call reset() first.")
        return self.episode

    def _act(self, run: Run, action: object) -> tuple[Turn | None, Observation]:
        call = None
        try:
            call = as_call(action)
            run.emit("tool", call["tool"])
            if call["tool"] == "run_shell" and "run_shell" not in self._tools:
                raise PatchbayError("Commands need a sandbox. Install bubblewrap, or set tools.shell to true.")
            if call["tool"] not in self._tools:
                raise PatchbayError(unknown("tool", call["tool"], self._tools))
            return call, Observation(self._tools[call["tool"]].run(call["arguments"]))
        except Stopped:
            raise
        except PatchbayError as error:
            return call, Observation(str(error), is_error=True)

    def _scored(self, episode: Episode) -> Observation:
        episode.finish()
        if episode.run.record.error or episode.run.record.status == "cancelled":
            raise episode.run.cancel.reason or Stopped(episode.run.record.error or "Cancelled.")
        passed, output = score(self.task, episode.root, episode.changes, episode.settings, self._cancel)
        episode.close()
        return Observation(episode.run.redact(output), done=True, passed=passed)


def _tools(run: Run, copy: Copy) -> dict[str, Tool]:
    allowed = run.settings.tools
    toolbox = Toolbox(copy, OutputLimits(), run.cancel, allowed_commands=allowed.allowed_commands)
    has_shell = CommandPolicy(allowed, copy, "patchbay").for_any_command().kind == "allow"

    def run_tests() -> str:
        passed, output = run_check(copy, run.settings.verify, run.cancel)
        return f"The tests {'passed' if passed else 'failed'}.\n{OutputLimits().tail(output)}"

    tools = [toolbox.tools[name] for name in (*READING, *WRITING, *(["run_shell"] if has_shell else []))]
    tools.append(Tool("run_tests", "Run the task's test command.", parameters(), run_tests))
    tools.append(Tool("submit", "Finish the task.", parameters(summary="string?"), lambda summary="": "Submitted."))
    return {tool.name: tool for tool in tools}


# One task's run. It is an ordinary run, whose work is to hold a copy open while an agent acts on it.


class Episode:
    """The task's repo/ is the run's project, in a temporary folder that has nothing else near it."""

    def __init__(self, task: Task, settings: Settings, store: Store, agent: str) -> None:
        timeout = task.timeout or settings.timeout
        check = CheckSettings(task.test, timeout=timeout, network=settings.verify.network)
        self.settings = replace(settings, timeout=timeout, verify=check, git=GitSettings("off"))
        self.changes: list[FileChange] = []
        self._agent, self._hidden = agent, answers_to(task)
        self._copy: Copy | None = None
        self._failure: PatchbayError | None = None
        self._opened, self._over, self._busy = threading.Event(), threading.Event(), threading.RLock()
        self._stage = tempfile.TemporaryDirectory(prefix="patchbay-task-", ignore_cleanup_errors=True)
        self.root = Path(self._stage.name).resolve()
        lay(self.root, task.contents().repo)
        host = Host(settings=lambda _: Resolved(self.settings, True, []), store=store)
        request = Request(self.root, task.problem, review="preview")
        self.run: Run = Runner(host).start(request, self._work, on_end=lambda record: self._ended(host, record))
        self._opened.wait()

    @contextmanager
    def copy(self) -> Iterator[Copy]:
        """It stays open during the block. Raises if the run has been stopped, or is over."""
        with self._busy:
            if self._copy is None:
                raise Stopped(self.run.record.error or "This task is over. Call reset() to start it again.")
            self.run.cancel.check()
            yield self._copy

    def finish(self, failure: PatchbayError | None = None) -> None:
        """End the run, and wait for its record to be complete."""
        self._failure = self._failure or failure
        self._over.set()
        self.run.done.wait()

    def close(self) -> None:
        self.run.cancel.stop()
        self.run.done.wait()
        self._stage.cleanup()

    def _work(self, run: Run) -> list[FileChange]:
        run.record.backend = run.redact(self._agent)
        copy = Copy(self.root, run.settings, cancel=run.cancel, progress=run.stage, hidden=self._hidden)
        with copy, run.cancel.on_stop(self._over.set):
            self._copy = copy
            self._opened.set()
            self._over.wait()
            with self._busy:
                self._copy = None
            self.changes = copy.changes()
        run.cancel.check()
        if self._failure:
            raise self._failure
        return self.changes

    def _ended(self, host: Host, record: Record) -> None:
        self._opened.set()
        if record.status == "proposed":  # It has nowhere to land.
            record.decide(record.hunk_ids("pending"), "rejected")
            host.publish(record)
