"""Runs on disk: their records, requests, proposals and logs."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.errors import Problem, Remedy
from patchbay.records import BROKEN_OFF, FileChange, Record, Status
from patchbay.settings.folders import private_folder, scratch_folder, state_folder
from patchbay.store.database import (
    DAMAGE,
    Database,
    damaged,
    pack_changes,
    pack_json,
    placeholders,
    reading,
    unpack_changes,
    unpack_json,
)
from patchbay.store.drafts import Drafts
from patchbay.store.locks import Locks
from patchbay.store.tables import Costs, Landings, Memories, Verdicts


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder or state_folder()
        self.database = Database(self._folder / "runs.sqlite")
        self.landings, self.costs = Landings(self.database), Costs(self.database)
        self.verdicts, self.memories = Verdicts(self.database), Memories(self.database)
        self.locks, self.drafts = Locks(self._folder / "locks"), Drafts(self._folder / "drafts")
        self.unfinished_folder = self._folder / "unfinished"  # For the work so far of the runs under way.
        self._unread = self._folder / "unread"  # An empty file for each run that ended with nobody looking.

    def for_another_client(self) -> Store:
        """The same store, in which a landing that waits for one client's editor holds up no other client."""
        other = copy(self)
        other.locks = self.locks.with_own_queues()
        return other

    def unread(self) -> set[str]:
        return {file.name for file in self._unread.glob("*")}

    def set_unread(self, run: str, is_unread: bool) -> None:
        with suppress(OSError):
            if is_unread:
                (private_folder(self._unread) / run).touch()
            else:
                (self._unread / run).unlink()

    def folder_of(self, run: str) -> Path:
        """The folder for the run's log and the files that show it."""
        return private_folder(private_folder(self._folder / "runs") / run)

    def file_of(self, run: str, name: str) -> Path:
        """One in that folder, to be read."""
        return self._folder / "runs" / run / name

    def holds(self, path: Path) -> bool:
        """Whether that file is one of ours, such as a log that the user has opened."""
        return self._folder.resolve() in path.parents

    def add(self, record: Record, request: dict[str, Any]) -> None:
        row = (record.id, os.fsencode(record.project), record.started, record.status, self.locks.owner())
        record.as_stored = pack_json(record.to_stored())
        with self.database.transaction() as sql:
            sql.execute(
                "INSERT INTO runs (id, project, started, status, owner, conversation, record, request) "
                "VALUES (?,?,?,?,?,?,?,?)",
                (*row, record.conversation, record.as_stored, pack_json(request)),
            )

    def save(self, record: Record) -> None:
        """Only what was changed in this object is written: a run, its check and the user each change other fields."""
        with self.database.transaction():
            self.catch_up(record)
            packed = pack_json(record.to_stored())
            self._set(record.id, status=record.status, record=packed)
            record.as_stored = packed

    def catch_up(self, record: Record) -> bool:
        """Take in what others have saved since it was read or saved. Returns whether there was anything."""
        with self.database.transaction(write=False):
            if (row := self._row(record.id, "record")) is None or row[0] == record.as_stored:
                return False
            with suppress(*DAMAGE):
                _take_changes(record, *(Record.from_json(unpack_json(one)) for one in (record.as_stored, row[0])))
            record.as_stored = row[0]
            return True

    def save_request(self, run: str, request: dict[str, Any]) -> None:
        self._set(run, request=pack_json(request))

    def add_revision(self, run: str, changes: Sequence[FileChange], parts: Sequence[Sequence[Any]]) -> int:
        """Give the run's proposal another revision, and return its number. The earlier ones never change."""
        with self.database.transaction() as sql:
            number = 1 + int(sql.execute("SELECT count(*) FROM revisions WHERE run = ?", (run,)).fetchone()[0])
            sql.execute(
                "INSERT INTO revisions VALUES (?,?,?,?)", (run, number, json.dumps(parts), pack_changes(changes))
            )
        return number

    def get(self, run: str) -> Record | None:
        if (row := self._row(run, "record, owner")) is None:
            return None
        record = self._unpacked(run, row[0])
        verdict = record.verification
        if verdict and verdict.state == "running" and not self.locks.is_alive(verdict.basis.owner):
            record.verification = replace(verdict, state="not_checked", output="Patchbay stopped during the check.")
        if record.outcome == "running" and not self.locks.is_alive(row[1]):
            self._interrupt(record)
        return record

    def request(self, run: str) -> dict[str, Any]:
        with reading(run, "request"):
            return dict(unpack_json(self._row(run, "request")[0]))

    def proposal(self, run: str, revision: int | None = None) -> tuple[list[FileChange], list[list[Any]]]:
        """The changes and the hunks' places of one revision, by default the latest."""
        with self.database.transaction(write=False) as sql:
            row = sql.execute(
                "SELECT changes, parts FROM revisions WHERE run = ? AND number = coalesce(?, number) "
                "ORDER BY number DESC LIMIT 1",
                (run, revision),
            ).fetchone()
        with reading(run, "proposal"):
            return (unpack_changes(row[0]), json.loads(row[1])) if row else ([], [])

    def projects(self) -> set[Path]:
        with self.database.transaction(write=False) as sql:
            return {Path(os.fsdecode(root)) for (root,) in sql.execute("SELECT DISTINCT project FROM runs")}

    def move_project(self, old: Path, new: Path, started_by: float) -> None:
        """Give the runs that were started by then to the folder's new name."""
        with self.database.transaction() as sql:
            for record in (record for record in self.newest([old]) if record.started <= started_by):
                self.save(replace(record, project=str(new)))
                self._set(record.id, project=os.fsencode(new))
                sql.execute("UPDATE landings SET project = ? WHERE run = ?", (os.fsencode(new), record.id))

    def newest(self, roots: Collection[Path], statuses: Collection[Status] = ()) -> Iterator[Record]:
        return filter(None, map(self.get, self.ids(roots, statuses)))

    def newest_of(self, client: str, since: float, statuses: Collection[Status] = ()) -> Iterator[Record]:
        """The runs in any project of a client that came at that time."""
        records = map(self.get, self._ids("started >= ?", [since], statuses))
        return (record for record in records if record and record.client == client)

    def ids(self, roots: Collection[Path], statuses: Collection[Status] = (), with_change: bool = False) -> list[str]:
        condition = f"project IN ({placeholders(roots)})" + " AND id IN (SELECT run FROM revisions)" * with_change
        return self._ids(condition, list(map(os.fsencode, roots)), statuses)

    def _ids(self, condition: str, values: Sequence[object], statuses: Collection[Status]) -> list[str]:
        if statuses:
            condition += f" AND status IN ({placeholders(statuses)})"
        with self.database.transaction(write=False) as sql:
            rows = sql.execute(f"SELECT id FROM runs WHERE {condition} ORDER BY started DESC", [*values, *statuses])
            return [run for (run,) in rows]

    def turns(self, conversation: str, statuses: Collection[Status] = ()) -> list[str]:
        """The ids of the conversation's runs, in the order in which they arrived."""
        condition = f" AND status IN ({placeholders(statuses)})" if statuses else ""
        with self.database.transaction(write=False) as sql:
            query = f"SELECT id FROM runs WHERE conversation = ?{condition} ORDER BY rowid"
            return [run for (run,) in sql.execute(query, (ascii(conversation)[1:-1], *statuses))]

    def conversations(self, roots: Collection[Path]) -> list[str]:
        """The conversations of those projects. The one with the newest run comes first."""
        with self.database.transaction(write=False) as sql:
            rows = sql.execute(
                f"SELECT conversation FROM runs WHERE project IN ({placeholders(roots)}) "
                "GROUP BY conversation ORDER BY max(started) DESC",
                [os.fsencode(root) for root in roots],
            )
            return [name for (name,) in rows]

    def measure(self, run: str) -> None:
        """Note the room that the run's files take, for `prune`."""
        self._set(run, bytes=sum(path.stat().st_size for path in self.folder_of(run).rglob("*")))

    def prune(self) -> None:
        """Drop the oldest runs that are past the limits. One that the user can still act on is never dropped."""
        with self.database.transaction() as sql:
            rows = sql.execute(
                """SELECT runs.id, bytes + length(record) + length(request) + total(length(landings.changes))
                          + (SELECT total(length(changes)) FROM revisions WHERE revisions.run = runs.id),
                          conversation, status,
                          status IN ('running', 'proposed', 'conflict') OR total(state != 'finished') > 0
                   FROM runs LEFT JOIN landings ON landings.run = runs.id GROUP BY runs.id ORDER BY started"""
            ).fetchall()
            size, dropped = sum(row[1] for row in rows), list[str]()
            going_on = {conversation for _, _, conversation, _, is_open in rows if is_open}
            closed = [row for row in rows[:-1] if not row[4]]
            for run, room, _, status, _ in sorted(closed, key=lambda row: row[2] in going_on):
                if len(rows) - len(dropped) <= limits.KEPT_RUNS and size <= limits.KEPT_BYTES:
                    break
                if status in BROKEN_OFF and (kept := self.get(run)) and _has_open_work(kept):
                    continue
                dropped.append(run)
                size -= room
            sql.executemany("DELETE FROM runs WHERE id = ?", [(run,) for run in dropped])
            sql.execute("DELETE FROM memories WHERE conversation NOT IN (SELECT conversation FROM runs)")
            sql.execute("PRAGMA incremental_vacuum").fetchall()
        for run in dropped:
            shutil.rmtree(self._folder / "runs" / run, ignore_errors=True)
            self.set_unread(run, False)
        gone = set(dropped)
        for conversation in {row[2] for row in rows} - {row[2] for row in rows if row[0] not in gone}:
            shutil.rmtree(scratch_folder(conversation), ignore_errors=True)
            self.drafts.forget(conversation)
        self.locks.forget_the_dead()

    def _unpacked(self, run: str, packed: bytes) -> Record:
        """A damaged record is read as a failed run that says so. It must not hide the others."""
        try:
            return replace(Record.from_json(unpack_json(packed)), as_stored=packed)
        except DAMAGE:
            project, started = self._row(run, "project, started")
            failure = damaged(run, "record").problem
            return Record(run, os.fsdecode(project), "", "unknown", started=started, outcome="failed", failure=failure)

    def _interrupt(self, record: Record) -> None:
        with self.database.transaction():
            self.catch_up(record)
            if record.outcome != "running":  # It has ended properly since the first look.
                return
            record.outcome, record.question = "completed", None
            record.superseded |= record.parent is not None and bool(record.hunks)
            if not record.hunks:  # Otherwise its agent had finished, and only the check was cut short.
                message = "Patchbay stopped during this run, and nothing landed. Refine it to run it again."
                again = Remedy("Run It Again", "patchbay.refine", {"id": record.id})
                record.outcome, record.failure = "interrupted", Problem("failed", message, (again,))
                self.set_unread(record.id, True)
            self.save(record)

    def _row(self, run: str, columns: str) -> Any:
        with self.database.transaction(write=False) as sql:
            return sql.execute(f"SELECT {columns} FROM runs WHERE id = ?", (ascii(run)[1:-1],)).fetchone()

    def _set(self, run: str, **columns: object) -> None:
        with self.database.transaction() as sql:
            assignments = ", ".join(f"{name} = ?" for name in columns)
            sql.execute(f"UPDATE runs SET {assignments} WHERE id = ?", (*columns.values(), run))


def _has_open_work(record: Record) -> bool:
    return record.parent is None and bool(record.undecided_ids())


def _take_changes(ours: Record, before: Record, theirs: Record) -> None:
    """Where both sides changed a field, ours wins. Warnings are taken one by one."""
    for name in (part.name for part in fields(Record)):
        own, old, new = (getattr(record, name) for record in (ours, before, theirs))
        if new != old and own == old:
            setattr(ours, name, new)
        elif new != old and name in ("warnings", "cautions"):
            kept = [warning for warning in own if warning in new or warning not in old]
            setattr(ours, name, [*kept, *(warning for warning in new if warning not in (*old, *own))])
