"""Bounded looks at folders that may hold a million files: how large they are, and whether they have changed."""

from __future__ import annotations

import hashlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchbay.workspace import disk

GLANCE = 50  # Entries: what a later turn of a conversation can afford.
LOOK = 20_000  # What a check can.

Entry = tuple[str, os.stat_result]

# Where package managers list what is installed.
_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity", "modules.txt", "autoload.php")
_PACKAGE_FOLDERS = ("lib/*/site-packages", "Lib/site-packages", "conda-meta", "cache", "envs/*/conda-meta")
_HOLDING_ENVIRONMENTS = (".tox", ".nox")


def entries_of(top: Path, most: int) -> list[Entry]:
    """It and what is in it, the outer entries first, by paths that start at `top`."""
    return list(islice(_breadth_first(top), most))


def size_of(entries: Iterable[Entry]) -> int:
    return sum(status.st_size for _, status in entries)


def digest_of(entries: Iterable[Entry]) -> bytes:
    """Moving a file, or making it anew with the same time, leaves it as it is."""
    facts = [path if disk.is_folder(status) else (path, status.st_size, status.st_mtime_ns) for path, status in entries]
    return hashlib.sha1(ascii(facts).encode()).digest()


def digest_of_packages(folder: Path) -> bytes:
    """It changes when a package is added, removed or upgraded, but not when one is used."""
    names: list[str] = []
    patterns = [f"*/{pattern}" if folder.name in _HOLDING_ENVIRONMENTS else pattern for pattern in _PACKAGE_FOLDERS]
    with suppress(OSError):
        for packages in (folder, *(found for pattern in patterns for found in sorted(folder.glob(pattern)))):
            names += sorted(name for name in os.listdir(packages) if not name.startswith((".", "__pycache__")))
    records = [(name, status) for name in _RECORDS if (status := disk.status_of(f"{folder}/{name}"))]
    return hashlib.sha1(ascii((names, disk.identity_of(folder), digest_of(records))).encode()).digest()


def _breadth_first(top: Path) -> Iterator[Entry]:
    waiting = deque([""])
    while waiting:
        path = waiting.popleft()
        place = f"{top}/{path}" if path else top
        if (status := disk.status_of(place)) is None:
            continue
        yield path, status
        if disk.is_folder(status):
            with suppress(OSError):
                waiting += [disk.join(path, name) for name in sorted(os.listdir(place))]
