"""What a run has spent, against its budgets."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable
from dataclasses import astuple

from patchbay.errors import PatchbayError, Stopped
from patchbay.process.cancel import Cancel
from patchbay.records import Usage
from patchbay.settings.model import Settings
from patchbay.store.tables import Costs


def total_cost(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known. None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


class Meter:
    """Counts calls to backends. A part of a larger run counts towards that run too, and shares its budget."""

    def __init__(self, costs: Costs, cancel: Cancel, budget: float | None, parent: Meter | None = None) -> None:
        self._costs, self._cancel, self._budget, self._parent = costs, cancel, budget, parent
        self._calls: dict[str, tuple[float | None, Usage | None]] = {}
        self._lock = threading.Lock()

    @property
    def cost(self) -> float | None:
        with self._lock:
            return total_cost(cost for cost, _ in self._calls.values())

    @property
    def usage(self) -> Usage | None:
        with self._lock:
            known = [usage for _, usage in self._calls.values() if usage]
        return sum(known, Usage()) if known else None

    @property
    def has_unknown(self) -> bool:
        with self._lock:
            return any(cost is None for cost, _ in self._calls.values())

    @property
    def left(self) -> float | None:
        if self._parent:
            return self._parent.left
        return None if self._budget is None else self._budget - (self.cost or 0.0)

    def charge(self, call: str, backend: str, cost: float | None, usage: Usage | None) -> None:
        """Set a call's totals so far. What was known of them is not forgotten."""
        known = self._calls.get(call)
        cost = cost if isinstance(cost, int | float) and 0 <= cost < math.inf else None
        usage = usage if usage and all(isinstance(count, int) for count in astuple(usage)) else None
        totals = (known[0] if known and cost is None else cost, usage or (known[1] if known else None))
        if totals != known:
            self._count(call, totals)
            self._costs.set(call, backend, *totals)

    def check(self) -> None:
        """Raise if there is nothing left for another call."""
        if (left := self.left) is not None and left <= 0:
            raise self._used_up()

    def _count(self, call: str, totals: tuple[float | None, Usage | None]) -> None:
        with self._lock:
            self._calls[call] = totals
        if self._parent:
            self._parent._count(call, totals)
        elif (left := self.left) is not None and left < 0:
            self._cancel.stop(self._used_up())

    def _used_up(self) -> Stopped:
        if self._parent:
            return self._parent._used_up()
        return Stopped(
            f"The run has cost ${self.cost or 0:.4f} of its ${self._budget:g} budget. Raise budget_usd to allow more."
        )


def check_daily_budget(costs: Costs, settings: Settings) -> None:
    if settings.daily_budget_usd is not None and (spent := costs.today()) >= settings.daily_budget_usd:
        raise PatchbayError(
            f"Today's runs have cost ${spent:.4f}, and the daily budget is ${settings.daily_budget_usd:g}. "
            "Raise daily_budget_usd, or wait until tomorrow."
        )
