"""The worker process: it loads one plug-in, and answers requests in JSON lines."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from dataclasses import asdict, is_dataclass, replace
from importlib import import_module
from typing import Any

from patchbay.backends import factory, registry
from patchbay.backends.adapters import describe_error
from patchbay.backends.interface import Backend, CodingAgentConfig, LiveAgent, Teamwork, Turn, TurnOutcome, Workplace
from patchbay.records import Selection
from patchbay.text.models.replies import sendable_json
from patchbay.workspace.base import Folder


class Worker:
    """Each public method is a request."""

    _backend: Backend
    _agent: LiveAgent

    def __init__(self) -> None:
        # The protocol keeps the real streams. What the plug-in prints goes to the log, and its input is empty.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock = threading.Lock()

    def _serve(self) -> None:
        for line in self._requests:
            method, arguments = json.loads(line)
            try:
                self._send("return", getattr(self, method)(**arguments))
            except BaseException as error:
                traceback.print_exc()
                self._send("raise", describe_error(error))

    def _send(self, kind: str, *values: Any) -> None:
        line = json.dumps([kind, *values], default=_plain, skipkeys=True)
        with self._lock:
            print(line, file=self._replies, flush=True)

    def names(self, module: str) -> list[str]:
        import_module(module)
        return registry.registered()

    def load(self, entry: dict[str, Any], config: dict[str, Any]) -> None:
        self._backend = factory.build(registry.BackendEntry(**entry), CodingAgentConfig(**config))

    def describe(self) -> dict[str, Any]:
        traits = {name: getattr(self._backend, name) for name in ("description", "capabilities", "held_back")}
        return traits | {"readiness": self._backend.readiness()}

    def open(self, trusted: bool, message_command: str | None, shares_git: bool) -> None:
        teamwork = Teamwork(message_command=message_command, shares_git=shares_git)
        self._agent = self._backend.open(Workplace(Folder(self._backend.config.workspace), trusted, teamwork=teamwork))

    def take_turn(self, selection: dict[str, Any] | None, **given: Any) -> TurnOutcome:
        turn = Turn(selection=Selection.from_json(selection) if selection else None, **given)
        outcome = self._agent.take_turn(turn, lambda event: self._send(type(event).__name__, *vars(event).values()))
        return replace(outcome, structured=sendable_json(outcome.structured))

    def close(self) -> None:
        self._agent.close()


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)


def main() -> None:
    del sys.argv[1:]
    Worker()._serve()
