"""A backend that replays tool calls from a JSON file, through the same loop and tools as a real model."""

from __future__ import annotations

import json
import sys
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.api.agent import LoopBackend
from patchbay.backends.api.messages import ModelRequest, Reply, ToolCall
from patchbay.backends.api.model import TurnInProgress
from patchbay.backends.interface import CodingAgentConfig, Readiness, Said
from patchbay.errors import PatchbayError
from patchbay.process.caller import callers_path
from patchbay.settings.check import Count

_SHAPE = 'a call such as {"tool": "ls", "arguments": {}}, a list of calls, or {"text": "...", "calls": [...]}'


class ScriptedBackend(LoopBackend):
    """Each turn of a run goes on where the last one stopped."""

    description = "Replays tool calls from a JSON file"
    capabilities = frozenset({"streaming"})
    options: ClassVar[Mapping[str, Any]] = {"script": str, "max_turns": Count}
    default_max_turns = sys.maxsize
    keeps_history = False

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._script = config.agent_specific.get("script") or config.model  # As in `scripted:turns.json`.
        self._replies: deque[Reply] | None = None

    def readiness(self) -> Readiness:
        if not self._script:
            return Readiness(False, "Set backends.scripted.script to the path of a JSON file of tool calls.")
        return Readiness(True)

    def answer(self, compose: Callable[[], ModelRequest], progress: TurnInProgress) -> Reply:
        compose()  # It takes the steering, as a model would.
        if self._replies is None:
            path = Path(self._script).expanduser()
            in_project = progress.workplace.files.root / path
            self._replies = deque(_read(in_project if in_project.exists() else Path(callers_path(path))))
        reply = self._replies.popleft() if self._replies else Reply("The script has ended.", ending="complete")
        if reply.text:
            progress.emit(Said(f"{reply.text}\n"))
        progress.count(0.0, None)
        return reply


def _read(path: Path) -> list[Reply]:
    try:
        turns = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise PatchbayError(f"Cannot read the script {path}: {error}. Check backends.scripted.script.") from None
    if not isinstance(turns, list):
        raise PatchbayError(f"The script {path} must be a JSON list of turns, each {_SHAPE}.")
    replies = []
    for number, turn in enumerate(turns, 1):
        if (reply := _reply(turn)) is None:
            raise PatchbayError(f"Turn {number} of the script {path} must be {_SHAPE}.")
        replies.append(reply)
    return replies


def _reply(turn: object) -> Reply | None:
    if isinstance(turn, dict) and "tool" not in turn:
        text, calls = turn.get("text", ""), turn.get("calls", [])
    else:
        text, calls = "", turn if isinstance(turn, list) else [turn]
    if not (isinstance(text, str) and isinstance(calls, list) and (text or calls)):
        return None
    if not all(isinstance(call, dict) and isinstance(call.get("tool"), str) for call in calls):
        return None
    return Reply(text, [ToolCall(call["tool"], call.get("arguments", {})) for call in calls], "complete")
