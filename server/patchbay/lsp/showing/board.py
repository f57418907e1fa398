"""The runs that an editor can act on now, kept in memory so that code actions never wait for the disk."""

from __future__ import annotations

import contextlib
import copy
import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import reviewed_lines
from patchbay.records import BROKEN_OFF, OPEN, Hunk, Record, files_of
from patchbay.service.report import ranks_of
from patchbay.store.store import Store
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines
from patchbay.text.notebooks.cells import is_notebook, unquoted

_KEPT = 30


@dataclass(frozen=True)
class BoardEntry:
    record: Record
    paths: frozenset[Path]
    bases: dict[Path, list[str]]  # Of an open proposal: each file's lines at the run's start.
    undecided: dict[Path, list[Hunk]]  # By the file in which they stand today.

    @cached_property
    def ranks(self) -> dict[int, str]:
        return ranks_of(self.record)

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
        for hunk in self.undecided.get(path, ()):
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
            if record.id not in self._entries and record.status != "running":  # Its engine tells of it.
                self.update(record)

    def update(self, record: Record) -> set[Path]:
        """Returns the files whose undecided hunks have changed."""
        root, known = Path(record.project), self._entries.get(record.id)
        undecided = _undecided_by_file(record) if is_up_for_review(record) else {}
        same = known if known and known.bases and known.record.revision == record.revision else None
        bases = {} if not undecided else same.bases if same else self._bases(record)
        is_kept_work = record.status in BROKEN_OFF and record.hunk_ids("pending") and not record.superseded
        can_be_reversed = record.hunk_ids("applied") or record.status == "undone" or record.reopenable
        has_remedy = any(problem.remedies for problem in record.problems)
        wanted = record.status in ("running", "answered", *OPEN) or can_be_reversed or is_kept_work or has_remedy
        with self._lock:
            entries = {run: entry for run, entry in self._entries.items() if run != record.id}
            # A part of a race or team is decided through its parent, but asks its own questions.
            if (wanted and record.parent is None and (record.reopenable or not record.rewound)) or record.question:
                entries[record.id] = BoardEntry(copy.copy(record), files_of(record), bases, undecided)
            if record.parent is None and record.started >= self._latest.get(root, record).started:
                self._latest[root] = copy.copy(record)
            # Those that still need the user are the last to be forgotten.
            order = sorted(entries.values(), key=lambda e: (e.record.status in ("running", *OPEN), e.record.started))
            self._entries = {entry.record.id: entry for entry in order[-_KEPT:]}
        before = known.undecided if known else {}
        return {path for path in {*before, *undecided} if not same or before.get(path) != undecided.get(path)}

    def _bases(self, record: Record) -> dict[Path, list[str]]:
        with contextlib.suppress(PatchbayError):  # Damaged: a command on it will say so.
            changes = self._store.proposal(record.id)[0]
            return {
                Path(record.project, name): reviewed_lines(one.source, one.before) or []
                for one in changes
                for name in {one.source, one.path}
            }
        return {}

    def get(self, run: str) -> BoardEntry | None:
        return self._entries.get(run)

    def latest(self, root: Path) -> Record | None:
        """The project's newest run, whatever has become of it."""
        return self._latest.get(root)

    def concerning(self, path: Path) -> list[BoardEntry]:
        return self._newest_first(lambda entry: path in entry.paths)

    def in_reach(self, path: Path, root: Path) -> list[BoardEntry]:
        """That file's runs, and the project's newest: a conversation moves between files, or starts with none."""
        latest = self.latest(root)
        return self._newest_first(lambda entry: path in entry.paths or bool(latest and latest.id == entry.record.id))

    def asking(self, root: Path) -> list[Record]:
        entries = self._newest_first(lambda entry: bool(entry.record.question) and Path(entry.record.project) == root)
        return [entry.record for entry in entries]

    def turns(self, conversation: str) -> list[BoardEntry]:
        return self._newest_first(lambda entry: entry.record.conversation == conversation)

    def _newest_first(self, fits: Callable[[BoardEntry], bool]) -> list[BoardEntry]:
        return sorted(filter(fits, self._entries.values()), key=lambda entry: -entry.record.started)


def is_up_for_review(record: Record) -> bool:
    """True also of a running record, once its agent's turn is over."""
    return record.status in ("running", *OPEN) and bool(record.undecided_ids())


def _undecided_by_file(record: Record) -> dict[Path, list[Hunk]]:
    """The hunks are copied, because a decision changes the record's own."""
    by_name: dict[str, list[Hunk]] = {}
    undecided = [hunk for hunk in record.hunks if hunk.state in ("pending", "conflict")]
    still_named = {hunk.path: hunk.old_text for hunk in undecided if hunk.kind == "rename"}
    for hunk in undecided:
        by_name.setdefault(still_named.get(hunk.path, hunk.path), []).append(copy.copy(hunk))
    return {Path(record.project, name): hunks for name, hunks in by_name.items()}
