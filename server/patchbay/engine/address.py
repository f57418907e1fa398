"""Where a project's engine is found, and who may come in.

Its sign names a socket, or a named pipe on Windows, and holds a key. Each side proves that it knows the key, which
lies where only this user can read it, and where no sandbox shows it. Only processes with the same code and the same
view of the machine share an engine, so its name stands for both.
"""

from __future__ import annotations

import hashlib
import json
import os
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any, NamedTuple

from patchbay import __version__
from patchbay.errors import PatchbayError
from patchbay.process.platform.daemon import new_socket_name, view_of_the_machine, within_reach
from patchbay.settings.folders import engines_folder, private_folder, private_opener

FAULTS = (OSError, EOFError, ValueError, AuthenticationError, AssertionError)
GREETING_SECONDS = 15  # It may be starting on a busy machine.


class Sign(NamedTuple):
    socket: str
    key: str
    pid: int
    machine: str


class Entrance(NamedTuple):
    listener: Listener
    key: bytes
    lock: object  # Held for as long as the engine lives.

    def admit(self, connection: Any) -> None:
        deliver_challenge(connection, self.key)
        answer_challenge(connection, self.key)


class NoAnswer(PatchbayError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"Patchbay's engine (process {pid}) does not answer. `patchbay stop` ends it.")


@dataclass(frozen=True)
class Address:
    root: Path
    name: str

    @classmethod
    def of(cls, root: Path) -> Address:
        return cls(root, _own_name())

    @classmethod
    def all_of(cls, root: Path) -> list[Address]:
        """Also those of other versions and other machines, and those whose engine has been killed."""
        return [cls(root, sign.stem) for sign in engines_folder(root).glob("*.sign")]

    @property
    def folder(self) -> Path:
        return engines_folder(self.root)

    @property
    def log(self) -> Path:
        return self._file("log")

    @property
    def is_of_this_machine(self) -> bool:
        return self.name.partition("-")[0] == _own_name().partition("-")[0]

    def is_outdated(self) -> bool:
        """Whether other code has been installed than that of its name."""
        return self.name.partition("-")[2] != _mark_of_the_code()

    def sign(self) -> Sign | None:
        with suppress(OSError, ValueError, TypeError):
            return Sign(*json.loads(self._file("sign").read_bytes()))
        return None

    def take(self) -> Entrance | None:
        """Become the engine. None if another process is."""
        private_folder(self.folder)
        if (lock := self._locked()) is None:
            return None
        key, name = os.urandom(32), new_socket_name(self._file("sock"))
        with within_reach(name) as reachable:
            listener = Listener(reachable, backlog=64)
        with open(self._file("draft"), "w", opener=private_opener) as draft:
            json.dump(Sign(name, key.hex(), os.getpid(), socket.gethostname()), draft)
        self._file("draft").replace(self._file("sign"))
        return Entrance(listener, key, lock)

    def give_up(self) -> None:
        for ending in ("sign", "sock"):
            with suppress(OSError):
                self._file(ending).unlink()

    def is_taken(self) -> bool:
        """Whether its engine lives. What a killed one has left on this machine is removed."""
        if (lock := self._locked()) is None:
            return True
        if (sign := self.sign()) and sign.machine == socket.gethostname():
            self.give_up()
        lock.release()
        return False

    def connect(self, seconds: float = GREETING_SECONDS) -> Any:
        """None if no engine listens. Raises NoAnswer for one that is frozen."""
        if sign := self.sign():
            with suppress(*FAULTS), within_reach(sign.socket) as reachable:
                connection = Client(reachable)
                if not connection.poll(seconds):
                    raise NoAnswer(sign.pid)
                answer_challenge(connection, bytes.fromhex(sign.key))
                deliver_challenge(connection, bytes.fromhex(sign.key))
                return connection
        return None

    def note_editor(self, editor: str, is_open: bool) -> None:
        """An engine that starts later waits for that editor, so that its first run sees the unsaved text there."""
        with suppress(OSError):
            if is_open:
                private_folder(self.folder)
                self._file(f"editor-{editor}").touch()
            else:
                self._file(f"editor-{editor}").unlink()

    def open_editors(self) -> set[str]:
        noted = {file.name.rpartition("-")[2] for file in self.folder.glob(f"{self.name}.editor-*")}
        if noted:
            from patchbay.store.store import Store

            for editor in noted - (noted := set(filter(Store().locks.is_alive, noted))):
                self.note_editor(editor, False)
        return noted

    def _locked(self) -> Any:
        from filelock import FileLock

        with suppress(TimeoutError):
            (lock := FileLock(self._file("lock"), mode=0o600, thread_local=False)).acquire(timeout=0)
            return lock
        return None

    def _file(self, ending: str) -> Path:
        return self.folder / f"{self.name}.{ending}"


@cache
def _own_name() -> str:
    return f"{_digest(view_of_the_machine())}-{_mark_of_the_code()}"


def _mark_of_the_code() -> str:
    """Sizes and not times, so that two installations of one release share their engine."""
    return _digest([__version__, *sorted(_sizes_in(os.path.dirname(os.path.dirname(__file__))))])


def _sizes_in(folder: str) -> Iterator[tuple[str, int]]:
    with suppress(OSError), os.scandir(folder) as entries:  # An upgrade may be taking it away.
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.name, entry.stat().st_size
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _sizes_in(entry.path)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:8]
