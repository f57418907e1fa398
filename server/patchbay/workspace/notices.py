"""What the system says has happened in some folders, so that their files need not be scanned.

Linux queues a notice before the call that made the change returns. Once we have emptied that queue ourselves, we have
therefore heard of every earlier change. watchfiles passes notices on from a thread of its own: asked straight after a
write, version 1.3.0 had not yet heard of it in 90 of 2,000 tries, and proving that it has would take a marker file in
the user's project.

No notice tells of a write through a hard link elsewhere, or through a mapping that is still open: see `Stamps`.
"""

from __future__ import annotations

import errno
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from patchbay.process.platform.files import gives_change_notices
from patchbay.workspace import disk

if TYPE_CHECKING:
    from inotify_simple import INotify

_WRITES = ("MODIFY", "CLOSE_WRITE", "ATTRIB", "CREATE", "DELETE", "MOVED_FROM", "MOVED_TO")


class Notices:
    """They count as lost until `start_afresh`, and again whenever one may have been missed."""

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
        """The caller then names each folder to `watch`, and scans the files after that."""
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
        """If its folder is not watched yet, the file may have changed since the caller looked at it."""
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
        """What a scan has found, to be told like notices."""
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
