"""The one place where `CodingAgentInterface` meets `Backend`, in both directions."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from patchbay.backends.base import CodingAgentInterface, CodingResult
from patchbay.backends.context import RunContext
from patchbay.backends.interface import (
    Backend,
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
from patchbay.process.tail import TextTail
from patchbay.records import Usage
from patchbay.workspace.base import Workspace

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
            tools=place.tools,
            prices=place.prices,
            run_tests=turn.run_check,
            extra_tools=teamwork.tools,
            extra_env=teamwork.env,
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

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "backend"), name)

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
        turn = Turn(
            prompt, debug=debug_mode, run_check=context.run_tests, **{n: getattr(context, n) for n in _OF_A_TURN}
        )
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
        teamwork = Teamwork(context.extra_tools, context.extra_env, context.message_command, context.shares_git)
        workplace = Workplace(files, context.trusted, context.tools, context.prices, teamwork, bool(self._files))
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
