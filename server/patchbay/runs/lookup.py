"""Which run a command means."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import chain, islice
from pathlib import Path

from patchbay.errors import UsageError
from patchbay.records import BROKEN_OFF, OPEN, Record, Status, files_of
from patchbay.runs.deciding.commit_message import run_of_commit
from patchbay.runs.host import Host
from patchbay.runs.talking.turns import effective_run

# For each command: the statuses worth looking at (any, if empty), and what else the run must be.
_FITS: dict[str, tuple[tuple[Status, ...], Callable[[Record], object]]] = {
    "accept": ((*OPEN, "running"), Record.undecided_ids),
    "accept anyway": ((*OPEN, "running", *BROKEN_OFF), Record.undecided_ids),
    "reject": ((*OPEN, "running"), Record.undecided_ids),
    "reopen": (("rejected", "applied", "undone", "superseded", "running", *OPEN), lambda record: record.reopenable),
    "take set-aside changes from": ((), lambda record: record.set_aside_at is not None),
    "cancel": (("running",), bool),
    "wait for": (("running",), bool),
    "undo": (("applied", "superseded", "running", *OPEN), lambda record: record.hunk_ids("applied")),
    "redo": (("undone", "applied", "running", *OPEN), lambda record: record.undone),
    "refine": ((), lambda record: _can_be_refined(record)),
    "steer": (("running",), bool),
    "say more to": ((), lambda record: not record.rewound),
    "answer": (("running",), lambda record: record.question),
    "amend": ((*OPEN, "running"), Record.undecided_ids),
    "check": ((*OPEN, "applied", "running"), lambda record: record.hunks),
    "try": ((*OPEN, "running"), Record.undecided_ids),
    "lift": ((*OPEN, "running", "superseded", "applied", "rejected"), lambda record: record.tried),
    "show": ((), bool),
}
_RUNS_SEARCHED_FOR_A_FILE = 50


def find_run(host: Host, run: str, roots: Collection[Path] = ()) -> Record:
    """`run` is its id, or a commit that Patchbay made of it in one of those projects."""
    if record := host.store.get(run) or host.store.get(run_of_commit(host.store, roots, run) or ""):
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
    own = (r for r in host.store.newest_of(host.client, host.since, statuses) if anywhere or Path(r.project) in roots)
    fitting = (
        record
        for record in chain(own, host.store.newest(roots, statuses))
        if (record.parent is None or record.question) and (not statuses or record.status in statuses) and fits(record)
    )
    if (newest := next(fitting, None)) is None:
        if command == "steer":
            return default_run(host, "say more to", roots, anywhere, file)
        if command == "wait for":  # It may have ended just now.
            return default_run(host, "show", roots, anywhere, file)
        if command == "answer":
            raise UsageError("No question is open. To say more, steer the run or give a prompt.")
        raise UsageError(f"There is no run to {command}. Start one, or name one with `id`.")
    searched = chain([newest], islice(fitting, _RUNS_SEARCHED_FOR_A_FILE if file else 0))
    record = next((record for record in searched if file in files_of(record)), newest)
    return _to_refine(host, record) if command == "refine" else record


def _can_be_refined(record: Record) -> bool:
    return not (record.rewound or record.status == "superseded" or (record.status == "running" and not record.hunks))


def _to_refine(host: Host, latest: Record) -> Record:
    effective = effective_run(host.store, latest)
    if latest.kind == "ask":  # A question about a proposal leaves that proposal the thing to refine.
        return effective if effective.status in OPEN else latest
    if effective.status in ("rejected", "undone"):
        raise UsageError(
            f"The latest run, {effective.id}, is {effective.status}. To refine it all the same, give its `id`."
        )
    return latest
