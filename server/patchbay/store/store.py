"""Runs on disk: their records, requests, proposals and logs."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.records import FileChange, Record, Status
from patchbay.settings.folders import private_folder, state_folder
from patchbay.store.costs import Costs
from patchbay.store.database import Database
from patchbay.store.landings import Landings
from patchbay.store.locks import Locks
from patchbay.store.packing import pack_changes, pack_json, unpack_changes, unpack_json


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or state_folder()
        self.database = Database(self._folder / "runs.sqlite")
        self.landings, self.costs = Landings(self.database), Costs(self.database)
        self.locks = Locks(self._folder / "locks")

    def folder_of(self, run: str) -> Path:
        """For the run's log and the files that show it."""
        return private_folder(private_folder(self._folder / "runs") / run)

    def holds(self, path: Path) -> bool:
        """Whether that file is one of ours, such as a log that the user has opened."""
        return self._folder.resolve() in path.parents

    def add(self, record: Record, request: dict[str, Any]) -> None:
        row = (record.id, os.fsencode(record.project), record.started, record.status, self.locks.owner())
        with self.database.transaction() as sql:
            sql.execute(
                "INSERT INTO runs (id, project, started, status, owner, record, request) VALUES (?,?,?,?,?,?,?)",
                (*row, pack_json(record.to_json()), pack_json(request)),
            )

    def save(self, record: Record) -> None:
        self._set(record.id, status=record.status, record=pack_json(record.to_json()))

    def save_request(self, run: str, request: dict[str, Any]) -> None:
        self._set(run, request=pack_json(request))

    def save_proposal(self, run: str, changes: Sequence[FileChange], parts: Sequence[Sequence[Any]]) -> None:
        self._set(run, changes=pack_changes(changes), parts=json.dumps(parts))

    def get(self, run: str) -> Record | None:
        row = self._row(run, "record, owner")
        return self._truthful(*row) if row else None

    def request(self, run: str) -> dict[str, Any]:
        request: dict[str, Any] = unpack_json(self._row(run, "request")[0])
        return request

    def proposal(self, run: str) -> tuple[list[FileChange], list[list[Any]]]:
        changes, parts = self._row(run, "changes, parts")
        return (unpack_changes(changes), json.loads(parts)) if changes else ([], [])

    def newest(self, roots: Collection[Path], statuses: Collection[Status] = (), own: bool = False) -> Iterator[Record]:
        """The runs of those projects or, with `own`, of this process."""
        values: list[object] = [self.locks.name] if own else [os.fsencode(root) for root in roots]
        condition = "owner = ?" if own else f"project IN ({','.join('?' * len(roots))})"
        if statuses:
            condition += f" AND status IN ({','.join('?' * len(statuses))})"
        with self.database.transaction(write=False) as sql:
            rows = sql.execute(f"SELECT id FROM runs WHERE {condition} ORDER BY started DESC", [*values, *statuses])
            ids = [run for (run,) in rows]
        return (record for run in ids if (record := self.get(run)))

    def measure(self, run: str) -> None:
        """Note the room that the run's files take, for `prune`."""
        self._set(run, bytes=sum(path.stat().st_size for path in self.folder_of(run).rglob("*")))

    def prune(self) -> None:
        """Drop the oldest runs that are past the limits. Proposals and unfinished landings go last."""
        with self.database.transaction() as sql:
            rows = sql.execute(
                """SELECT runs.id, bytes + length(record) + length(request) + coalesce(length(runs.changes), 0)
                          + total(length(landings.changes)),
                          status IN ('proposed', 'conflict') OR total(state != 'finished') > 0 AS open
                   FROM runs LEFT JOIN landings ON run = runs.id WHERE status != 'running'
                   GROUP BY runs.id ORDER BY open, started"""
            ).fetchall()
            size, dropped = sum(row[1] for row in rows), list[str]()
            newest = sql.execute("SELECT id FROM runs ORDER BY started DESC LIMIT ?", (limits.KEPT_RUNS // 20,))
            spared = {run for (run,) in newest}
            for run, room, _ in sorted(rows, key=lambda row: row[0] in spared)[:-1]:
                if len(rows) - len(dropped) <= limits.KEPT_RUNS and size <= limits.KEPT_BYTES:
                    break
                dropped.append(run)
                size -= room
            sql.executemany("DELETE FROM runs WHERE id = ?", [(run,) for run in dropped])
            sql.execute("PRAGMA incremental_vacuum").fetchall()
        for run in dropped:
            shutil.rmtree(self._folder / "runs" / run, ignore_errors=True)
        self.locks.forget_the_dead()

    def _truthful(self, packed: bytes, owner: str) -> Record:
        record = Record.from_json(unpack_json(packed))
        if record.status != "running" or self.locks.is_alive(owner):
            return record
        with self.database.transaction():
            # It may have ended properly between the two looks.
            record = Record.from_json(unpack_json(self._row(record.id, "record")[0]))
            if record.status == "running":
                record.status = "interrupted"
                record.error = "Patchbay stopped during this run, and nothing landed. Refine it to run it again."
                self.save(record)
        return record

    def _row(self, run: str, columns: str) -> Any:
        with self.database.transaction(write=False) as sql:
            return sql.execute(f"SELECT {columns} FROM runs WHERE id = ?", (ascii(run)[1:-1],)).fetchone()

    def _set(self, run: str, **columns: object) -> None:
        with self.database.transaction() as sql:
            assignments = ", ".join(f"{name} = ?" for name in columns)
            sql.execute(f"UPDATE runs SET {assignments} WHERE id = ?", (*columns.values(), run))
