"""Bounded looks at folders that may hold a million files: how large they are, and whether they have changed."""

from __future__ import annotations

import hashlib
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchbay.process.platform.files import is_real_folder
from patchbay.workspace import disk
from patchbay.workspace.stamps import is_fresh, stamp_of

GLANCE = 50  # Entries: what a later turn of a conversation can afford.
LOOK = 20_000  # What a check can.

Entry = tuple[str, os.stat_result]
# For each folder that was searched: its stamp, what was found in it, and the folders to enter.
Searched = dict[str, tuple[int, list[str], list[str]]]

# Where package managers list what is installed.
_RECORDS = (
    ".package-lock.json", ".modules.yaml", ".yarn-state.yml", ".yarn-integrity", "modules.txt", "Manifest.lock",
    "composer/installed.json",
)  # fmt: skip
_PACKAGE_FOLDERS = (
    "lib/*/site-packages", "Lib/site-packages", "conda-meta", "cache", "envs/*/conda-meta",
    "bundle/ruby/*/specifications",
)  # fmt: skip
_HOLDING_ENVIRONMENTS = (".tox", ".nox")
# What tools leave among the packages when they only use them.
CACHE = re.compile(r"__pycache__|\.(cache|lock|tmp|vite.*)")
_MAYBE_CACHE = re.compile(r"__pycache__|\..*|log|tmp|install-state.gz")
_OUTER_FILES = 300


def entries_of(top: Path, most: int | None, skips: re.Pattern[str] | None = None) -> list[Entry]:
    """It and what is in it, the outer entries first, by paths that start at `top`."""
    return list(islice(_breadth_first(top, skips), most))


def caches_in(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if CACHE.fullmatch(name)] if folder.is_dir() else []


def size_of(entries: Iterable[Entry]) -> int:
    return sum(status.st_size for _, status in entries)


def digest_of(entries: Iterable[Entry]) -> bytes:
    """Moving a file, or making it anew with the same time, leaves it as it is."""
    facts = [path if disk.is_folder(status) else (path, status.st_size, status.st_mtime_ns) for path, status in entries]
    return hashlib.sha1(ascii(facts).encode()).digest()


def digest_of_packages(folder: Path) -> bytes:
    """It changes when a package is added, removed or upgraded, but not when one is used."""
    facts: list[object] = [disk.identity_of(folder), digest_of(entries_of(folder, _OUTER_FILES, _MAYBE_CACHE))]
    patterns = [f"*/{pattern}" if folder.name in _HOLDING_ENVIRONMENTS else pattern for pattern in _PACKAGE_FOLDERS]
    records = [(name, status) for name in _RECORDS if (status := disk.status_of(f"{folder}/{name}"))]
    with suppress(OSError):
        for packages in (folder, *(found for pattern in patterns for found in sorted(folder.glob(pattern)))):
            for name in sorted(name for name in os.listdir(packages) if not name.startswith((".", "__pycache__"))):
                # The time of any other folder changes when Python puts its bytecode there.
                is_timed = name.endswith((".py", ".pth", ".dist-info")) or (
                    packages.name == "node_modules" and not records
                )
                status = disk.status_of(f"{packages}/{name}") if is_timed else None
                facts.append((name, status and (status.st_mtime_ns, status.st_size)))
    return hashlib.sha1(ascii((facts, digest_of(records))).encode()).digest()


def search(top: Path, judge: Callable[[str, bool], bool | None], searched: Searched) -> list[str]:
    """The entries below `top` that `judge` finds true. It enters a folder for None, and passes it by for False.

    Only the folders that have changed since they were `searched` are listed again.
    """
    found, waiting, before = list[str](), [""], dict(searched)
    searched.clear()
    for folder in waiting:
        if (status := disk.status_of(f"{top}/{folder}")) is None:
            continue
        result = before.get(folder)
        if result is None or result[0] != stamp_of(status):
            result = (0 if is_fresh(status) else stamp_of(status), [], [])
            with suppress(OSError), os.scandir(f"{top}/{folder}") as entries:
                for entry in entries:
                    path, is_folder = disk.join(folder, entry.name), is_real_folder(entry)
                    if verdict := judge(path, is_folder):
                        result[1].append(path)
                    elif is_folder and verdict is None:
                        result[2].append(path)
        searched[folder] = result
        found += result[1]
        waiting += result[2]
    return sorted(found)


def _breadth_first(top: Path, skips: re.Pattern[str] | None) -> Iterator[Entry]:
    waiting = deque[Iterable[str]]([[""]])  # A folder is listed only once its turn has come.
    while waiting:
        for path in waiting.popleft():
            if status := disk.status_of(f"{top}/{path}" if path else top):
                yield path, status
                if disk.is_folder(status):
                    waiting.append(_paths_in(top, path, skips))


def _paths_in(top: Path, folder: str, skips: re.Pattern[str] | None) -> Iterator[str]:
    with suppress(OSError):
        for name in sorted(os.listdir(f"{top}/{folder}")):
            if not (skips and skips.fullmatch(name)):
                yield disk.join(folder, name)
