"""Which run a command means."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from patchbay.errors import UsageError
from patchbay.records import Record, Status
from patchbay.runs.host import Host
from patchbay.runs.proposals import OPEN, hunk_ids

# For each command: the statuses worth looking at (any, if empty), and what else the run must be.
_FITS: dict[str, tuple[tuple[Status, ...], Callable[[Record], object]]] = {
    "accept": (OPEN, bool),
    "reject": (OPEN, bool),
    "cancel": (("running",), bool),
    "undo": (("applied", "superseded", *OPEN), lambda record: hunk_ids(record, "applied")),
    "redo": (("undone",), bool),
    "refine": ((), lambda record: record.status not in ("running", "superseded")),
    "show": ((), bool),
}


def find_run(host: Host, run: str, roots: Collection[Path] = ()) -> Record:
    if record := host.store.get(run):
        return record
    latest = ", ".join(record.id for record in islice(host.store.newest(roots), 5))
    raise UsageError(
        f"Unknown `id` {run!r}. " + (f"The latest are {latest}." if latest else "`patchbay log` lists them.")
    )


def default_run(host: Host, command: str, roots: Collection[Path], anywhere: bool = True) -> Record:
    """This editor's newest run that the command fits, else the projects'. Unless `anywhere`, only in those."""
    statuses, fits = _FITS[command]
    own = (r for r in host.store.newest((), statuses, own=True) if anywhere or Path(r.project) in roots)
    for record in chain(own, host.store.newest(roots, statuses)):
        if record.parent is None and (not statuses or record.status in statuses) and fits(record):
            return record
    raise UsageError(f"There is no run to {command}. Start one, or name one with `id`.")


def recent(host: Host, roots: Collection[Path], limit: int) -> Iterator[Record]:
    return islice(host.store.newest(roots), limit)
