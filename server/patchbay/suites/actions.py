"""What an agent can do in a RepoEnv. Each action is a call of one of the coding tools."""

from __future__ import annotations

import base64
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileChange, FileState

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


# Trajectories: an agent's steps, in the form that the `scripted` backend replays.

Turn = dict[str, Any]
_BYTES_IN_A_COMMAND = 60_000


def outside_turn(said: str, changes: Sequence[FileChange]) -> Turn | None:
    """Work that was done without the environment's tools, as one turn with the same effect."""
    ordered = sorted(changes, key=lambda change: change.after is not None)
    calls = [as_call(action) for change in ordered for action in _actions_for(change)]
    return {"text": said, "calls": calls} if calls or said else None


def read_calls(file: Path) -> list[Turn]:
    try:
        turns = json.loads(file.read_bytes())
        if not isinstance(turns, list):
            raise ValueError("it is not a list")
        return [as_call(call) for turn in turns for call in _calls_in(turn)]
    except (OSError, ValueError, TypeError, PatchbayError) as error:
        raise PatchbayError(f"Cannot replay {file}: {error}. Name what `patchbay suite --record` wrote.") from None


def _calls_in(turn: Any) -> Any:
    if isinstance(turn, dict) and "tool" not in turn and ("calls" in turn or "text" in turn):
        return turn.get("calls", [])
    return turn if isinstance(turn, list) else [turn]


def _actions_for(change: FileChange) -> Iterator[Action]:
    before, after = change.before, change.after
    if after is None:
        yield DeleteFile(change.path)
    elif _is_plain(after) and (_is_plain(before) and before.mode == after.mode if before else after.mode == REGULAR):
        yield WriteFile(change.path, after.data.decode())
    else:
        yield from map(RunCommand, _commands_for(f"./{change.path}", after))


def _is_plain(state: FileState) -> bool:
    """Whether `write_file` gives back these very bytes: it keeps a file's encoding and line ends."""
    text = state.data.decode(errors="replace")
    return state.mode != LINK and not any(odd in text for odd in "\ufffd\ufeff\0\r")


def _commands_for(path: str, state: FileState) -> Iterator[str]:
    file = shlex.quote(path)
    clear = f"mkdir -p {shlex.quote(path.rpartition('/')[0])} && rm -rf {file}"
    if state.mode == LINK:
        yield f"{clear} && ln -s -- {shlex.quote(os.fsdecode(state.data))} {file}"
        return
    yield f"{clear} && touch {file}" + (f" && chmod +x {file}" if state.mode == EXECUTABLE else "")
    for start in range(0, len(state.data), _BYTES_IN_A_COMMAND):
        yield f"echo {base64.b64encode(state.data[start : start + _BYTES_IN_A_COMMAND]).decode()} | base64 -d >> {file}"
