"""`CodingAgentInterface`, the simpler way to write or call a backend, and the adapters that join it to `Backend`."""

from __future__ import annotations

import contextlib
import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from patchbay.backends.interface import (
    CAPABILITIES,
    Backend,
    CodingAgentConfig,
    Emit,
    Event,
    LiveAgent,
    Logged,
    Readiness,
    Said,
    Spent,
    Teamwork,
    Turn,
    TurnOutcome,
    UsedTool,
    Warned,
    Workplace,
)  # fmt: skip
from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import TextTail, run_child
from patchbay.records import OutputKind, Selection, Usage
from patchbay.workspace.base import Folder, Workspace


def _ignore(*_: object) -> None:
    pass


@dataclass
class RunContext:
    """The `self.context` of a `CodingAgentInterface`. One that is used alone gets the defaults."""

    run_id: str = ""
    cancel: Cancel = field(default_factory=Cancel)  # Also fires on the run's timeout and budget.
    path: str | None = None  # The file that the request is about.
    selection: Selection | None = None
    read_only: bool = False  # A question: whatever is changed is thrown away.
    trusted: bool = False  # Whether the project's own agent configuration may take effect.
    budget_usd: float | None = None  # What is left.
    timeout: float | None = None
    resume: str | None = None  # `metadata["session"]` of the result that this call continues.
    message_command: str | None = None  # The program by which it writes to its teammates, if it may.
    shares_git: bool = False  # Whether its copy has the team's remote.

    # Live progress for the user; it goes to the log too.
    emit: Callable[[OutputKind, str], None] = _ignore
    # For the log alone. Both are redacted by the run.
    log: Callable[[str], None] = _ignore
    warn: Callable[[str], None] = _ignore
    # What this call has used so far, in all (cost is None when unknown). Say it as soon as it is known:
    # that is how a budget stops a run, and how a cancelled run is still counted.
    spent: Callable[[float | None, Usage | None], None] = _ignore


@dataclass
class CodingResult:
    """One call's outcome. `cost`, `usage` and `steps` are this call's alone, and None when unknown.

    A run reads these keys of `metadata`: `model` (the one that answered), `auth` (who paid), `session` (to resume),
    `summary` (one line, for a commit) and `structured`.
    """

    success: bool
    output: str = ""
    files_changed: list[str] = field(default_factory=list)
    error: str | None = None
    cost: float | None = None
    commit_message: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    patch: str | None = None
    steps: int | None = None
    log: str = ""
    usage: Usage | None = None


class CodingAgentInterface(ABC):
    """A coding agent. It may edit its workspace, or only return a `patch`.

    Adapters import their SDK inside methods, so that listing backends stays quick.
    """

    description: ClassVar[str] = ""
    capabilities: ClassVar[frozenset[str]] = frozenset()
    # Its own keys under `backends.<name>`, each with its type. None takes any key.
    options: ClassVar[Mapping[str, Any] | None] = None
    # False if it works through `files` alone, so that a run need not make a real folder.
    needs_folder: ClassVar[bool] = True
    # gitignore patterns for the agent's own project files that can run code or redirect a key.
    # The copy for an untrusted project must not hold them.
    held_back: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: CodingAgentConfig) -> None:
        self.config = config
        self.workspace = config.workspace
        self.context = RunContext()
        self._files: Workspace | None = None
        self._cumulative_cost = 0.0

    def initialize(self, workspace: str) -> None:
        """Get ready to work in that folder."""
        self.workspace = workspace

    @abstractmethod
    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        """Do the task. A failure is a result with `error`; being stopped raises `context.cancel`'s reason."""

    def cleanup(self) -> None:  # noqa: B027 - most backends hold nothing
        """Release whatever `initialize` took."""

    def get_cumulative_cost(self) -> float:
        """US dollars, over all calls. A subclass adds to `_cumulative_cost`, or overrides this."""
        return self._cumulative_cost

    def supports_native_git(self) -> bool:
        """Whether it makes commits of its own."""
        return "native_git" in self.capabilities

    def get_capabilities(self) -> dict[str, bool]:
        return {name: name in self.capabilities for name in CAPABILITIES} | {"native_git": self.supports_native_git()}

    def readiness(self) -> Readiness:
        """Found without spending anything, and quickly: every run asks first."""
        return Readiness(True)

    def warm_up(self) -> None:  # noqa: B027 - most backends have nothing to load
        """Load what the first call would have to wait for."""

    def model_for(self, debug_mode: bool) -> str:
        return (debug_mode and self.config.debug_model) or self.config.model

    def attach(self, files: Workspace, context: RunContext) -> None:
        """Join a run. It comes before `initialize`."""
        self._files, self.context = files, context

    @property
    def files(self) -> Workspace:
        """The run's copy or, for a backend that is used alone, the folder that `initialize` named."""
        return self._files or Folder(self.workspace or ".")


# --- The one place where the other styles of backend meet `Backend`, in both directions.

# The fields that have one name on both sides.
_OF_A_TURN = ("run_id", "cancel", "path", "selection", "read_only", "budget_usd", "timeout", "resume")
_OF_A_RESULT = ("output", "cost", "usage", "steps", "commit_message", "patch", "files_changed", "log")
# The keys of a result's `metadata`, each with its field of an outcome.
_METADATA = {"model": "model", "auth": "auth", "session": "resume", "summary": "summary", "structured": "structured"}


class InterfaceAsBackend(Backend):
    """A `CodingAgentInterface`, for a run."""

    def __init__(self, interface: CodingAgentInterface) -> None:
        super().__init__(interface.config)
        self.interface, self.description = interface, str(interface.description)
        self.needs_folder, self.held_back = interface.needs_folder, tuple(interface.held_back)
        present = {**interface.get_capabilities(), "native_git": interface.supports_native_git()}
        self.capabilities = frozenset(name for name in present if present[name])

    def open(self, workplace: Workplace) -> LiveAgent:
        return _InterfaceAsAgent(workplace, self.interface)

    def readiness(self) -> Readiness:
        return self.interface.readiness()

    def warm_up(self) -> None:
        self.interface.warm_up()

    def model_for(self, debug: bool) -> str:
        return self.interface.model_for(debug)


class _InterfaceAsAgent(LiveAgent):
    def __init__(self, workplace: Workplace, interface: CodingAgentInterface) -> None:
        super().__init__(workplace)
        self._interface, self._is_initialized = interface, False

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        interface, files, context = self._interface, self.workplace.files, self._context(turn, emit)
        if self._is_initialized:  # It may have kept the object that it was given.
            vars(interface.context).update(vars(context))
        else:
            self._is_initialized = True
            interface.attach(files, context)
            interface.workspace = str(files.folder() if interface.needs_folder else files.root)
            interface.initialize(interface.workspace)
        before = interface.get_cumulative_cost()
        try:
            result = interface.generate_code(turn.prompt if turn.resume else turn.prompt_with_history, turn.debug)
        finally:
            if added := interface.get_cumulative_cost() - before:
                emit(Spent(added))
        if not hasattr(result, "success"):
            raise PatchbayError(f"Its generate_code must return a CodingResult, not {type(result).__name__}.")
        metadata = getattr(result, "metadata", None) or {}
        given = {name: getattr(result, name, None) for name in _OF_A_RESULT}
        given |= {name: metadata.get(key) for key, name in _METADATA.items()}
        unexplained = f"{interface.config.agent_type} failed without saying why. See the log."
        error = None if result.success else getattr(result, "error", None) or unexplained
        return TurnOutcome(error=error, **{name: value for name, value in given.items() if value is not None})

    def close(self) -> None:
        if self._is_initialized:
            self._interface.cleanup()

    def _context(self, turn: Turn, emit: Emit) -> RunContext:
        place, teamwork = self.workplace, self.workplace.teamwork
        return RunContext(
            **{name: getattr(turn, name) for name in _OF_A_TURN},
            trusted=place.trusted,
            message_command=teamwork.message_command,
            shares_git=teamwork.shares_git,
            emit=lambda kind, text: emit(Said(str(text)) if kind == "text" else UsedTool(str(text))),
            log=lambda text: emit(Logged(str(text))),
            warn=lambda text: emit(Warned(str(text))),
            spent=lambda cost, usage: emit(Spent(cost, usage)),
        )


class BackendAsInterface(CodingAgentInterface):
    """A `Backend`, as `CodingAgentFactory` gives it to Python callers."""

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend.config)
        self.backend, self.usage = backend, Usage()  # Of all calls so far.
        self._agent: LiveAgent | None = None
        self._folder: Workspace | None = None
        traits = ("description", "capabilities", "options", "needs_folder", "held_back")
        vars(self).update({name: getattr(backend, name) for name in traits})

    def initialize(self, workspace: str) -> None:
        self.cleanup()
        super().initialize(workspace)

    def cleanup(self) -> None:
        agent, self._agent, self._folder = self._agent, None, None
        if agent:
            agent.close()

    def readiness(self) -> Readiness:
        return self.backend.readiness()

    def warm_up(self) -> None:
        self.backend.warm_up()

    def model_for(self, debug_mode: bool) -> str:
        return self.backend.model_for(debug_mode)

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        if not (readiness := self.readiness()).available:
            return CodingResult(False, error=readiness.reason)
        agent, context = self._live_agent(), self.context
        turn = Turn(prompt, debug=debug_mode, **{name: getattr(context, name) for name in _OF_A_TURN})
        # A run takes the changes from its copy, and keeps the log. Without one, both are for us to do.
        stamps = _stamps(agent.workplace.files) if self.needs_folder and not self._files else None
        transcript, spent = TextTail(), [Spent(None)]
        try:
            outcome = agent.take_turn(turn, lambda event: self._pass_on(event, transcript, spent))
            spent[0] = Spent(spent[0].cost if outcome.cost is None else outcome.cost, outcome.usage or spent[0].usage)
        finally:
            self._cumulative_cost += spent[0].cost or 0
            self.usage += spent[0].usage or Usage()
        if stamps is not None:
            changed = sorted({path for path, *_ in stamps ^ _stamps(agent.workplace.files)})
            outcome = replace(outcome, files_changed=changed, log=outcome.log or str(transcript))
        given: dict[str, Any] = {name: getattr(outcome, name) for name in _OF_A_RESULT} | {
            "files_changed": list(outcome.files_changed)
        }
        metadata = {key: value for key, name in _METADATA.items() if (value := getattr(outcome, name))}
        return CodingResult(outcome.error is None, error=outcome.error, metadata=metadata, **given)

    def _live_agent(self) -> LiveAgent:
        context, files = self.context, self.files
        if not self._files:
            files = self._folder = self._folder if self._folder and self._folder.root == files.root else files
        teamwork = Teamwork(message_command=context.message_command, shares_git=context.shares_git)
        workplace = Workplace(files, context.trusted, teamwork=teamwork, is_copy=bool(self._files))
        if self._agent and self._agent.workplace != workplace:
            self._agent.close()
            self._agent = None
        self._agent = self._agent or self.backend.open(workplace)
        return self._agent

    def _pass_on(self, event: Event, transcript: TextTail, spent: list[Spent]) -> None:
        match event:
            case Said(text):
                transcript.add(text)
                self.context.emit("text", text)
            case UsedTool(text):
                transcript.add(f"{text}\n")
                self.context.emit("tool", text)
            case Spent(cost, usage):
                spent[0] = event
                self.context.spent(cost, usage)
            case Warned(text):
                self.context.warn(text)
            case Logged(text):
                self.context.log(text)


def as_backend(interface: CodingAgentInterface) -> Backend:
    return interface.backend if isinstance(interface, BackendAsInterface) else InterfaceAsBackend(interface)


def as_interface(backend: Backend) -> CodingAgentInterface:
    return backend.interface if isinstance(backend, InterfaceAsBackend) else BackendAsInterface(backend)


def _stamps(files: Workspace) -> set[tuple[str, int, int, int]]:
    folder, stamps = files.folder(), set()
    for path in files.paths():
        with contextlib.suppress(OSError):
            status = (folder / path).lstat()
            stamps.add((path, status.st_mtime_ns, status.st_size, status.st_mode))
    return stamps


# --- Making a backend of a plug-in's class, in whichever of the known styles it was written.

_RUNNER_SUCCESS = {"submitted", "success", "succeeded", "completed", "done", "ok"}


def instantiate(backend: type, config: CodingAgentConfig) -> Backend:
    return backend(config) if issubclass(backend, Backend) else InterfaceAsBackend(_as_interface(backend, config))


def _as_interface(backend: type, config: CodingAgentConfig) -> CodingAgentInterface:
    if not (hasattr(backend, "generate_code") or hasattr(backend, "run")):
        advice = "derive it from patchbay.Backend, or give it a generate_code method or a run method"
        raise PatchbayError(f"{backend.__name__} is not a backend: {advice}.")
    if not hasattr(backend, "generate_code"):
        return RunMethodAgent(config, backend)
    if not issubclass(backend, CodingAgentInterface):
        # It has the methods without the base class, which supplies the rest.
        backend = type(backend.__name__, (backend, CodingAgentInterface), {"__doc__": backend.__doc__})
    takes_config = len(inspect.signature(backend.__init__).parameters) > 1  # type: ignore[misc]
    agent: CodingAgentInterface = object.__new__(backend)
    CodingAgentInterface.__init__(agent, config)  # The plug-in's own __init__ need not call ours.
    backend.__init__(agent, *([config] if takes_config else []))  # type: ignore[misc]
    return agent


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, PatchbayError) else f"{type(error).__name__}: {error}"


class RunMethodAgent(CodingAgentInterface):
    """A class with `run(task, image, timeout)`, which answers with a status, patch, cost, steps and log."""

    def __init__(self, config: CodingAgentConfig, runner: type) -> None:
        super().__init__(config)
        self._runner = runner

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        options = {key: value for key, value in self.config.agent_specific.items() if key not in ("auth_mode", "image")}
        model = self.model_for(debug_mode)
        accepted = inspect.signature(self._runner).parameters.values()
        if model and any(each.name == "model_name" or each.kind is each.VAR_KEYWORD for each in accepted):
            options["model_name"] = model
        task = {
            "problem_statement": prompt,
            "task_id": self.context.run_id,
            "feature_id": 1,
            "repo": self.files.root.name,
            "workspace": self.workspace,
            "git_enabled": self.context.shares_git,
            "messaging_enabled": self.context.message_command is not None,
        }
        image = self.config.agent_specific.get("image", "")
        runner = self._runner(**options)
        for method in (self.send_message, self.read_messages):
            if task["messaging_enabled"] and not hasattr(runner, method.__name__):
                setattr(runner, method.__name__, method)
        reply = runner.run(task, image, timeout=int(self.context.timeout or 3600))

        def part(name: str) -> Any:
            return reply.get(name) if isinstance(reply, dict) else getattr(reply, name, None)

        success = str(part("status")).lower() in _RUNNER_SUCCESS and not part("error")
        self._cumulative_cost += part("cost") or 0
        return CodingResult(
            success,
            error=None if success else str(part("error") or f"The agent ended with status {part('status')}."),
            patch=part("patch") or None,
            cost=part("cost"),
            steps=part("steps"),
            log=part("log") or "",
        )

    def send_message(self, to_agent: str, message: str) -> str:
        return self._mail("send", to_agent, text=message)

    def read_messages(self, wait: float = 0) -> str:
        return self._mail("read", f"--wait={wait}")

    def _mail(self, *words: str, text: str = "") -> str:
        argv = [str(self.context.message_command), *words]
        done = run_child(argv, cwd=os.sep, env=os.environ, stdin=text.encode(), cancel=self.context.cancel)
        if done.status:
            raise PatchbayError(done.stderr.strip())
        return done.stdout.removesuffix("\n")
