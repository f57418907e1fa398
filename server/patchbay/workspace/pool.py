"""The warm folders on this machine: held by one copy at a time, across processes, and pruned to a bounded size."""

from __future__ import annotations

import itertools
import json
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from patchbay import limits
from patchbay.process.platform.files import own_temporary_folder
from patchbay.settings.folders import cache_folder, project_key
from patchbay.workspace import disk

_LOCK = ".lock"
_FOR_CHECKS = "check-"
_CHECKS_PER_PROJECT = 2  # Idle folders: an editor's and a terminal's.
# After a server was killed, its agent's supervisor needs this long at most to end the agent.
DYING_SECONDS = 1.5


def copies_folder() -> Path:
    return cache_folder().resolve() / "copies"


def histories_folder() -> Path:
    """For the archives of projects' histories. It is among the copies, because sandboxes hide those."""
    return copies_folder() / "histories"


def installations_folder() -> Path:
    return copies_folder() / "installations"


def lasting_folder(root: Path, program: str) -> Path:
    """What a sandbox keeps for an agent program from one start to the next, apart from the user's own files."""
    return cache_folder().resolve() / "homes" / f"{project_key(root)}-{project_key(Path(program))}"


def unhidden_folder() -> Path | None:
    """In place of `copies_folder`, if that is below a hidden one: Express and others refuse to serve files there."""
    if not any(name.startswith(".") for name in copies_folder().parts):
        return None
    return own_temporary_folder("patchbay")


class Slot:
    """One warm folder with its records. The system releases the lock of a process that dies."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock

        self.path = path
        self.warm = path / "warm"  # Kept from run to run.
        self.run = path / "run"  # Only for the copy that holds it now.
        self._note = path / "note.json"
        self._lock = FileLock(path.with_suffix(_LOCK), thread_local=False)
        self._locked_file: object = None

    def try_lock(self) -> bool:
        try:
            self._lock.acquire(timeout=0)
        except TimeoutError:
            return False
        self._locked_file = disk.identity_of(self.path.with_suffix(_LOCK))
        return True

    def is_intact(self) -> bool:
        """False once the user has emptied the cache, after which the folder may be somebody else's."""
        return disk.identity_of(self.path.with_suffix(_LOCK)) == self._locked_file and self.run.is_dir()

    def is_idle(self) -> bool:
        if is_idle := self.try_lock():
            self._lock.release()
        return is_idle

    def begin(self) -> None:
        if self.run.exists():
            time.sleep(DYING_SECONDS)
            disk.remove(self.run)
        self.run.mkdir(parents=True)

    def note(self, root: Path, size: int) -> None:
        self._note.write_text(json.dumps([str(root), size]))

    def release(self) -> None:
        if self.is_intact():
            with suppress(OSError):
                disk.remove(self.run)
        self._lock.release()
        with suppress(OSError):
            _prune(self.path.parent)

    def discard_if_idle(self) -> None:
        if self.try_lock():
            try:
                self._note.unlink(missing_ok=True)
                disk.remove(self.path)
                with suppress(OSError):  # filelock does not count a lock on a file that was removed.
                    self.path.with_suffix(_LOCK).unlink()
            finally:
                self._lock.release()


def take_slot(root: Path, for_checks_in: Path | None = None) -> Slot:
    """The idle folder that this project used last, or else a new one. Checks and agents never share one."""
    home, name = for_checks_in or copies_folder(), (_FOR_CHECKS if for_checks_in else "") + project_key(root)
    fresh = (home / f"{name}-{number}" for number in itertools.count())
    with disk.explained("make a copy in", str(home)):
        home.mkdir(exist_ok=True)
        slot = next(slot for slot in map(Slot, itertools.chain(_used(home, name), fresh)) if slot.try_lock())
        try:
            slot.begin()
        except BaseException:
            slot.release()
            raise
    return slot


def take_used_slot(root: Path) -> Slot | None:
    """The folder that this project used last, if it is idle."""
    for slot in map(Slot, used_folders(root)[:1]):
        if slot.try_lock():
            return slot
    return None


def has_idle_folder(root: Path) -> bool:
    """Whether a new copy of this project would get a warm folder, and not have to start from nothing."""
    return any(Slot(folder).is_idle() for folder in used_folders(Path(root).resolve()))


def has_any_folder(root: Path) -> bool:
    """Whether the project has a warm folder, even one that is still being filled."""
    return any(copies_folder().glob(f"{project_key(root)}-*/"))


def used_folders(root: Path | None = None) -> list[Path]:
    """The warm folders of that project's agents or, without a project, all. The one used last is first."""
    return _used(copies_folder(), project_key(root) if root else "")


def _used(home: Path, name: str = "") -> list[Path]:
    notes = home.glob(f"{name}*/note.json")
    times = {note.parent: status.st_mtime_ns for note in notes if (status := disk.status_of(note))}
    return sorted(times, key=times.__getitem__, reverse=True)


def _prune(home: Path) -> None:
    """Discard idle folders beyond the limits.

    The project that was used last keeps a folder of each use whatever its size, or it would be copied each time.
    """
    kept, per_use, total, latest = set[Path](), Counter[tuple[str, bool]](), 0, None
    for folder in _used(home):
        with suppress(OSError, ValueError):
            root, size = json.loads((folder / "note.json").read_text())
            use = (root, folder.name.startswith(_FOR_CHECKS))
            most = _CHECKS_PER_PROJECT if use[1] else limits.COPIES_PER_PROJECT
            has_room = per_use[use] < most and total + size <= limits.COPIES_BYTES
            if (has_room or (latest in (None, root) and not per_use[use])) and Path(root).is_dir():
                kept.add(folder)
                per_use[use] += 1
                total, latest = total + size, latest or root
    for folder in home.iterdir():
        if folder.suffix != _LOCK and folder not in (*kept, histories_folder(), installations_folder()):
            Slot(folder).discard_if_idle()
