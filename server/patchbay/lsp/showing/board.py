"""The runs that an editor can act on now, kept in memory so that code actions never wait for the disk."""

from __future__ import annotations

import contextlib
import copy
import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import reviewed_lines
from patchbay.records import Hunk, Record
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN
from patchbay.runs.lookup import files_of
from patchbay.store.store import Store
from patchbay.text.cells import is_notebook, unquoted
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines

_KEPT = 30


@dataclass(frozen=True)
class BoardEntry:
    record: Record
    paths: frozenset[Path]
    bases: dict[Path, list[str]]  # Of an open proposal: each file's lines at the run's start.

    def open_hunks(self, path: Path, lines: Sequence[str]) -> list[tuple[Hunk, range]]:
        """The undecided hunks in that file, each with at least one line of the present text to be shown at."""
        return [
            (hunk, range(first := max(0, min(place.start, len(lines) - 1)), max(first + 1, place.stop)))
            for hunk, place in self.exact_places(path, lines)
        ]

    def exact_places(self, path: Path, lines: Sequence[str]) -> list[tuple[Hunk, range]]:
        """The undecided hunks in that file, each with the lines that it would replace in the present text."""
        if path not in self.bases:
            return []
        if is_notebook(path) and lines and lines[0].startswith("{"):  # It is open as JSON.
            lines = list(unquoted(lines))
        edits = diff_lines(self.bases[path], lines)
        starts = [edit.a1 for edit in edits]

        def now(line: int) -> int:
            if (index := bisect_right(starts, line)) == 0:
                return line
            edit = edits[index - 1]
            return edit.b2 + line - edit.a2 if line >= edit.a2 else min(edit.b1 + line - edit.a1, edit.b2)

        placed = []
        for hunk in self.record.hunks:
            name = hunk.old_text if hunk.kind == "rename" else hunk.path
            if hunk.state in ("pending", "conflict") and Path(self.record.project, name) == path:
                first, length = now(hunk.line - 1), len(split_lines(hunk.old_text)) if hunk.kind == "text" else 1
                placed.append((hunk, range(first, now(hunk.line - 2 + length) + 1 if length else first)))
        return placed


class Board:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: dict[str, BoardEntry] = {}  # Replaced, never changed: the reading thread takes no lock.
        self._latest: dict[Path, Record] = {}
        self._lock = threading.Lock()

    def load(self, root: Path) -> None:
        """Pick up what earlier editors left open, the last landing and the last run."""
        landed = islice(self._store.newest([root], ["applied"]), 1)
        last = islice((record for record in self._store.newest([root]) if record.parent is None), 1)
        for record in (*islice(self._store.newest([root], OPEN), _KEPT // 3), *landed, *last):
            if record.id not in self._entries and record.status != "running":  # Another editor's.
                self.update(record)

    def update(self, record: Record) -> frozenset[Path]:
        """Returns the files that it concerns."""
        root, known = Path(record.project), self._entries.get(record.id)
        paths = files_of(record)
        bases = {}
        if record.status in OPEN:
            with contextlib.suppress(PatchbayError):  # Damaged: a command on it will say so.
                changes = self._store.proposal(record.id)[0]
                bases = {root / change.source: reviewed_lines(change.source, change.before) or [] for change in changes}
        is_kept_work = record.status in BROKEN_OFF and record.hunk_ids("pending") and not record.superseded
        can_be_reversed = record.hunk_ids("applied") or record.status == "undone" or record.reopenable
        wanted = record.status in ("running", "answered", *OPEN) or can_be_reversed or is_kept_work
        with self._lock:
            entries = {run: entry for run, entry in self._entries.items() if run != record.id}
            # A part of a race or team is decided through the whole, but asks its own questions.
            if (wanted and record.parent is None and not record.rewound) or record.question:
                entries[record.id] = BoardEntry(copy.copy(record), paths, bases)
            if record.parent is None and record.started >= self._latest.get(root, record).started:
                self._latest[root] = copy.copy(record)
            # Those that still need the user are the last to be forgotten.
            order = sorted(entries.values(), key=lambda e: (e.record.status in ("running", *OPEN), e.record.started))
            self._entries = {entry.record.id: entry for entry in order[-_KEPT:]}
        return paths | (known.paths if known else frozenset())

    def get(self, run: str) -> BoardEntry | None:
        return self._entries.get(run)

    def latest(self, root: Path) -> Record | None:
        """The project's newest run, whatever has become of it."""
        return self._latest.get(root)

    def concerning(self, path: Path) -> list[BoardEntry]:
        return self._newest_first(lambda entry: path in entry.paths)

    def in_reach(self, path: Path, root: Path) -> list[BoardEntry]:
        """Those of that file, and the project's newest: a conversation moves between files, or starts with none."""
        latest = self.latest(root)
        return self._newest_first(lambda entry: path in entry.paths or bool(latest and latest.id == entry.record.id))

    def asking(self, root: Path) -> list[Record]:
        entries = self._newest_first(lambda entry: bool(entry.record.question) and Path(entry.record.project) == root)
        return [entry.record for entry in entries]

    def turns(self, conversation: str) -> list[BoardEntry]:
        return self._newest_first(lambda entry: entry.record.conversation == conversation)

    def _newest_first(self, fits: Callable[[BoardEntry], bool]) -> list[BoardEntry]:
        return sorted(filter(fits, self._entries.values()), key=lambda entry: -entry.record.started)
