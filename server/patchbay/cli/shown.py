"""The revision of each run that `patchbay show` printed last. A decision without --revision is about that one."""

from contextlib import suppress

from patchbay.records import Record
from patchbay.runs.host import Host

_FILE = "shown"  # In the run's folder.


def note_shown(host: Host, record: Record) -> None:
    with suppress(OSError):
        if record.hunks:
            (host.store.folder_of(record.id) / _FILE).write_text(str(record.revision), encoding="ascii")


def shown_revision(host: Host, record: Record) -> int | None:
    with suppress(OSError, ValueError):
        return int((host.store.folder_of(record.id) / _FILE).read_bytes())
    return None
