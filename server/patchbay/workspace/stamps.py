"""Noticing which of many files have been touched, without reading any of them."""

from __future__ import annotations

import hashlib
import os
import struct
import time
from collections.abc import Iterable
from pathlib import Path

from patchbay.git.command import Git
from patchbay.process.platform import last_change_ns
from patchbay.workspace import disk

# Up to this many files are looked at quicker than git starts.
FEW_FILES = 2000
# git compares whole seconds, so it is only told of files whose second is well over.
SETTLED_SECONDS = 2
_EMPTY_BLOB = hashlib.sha1(b"blob 0\0").digest()

SavedStamps = tuple[dict[str, int], set[str]]


def stamp_of(status: os.stat_result | None) -> int:
    """A number that changes with any write: a program can put the modification time back, but not the change time."""
    if status is None:
        return 0
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


def is_fresh(status: os.stat_result) -> bool:
    """Whether another write could still fall into the same tick of the file system's clock."""
    changed = last_change_ns(status)
    return time.time() - changed / 10**9 < (0.05 if changed % 10**9 else SETTLED_SECONDS)


def await_tick(probe: Path) -> None:
    """Return once a write beside `probe` would get a later time than any before."""
    probe.touch()
    start, deadline = probe.stat().st_mtime_ns, time.monotonic() + SETTLED_SECONDS
    while time.monotonic() < deadline:
        probe.touch()
        if probe.stat().st_mtime_ns != start:
            return
        time.sleep(0.001)


class Stamps:
    """The stamps of files below a root.

    git looks at files several times quicker than Python can, so those of a large project are also written to an index
    file that holds nothing but their status. git then names the suspects, and the stamps decide.
    """

    def __init__(self, root: Path, index: Path, git: Git | None, saved: SavedStamps | None = None) -> None:
        self._root, self._index = root, index
        self._git = git and Git(root, {**git.env, "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(index)})
        self.known, self._unindexed = saved or ({}, set())

    def saved(self) -> SavedStamps:
        return self.known, self._unindexed

    def record(self, path: str, status: os.stat_result | None) -> None:
        self.known[path] = stamp_of(status)
        self._unindexed.add(path)

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.known.pop(path, None)
            self._unindexed.discard(path)

    def touched(self) -> set[str]:
        suspects = set(self._unindexed)
        if self._git and len(suspects) < len(self.known):
            suspects.update(self.known.keys() & self._git.fields("diff-files", "--name-only", "-z"))
        return {path for path in suspects if stamp_of(disk.status_of(f"{self._root}/{path}")) != self.known[path]}

    @property
    def needs_index(self) -> bool:
        return self._git is not None and len(self._unindexed) > FEW_FILES

    def write_index(self) -> None:
        entries, settled = [], time.time_ns() - SETTLED_SECONDS * 10**9
        self._unindexed = set()
        for path in sorted(self.known, key=os.fsencode):
            status = disk.status_of(f"{self._root}/{path}")
            if status and stamp_of(status) == self.known[path] and last_change_ns(status) < settled:
                entries.append(_index_entry(os.fsencode(path), status))
            else:
                self._unindexed.add(path)
        data = b"".join([struct.pack(">4sII", b"DIRC", 2, len(entries)), *entries])
        self._index.write_bytes(data + hashlib.sha1(data).digest())


def _index_entry(name: bytes, status: os.stat_result) -> bytes:
    """See gitformat-index(5), version 2.

    git cannot be given a status: it reads and hashes each file, and would note a write since our stamp as the truth.
    For 50,000 files (176 MB) `write_index` takes 0.44 s, `git update-index --info-only` 1.05 s and `git add` 5.6 s.
    """
    numbers = (
        *divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9), status.st_dev, status.st_ino,
        disk.mode_of(status) or 0, status.st_uid, status.st_gid, status.st_size,
    )  # fmt: skip
    entry = struct.pack(">10I20sH", *(number & 0xFFFFFFFF for number in numbers), _EMPTY_BLOB, min(len(name), 0xFFF))
    return entry + name + bytes(8 - (len(entry) + len(name)) % 8)
