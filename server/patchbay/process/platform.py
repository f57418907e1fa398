"""All that differs between operating systems. No other module asks which one it runs on.

`shutil.which`, `os.symlink` and `platformdirs` already hide their differences, so they are called directly.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_WINDOWS = os.name == "nt"

POSIX_SHELL = "sh" if _WINDOWS else "/bin/sh"
# A supervisor needs a session of its own, and a socket that it inherits.
CAN_SUPERVISE = not _WINDOWS
# Only Linux hands a supervisor the orphans of its child. Elsewhere they are searched for.
ADOPTS_ORPHANS = sys.platform == "linux"
# On macOS, system libraries may crash in a fork that starts no other program.
FORKS_SAFELY = sys.platform == "linux"

FILE_NAMES_IGNORE_CASE = sys.platform in ("darwin", "win32")
HAS_RESERVED_FILE_NAMES = _WINDOWS
HAS_EXECUTABLE_BIT = not _WINDOWS
CAN_DELETE_READ_ONLY_FILES = not _WINDOWS

# Inside a virtual environment.
PROGRAM_FOLDER = "Scripts" if _WINDOWS else "bin"
PYTHON_PROGRAM = "Scripts/python.exe" if _WINDOWS else "bin/python"

CONFIG_FOLDER_VARIABLE = "APPDATA" if _WINDOWS else "XDG_CONFIG_HOME"

# Every write to these passes through this machine's kernel. That is not so for a share, or a host's folder in a VM.
_LOCAL_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay")


def gives_change_notices(folder: Path) -> bool:
    """Whether inotify tells of each change there. Other systems' notices come with a delay that has no bound."""
    if sys.platform != "linux":
        return False
    import psutil

    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype in _LOCAL_FILE_SYSTEMS


def clone_file(source: str, target: str) -> None:
    """Copy it. On Btrfs, XFS and APFS the two share their blocks until one is written to."""
    if sys.platform == "linux":
        with suppress(OSError), open(source, "rb", buffering=0) as old, open(target, "wb", buffering=0) as new:
            while os.copy_file_range(old.fileno(), new.fileno(), 1 << 30):
                pass
            return
    elif sys.platform == "darwin":
        import ctypes

        if ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(target), 0) == 0:
            return
    shutil.copyfile(source, target)


def without_variables(names: Iterable[str], argv: list[str]) -> list[str]:
    """The command, for a caller that can add to a child's environment but not remove from it."""
    options = [f"-u{name}" for name in names if name in os.environ]
    return ["env", *options, *argv] if options else argv


def last_change_ns(status: os.stat_result) -> int:
    """On Windows, `st_ctime` is when the file was made."""
    return status.st_mtime_ns if _WINDOWS else status.st_ctime_ns


def user_and_group() -> str | None:
    return None if _WINDOWS else f"{os.getuid()}:{os.getgid()}"


def copy_owner(status: os.stat_result, file: Path) -> None:
    if not _WINDOWS:
        os.chown(file, status.st_uid, status.st_gid)


def path_of_uri(host: str | None, path: str) -> Path | None:
    """From the unescaped parts of a file URI. Only Windows has drive letters, and paths to other hosts."""
    if host:
        return Path(f"//{host}{path}") if _WINDOWS else None
    return Path(path[1:] if _WINDOWS and re.match(r"/\w:", path) else path)
