"""A run's proposal in the store, and what its hunks' states mean for the run."""

from __future__ import annotations

from collections.abc import Collection

from patchbay.landing.proposal import Part, Proposal
from patchbay.records import HunkState, Record, Status
from patchbay.store.store import Store

OPEN: tuple[Status, ...] = ("proposed", "conflict")


def load_proposal(store: Store, run: str) -> Proposal:
    changes, parts = store.proposal(run)
    return Proposal(changes, [Part(*part) for part in parts])


def hunk_ids(record: Record, *states: HunkState) -> set[int]:
    return {hunk.id for hunk in record.hunks if hunk.state in states}


def set_hunks(record: Record, ids: Collection[int], state: HunkState) -> None:
    """Set those hunks' state, and the status that follows from it."""
    for hunk in record.hunks:
        if hunk.id in ids:
            hunk.state = state
    states = {hunk.state for hunk in record.hunks}
    record.status = "proposed" if "pending" in states else "applied" if "applied" in states else "rejected"
