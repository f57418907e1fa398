"""What the check said of each tree. Any run, and finishing, can look a tree up here instead of checking it again."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from patchbay.errors import Problem
from patchbay.records import CheckState
from patchbay.store.database import Database
from patchbay.store.packing import DAMAGE, pack_json, unpack_json

_FAILURE_REUSED = 600  # Seconds. A failure may be an accident.
_KEPT = 2000


@dataclass(frozen=True)
class TreeVerdict:
    state: CheckState
    output: str
    obstacles: tuple[Problem, ...] = ()  # What was in the check's way that no change to the code can mend.
    seconds: float = 0.0
    time: float = 0.0
    flaky: bool = False

    def obstacles_for(self, run: str) -> list[Problem]:
        """With remedies for that run. That the check cannot run is left out, as the run's change may be why."""
        return [
            replace(one, remedies=tuple(replace(way, argument={"id": run, **way.argument}) for way in one.remedies))
            for one in self.obstacles
            if one.code != "check_cannot_run"
        ]


class Verdicts:
    """A `key` stands for a tree with all else that the check's result depends on."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> TreeVerdict | None:
        found = self._select("key = ?", key)
        is_reusable = found and (found.state == "passed" or 0 <= time.time() - found.time < _FAILURE_REUSED)
        return found if is_reusable and found and found.state != "not_checked" else None

    def add(self, root: Path, key: str, verdict: TreeVerdict) -> TreeVerdict:
        """Returns it as it is stored: flaky, if that tree has now both passed and failed."""
        with self._database.transaction() as sql:
            if before := self._select("key = ?", key):
                verdict = replace(verdict, flaky=before.flaky or {before.state, verdict.state} == {"passed", "failed"})
            sql.execute("REPLACE INTO verdicts VALUES (?,?,?)", (key, os.fsencode(root), pack_json(asdict(verdict))))
            sql.execute("DELETE FROM verdicts WHERE rowid <= last_insert_rowid() - ?", (_KEPT,))
        return verdict

    def last_seconds(self, root: Path) -> float:
        """How long the project's latest check took."""
        latest = self._select("project = ?", os.fsencode(root))
        return latest.seconds if latest else 0.0

    def _select(self, condition: str, value: object) -> TreeVerdict | None:
        with self._database.transaction(write=False) as sql:
            query = f"SELECT verdict FROM verdicts WHERE {condition} ORDER BY rowid DESC LIMIT 1"
            row = sql.execute(query, (value,)).fetchone()
        with suppress(*DAMAGE):  # The tree is then checked again.
            data = unpack_json(row[0])
            return TreeVerdict(**data | {"obstacles": tuple(map(Problem.from_json, data["obstacles"]))})
        return None
