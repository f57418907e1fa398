"""What runs have cost, by local day and backend. It outlives the runs' own records."""

from dataclasses import dataclass
from datetime import date, timedelta

from patchbay.store.database import Database


@dataclass(frozen=True)
class DayCost:
    day: str
    backend: str
    calls: int  # To a backend: a repair or a review is one more.
    cost: float | None  # Of the calls whose cost is known; None if there is none.
    unknown: int


class Costs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, call: str, backend: str, cost: float | None) -> None:
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO costs VALUES (?,?,?,?) ON CONFLICT (call) DO UPDATE SET cost = excluded.cost",
                (call, date.today().isoformat(), backend, cost),
            )

    def by_day(self, days: int) -> list[DayCost]:
        """Newest first."""
        first = date.today() - timedelta(days=min(days, 36500) - 1)
        with self._database.transaction(write=False) as sql:
            rows = sql.execute(
                "SELECT day, backend, count(*), sum(cost), count(*) - count(cost) FROM costs WHERE day >= ? "
                "GROUP BY day, backend ORDER BY day DESC, backend",
                (first.isoformat(),),
            )
            return [DayCost(*row) for row in rows]

    def today(self) -> float:
        return sum(row.cost or 0.0 for row in self.by_day(1))
