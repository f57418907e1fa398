"""The worker process: it loads one plug-in, and answers requests in JSON lines."""

from __future__ import annotations

import json
import os
import sys
import threading
import traceback
from dataclasses import asdict, fields, is_dataclass
from importlib import import_module
from typing import Any

from patchbay.backends import factory, registry
from patchbay.backends.base import CodingAgentConfig, CodingAgentInterface, CodingResult
from patchbay.backends.context import RunContext
from patchbay.backends.plugins.adapters import describe_error
from patchbay.errors import PatchbayError
from patchbay.records import Selection
from patchbay.text.structured import sendable_json


class Server:
    """Each public method is a request."""

    agent: CodingAgentInterface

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
        self.agent = factory.build(registry.Entry(**entry), CodingAgentConfig(**config))

    def describe(self) -> dict[str, Any]:
        capabilities = {**self.agent.get_capabilities(), "native_git": self.agent.supports_native_git()}
        return {
            "description": str(self.agent.description),
            "capabilities": [name for name, present in capabilities.items() if present],
            "held_back": list(self.agent.held_back),
            "readiness": self.agent.readiness(),
        }

    def initialize(self, workspace: str) -> None:
        self.agent.workspace = workspace
        self.agent.initialize(workspace)

    def generate(self, prompt: str, debug_mode: bool, context: dict[str, Any]) -> dict[str, Any]:
        if chosen := context["selection"]:
            context["selection"] = Selection(
                chosen["path"], tuple(chosen["start"]), tuple(chosen["end"]), chosen["text"]
            )
        self.agent.context = RunContext(
            **context,
            emit=lambda kind, text: self._send("emit", kind, str(text)),
            log=lambda text: self._send("log", str(text)),
            warn=lambda text: self._send("warn", str(text)),
            spent=lambda cost, usage: self._send("spent", cost, usage),
        )
        before = self.agent.get_cumulative_cost()
        try:
            result = self.agent.generate_code(prompt, debug_mode)
        finally:
            if added := self.agent.get_cumulative_cost() - before:
                self._send("spent", added, None)
        if not hasattr(result, "success"):
            raise PatchbayError(f"Its generate_code must return a CodingResult, not {type(result).__name__}.")
        given = {part.name: getattr(result, part.name, None) for part in fields(CodingResult)}
        return given | {"metadata": sendable_json(given["metadata"])}

    def cleanup(self) -> None:
        self.agent.cleanup()


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)


def main() -> None:
    del sys.argv[1:]
    Server()._serve()
