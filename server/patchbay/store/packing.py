"""The stored form of JSON values and file changes."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.records import FileChange, FileState

# What reading raises when the stored bytes are not what was written.
DAMAGE = (zlib.error, ValueError, KeyError, TypeError)


def damaged(run: str, part: str) -> PatchbayError:
    advice = "Your files and the other runs are not affected. Run the task again if you still need it."
    return PatchbayError(f"The stored {part} of run {run} is damaged. {advice}", "damaged_record")


@contextmanager
def reading(run: str, part: str) -> Iterator[None]:
    try:
        yield
    except DAMAGE:
        raise damaged(run, part) from None


def pack_json(value: Any) -> bytes:
    return zlib.compress(json.dumps(value).encode(), 1)


def unpack_json(packed: bytes) -> Any:
    return json.loads(zlib.decompress(packed))


def pack_changes(changes: Sequence[FileChange]) -> bytes:
    """A line of JSON with each file's names, modes and sizes, then their bytes in that order."""
    index = [
        [change.path, change.renamed_from, *(s and [s.mode, len(s.data)] for s in (change.before, change.after))]
        for change in changes
    ]
    contents = (state.data for change in changes for state in (change.before, change.after) if state)
    return zlib.compress(b"".join([json.dumps(index).encode(), b"\n", *contents]), 1)


def unpack_changes(packed: bytes) -> list[FileChange]:
    index, _, contents = zlib.decompress(packed).partition(b"\n")
    position = 0

    def state(entry: list[int] | None) -> FileState | None:
        nonlocal position
        if entry is None:
            return None
        mode, size = entry
        position += size
        return FileState(contents[position - size : position], mode)

    return [FileChange(path, state(before), state(after), source) for path, source, before, after in json.loads(index)]
