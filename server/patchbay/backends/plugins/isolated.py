"""A stand-in for a plug-in, which itself lives in a worker process."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from typing import Any

from patchbay.backends.interface import (
    Backend,
    CodingAgentConfig,
    Emit,
    LiveAgent,
    Logged,
    Readiness,
    Said,
    Spent,
    Turn,
    TurnOutcome,
    UsedTool,
    Warned,
    Workplace,
)  # fmt: skip
from patchbay.backends.plugins.channel import Channel, open_worker, worker_command
from patchbay.backends.registry import BackendEntry
from patchbay.errors import PatchbayError, Stopped
from patchbay.records import Usage
from patchbay.settings.check import Dollars, check_value
from patchbay.workspace.base import Needs

_SENT_OF_A_TURN = ("prompt", "retold", "resume", "run_id", "path", "read_only", "debug", "budget_usd", "timeout")


class IsolatedBackend(Backend):
    """It describes itself as the plug-in does. A broken one is unavailable, with the reason."""

    def __init__(self, entry: BackendEntry, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self.entry, self._readiness = entry, Readiness(False, entry.problem)
        if entry.problem:
            return
        try:
            with open_worker() as worker:
                worker.ask_briefly("load", entry=asdict(entry), config=asdict(config))
                told = worker.ask_briefly("describe")
            self.description = told["description"] or f"A plug-in from {entry.module}"
            self.capabilities, self.held_back = frozenset(told["capabilities"]), tuple(told["held_back"])
            self._readiness = check_value("readiness", told["readiness"], Readiness)
        except PatchbayError as error:
            self._readiness = Readiness(False, f"The plug-in {entry.name} cannot be loaded: {error}")

    def readiness(self) -> Readiness:
        return self._readiness

    def open(self, workplace: Workplace) -> LiveAgent:
        return _IsolatedAgent(workplace, self)


class _IsolatedAgent(LiveAgent):
    """One worker serves all the turns of a run, so the plug-in keeps its state between them."""

    def __init__(self, workplace: Workplace, backend: IsolatedBackend) -> None:
        super().__init__(workplace)
        self._backend, self._stack = backend, ExitStack()
        self._worker: Channel | None = None

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        total = Spent(None)

        def spent(cost: Any, usage: Any) -> None:
            nonlocal total
            cost = total.cost if cost is None else check_value("cost", cost, Dollars)
            total = Spent(cost, total.usage if usage is None else check_value("usage", usage, Usage))
            emit(total)

        def passing_on(kind: type[Said | UsedTool | Warned | Logged]) -> Callable[..., None]:
            return lambda text: emit(kind(str(text)))

        handlers = {kind.__name__: passing_on(kind) for kind in (Said, UsedTool, Warned, Logged)} | {"Spent": spent}
        sent = {name: getattr(turn, name) for name in _SENT_OF_A_TURN}
        try:
            worker = self._worker = self._worker or self._start(turn, emit)
            reply = worker.ask("take_turn", handlers, selection=turn.selection and asdict(turn.selection), **sent)
            outcome: TurnOutcome = check_value("outcome", reply, TurnOutcome)
            spent(outcome.cost, reply["usage"])
        except Stopped:
            raise
        except PatchbayError as error:
            outcome = TurnOutcome(error=f"The plug-in {self._backend.entry.name} failed: {error}")
        return replace(outcome, cost=total.cost, usage=total.usage)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        with self._stack, suppress(PatchbayError):  # The work is done, or has failed for a reason of its own.
            if worker:
                worker.ask_briefly("close")

    def _start(self, turn: Turn, emit: Emit) -> Channel:
        files, teamwork = self.workplace.files, self.workplace.teamwork
        needs = Needs(self._backend.entry.name, shared=[*teamwork.folders])
        launch = files.launch_agent(worker_command(), {**os.environ, **teamwork.env}, needs)
        worker = self._stack.enter_context(open_worker(launch, turn.cancel, lambda line: emit(Logged(line))))
        config = replace(self._backend.config, workspace=str(files.visible_folder()))
        worker.ask("load", entry=asdict(self._backend.entry), config=asdict(config))
        links = {"message_command": teamwork.message_command, "shares_git": teamwork.shares_git}
        worker.ask("open", None, trusted=self.workplace.trusted, **links)
        return worker
