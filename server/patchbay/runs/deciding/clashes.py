"""Runs that are in each other's way: open proposals that would conflict, and the run behind a conflict."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import combinations
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import fits
from patchbay.process.background import in_background
from patchbay.records import OPEN, Clash, FileChange, FileState, Record
from patchbay.runs.deciding.base import base_of, branch_of
from patchbay.runs.deciding.proposals import load_proposal, pending_changes, without_renames
from patchbay.runs.host import Host
from patchbay.text.models.quoting import with_diff

_AFTER_THE_REPLY = 0.02  # Seconds. Threads share one core, so this would slow the reply down.
_REMEMBERED = 10_000
_known: dict[int, bool] = {}  # By the hash of two changes and their file, as a merge starts a process.


def open_proposals(host: Host, root: Path) -> list[Record]:
    """Oldest first, with those that are still being checked."""
    records = map(host.store.get, reversed(host.store.ids([root], (*OPEN, "running"), with_change=True)))
    return [record for record in records if record and record.parent is None and record.undecided_ids()]


def clashes_in(host: Host, root: Path) -> dict[str, list[Clash]]:
    """By run. A pair clashes in a file if each fits its base, and not both."""
    base = cache(lambda branch: base_of(host, root, branch))
    file = cache(lambda run, path: base(branch_of(records[run])).file(path).state)
    records = {record.id: record for record in open_proposals(host, root)}
    changes = cache(lambda run: {one.path: one for one in without_renames(pending_changes(host.store, records[run]))})
    found: dict[str, list[Clash]] = {}
    for first, second in combinations(records.values(), 2):
        shared = sorted(set(first.files_changed).intersection(second.files_changed))
        if not shared or first.conversation == second.conversation or first.branch != second.branch:
            continue
        with suppress(PatchbayError):
            ours, theirs = changes(first.id), changes(second.id)
            both = (path for path in shared if path in ours and path in theirs)
            if paths := [path for path in both if _clash(ours[path], theirs[path], file(first.id, path))]:
                found.setdefault(first.id, []).append({"run": second.id, "paths": paths})
                found.setdefault(second.id, []).append({"run": first.id, "paths": paths})
    return found


def renew_clashes(host: Host, records: Iterable[Record]) -> None:
    found = cache(lambda root: clashes_in(host, Path(root)))
    for record in records:
        record.clashes = found(record.project).get(record.id, []) if record.undecided_ids() else []


def tell_of_clashes(host: Host, changed: Record) -> None:
    """After a proposal or a decision, and in the background, so that nobody waits for it."""
    root = Path(changed.project)

    def tell() -> None:
        time.sleep(_AFTER_THE_REPLY)
        with suppress(PatchbayError, OSError):
            records = {one.id: one for one in (host.store.get(changed.id), *open_proposals(host, root)) if one}
            before = {run: record.clashes for run, record in records.items()}
            renew_clashes(host, records.values())
            for record in (record for run, record in records.items() if record.clashes != before[run]):
                host.publish(record)

    if changed.clashes or host.store.ids([root], (*OPEN, "running"), with_change=True)[1:]:
        in_background(tell, finish_before_exit=True)


def runs_in_the_way(host: Host, record: Record, changes: Sequence[FileChange]) -> list[str]:
    """The runs that have been landed or tried since this one began, and whose lines those changes conflict with."""
    by_path = {change.source: change for change in changes}
    landings = host.store.landings.since(Path(record.project), record.started)
    others = (one for one in landings if one.run != record.id and one.kind != "undo" and by_path.keys() & one.paths)
    found = []
    for landing in others:
        with suppress(PatchbayError):
            landed = (one for one in without_renames(host.store.landings.changes(landing)) if one.path in by_path)
            found += [landing.run for one in landed if _clash(one, by_path[one.path], one.before)]
    return list(dict.fromkeys(found))


def about_other_changes(host: Host, runs: Iterable[str]) -> Iterator[str]:
    """For an agent whose change does not go with those."""
    for other in filter(None, map(host.store.get, runs)):
        changes = load_proposal(host.store, other.id).select(other.hunk_ids("pending", "conflict", "applied"))
        yield with_diff(f"Another task, {other.prompt[:500]!r}, makes this change. Yours has to work with it", changes)


def _clash(first: FileChange, second: FileChange, base: FileState | None) -> bool:
    if (known := _known.get(key := hash((first, second, base)))) is None:
        if len(_known) > _REMEMBERED:
            _known.clear()
        known = _known[key] = fits([first], base) and not fits([first, second], base) and fits([second], base)
    return known
