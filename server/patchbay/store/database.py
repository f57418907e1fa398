"""The SQLite file: its schema, its migrations, and the form in which values are stored."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

from patchbay.errors import PatchbayError, Problem
from patchbay.records import FileChange, FileState, Outcome, Record
from patchbay.settings.folders import disk_full, is_disk_full

# Entry n takes the file from version n to n + 1. A released entry never changes: add another.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, project BLOB NOT NULL, started REAL NOT NULL, status TEXT NOT NULL, owner TEXT NOT NULL,
        record BLOB NOT NULL, request BLOB NOT NULL, parts TEXT, changes BLOB, bytes INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX runs_by_project ON runs (project, started);
    CREATE INDEX runs_by_status ON runs (status);
    CREATE TABLE landings (
        id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
        project BLOB NOT NULL, state TEXT NOT NULL, details TEXT NOT NULL, changes BLOB NOT NULL
    );
    CREATE INDEX landings_by_run ON landings (run);
    CREATE INDEX landings_by_state ON landings (state, project);
    CREATE TABLE costs (call TEXT PRIMARY KEY, day TEXT NOT NULL, backend TEXT NOT NULL, cost REAL);
    CREATE INDEX costs_by_day ON costs (day)
    """,
    # A proposal becomes revisions that never change, and a run joins a conversation.
    """
    CREATE TABLE runs_2 (
        id TEXT PRIMARY KEY, project BLOB NOT NULL, started REAL NOT NULL, status TEXT NOT NULL, owner TEXT NOT NULL,
        record BLOB NOT NULL, request BLOB NOT NULL, bytes INTEGER NOT NULL DEFAULT 0, conversation TEXT NOT NULL
    );
    CREATE TABLE revisions (
        run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, number INTEGER NOT NULL,
        parts TEXT NOT NULL, changes BLOB NOT NULL, PRIMARY KEY (run, number)
    );
    INSERT INTO revisions SELECT id, 1, parts, changes FROM runs WHERE changes IS NOT NULL;
    INSERT INTO runs_2 SELECT id, project, started, status, owner, record, request, bytes, id FROM runs;
    DROP TABLE runs;
    ALTER TABLE runs_2 RENAME TO runs;
    CREATE INDEX runs_by_project ON runs (project, started);
    CREATE INDEX runs_by_status ON runs (status);
    CREATE INDEX runs_by_conversation ON runs (conversation, started)
    """,
    # A verdict belongs to a tree, and what an agent remembers to its conversation.
    """
    CREATE TABLE verdicts (key TEXT PRIMARY KEY, project BLOB NOT NULL, verdict BLOB NOT NULL);
    CREATE INDEX verdicts_by_project ON verdicts (project);
    CREATE TABLE memories (conversation TEXT PRIMARY KEY, memory BLOB NOT NULL)
    """,
    """
    ALTER TABLE costs ADD COLUMN input_tokens INTEGER;
    ALTER TABLE costs ADD COLUMN cached_tokens INTEGER
    """,
)
_LAST_WITH_OTHER_RECORDS = 2


class Database:
    """One connection for all threads; other processes share the file through WAL."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        """If this thread is in a transaction already, the block becomes part of that one."""
        with self._lock:
            try:
                connection = self._connection = self._connection or self._open()
                if connection.in_transaction:
                    yield connection
                    return
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                with connection:
                    yield connection
            except (sqlite3.DatabaseError, OSError) as error:
                if is_disk_full(self.path.parent):
                    raise disk_full(self.path.parent) from error
                raise PatchbayError(
                    f"Cannot use the run store {self.path}: {error}. "
                    "See that you can write to that folder; if the file is damaged, move it away."
                ) from error

    def _open(self) -> sqlite3.Connection:
        if not self.path.exists():  # SQLite gives its side files the permissions of this one.
            os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        _use_wal(connection)
        connection.execute("PRAGMA synchronous = NORMAL")
        if _version(connection) != len(MIGRATIONS):
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                self._migrate(connection)
        # Only now: a migration that rebuilds a table would otherwise delete the rows that refer to it.
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        version = _version(connection)
        if version > len(MIGRATIONS):
            raise PatchbayError(f"The run store {self.path} was written by a newer Patchbay. Upgrade this one.")
        for migration in MIGRATIONS[version:]:
            for statement in migration.split(";"):
                connection.execute(statement)
        if version <= _LAST_WITH_OTHER_RECORDS:
            _upgrade_runs(connection, version)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def placeholders(values: Sized) -> str:
    return ",".join("?" * len(values))


def _upgrade_runs(connection: sqlite3.Connection, version: int) -> None:
    """Bring each run's record and request from that format to the present one. One that is damaged stays as it is."""
    conversations: dict[str, str] = {}
    for (run,) in connection.execute("SELECT id FROM runs ORDER BY started").fetchall():
        packed = connection.execute("SELECT record, request FROM runs WHERE id = ?", (run,)).fetchone()
        with suppress(*DAMAGE):
            data = unpack_json(packed[0])
            if version == 1:
                conversations[run] = conversations.get(data["refines"] or "", run)
                data |= _facts_behind_status(data) | {"conversation": conversations[run]}
            for verdict in filter(None, (one["verification"] for one in (data, *data["candidates"]))):
                verdict["state"] = "passed" if verdict["passed"] else "failed"
            record = Record.from_json(data)
            row = (record.status, record.conversation, pack_json(record.to_stored()), run)
            connection.execute("UPDATE runs SET status = ?, conversation = ?, record = ? WHERE id = ?", row)

            request = unpack_json(packed[1])
            memory = {"resume": request.pop("session", None), "seen": request.pop("seen", {})}
            connection.execute("UPDATE runs SET request = ? WHERE id = ?", (pack_json(request), run))
            if memory["resume"]:
                memory |= {"run": run, "backend": record.backend}
                connection.execute("REPLACE INTO memories VALUES (?,?)", (record.conversation, pack_json(memory)))


def _facts_behind_status(data: dict[str, Any]) -> dict[str, Any]:
    """Format 1 held the status itself, and its error as plain words."""
    status, error = data["status"], data["error"]
    return {
        "outcome": status if status in get_args(Outcome) else "completed",
        "superseded": status == "superseded",
        "undone": [hunk["id"] for hunk in data["hunks"] if status == "undone" and hunk["state"] == "rejected"],
        "problems": [] if error is None else [asdict(Problem("failed", error))],
        "revision": int(bool(data["hunks"])),
    }


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _use_wal(connection: sqlite3.Connection) -> None:
    # This one statement does not wait for a lock, and two editors may well start together.
    for tries_left in range(100, -1, -1):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not tries_left:
                raise
            time.sleep(0.02)


# --- The stored form of JSON values and file changes.

# What reading raises when the stored bytes are not what was written.
DAMAGE = (zlib.error, ValueError, KeyError, TypeError)


def damaged(run: str, part: str) -> PatchbayError:
    advice = "Your files and the other runs are not affected. Run the task again if you still need it."
    return PatchbayError(f"The stored {part} of run {run} is damaged. {advice}", "damaged_record")


@contextmanager
def reading(run: str, part: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE:
        raise damaged(run, part) from None


def pack_json(value: Any) -> bytes:
    return zlib.compress(json.dumps(value).encode(), 1)


def unpack_json(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


def pack_changes(changes: Sequence[FileChange]) -> bytes:
    """A line of JSON with each file's names, modes and sizes, then their bytes in that order."""
    index = [
        [change.path, change.renamed_from, *(s and [s.mode, len(s.data)] for s in (change.before, change.after))]
        for change in changes
    ]
    contents = (state.data for change in changes for state in (change.before, change.after) if state)
    return zlib.compress(b"".join([json.dumps(index).encode(), b"\n", *contents]), 1)


def unpack_changes(packed: bytes) -> list[FileChange]:
    index, _, contents = zlib.decompress(packed).partition(b"\n")
    position = 0

    def state(entry: list[int] | None) -> FileState | None:
        nonlocal position
        if entry is None:
            return None
        mode, size = entry
        position += size
        return FileState(contents[position - size : position], mode)

    return [FileChange(path, state(before), state(after), source) for path, source, before, after in json.loads(index)]
