"""The `self.context` of a `CodingAgentInterface`. One that is used alone gets the defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from patchbay.process.cancel import Cancel
from patchbay.records import OutputKind, Selection, Usage
from patchbay.settings.model import Price, ToolSettings
from patchbay.tools.tool import Tool


def _ignore(*_: object) -> None:
    pass


@dataclass
class RunContext:
    run_id: str = ""
    cancel: Cancel = field(default_factory=Cancel)  # Also fires on the run's timeout and budget.
    path: str | None = None  # The file that the request is about.
    selection: Selection | None = None
    read_only: bool = False  # A question: whatever is changed is thrown away.
    trusted: bool = False  # Whether the project's own agent configuration may take effect.
    budget_usd: float | None = None  # What is left.
    timeout: float | None = None
    resume: str | None = None  # `metadata["session"]` of the result that this call continues.
    tools: ToolSettings = field(default_factory=ToolSettings)
    prices: Mapping[str, Price] = field(default_factory=dict)
    run_tests: Callable[[], tuple[bool, str]] | None = None  # Runs the project's check: passed, output.
    extra_tools: tuple[Tool, ...] = ()  # For an API backend, beside its own.
    extra_env: Mapping[str, str] = field(default_factory=dict)  # For an agent program.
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
