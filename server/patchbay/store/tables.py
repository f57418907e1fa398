"""What the store keeps beside the runs: landings, verdicts, agents' memories and costs."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Literal

from patchbay.errors import Problem
from patchbay.records import CheckState, FileChange, Usage
from patchbay.store.database import (
    DAMAGE,
    Database,
    pack_changes,
    pack_json,
    placeholders,
    reading,
    unpack_changes,
    unpack_json,
)

LandingKind = Literal["accept", "undo", "redo", "try", "follow"]
# planned: about to be sent. landed: in the files. session: also on the session's ref. finished: out of the session.
# tried: in the files, and not decided. Those of the kinds "try" and "follow" have no other state.
LandingState = Literal["planned", "landed", "session", "finished", "tried"]


@dataclass
class Landing:
    run: str
    kind: LandingKind
    hunks: list[int]
    paths: list[str]
    branch: str | None  # None: it gets no commit.
    owner: str
    unsaved: list[str] = field(default_factory=list)  # Files that have it only in the owner's buffers.
    time: float = field(default_factory=time.time)
    state: LandingState = "planned"
    id: int = 0
    branch_commit: str | None = None  # The commit that holds it, once it is finished. While it is tried: HEAD.


class Landings:
    """A landing is written down before it is made."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, root: Path, landing: Landing, changes: Sequence[FileChange]) -> None:
        """Store a planned landing. It replaces an earlier plan of the run that never landed."""
        row = (landing.run, os.fsencode(root), landing.state, _details(landing), pack_changes(changes))
        with self._database.transaction() as sql:
            self.drop_plan(landing.run)
            added = sql.execute("INSERT INTO landings (run, project, state, details, changes) VALUES (?,?,?,?,?)", row)
            landing.id = added.lastrowid or 0

    def update(self, landing: Landing, changes: Sequence[FileChange] | None = None) -> None:
        row = (landing.state, _details(landing), None if changes is None else pack_changes(changes), landing.id)
        with self._database.transaction() as sql:
            sql.execute("UPDATE landings SET state = ?, details = ?, changes = coalesce(?, changes) WHERE id = ?", row)

    def drop_plan(self, run: str) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM landings WHERE run = ? AND +state = 'planned'", (run,))

    def changes(self, landing: Landing) -> list[FileChange]:
        with self._database.transaction(write=False) as sql, reading(landing.run, "landing"):
            return unpack_changes(sql.execute("SELECT changes FROM landings WHERE id = ?", (landing.id,)).fetchone()[0])

    def of_run(self, run: str) -> list[Landing]:
        """The run's landings that were decided and reached the files, oldest first."""
        return self._select("run = ? AND state NOT IN ('planned', 'tried')", run)

    def since(self, root: Path, moment: float) -> list[Landing]:
        landings = self._select("project = ? AND state != 'planned'", os.fsencode(root))
        return [landing for landing in landings if landing.time >= moment or landing.state == "tried"]

    def remove(self, landing: Landing) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM landings WHERE id = ?", (landing.id,))

    def latest(self, root: Path, states: Sequence[LandingState] = ("landed", "session", "finished")) -> int:
        """The id of the project's latest landing in one of those states, or 0."""
        query = f"SELECT max(id) FROM landings WHERE state IN ({placeholders(states)}) AND project = ?"
        with self._database.transaction(write=False) as sql:
            return sql.execute(query, (*states, os.fsencode(root))).fetchone()[0] or 0

    def get(self, landing: int) -> Landing | None:
        return next(iter(self._select("id = ?", landing)), None)

    def in_state(self, root: Path, *states: LandingState) -> list[Landing]:
        return self._select(f"state IN ({placeholders(states)}) AND project = ?", *states, os.fsencode(root))

    def awaiting(self, root: Path, path: str) -> list[Landing]:
        """The landings that may be waiting for this file to be saved."""
        found = self._select(
            "project = ? AND state != 'tried' AND instr(details, ?)", os.fsencode(root), json.dumps(path)
        )
        return [one for one in found if path in (one.unsaved if one.state == "finished" else one.paths)]

    def _select(self, condition: str, *values: object) -> list[Landing]:
        with self._database.transaction(write=False) as sql:
            rows = sql.execute(f"SELECT id, state, details FROM landings WHERE {condition} ORDER BY id", values)
            return [Landing(**json.loads(details), id=number, state=state) for number, state, details in rows]


def _details(landing: Landing) -> str:
    return json.dumps({name: value for name, value in asdict(landing).items() if name not in ("id", "state")})


# --- What the check said of each tree. Any run, and finishing, can look a tree up here instead of checking it again.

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
        """The obstacles, with remedies for that run. `check_cannot_run` is left out, as the run may be its cause."""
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
        """Returns the verdict as it is stored: flaky, if that tree has now both passed and failed."""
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


# --- What each conversation's agent remembers, so that its next turn need not be told it all again.


@dataclass(frozen=True)
class Memory:
    run: str  # The last one that the agent took part in.
    backend: str
    resume: str  # The token with which that backend resumes its own record of the conversation.
    seen: dict[str, str]  # What that record holds: a digest for each subject.


class Memories:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, conversation: str) -> Memory | None:
        with self._database.transaction(write=False) as sql:
            row = sql.execute("SELECT memory FROM memories WHERE conversation = ?", (conversation,)).fetchone()
        with suppress(*DAMAGE):  # The agent is then told the stored turns.
            return Memory(**unpack_json(row[0]))
        return None

    def set(self, conversation: str, memory: Memory | None) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM memories WHERE conversation = ?", (conversation,))
            if memory:
                sql.execute("INSERT INTO memories VALUES (?,?)", (conversation, pack_json(asdict(memory))))


# --- What runs have cost, by local day and backend. It outlives the runs' own records.


@dataclass(frozen=True)
class DayCost:
    day: str
    backend: str
    calls: int  # Calls to the backend. A repair or a review counts as one more.
    cost: float | None  # Of the calls whose cost is known; None if there is none.
    unknown: int
    input_tokens: int = 0  # Of the calls that told theirs.
    cached_tokens: int = 0  # Those that were read from a cache.


class Costs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def set(self, call: str, backend: str, cost: float | None, usage: Usage | None = None) -> None:
        tokens = (usage.input_tokens, usage.cache_read_tokens) if usage else (None, None)
        with self._database.transaction() as sql:
            sql.execute(
                "INSERT INTO costs VALUES (?,?,?,?,?,?) ON CONFLICT (call) DO UPDATE SET "
                "(cost, input_tokens, cached_tokens) = (excluded.cost, excluded.input_tokens, excluded.cached_tokens)",
                (call, date.today().isoformat(), backend, cost, *tokens),
            )

    def by_day(self, days: int) -> list[DayCost]:
        """The costs of the last `days` days, newest first."""
        first = date.today() - timedelta(days=min(days, 36500) - 1)
        with self._database.transaction(write=False) as sql:
            rows = sql.execute(
                "SELECT day, backend, count(*), sum(cost), count(*) - count(cost), "
                "coalesce(sum(input_tokens), 0), coalesce(sum(cached_tokens), 0) FROM costs WHERE day >= ? "
                "GROUP BY day, backend ORDER BY day DESC, backend",
                (first.isoformat(),),
            )
            return [DayCost(*row) for row in rows]

    def today(self) -> float:
        return sum(row.cost or 0.0 for row in self.by_day(1))
