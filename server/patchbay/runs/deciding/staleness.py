"""Whether the check's verdict is still about what would land."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import merge_change
from patchbay.landing.lineage import comparable_lines
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.records import FileState, Record
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.host import Host


def digest_of(files: Mapping[str, FileState | None]) -> str:
    """Line ends and encodings make no difference, as editors change those unasked."""
    texts = [(path, state and (state.mode, comparable_lines(state))) for path, state in sorted(files.items())]
    return hashlib.sha256(ascii(texts).encode()).hexdigest()


def renew_staleness(host: Host, record: Record) -> bool:
    """Returns whether it changed."""
    if (verdict := record.verification) is None or not record.hunks:
        return False
    was_stale = verdict.stale
    try:
        checked = load_proposal(host.store, record.id, verdict.revision).changes
        digest = record.checked_text or digest_of({change.path: change.after for change in checked})
        verdict.stale = digest != digest_of(dict(_once_landed(host, record, load_proposal(host.store, record.id))))
    except PatchbayError:  # A conflict, or a file that can no longer be read.
        verdict.stale = True
    return verdict.stale != was_stale


def _once_landed(host: Host, record: Record, proposal: Proposal) -> Iterator[tuple[str, FileState | None]]:
    """The proposal's files, as they would be with the hunks that are undecided."""
    present = Present(Path(record.project), host.editor)
    undecided = proposal.select(record.hunk_ids("pending", "conflict"), record.hunk_ids("applied"))
    to_land = {change.path: change for change in undecided}
    for path in (change.path for change in proposal.changes):
        file = present.file(to_land[path].source if path in to_land else path)
        state = file.state if file.unsaved else file.saved
        yield path, merge_change(to_land[path], state) if path in to_land else state
