"""Keeping a turn's work beside the store, so that it becomes a proposal even if Patchbay itself is killed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.intent import intended
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, FileState
from patchbay.runs.deciding.proposals import add_revision
from patchbay.runs.host import Host
from patchbay.store.database import pack_changes, reading, unpack_changes
from patchbay.workspace import disk


def keep_for_rescue(host: Host, run: str, changes: Sequence[FileChange]) -> None:
    disk.write_state(host.store.unfinished_folder, run, FileState(pack_changes(changes)) if changes else None)


def rescue(host: Host) -> None:
    """Give each run that was interrupted the work that was kept for it."""
    for file in host.store.unfinished_folder.glob("[!.]*"):
        with suppress(PatchbayError, FileNotFoundError):
            if (record := host.store.get(file.name)) and record.outcome == "running":
                continue
            packed = file.read_bytes()
            file.unlink()  # Of two processes, only one gets past this.
            if record and record.outcome == "interrupted":
                present = Present(Path(record.project), host.editor)
                with reading(record.id, "unfinished work"):
                    changes = intended(unpack_changes(packed), record.warn, present.encoding_of)
                add_revision(host, record, Proposal.of(changes))
                record.outcome, record.failure = "completed", None
                record.message = f"Update {', '.join(record.files_changed[:3])}"
                record.warn(Problem("needs_review", "Patchbay was killed during this turn, so it may be incomplete."))
                host.publish(record)
