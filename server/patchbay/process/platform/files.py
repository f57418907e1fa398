"""Links, modes, cloning and replacing of files, as each system has them."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from patchbay.process.platform import _WINDOWS, HAS_EXECUTABLE_BIT

LASTING_TEMPORARY = Path("/var/tmp")

# Every write to these passes through this machine's kernel. That is not so for a share, or a host's folder in a VM.
_LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay")
_JUNCTION = 0xA0000003  # Its reparse tag.
_UNLIMITED, _UNLIMITED_SHARE = "\\\\?\\", "\\\\?\\UNC\\"
_LONGEST_PATH = 247  # Of a folder on Windows, unless long paths are turned on.
_PATIENCE_SECONDS = 2.0
_AS_BYTES = getattr(os, "O_BINARY", 0)


def gives_change_notices(folder: Path) -> bool:
    """Whether inotify tells of each change there. Other systems' notices come with a delay that has no bound."""
    if sys.platform != "linux":
        return False
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype in _LOCAL_FILE_SYSTEMS


def last_change_ns(status: os.stat_result) -> int:
    """On Windows, `st_ctime` is when the file was made."""
    return status.st_mtime_ns if _WINDOWS else status.st_ctime_ns


def is_executable(status: os.stat_result) -> bool:
    """As git sees it. On Windows, Python makes the bit up from the name's ending."""
    return HAS_EXECUTABLE_BIT and bool(status.st_mode & stat.S_IXUSR)


def is_link(status: os.stat_result) -> bool:
    """A symbolic link or a junction, which has the mode of a folder."""
    return stat.S_ISLNK(status.st_mode) or (_WINDOWS and getattr(status, "st_reparse_tag", 0) == _JUNCTION)


def is_real_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and not (_WINDOWS and is_link(entry.stat(follow_symlinks=False)))


def read_link(link: Path | str) -> str:
    return _as_usually_written(os.readlink(link))


def make_link(link: str, target: str, original: str) -> bool:
    """`original` is like what `target` names. False if this system has no way to make it.

    Windows keeps symbolic links for the privileged, so a folder may get a junction, and a file a copy.
    """
    if sys.platform != "win32":
        os.symlink(target, link)
        return True
    import _winapi

    with suppress(OSError):
        os.symlink(target, link, target_is_directory=os.path.isdir(original))
    with suppress(OSError):
        if os.path.isdir(original) and not os.path.lexists(link):
            _winapi.CreateJunction(os.path.join(os.path.dirname(_as_usually_written(link)), target), link)
        elif not os.path.lexists(link):
            shutil.copy2(original, link)
    return os.path.lexists(link)


def clone_file(source: str, target: str) -> None:
    """Copy it. On Btrfs, XFS and APFS the two share their blocks until one is written to."""
    if sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0:
            return
    with open(source, "rb", buffering=0) as old, open(target, "wb", buffering=0) as new:
        _copy_content(old.fileno(), new.fileno())


def copy_to_new_file(source: str, target: str, permissions: int) -> None:
    """For a whole project, where Python's file objects would double the time. On Btrfs and XFS it shares the blocks."""
    old = os.open(source, os.O_RDONLY | _AS_BYTES)
    try:
        new = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _AS_BYTES, permissions)
        try:
            _copy_content(old, new)
        finally:
            os.close(new)
    finally:
        os.close(old)


def _copy_content(old: int, new: int) -> None:
    if sys.platform == "linux":
        try:
            while os.copy_file_range(old, new, 1 << 30):
                pass
            return
        except OSError:  # As between two file systems. Both positions are where it stopped.
            pass
    with open(old, "rb", closefd=False) as source, open(new, "wb", closefd=False) as target:
        shutil.copyfileobj(source, target)


def own_temporary_folder(name: str) -> Path | None:
    """One that outlasts a restart, in which programs can run, and that only this user can enter; or None."""
    if sys.platform == "linux":
        with suppress(OSError):
            folder = LASTING_TEMPORARY.resolve() / f"{name}-{os.getuid()}"
            folder.mkdir(mode=0o700, exist_ok=True)
            status = folder.lstat()
            is_private = (status.st_uid, status.st_mode) == (os.getuid(), stat.S_IFDIR | 0o700)
            return folder if is_private and not os.statvfs(folder).f_flag & os.ST_NOEXEC else None
    return None


def copy_owner(status: os.stat_result, file: Path) -> None:
    if sys.platform != "win32":
        os.chown(file, status.st_uid, status.st_gid)


def mark_as_deleted(place: Path) -> None:
    """In the upper layer of an overlay, which only Linux has."""
    if sys.platform == "linux":
        os.mknod(place, stat.S_IFCHR)


def hides_lower_layers(folder: str) -> bool:
    """Whether a folder in the upper layer of an overlay was made in the place of one that was removed."""
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(folder, "user.overlay.opaque") == b"y"
    return False


def patiently(action: Callable[..., object], *paths: Path) -> None:
    """Windows replaces and deletes no file that is open, and scanners and indexers open every new one for a moment."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _WINDOWS and time.monotonic() < deadline:
        with suppress(PermissionError):
            action(*paths)
            return
        time.sleep(0.02)
    action(*paths)


def check_replaceable(file: Path) -> None:
    """Raises PermissionError where the file itself stands in the way: on Windows, if it is open or read-only."""
    if sys.platform == "win32" and file.is_file() and not file.is_symlink():
        import pywintypes
        import win32file

        if not os.access(file, os.W_OK):
            raise PermissionError(errno.EACCES, "Access is denied", str(file))
        try:
            win32file.CreateFile(str(file), win32file.GENERIC_WRITE, 0, None, win32file.OPEN_EXISTING, 0, None).Close()
        except pywintypes.error as error:
            raise OSError(None, error.strerror, str(file), error.winerror) from None


def of_any_length(path: str) -> str:
    """An absolute path in the form that Windows takes past its limit. Nothing may be joined to it with `/`."""
    if not _WINDOWS or (len(path) <= _LONGEST_PATH and not path.startswith(_UNLIMITED)):
        return path
    path = os.path.abspath(_as_usually_written(path))
    return _UNLIMITED_SHARE + path[2:] if path.startswith("\\\\") else _UNLIMITED + path


def cause_of(error: OSError) -> str:
    """The system's words, and what they leave unsaid. It has no full stop."""
    cause = (error.strerror or str(error)).rstrip(".")
    if _WINDOWS and len(str(error.filename)) > _LONGEST_PATH:
        return f"{cause} (its path is too long, unless you turn on LongPathsEnabled in Windows)"
    if _WINDOWS and isinstance(error, PermissionError):
        return f"{cause} (it is read-only, or another program has it open)"
    return cause


def _as_usually_written(path: str) -> str:
    return path.replace(_UNLIMITED_SHARE, "\\\\", 1).removeprefix(_UNLIMITED) if _WINDOWS else path
