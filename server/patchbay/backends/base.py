"""`CodingAgentInterface`, the simpler way to write or call a backend. `adapters.py` joins it to `Backend`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from patchbay.backends.interface import CAPABILITIES, CodingAgentConfig, Readiness
from patchbay.process.cancel import Cancel
from patchbay.records import OutputKind, Selection, Usage

if TYPE_CHECKING:
    from patchbay.workspace.base import Workspace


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
        from patchbay.workspace.folder import Folder

        return self._files or Folder(self.workspace or ".")
