"""Landings, each written down before it is made."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from patchbay.records import FileChange
from patchbay.store.database import Database
from patchbay.store.packing import pack_changes, reading, unpack_changes

LandingKind = Literal["accept", "undo", "redo"]
# planned: about to be sent. landed: in the files. session: also on the session's ref. finished: out of the session.
LandingState = Literal["planned", "landed", "session", "finished"]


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
    branch_commit: str | None = None  # The commit that holds it, once it is finished.


class Landings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, root: Path, landing: Landing, changes: Sequence[FileChange]) -> None:
        """It takes the place of the run's earlier plan, if that never landed."""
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
        """Those that landed, oldest first."""
        return self._select("run = ? AND state != 'planned'", run)

    def latest(self, root: Path, states: Sequence[LandingState] = ("landed", "session", "finished")) -> int:
        """The id of the project's latest landing in one of those states, or 0."""
        query = f"SELECT max(id) FROM landings WHERE state IN ({','.join('?' * len(states))}) AND project = ?"
        with self._database.transaction(write=False) as sql:
            return sql.execute(query, (*states, os.fsencode(root))).fetchone()[0] or 0

    def get(self, landing: int) -> Landing | None:
        return next(iter(self._select("id = ?", landing)), None)

    def in_state(self, root: Path, *states: LandingState) -> list[Landing]:
        return self._select(f"state IN ({','.join('?' * len(states))}) AND project = ?", *states, os.fsencode(root))

    def awaiting(self, root: Path, path: str) -> list[Landing]:
        """Those that saving this file may matter to."""
        found = self._select("project = ? AND instr(details, ?)", os.fsencode(root), json.dumps(path))
        return [one for one in found if path in (one.unsaved if one.state == "finished" else one.paths)]

    def _select(self, condition: str, *values: object) -> list[Landing]:
        with self._database.transaction(write=False) as sql:
            rows = sql.execute(f"SELECT id, state, details FROM landings WHERE {condition} ORDER BY id", values)
            return [Landing(**json.loads(details), id=number, state=state) for number, state, details in rows]


def _details(landing: Landing) -> str:
    return json.dumps({name: value for name, value in asdict(landing).items() if name not in ("id", "state")})
