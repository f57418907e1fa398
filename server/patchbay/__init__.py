"""Patchbay puts any coding agent behind any editor.

The public names load on first use, so that the language server starts without them.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    **dict.fromkeys(("Backend", "LiveAgent", "Workplace", "Turn", "TurnOutcome", "Readiness"), "backends.interface"),
    **dict.fromkeys(("Said", "UsedTool", "Spent", "Warned", "Logged"), "backends.interface"),
    "CodingAgentConfig": "backends.adapters",
    "CodingAgentInterface": "backends.adapters",
    "CodingResult": "backends.adapters",
    "CodingAgentFactory": "backends.factory",
    "list_agents": "backends.registry",
    "register_agent": "backends.registry",
    "CodingTools": "tools.coding_tools",
    "FeedbackGenerator": "runs.checking.feedback",
    "run_team": "teams.team",
    "discover_runs": "teams.team",
    "load_tasks": "suites.tasks",
    "Task": "suites.tasks",
    "run_suite": "suites.suite",
    "RunResult": "suites.attempt",
    "RepoEnv": "suites.env",
    "Observation": "suites.env",
    **dict.fromkeys(("Agent", "BackendAgent", "ClaudeAgent", "FunctionAgent", "GoldenAgent"), "suites.agents"),
    **dict.fromkeys(("NoopAgent", "ScriptedAgent", "ShellAgent"), "suites.agents"),
    **dict.fromkeys(("Action", "DeleteFile", "EditFile", "Find", "Grep", "ListFiles", "ReadFile"), "suites.actions"),
    **dict.fromkeys(("RunCommand", "RunTests", "Submit", "WriteFile"), "suites.actions"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'patchbay' has no attribute {name!r}")
    return getattr(import_module(f"patchbay.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
