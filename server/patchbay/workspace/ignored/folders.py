"""Folders that may hold a million files: measuring them, telling whether they have changed, and cloning them."""

from __future__ import annotations

import hashlib
import math
import os
import re
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchbay import limits
from patchbay.process.platform.files import (
    clone_file,
    hides_lower_layers,
    is_link,
    is_real_folder,
    make_link,
    of_any_length,
    read_link,
)
from patchbay.workspace import disk
from patchbay.workspace.stamps import is_fresh, stamp_of

GLANCE = 50  # How many entries a later turn of a conversation can afford to look at.
LOOK = 20_000  # How many a check can.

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
    """`top` and what is in it, the outer entries first, by paths that start at `top`."""
    return list(islice(_breadth_first(top, skips), most))


def caches_in(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if CACHE.fullmatch(name)] if folder.is_dir() else []


def size_of(entries: Iterable[Entry]) -> int:
    return sum(status.st_size for _, status in entries)


def digest_of(entries: Iterable[Entry]) -> bytes:
    """A digest of names, sizes and times. Making a file anew with the same time does not change it."""
    facts = [path if disk.is_folder(status) else (path, status.st_size, status.st_mtime_ns) for path, status in entries]
    return hashlib.sha1(ascii(facts).encode()).digest()


def digest_of_packages(folder: Path) -> bytes:
    """A digest that changes when a package is added, removed or upgraded, but not when one is used."""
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


# --- Making ignored files in a copy equal to the project's, with their times, by writing only what differs.

_LONGEST_TEXT = 16 * limits.MIB
_FILES_IN_A_STEP = 1000
_LONG_AGO = 10**9  # To Ninja, a time of 0 means a missing file.
# The files of a dependency folder that an installer writes its own place into.
_NAMES_ITS_PLACE = re.compile(r"/(\.?bin|Scripts)/[^/]+$|\.(pth|egg-link)$|/__editable__[^/]+$|/direct_url\.json$")
# What was built from one of these holds the project's path, and would read or load the real files.
_PASSES_ITS_PATH_ON = re.compile(r"\.(h|hh|hpp|c|cc|cpp)$|/link\.txt$")
_DEFINITION = re.compile(rb"(?m)^\w+_DEFINES = .*")


class Cloner:
    """`moved` gives the new place for each absolute path that is to be rewritten, in text and in links."""

    def __init__(
        self, moved: Mapping[Path, Path], leaves_out: Callable[[str, bool], bool], report: Callable[[str], None]
    ) -> None:
        self._moved = {os.fsencode(old): os.fsencode(new) for old, new in moved.items()}
        longest_first = b"|".join(map(re.escape, sorted(self._moved, key=len, reverse=True)))
        self._old_place = re.compile(rb"(?:%s)(?![\w.-])" % longest_first)
        self._leaves_out, self._report = leaves_out, report
        self.are_dependencies = False
        self.shares_from: float = math.inf  # Bytes. By hard links: installers replace a file, and never write into it.
        self.is_from_layer = False  # The source is the upper layer of an overlay, and the target what lies below it.
        self.written: list[str] = []  # The files that were made, and the entries that were removed.
        self.refused_links: list[str] = []
        self._links: list[tuple[str, str, str, os.stat_result]] = []

    def clone(self, source: str, target: str, path: str) -> None:
        """`path` is its name in the project. What vanishes meanwhile, or cannot be read, is left out."""
        self._clone(source, target, path)
        while self._links:  # They come last, because a junction needs what it leads to.
            with suppress(FileNotFoundError, PermissionError):
                self._clone_link(*self._links.pop())

    def _clone(self, source: str, target: str, path: str) -> None:
        source, target = of_any_length(source), of_any_length(target)
        status, present = disk.status_of(source), disk.status_of(target)
        is_wanted = status is not None and not self._leaves_out(path, disk.is_folder(status))
        if present and not (is_wanted and status and _may_stay(present, status)):
            disk.remove(Path(target))
            present = None
            self.written.append(path)
        if not (is_wanted and status):
            return
        with suppress(FileNotFoundError, PermissionError):
            if disk.is_folder(status):
                self._clone_folder(source, target, path, present)
            elif present is None and disk.mode_of(status):
                self._clone_file(source, target, path, status)

    def _clone_folder(self, source: str, target: str, path: str, present: os.stat_result | None) -> None:
        if present:
            disk.unlock(Path(target), present)
        else:
            os.mkdir(target)
        keeps_others = self.is_from_layer and not hides_lower_layers(source)
        for name in {*os.listdir(source), *([] if keeps_others else os.listdir(target))}:
            self._clone(f"{source}/{name}", f"{target}/{name}", f"{path}/{name}")

    def _clone_file(self, source: str, target: str, path: str, status: os.stat_result) -> None:
        self.written.append(path)
        if len(self.written) % _FILES_IN_A_STEP == 0:
            self._report(f"Copying dependencies and build products: {len(self.written):,} files")
        if is_link(status):
            self._links.append((source, target, path, status))
            return
        if status.st_size >= self.shares_from:
            with suppress(OSError):  # It is on another disk.
                os.link(source, target)
                return
        modified = status.st_mtime_ns
        if text := self._text_with_old_place(source, path, status):
            Path(target).write_bytes(self._relocated(text))
            if _PASSES_ITS_PATH_ON.search(path) or any(map(self._old_place.search, _DEFINITION.findall(text))):
                modified = time.time_ns()
            elif path.endswith("/build.ninja"):  # Meson has the old paths in binary files, until this is made again.
                modified = _LONG_AGO
        else:
            clone_file(source, target)
        os.chmod(target, stat.S_IMODE(status.st_mode))
        os.utime(target, ns=(status.st_atime_ns, modified))

    def _clone_link(self, source: str, target: str, path: str, status: os.stat_result) -> None:
        if not make_link(target, self._link_target(source, path), original=source):
            self.refused_links.append(path)
        elif os.utime in os.supports_follow_symlinks:
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)

    def _link_target(self, link: str, path: str) -> str:
        target = read_link(link)
        leaves_the_project = os.path.normpath(os.path.join(os.path.dirname(path), target)).startswith(os.pardir)
        return os.fsdecode(self._relocated(os.fsencode(os.path.realpath(link) if leaves_the_project else target)))

    def _text_with_old_place(self, file: str, path: str, status: os.stat_result) -> bytes | None:
        may_hold_it = _NAMES_ITS_PLACE.search(path) or not self.are_dependencies
        if not (self._moved and may_hold_it) or status.st_size > _LONGEST_TEXT:
            return None
        with open(file, "rb") as stream:
            start = stream.read(4096)
            text = b"" if b"\0" in start else start + stream.read()
        return text if b"\0" not in text and self._old_place.search(text) else None

    def _relocated(self, text: bytes) -> bytes:
        return self._old_place.sub(lambda found: self._moved[found[0]], text) if self._moved else text


def _may_stay(present: os.stat_result, wanted: os.stat_result) -> bool:
    if disk.is_folder(wanted):
        return disk.is_folder(present)
    return all(getattr(present, name) == getattr(wanted, name) for name in ("st_mode", "st_size", "st_mtime_ns"))
