"""Git's index, in version 2 and without extensions: see gitformat-index(5). Only for indexes that are our own."""

from __future__ import annotations

import hashlib
import os
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

_STATUS_BYTES, _CHECKSUM_BYTES = 40, 20


def index_entry(path: str, status: os.stat_result, mode: int, oid: str) -> bytes:
    numbers = (
        *divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9), status.st_dev, status.st_ino,
        mode, status.st_uid, status.st_gid, status.st_size,
    )  # fmt: skip
    entry = struct.pack(">10I", *(number & 0xFFFFFFFF for number in numbers)) + _after_status(path, oid)
    return entry + bytes(-len(entry) % 8)


def write_index(file: Path, sorted_entries: Sequence[bytes]) -> None:
    data = b"".join([struct.pack(">4sII", b"DIRC", 2, len(sorted_entries)), *sorted_entries])
    file.write_bytes(data + hashlib.sha1(data).digest())


def replace_entries(file: Path, entries: Mapping[tuple[str, str], bytes]) -> None:
    """Put each in the place of the entry with that path and object. Raises OSError if there is none."""
    with open(file, "r+b", buffering=0) as stream:
        data = bytearray(os.fstat(stream.fileno()).st_size)
        stream.readinto(data)
        for (path, oid), entry in entries.items():
            if (start := data.find(_after_status(path, oid)) - _STATUS_BYTES) < 0:
                raise OSError(f"{file} has no entry for {path}")
            data[start : start + len(entry)] = entry
            stream.seek(start)
            stream.write(entry)
        stream.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        stream.write(hashlib.sha1(memoryview(data)[:-_CHECKSUM_BYTES]).digest())


def _after_status(path: str, oid: str) -> bytes:
    name = os.fsencode(path)
    return struct.pack(">20sH", bytes.fromhex(oid), min(len(name), 0xFFF)) + name + b"\0"
