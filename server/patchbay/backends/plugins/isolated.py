"""A stand-in for a plug-in, which itself lives in a worker process."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Any, ClassVar

from patchbay.backends.base import CodingAgentConfig, CodingAgentInterface, CodingResult, Readiness
from patchbay.backends.plugins.channel import Channel, open_worker, worker_command
from patchbay.backends.registry import Entry
from patchbay.errors import PatchbayError, Stopped
from patchbay.records import Usage
from patchbay.settings.check import check_value
from patchbay.settings.model import Dollars

_SHARED_CONTEXT = (
    "run_id",
    "path",
    "read_only",
    "trusted",
    "budget_usd",
    "timeout",
    "resume",
    "message_command",
    "shares_git",
)


def isolate(entry: Entry, config: CodingAgentConfig) -> CodingAgentInterface:
    """A backend that describes itself as the plug-in does. A broken one is unavailable, with the reason."""
    traits: dict[str, Any] = {"entry": entry, "found": Readiness(False, entry.problem)}
    if not entry.problem:
        try:
            with open_worker() as worker:
                worker.ask_briefly("load", entry=asdict(entry), config=asdict(config))
                told = worker.ask_briefly("describe")
            traits |= {
                "description": told["description"] or f"A plug-in from {entry.module}",
                "capabilities": frozenset(told["capabilities"]),
                "held_back": tuple(told["held_back"]),
                "found": check_value("readiness", told["readiness"], Readiness),
            }
        except PatchbayError as error:
            traits["found"] = Readiness(False, f"The plug-in {entry.name} cannot be loaded: {error}")
    agent: Isolated = type("Plugin", (Isolated,), traits)(config)
    return agent


class Isolated(CodingAgentInterface):
    """One worker serves all the calls of a run, so the plug-in keeps its state between them."""

    entry: ClassVar[Entry]
    found: ClassVar[Readiness]

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._stack = ExitStack()
        self._worker: Channel | None = None
        self._cost: float | None = None
        self._usage: Usage | None = None

    def readiness(self) -> Readiness:
        return self.found

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        context = self.context
        shared = {name: getattr(context, name) for name in _SHARED_CONTEXT}
        shared["selection"] = context.selection and asdict(context.selection)
        handlers: dict[str, Callable[..., None]]
        handlers = {"emit": context.emit, "log": context.log, "warn": context.warn, "spent": self._spent}
        self._cost = self._usage = None
        try:
            reply = self._started().ask("generate", handlers, prompt=prompt, debug_mode=debug_mode, context=shared)
            result: CodingResult = check_value("result", reply, CodingResult)
            self._spent(self._cost if result.cost is None else result.cost, reply["usage"])
        except Stopped:
            raise
        except PatchbayError as error:
            result = CodingResult(False, error=f"The plug-in {self.entry.name} failed: {error}")
        finally:
            self._cumulative_cost += self._cost or 0
        return replace(result, cost=self._cost, usage=self._usage)

    def cleanup(self) -> None:
        worker, self._worker = self._worker, None
        with self._stack, suppress(PatchbayError):  # The work is done, or has failed for a reason of its own.
            if worker:
                worker.ask_briefly("cleanup")

    def _started(self) -> Channel:
        if self._worker is None:
            files = self.files
            launch = files.launch_agent(worker_command(), {**os.environ, **self.context.extra_env}, {})
            worker = self._stack.enter_context(open_worker(launch, self.context.cancel, self.context.log))
            folder = str(files.visible_folder())
            worker.ask("load", entry=asdict(self.entry), config=asdict(replace(self.config, workspace=folder)))
            worker.ask("initialize", workspace=folder)
            self._worker = worker
        return self._worker

    def _spent(self, cost: Any, usage: Any) -> None:
        self._cost = None if cost is None else check_value("cost", cost, Dollars)
        self._usage = self._usage if usage is None else check_value("usage", usage, Usage)
        self.context.spent(self._cost, self._usage)
