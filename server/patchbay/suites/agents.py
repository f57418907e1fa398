"""Agents: whatever drives a RepoEnv until it is done."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from patchbay.backends import registry
from patchbay.backends.adapters import CodingAgentInterface, as_backend, describe_error
from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.errors import PatchbayError, UsageError
from patchbay.records import FileChange, Usage
from patchbay.runs.assignment import Assignment
from patchbay.runs.run import Run
from patchbay.settings.model import CommandLine, Settings
from patchbay.suites.actions import Action, Submit, read_calls
from patchbay.suites.env import Observation, RepoEnv

Actions = Iterable[Action | dict[str, Any]]


class Agent(ABC):
    name = ""  # By default, its class's.

    @abstractmethod
    def solve(self, env: RepoEnv, obs: Observation) -> Observation | None:
        """Step `env`, starting from `obs`. It need not submit."""

    def run(self, env: RepoEnv) -> Observation:
        """Reset, solve and, unless `solve` did, submit."""
        env.agent_name = self.label.partition(":")[0]
        self.solve(env, env.reset())
        return env.last if env.last and env.last.done else env.step(Submit())

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    def identity(self, settings: Settings) -> str:
        """A recorded result is only taken for this agent's while this stays the same."""
        return f"{self.label} {_source(type(self))} {_parameters(vars(self).values())}"


class NoopAgent(Agent):
    """The lower bound: a sound task scores 0 with it."""

    name = "noop"

    def solve(self, env: RepoEnv, obs: Observation) -> None:
        env.spend(0)


class GoldenAgent(Agent):
    """Lays the task's solution over its files. The upper bound: a sound task scores 1 with it."""

    name = "golden"

    def solve(self, env: RepoEnv, obs: Observation) -> None:
        env.spend(0)
        if not (solution := env.task.contents().solution):
            raise PatchbayError(f"The task {env.task.id} has no files in solution/ for golden to apply.")
        with env.direct() as (_, copy):
            copy.apply(FileChange(path, None, state) for path, state in solution.items())


class ScriptedAgent(Agent):
    """Replays actions: one list for every task, or a list for each task's id."""

    name = "scripted"

    def __init__(self, actions: Actions | Mapping[str, Actions]) -> None:
        self.actions = dict(actions) if isinstance(actions, Mapping) else list(actions)

    def solve(self, env: RepoEnv, obs: Observation) -> None:
        env.spend(0)
        actions = self.actions.get(env.task.id) if isinstance(self.actions, dict) else self.actions
        if actions is None:
            raise PatchbayError(f"There is no trajectory for the task {env.task.id}.")
        for action in actions:
            if env.step(action).done:
                break

    def identity(self, settings: Settings) -> str:
        return f"{self.label} {self.actions!r}"


class FunctionAgent(Agent):
    def __init__(self, fn: Callable[[RepoEnv, Observation], Observation | None], name: str = "") -> None:
        self.fn, self.name = fn, name or getattr(fn, "__name__", "function")

    def solve(self, env: RepoEnv, obs: Observation) -> Observation | None:
        return self.fn(env, obs)

    def identity(self, settings: Settings) -> str:
        enclosed = inspect.getclosurevars(self.fn).nonlocals if inspect.isfunction(self.fn) else {}
        return f"{self.label} {_source(self.fn)} {_parameters(enclosed.values())}"


class BackendAgent(Agent):
    """An agent made of any value of the `backend` setting. `options` outrank its `backends.<name>` settings."""

    def __init__(self, backend: str, model: str | None = None, **options: Any) -> None:
        self.backend, self.model, self.options = backend, model, options
        self.name = f"{backend}:{model}" if model else backend
        self.usage = Usage()  # Of all its tasks so far.

    def run(self, env: RepoEnv) -> Observation:
        env.settings = self._with_options(env.settings)
        return super().run(env)

    def solve(self, env: RepoEnv, obs: Observation) -> None:
        with env.direct() as (run, copy):
            author = self._author(run).check_ready()
            run.record.backend = author.name
            try:
                run.changes_of(author.once(copy, replace(author.turn(copy, obs.text), run_id=env.task.id)))
            finally:
                self.usage += run.meter.usage or Usage()

    def identity(self, settings: Settings) -> str:
        return repr(choose_backend(self._with_options(settings), self.backend, self.model))

    def _author(self, run: Run) -> Assignment:
        return Assignment.of(run, self.backend, self.model)

    def _with_options(self, settings: Settings) -> Settings:
        if not self.options:
            return settings
        name = choose_backend(settings, self.backend).agent_type
        own = {**settings.backends.get(name, {}), **self.options}
        return replace(settings, backends={**settings.backends, name: own})


class ShellAgent(BackendAgent):
    def __init__(self, command: CommandLine | list[str], **options: Any) -> None:
        super().__init__("shell", command=command, **options)


class ClaudeAgent(BackendAgent):
    def __init__(self, model: str | None = None, **options: Any) -> None:
        super().__init__("claude", model, **options)


class _BuiltBackend(BackendAgent):
    def __init__(self, built: CodingAgentInterface) -> None:
        super().__init__(built.config.agent_type, built.config.model)
        self._built = built

    def identity(self, settings: Settings) -> str:
        return f"{self._built.config!r} {_source(type(self._built))}"

    def _author(self, run: Run) -> Assignment:
        return Assignment(run, as_backend(self._built))


def new_agent(factory: Callable[[], object]) -> Agent:
    """What the factory makes, which may also be a backend."""
    made = factory()
    if isinstance(made, CodingAgentInterface):
        return _BuiltBackend(made)
    if not isinstance(made, Agent):
        raise UsageError(f"The factory made a {type(made).__name__}. Make an Agent or a CodingAgentInterface.")
    return made


def _parameters(values: Iterable[object]) -> list[object]:
    """The values that say how an agent was set up, such as a model's name, and not what it has done since."""
    return [value for value in values if isinstance(value, str | int | float | None)]


def _source(code: Any) -> str:
    with suppress(OSError, TypeError):
        return inspect.getsource(code)
    return repr(code)


# From an agent's name, as `--agent` takes it, to a maker of such agents.

Factory = Callable[[], Agent | CodingAgentInterface]
_OWN: dict[str, Factory] = {"golden": GoldenAgent, "noop": NoopAgent}


def factory_for(spec: str, settings: Settings, here: bool = True) -> Factory:
    """Raises if it could not work. A backend that is to run `here`, not on a cluster, must be ready."""
    name, _, rest = spec.partition(":")
    if spec in _OWN:
        return _OWN[spec]
    if name == "scripted" and (script := rest or settings.backends.get(name, {}).get("script")):
        return _replay(Path(script).expanduser())
    if spec != "auto" and (own := _agent_class(spec)):
        return own
    if here and not (readiness := backend_for_runs(choose_backend(settings, spec)).readiness()).available:
        raise PatchbayError(f"The backend {name} is not ready. {readiness.reason}")
    return partial(BackendAgent, spec)


def _replay(path: Path) -> Factory:
    if path.is_dir():
        return partial(ScriptedAgent, {file.stem: read_calls(file) for file in sorted(path.glob("*.json"))})
    return partial(ScriptedAgent, read_calls(path))


def _agent_class(spec: str) -> type[Agent] | None:
    try:
        entry, _ = registry.find(spec)
    except UsageError as error:
        raise UsageError(f"{error} A suite also takes golden.") from None
    if entry.name != spec or ":" not in spec:
        return None
    try:
        found = entry.load()
    except Exception as error:
        raise PatchbayError(f"The agent {spec} cannot be loaded: {describe_error(error)}") from None
    return found if issubclass(found, Agent) else None
