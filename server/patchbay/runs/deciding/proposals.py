"""A run's proposal in the store, and what its record shows of it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from patchbay.errors import Problem, Remedy
from patchbay.landing.present import Present
from patchbay.landing.proposal import Part, Proposal
from patchbay.records import Record, Status
from patchbay.runs.host import Host
from patchbay.store.store import Store
from patchbay.text.unified import git_patch
from patchbay.workspace.exclusions import Exclusions

OPEN: tuple[Status, ...] = ("proposed", "conflict")
BROKEN_OFF: tuple[Status, ...] = ("failed", "cancelled")


def load_proposal(store: Store, run: str, revision: int | None = None) -> Proposal:
    changes, parts = store.proposal(run, revision)
    return Proposal(changes, [Part(*part) for part in parts])


def proposal_to_show(host: Host, record: Record) -> Proposal:
    proposal = load_proposal(host.store, record.id, record.revision or None)
    return _legible(host, record, proposal.without(record.handed_on))


def _legible(host: Host, record: Record, proposal: Proposal) -> Proposal:
    return Proposal(Present(Path(record.project), host.editor, {}).legible(proposal.changes), proposal.parts)


def add_revision(host: Host, record: Record, proposal: Proposal, kept: Collection[int] = ()) -> None:
    """Make it the run's proposal. Every hunk is pending, but for those whose state is `kept`."""
    record.revision = host.store.add_revision(record.id, proposal.changes, proposal.parts)
    record.hunks = [hunk for hunk in record.hunks if hunk.id in kept]
    show_revision(host, record, proposal)


def show_revision(host: Host, record: Record, proposal: Proposal) -> None:
    """Fill in what the record shows of its proposal. Its hunks keep their states."""
    proposal, states = proposal.without(record.handed_on), {hunk.id: hunk.state for hunk in record.hunks}
    changes, rules = proposal.changes, Exclusions(record.project)
    record.files_changed = sorted({path for change in changes for path in (change.source, change.path)})
    record.ignored = [c.path for c in changes if (c.before is None or c.renamed_from) and rules.excludes(c.path)]
    record.patch, hunks = git_patch(changes), _legible(host, record, proposal).hunks()
    record.hunks = [replace(hunk, state=states.get(hunk.id, "pending")) for hunk in hunks]


def needs_force(record: Record) -> Problem:
    message = (
        f"Run {record.id} broke off, so its change may be incomplete. It is kept: to take it, accept it with force."
    )
    remedies = (
        Remedy("Show Its Change", "patchbay.show", {"id": record.id, "what": "diff"}),
        Remedy("Accept Anyway", "patchbay.accept", {"id": record.id, "force": True}),
    )
    return Problem("needs_force", message, remedies)
