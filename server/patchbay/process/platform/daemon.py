"""A process that outlives the one that started it, and the connection to it."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_LONGEST_SOCKET_PATH = 100  # Bytes. macOS has room for 103.
# macOS takes desktop notices from a library only inside an app. The words are arguments, and so stay text.
NOTICE_COMMAND = (
    ["osascript", "-e", "on run a", "-e", "display notification (item 2 of a) with title (item 1 of a)", "-e", "end"]
    if sys.platform == "darwin"
    else None
)


def start_apart(argv: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Without a terminal, and in no folder that the user may want to delete. Its output is one pipe."""
    options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    options |= {"cwd": os.path.abspath(os.sep), "env": env}
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with suppress(PermissionError):  # Not every job lets a process out.
            return subprocess.Popen(argv, creationflags=flags | subprocess.CREATE_BREAKAWAY_FROM_JOB, **options)
        return subprocess.Popen(argv, creationflags=flags, **options)
    return subprocess.Popen(argv, start_new_session=True, **options)


def leave_parent() -> None:
    """An editor that ends its server may end all descendants of that too."""
    if sys.platform != "win32" and os.fork():
        os._exit(0)


def view_of_the_machine() -> list[str]:
    """Equal for processes that see the same files and the same network, whoever shares their home folder."""
    with suppress(OSError):
        spaces = [os.readlink(f"/proc/self/ns/{kind}") for kind in ("mnt", "net")]
        return [Path("/proc/sys/kernel/random/boot_id").read_text(), *spaces]
    return [socket.gethostname()]


def new_socket_name(file: Path) -> str:
    if sys.platform == "win32":
        return rf"\\.\pipe\patchbay-{os.urandom(12).hex()}"
    file.unlink(missing_ok=True)
    return str(file)


@contextmanager
def within_reach(name: str) -> Iterator[str]:
    """A name for that socket which is short enough for the system: through a link, if need be."""
    if sys.platform == "win32" or len(os.fsencode(name)) <= _LONGEST_SOCKET_PATH:
        yield name
    else:
        import tempfile

        with tempfile.TemporaryDirectory(prefix="patchbay-", dir="/tmp") as folder:
            os.symlink(os.path.dirname(name), f"{folder}/to")
            yield f"{folder}/to/{os.path.basename(name)}"


def hang_up(connection: Any) -> None:
    """Wake the threads that wait on that connection, and tell its other end."""
    with suppress(OSError):
        if sys.platform == "win32":
            connection.close()
        else:
            with socket.socket(fileno=os.dup(connection.fileno())) as same:
                same.shutdown(socket.SHUT_RDWR)
