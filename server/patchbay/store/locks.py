"""Locks between Patchbay processes. The system frees them when a process dies, so they also tell who is alive."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from patchbay.errors import PatchbayError
from patchbay.settings.folders import private_folder, project_key


class Busy(PatchbayError):
    pass


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = private_folder(folder)
        self._guard = threading.Lock()
        self._life: FileLock | None = None
        self.name = secrets.token_hex(6)

    def owner(self) -> str:
        """The name under which this process counts as alive."""
        with self._guard:
            if self._life is None:
                life = FileLock(self._folder / f"owner-{self.name}", mode=0o600, thread_local=False)
                _acquire(life, 0)
                self._life = life
        return self.name

    def is_alive(self, owner: str) -> bool:
        if owner == self.name:
            return True
        path = self._folder / f"owner-{owner}"
        try:
            with FileLock(path, mode=0o600, timeout=0):
                pass
        except Timeout:
            return True
        path.unlink(missing_ok=True)
        return False

    def forget_the_dead(self) -> None:
        for path in self._folder.glob("owner-*"):
            self.is_alive(path.name.removeprefix("owner-"))

    @contextmanager
    def project(self, root: Path, seconds: float = 120) -> Iterator[None]:
        """One landing or commit at a time in a project, across threads and editors."""
        lock = FileLock(self._folder / f"project-{project_key(root)}", mode=0o600)
        _acquire(lock, seconds)
        try:
            yield
        finally:
            lock.release()


def _acquire(lock: BaseFileLock, seconds: float) -> None:
    try:
        lock.acquire(timeout=seconds, poll_interval=0.005)
    except Timeout:
        raise Busy("Another landing in this project still waits for its editor or a git hook. See to that.") from None
    except OSError as error:
        raise PatchbayError(f"Cannot write {lock.lock_file}: {error.strerror}. Mend that, then try again.") from None
