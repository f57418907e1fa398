"""Which run a command means."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import chain, islice
from pathlib import Path

from patchbay.errors import UsageError
from patchbay.records import Record, Status
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN
from patchbay.runs.host import Host
from patchbay.runs.talking.turns import standing_run

# For each command: the statuses worth looking at (any, if empty), and what else the run must be.
_FITS: dict[str, tuple[tuple[Status, ...], Callable[[Record], object]]] = {
    "accept": (OPEN, bool),
    "accept with force": ((*OPEN, *BROKEN_OFF), lambda record: record.hunk_ids("pending", "conflict")),
    "reject": (OPEN, bool),
    "reopen": (("rejected", "applied", "undone", *OPEN), lambda record: record.reopenable),
    "cancel": (("running",), bool),
    "undo": (("applied", "superseded", *OPEN), lambda record: record.hunk_ids("applied")),
    "redo": (("undone", "applied", *OPEN), lambda record: record.undone),
    "refine": ((), lambda record: record.status not in ("running", "superseded") and not record.rewound),
    "steer": (("running",), bool),
    "say more to": ((), lambda record: not record.rewound),
    "answer": (("running",), lambda record: record.question),
    "amend": (OPEN, bool),
    "check": ((*OPEN, "applied"), bool),
    "show": ((), bool),
}
_RUNS_SEARCHED_FOR_A_FILE = 50


def find_run(host: Host, run: str, roots: Collection[Path] = ()) -> Record:
    if record := host.store.get(run):
        return record
    latest = ", ".join(record.id for record in islice(host.store.newest(roots), 5))
    raise UsageError(
        f"Unknown `id` {run!r}. " + (f"The latest are {latest}." if latest else "`patchbay log` lists them.")
    )


def default_run(
    host: Host, command: str, roots: Collection[Path], anywhere: bool = True, file: Path | None = None
) -> Record:
    """The newest run that the command fits: of `file`, else of this editor, else of the projects.

    Unless `anywhere`, this editor's runs count only in those projects.
    """
    statuses, fits = _FITS[command]
    own = (r for r in host.store.newest((), statuses, own=True) if anywhere or Path(r.project) in roots)
    fitting = (
        record
        for record in chain(own, host.store.newest(roots, statuses))
        if (record.parent is None or record.question) and (not statuses or record.status in statuses) and fits(record)
    )
    if (newest := next(fitting, None)) is None:
        if command == "steer":
            return default_run(host, "say more to", roots, anywhere, file)
        if command == "answer":
            raise UsageError("No question is open. To say more, steer the run or give a prompt.")
        raise UsageError(f"There is no run to {command}. Start one, or name one with `id`.")
    searched = chain([newest], islice(fitting, _RUNS_SEARCHED_FOR_A_FILE if file else 0))
    record = next((record for record in searched if file in files_of(record)), newest)
    return _to_refine(host, record) if command == "refine" else record


def _to_refine(host: Host, latest: Record) -> Record:
    standing = standing_run(host.store, latest)
    if latest.kind == "ask":  # A question about a proposal leaves that proposal the thing to refine.
        return standing if standing.status in OPEN else latest
    if standing.status in ("rejected", "undone"):
        raise UsageError(
            f"The latest run, {standing.id}, is {standing.status}. To refine it all the same, give its `id`."
        )
    return latest


def files_of(record: Record) -> frozenset[Path]:
    return frozenset(Path(record.project, name) for name in (*record.files_changed, record.path) if name)


def recent(host: Host, roots: Collection[Path], limit: int) -> Iterator[Record]:
    return islice(host.store.newest(roots), limit)
