"""Trajectories: an agent's steps, in the form that the `scripted` backend replays."""

from __future__ import annotations

import base64
import json
import os
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileChange, FileState
from patchbay.suites.actions import Action, DeleteFile, RunCommand, WriteFile, as_call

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
