"""Two backends that change nothing: one echoes its prompt, and one is the lower bound of a suite."""

from collections.abc import Mapping
from typing import Any, ClassVar

from patchbay.backends.interface import Backend, Emit, LiveAgent, Said, Turn, TurnOutcome, Workplace


class MockBackend(Backend):
    description = "Echoes the composed prompt and changes nothing"
    options: ClassVar[Mapping[str, Any]] = {}
    needs_folder = False

    def open(self, workplace: Workplace) -> LiveAgent:
        return _EchoingAgent(workplace)


class NoopBackend(MockBackend):
    description = "Does nothing"

    def open(self, workplace: Workplace) -> LiveAgent:
        return _IdleAgent(workplace)


class _EchoingAgent(LiveAgent):
    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        emit(Said(turn.prompt_with_history))
        return TurnOutcome(turn.prompt_with_history, cost=0.0, steps=0)


class _IdleAgent(LiveAgent):
    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        return TurnOutcome(cost=0.0, steps=0)
