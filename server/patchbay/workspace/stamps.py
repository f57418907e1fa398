"""Noticing which of many files have been touched, without reading any of them."""

from __future__ import annotations

import errno
import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from patchbay.git.command import Git
from patchbay.git.own_repository import index_entry, write_index
from patchbay.process.platform.files import gives_change_notices, last_change_ns
from patchbay.workspace import disk

if TYPE_CHECKING:
    from inotify_simple import INotify

# Up to this many files are looked at quicker than git starts.
FEW_FILES = 2000
# Up to this many are all looked at even where there are notices: it takes a millisecond or two, and needs no trust.
ALWAYS_SCANNED_FILES = 500
# git compares whole seconds, so it is only told of files whose second is well over.
SETTLED_SECONDS = 2
_EMPTY_BLOB = hashlib.sha1(b"blob 0\0").hexdigest()

SavedStamps = tuple[dict[str, int], set[str], set[str]]


def stamp_of(status: os.stat_result | None) -> int:
    """A number that changes with any write: a program can put the modification time back, but not the change time."""
    if status is None:
        return 0
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


def is_fresh(status: os.stat_result) -> bool:
    """Whether another write could still fall into the same tick of the file system's clock."""
    changed = last_change_ns(status)
    return time.time() - changed / 10**9 < (0.05 if changed % 10**9 else SETTLED_SECONDS)


def await_tick(probe: Path) -> int:
    """Return once a write beside `probe` would get a later time than any before, with the earliest such time."""
    probe.touch()
    start, deadline = probe.stat().st_mtime_ns, time.monotonic() + SETTLED_SECONDS
    while time.monotonic() < deadline:
        probe.touch()
        if (now := probe.stat().st_mtime_ns) != start:
            return now
        time.sleep(0.001)
    return start


class Stamps:
    """The stamps of files below a root.

    git looks at files several times quicker than Python can, so those of a large project are also written to an index
    file that holds nothing but their status. git then names the suspects, and the stamps decide.

    Quicker still, notices name the suspects. Files that can change without one are then looked at every time: those
    with a second hard link, and those that `audit` has caught doing so.
    """

    def __init__(
        self, root: Path, index: Path, git: Git | None, notices: Notices, saved: SavedStamps | None = None
    ) -> None:
        self._root, self._index, self.notices = root, index, notices
        self._git = git and Git(root, {**git.env, "GIT_WORK_TREE": str(root), "GIT_INDEX_FILE": str(index)})
        self.known, self._unindexed, self._linked = saved or ({}, set(), set())
        self._silent: set[str] = set()

    def saved(self) -> SavedStamps:
        return self.known, self._unindexed, self._linked

    def record(self, path: str, status: os.stat_result | None) -> None:
        self.known[path] = stamp_of(status)
        self._unindexed.add(path)
        if _is_linked(status):
            self._linked.add(path)
        if status:
            self.notices.watch_around(path)

    def forget(self, paths: Iterable[str]) -> None:
        for path in paths:
            self.known.pop(path, None)
            self._unindexed.discard(path)
            self._linked.discard(path)

    def touched(self, noticed: set[str] | None) -> set[str]:
        """The files whose stamps have changed. Without the `noticed` paths, every file is looked at."""
        if noticed is None or len(self.known) <= ALWAYS_SCANNED_FILES:
            return self._scan()
        if any(_is_linked(self._status(path)) for path in noticed - self._linked):
            touched = self._scan()  # A new link's other name gets no notice.
            self._silent |= touched - noticed
            return touched
        return self._touched_among(noticed | self._linked | self._silent)

    def audit(self) -> None:
        """Scan, to find what has changed without a notice."""
        touched = self._scan()
        if (noticed := self.notices.paths()) is not None:
            self._silent |= touched - noticed

    @property
    def needs_index(self) -> bool:
        return self._git is not None and len(self._unindexed) > FEW_FILES

    def write_index(self) -> None:
        """git cannot be given a status: it reads and hashes each file, and would take a write since our stamp as true.

        For 50,000 files (176 MB) this takes 0.44 s, `git update-index --info-only` 1.05 s and `git add` 5.6 s.
        """
        entries, settled = [], time.time_ns() - SETTLED_SECONDS * 10**9
        self._unindexed = set()
        for path in sorted(self.known, key=os.fsencode):
            status = self._status(path)
            if status and stamp_of(status) == self.known[path] and last_change_ns(status) < settled:
                entries.append(index_entry(path, status, disk.mode_of(status) or 0, _EMPTY_BLOB))
            else:
                self._unindexed.add(path)
        write_index(self._index, entries)

    def _scan(self) -> set[str]:
        suspects = set(self._unindexed)
        if self._git and len(suspects) < len(self.known):
            suspects.update(self._git.fields("diff-files", "--name-only", "-z"))
        return self._touched_among(suspects)

    def _touched_among(self, paths: set[str]) -> set[str]:
        return {path for path in paths if path in self.known and stamp_of(self._status(path)) != self.known[path]}

    def _status(self, path: str) -> os.stat_result | None:
        return disk.status_of(f"{self._root}/{path}")


def _is_linked(status: os.stat_result | None) -> bool:
    return status is not None and status.st_nlink > 1 and not disk.is_folder(status)


# --- What the system says has happened in some folders, so that their files need not be scanned.
#
# Linux queues a notice before the call that made the change returns. Once we have emptied that queue ourselves, we have
# therefore heard of every earlier change. watchfiles passes notices on from a thread of its own: asked straight after a
# write, version 1.3.0 had not yet heard of it in 90 of 2,000 tries, and proving that it has would take a marker file in
# the user's project.
#
# No notice tells of a write through a hard link elsewhere, or through a mapping that is still open: see `Stamps`.

_WRITES = ("MODIFY", "CLOSE_WRITE", "ATTRIB", "CREATE", "DELETE", "MOVED_FROM", "MOVED_TO")


class Notices:
    """The notices below a root. They count as lost until `start_afresh`, and whenever one may be missed."""

    def __init__(self, root: Path, are_wanted: bool) -> None:
        self._root = root
        self.are_wanted = are_wanted  # Turns false for good where the system has none to give, or no more.
        self._queue: INotify | None = None
        self._paths: set[str] | None = None
        self._root_identity: object = None
        self._folders: dict[int, str] = {}  # By the number of their watch.
        self._watched: set[str] = set()
        self._devices: set[int] = set()  # Those that are known to give notices.

    def start_afresh(self) -> None:
        """Drop all watches and notices. The caller then names each folder to `watch`, and after that scans."""
        if not self.are_wanted:
            return
        if self._queue:  # Kept, as closing one waits for the kernel.
            for watch in self._folders:
                with suppress(OSError):  # It has ended with its folder.
                    self._queue.rm_watch(watch)
            self._queue.read(timeout=0)
        self._folders, self._watched, self._paths = {}, set(), set()
        self._root_identity = disk.identity_of(self._root)
        self.watch("")

    def watch(self, folder: str) -> None:
        if self._paths is None or folder in self._watched:
            return
        path = f"{self._root}/{folder}".removesuffix("/")
        try:
            watch = self._add_watch(path)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            self._paths = None
        except OSError:  # Such as the limit on watches, which the user's editor needs too.
            self.close()
        else:
            if watch in self._folders:  # One folder under two names: it has just been moved, or is mounted twice.
                self._paths = None
            self._folders[watch] = folder
            self._watched.add(folder)

    def watch_around(self, path: str) -> None:
        """Watch a file's folders. If its own was not watched yet, the file may have changed unnoticed."""
        if self._paths is not None and not self.is_watched(path.rpartition("/")[0]):
            self._paths.add(path)
            for folder in disk.parents_of(path):
                self.watch(folder)

    def is_watched(self, folder: str) -> bool:
        return folder in self._watched

    def paths(self) -> set[str] | None:
        """The files and folders at which something has happened since `take`. None if notices are lost."""
        if self._queue is None or self._paths is None:
            return None
        from inotify_simple import flags

        endings = int(flags.Q_OVERFLOW | flags.UNMOUNT | flags.IGNORED | flags.MOVE_SELF)
        is_lost = disk.identity_of(self._root) != self._root_identity  # A folder above it may have been moved.
        for watch, mask, _, name in self._queue.read(timeout=0):
            if watch in self._folders:
                self._paths.add(disk.join(self._folders[watch], name) if name else self._folders[watch])
            is_lost = is_lost or bool(mask & endings)
            # A folder that is some process's working folder does not end when it is removed.
            if mask & flags.ISDIR and name and not mask & flags.ATTRIB and not mask & flags.CREATE:
                is_lost = is_lost or disk.join(self._folders.get(watch, ""), name) in self._watched
        if is_lost:
            self._paths = None
        return self._paths

    def take(self) -> set[str] | None:
        paths = self.paths()
        self._paths = None if paths is None else set()
        return paths

    def add(self, paths: set[str]) -> None:
        """Report the paths that a scan has found as if notices had named them."""
        if self._paths is not None:
            self._paths |= paths

    def lose(self) -> None:
        self._paths = None

    def close(self) -> None:
        if self._queue:
            self._queue.close()
        self.are_wanted, self._queue, self._paths, self._watched = False, None, None, set()

    def _add_watch(self, path: str) -> int:
        if (device := os.lstat(path).st_dev) not in self._devices:
            if not gives_change_notices(Path(path)):
                raise OSError(errno.ENOTSUP, "no change notices", path)
            self._devices.add(device)
        from inotify_simple import INotify, flags

        self._queue = self._queue or INotify()
        mask = sum(flags[name] for name in (*_WRITES, "MOVE_SELF", "ONLYDIR", "DONT_FOLLOW"))
        return int(self._queue.add_watch(path, mask))
