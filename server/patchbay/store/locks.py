"""Locks between Patchbay processes. The system frees them when a process dies, so they also tell who is alive."""

from __future__ import annotations

import itertools
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.settings.folders import private_folder, project_key

_FOR_EVER = -1
_LOOK_AGAIN = 0.05  # Seconds.


class Busy(PatchbayError):
    def __init__(self) -> None:
        super().__init__("Another landing in this project still waits for its editor or a git hook. See to that.")


class Locks:
    def __init__(self, folder: Path) -> None:
        self._folder = private_folder(folder)
        self._guard = threading.Lock()
        self._life: FileLock | None = None
        self._queues: defaultdict[Path, _LandingQueue] = defaultdict(_LandingQueue)
        self.name = secrets.token_hex(6)

    def owner(self) -> str:
        """The name under which this process counts as alive."""
        with self._guard:
            if self._life is None:
                life = FileLock(self._folder / f"owner-{self.name}", mode=0o600, thread_local=False)
                _acquire(life, 0)
                self._life = life
        return self.name

    def with_own_queues(self) -> Locks:
        self.owner()
        other = copy(self)
        other._queues = defaultdict(_LandingQueue)
        return other

    def is_alive(self, owner: str) -> bool:
        return owner == self.name or _is_held(self._folder / f"owner-{owner}")

    def forget_the_dead(self) -> None:
        for path in self._folder.glob("owner-*"):
            self.is_alive(path.name.removeprefix("owner-"))

    @contextmanager
    def project(self, root: Path, seconds: float = 120) -> Iterator[None]:
        """One landing or commit at a time in a project: a client's own in their order, and others' in between."""
        with self._guard:
            queue = self._queues[root]
        with queue.turn(seconds):
            queue.project_lock = lock = FileLock(self._folder / f"project-{project_key(root)}", mode=0o600)
            _acquire(lock, seconds)
            try:
                yield
            finally:
                lock.release()

    @contextmanager
    def checking(self, root: Path, cancel: Cancel, on_wait: Callable[[], None]) -> Iterator[None]:
        """One check at a time in a project, across processes."""
        lock = FileLock(self._folder / f"check-{project_key(root)}", mode=0o600)
        for tries in itertools.count():
            with suppress(Busy):
                _acquire(lock, 0)
                break
            if not tries:
                on_wait()
            cancel.sleep(_LOOK_AGAIN)
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def waiting_for_editor(self, root: Path, landing: int) -> Iterator[None]:
        """Release `project` to other clients during the block, as an editor may take minutes to answer."""
        project_lock, marker = self._queues[root].project_lock, FileLock(self._marker(landing), mode=0o600)
        _acquire(marker, _FOR_EVER)
        project_lock.release()
        try:
            yield
        finally:
            _acquire(project_lock, _FOR_EVER)
            marker.release()
            self._marker(landing).unlink(missing_ok=True)

    def is_with_editor(self, landing: int) -> bool:
        """Whether a living process still waits for its editor to take that landing. Ask inside `project`."""
        return _is_held(self._marker(landing))

    def _marker(self, landing: int) -> Path:
        return self._folder / f"landing-{landing}"


class _LandingQueue:
    """One client's landings and commits in one project, in the order in which they were asked for."""

    project_lock: FileLock  # Held by whoever is first.

    def __init__(self) -> None:
        self._tickets: list[object] = []
        self._moved_on = threading.Condition()

    @contextmanager
    def turn(self, seconds: float) -> Iterator[None]:
        ticket = object()
        try:
            with self._moved_on:
                self._tickets.append(ticket)
                if not self._moved_on.wait_for(lambda: self._tickets[0] is ticket, seconds):
                    raise Busy
            yield
        finally:
            with self._moved_on:
                self._tickets.remove(ticket)
                self._moved_on.notify_all()


def _is_held(path: Path) -> bool:
    """Whether a process holds that lock file. If none does, the file is removed."""
    try:
        with FileLock(path, mode=0o600, timeout=0):
            pass
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False


def _acquire(lock: BaseFileLock, seconds: float) -> None:
    try:
        lock.acquire(timeout=seconds, poll_interval=0.005)
    except Timeout:
        raise Busy from None
    except OSError as error:
        raise PatchbayError(f"Cannot write {lock.lock_file}: {error.strerror}. Mend that, then try again.") from None
