"""What an agent can do in a RepoEnv. Each action is a call of one of the coding tools."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from patchbay.errors import PatchbayError

_OTHER_NAMES = {"run_command": "run_shell", "list_files": "ls"}
_NAME_KEYS = ("tool", "name", "type", "action")
_ARGUMENT_KEYS = ("arguments", "input", "args")  # As the models' own APIs call them.


@dataclass(frozen=True)
class Action:
    tool: ClassVar[str]


@dataclass(frozen=True)
class ReadFile(Action):
    tool = "read_file"
    file_path: str
    offset: int | None = None
    limit: int | None = None


@dataclass(frozen=True)
class WriteFile(Action):
    tool = "write_file"
    file_path: str
    contents: str


@dataclass(frozen=True)
class EditFile(Action):
    tool = "edit_file"
    file_path: str
    old_text: str
    new_text: str


@dataclass(frozen=True)
class DeleteFile(Action):
    tool = "delete_file"
    file_path: str


@dataclass(frozen=True)
class ListFiles(Action):
    tool = "ls"
    path: str | None = None


@dataclass(frozen=True)
class Grep(Action):
    tool = "grep"
    pattern: str
    path: str | None = None


@dataclass(frozen=True)
class Find(Action):
    tool = "find"
    pattern: str
    path: str | None = None


@dataclass(frozen=True)
class RunCommand(Action):
    tool = "run_shell"
    command: str
    timeout: float | None = None


@dataclass(frozen=True)
class RunTests(Action):
    """Run the task's test command, without the hidden tests."""

    tool = "run_tests"


@dataclass(frozen=True)
class Submit(Action):
    tool = "submit"
    summary: str = ""


def as_call(action: object) -> dict[str, Any]:
    """`{"tool", "arguments"}`, from an Action or from a dict, whose arguments may also stand beside the tool's name."""
    if isinstance(action, Action):
        return {"tool": action.tool, "arguments": {k: v for k, v in asdict(action).items() if v is not None}}
    if not isinstance(action, Mapping) or not (key := next((k for k in _NAME_KEYS if k in action), None)):
        raise PatchbayError('An action is an Action, or a dict such as {"tool": "ls", "arguments": {"path": "src"}}.')
    tool, beside = str(action[key]), {name: value for name, value in action.items() if name not in (key, "result")}
    arguments = next((action[name] for name in _ARGUMENT_KEYS if name in action), beside)
    return {"tool": _OTHER_NAMES.get(tool, tool), "arguments": arguments}
