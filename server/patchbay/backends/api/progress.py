"""What a backend needs while it answers, and the count of what the turn has spent."""

from __future__ import annotations

from dataclasses import dataclass, field

from patchbay.backends.api.traits import ModelTraits
from patchbay.backends.interface import Emit, Spent, Turn, Workplace
from patchbay.records import Usage


@dataclass
class TurnInProgress:
    turn: Turn
    workplace: Workplace
    emit: Emit
    traits: ModelTraits = field(default_factory=ModelTraits)
    requests: list[Spent] = field(default_factory=list)

    def count(self, cost: float | None, usage: Usage | None) -> None:
        self.requests.append(Spent(cost, usage))
        self.emit(self.total())

    def total(self) -> Spent:
        costs = [spent.cost for spent in self.requests if spent.cost is not None]
        usages = [spent.usage for spent in self.requests if spent.usage]
        is_known = costs and len(costs) == len(self.requests)
        return Spent(sum(costs) if is_known else None, sum(usages, Usage()) if usages else None)
