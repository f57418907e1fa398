"""Keeping a turn's words and files as they come, so that its record has them after a crash or a power cut."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.intent import intended
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.process.background import in_background
from patchbay.records import FileChange, Record
from patchbay.runs.deciding.proposals import add_revision, needs_force, rebased
from patchbay.runs.host import Host
from patchbay.runs.run import Run
from patchbay.settings.folders import private_folder, private_opener
from patchbay.store.database import pack_changes, reading, unpack_changes
from patchbay.text.subjects import subject_from
from patchbay.workspace.copy import Copy

_WORDS_FILE = "said"  # In the run's folder.
_LOOK_AGAIN = 1.0  # Seconds. A quicker turn pays nothing for this.
_RESTS_FOR_A_LOOK = 20  # Where a look takes long, as in a large project without change notices.


@contextmanager
def keeping_work(run: Run, copy: Copy) -> Iterator[None]:
    """For the time in which an agent is at work in the copy."""
    is_over = threading.Event()

    def follow() -> None:
        rest, kept = _LOOK_AGAIN, None
        while not is_over.wait(rest):
            began = time.monotonic()
            with suppress(PatchbayError, OSError):  # What lasts comes up again at the turn's end.
                changes = [] if run.record.kind == "ask" else copy.changes_so_far()
                if changes is not None and (now := (changes, str(run.said), run.meter.cost)) != kept:
                    keep_work(run, changes if changes != run.inheritance.changes else [])
                    kept = now
            rest = max(_LOOK_AGAIN, _RESTS_FOR_A_LOOK * (time.monotonic() - began))

    following = in_background(follow)
    try:
        yield
    finally:
        is_over.set()
        following.exception()


def keep_work(run: Run, changes: Sequence[FileChange]) -> None:
    record, store = run.record, run.host.store
    record.cost = run.meter.cost
    if changes and not record.hunks:
        record.carries, record.seen_landing = run.inheritance.carries, run.inheritance.seen_landing
    store.save(record)
    _write_for_good(run.folder / _WORDS_FILE, str(run.said).encode())
    _write_for_good(private_folder(store.unfinished_folder) / record.id, pack_changes(changes))


def forget_kept_work(host: Host, run: str) -> None:
    with suppress(OSError):
        (host.store.unfinished_folder / run).unlink()
        (host.store.folder_of(run) / _WORDS_FILE).unlink()


def rescue(host: Host) -> None:
    """Give each run that was interrupted what was kept for it."""
    store = host.store
    for file in store.unfinished_folder.glob("[!.]*"):
        with suppress(PatchbayError, FileNotFoundError):
            if (record := store.get(file.name)) and record.outcome == "running":
                continue
            if record and record.outcome == "interrupted":
                with store.database.transaction():  # Of two processes, the second waits here, and finds it done.
                    store.catch_up(record)
                    if not record.hunks:
                        _take_kept_work(host, record, file.read_bytes())
                host.listener.changed(record)
            forget_kept_work(host, file.name)


def _take_kept_work(host: Host, record: Record, packed: bytes) -> None:
    with suppress(FileNotFoundError):
        record.output = (host.store.folder_of(record.id) / _WORDS_FILE).read_text("utf-8", "replace").strip()
    with reading(record.id, "unfinished work"):
        changes = rebased(host.store, record, unpack_changes(packed))
    if changes := intended(changes, record.warn, Present(Path(record.project), host.editor, {}).encoding_of):
        add_revision(host, record, Proposal.of(changes))
        record.message = subject_from(f"Update {', '.join(record.files_changed)}")
        if record.parent:  # Only a race itself is up for review.
            record.superseded = True
        else:
            record.warn(needs_force(record))
    host.store.save(record)


def _write_for_good(file: Path, data: bytes) -> None:
    with open(draft := file.with_name(f".{file.name}"), "wb", opener=private_opener) as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
