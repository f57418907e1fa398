"""The stored form of JSON values and file changes."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from patchbay.records import FileChange, FileState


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
