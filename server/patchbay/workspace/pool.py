"""The warm folders on this machine: lent to one copy at a time, across processes, and pruned to a bounded size."""

from __future__ import annotations

import itertools
import json
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from patchbay import limits
from patchbay.settings.folders import cache_folder, project_key
from patchbay.workspace import disk

_LOCK = ".lock"
# After a server was killed, its agent's supervisor needs this long at most to end the agent.
DYING_SECONDS = 1.5


def copies_folder() -> Path:
    return cache_folder().resolve() / "copies"


def histories_folder() -> Path:
    """Among the copies, which sandboxes hide."""
    return copies_folder() / "histories"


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
            _prune()

    def discard_if_idle(self) -> None:
        if self.try_lock():
            try:
                self._note.unlink(missing_ok=True)
                disk.remove(self.path)
                with suppress(OSError):  # filelock does not count a lock on a file that was removed.
                    self.path.with_suffix(_LOCK).unlink()
            finally:
                self._lock.release()


def take_slot(root: Path) -> Slot:
    """The idle folder that this project used last, or else a new one."""
    fresh = (copies_folder() / f"{project_key(root)}-{number}" for number in itertools.count())
    with disk.explained("make a copy in", str(copies_folder())):
        copies_folder().mkdir(exist_ok=True)
        slot = next(slot for slot in map(Slot, itertools.chain(used_folders(root), fresh)) if slot.try_lock())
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
    """Also one that is still being filled."""
    return any(copies_folder().glob(f"{project_key(root)}-*/"))


def used_folders(root: Path | None = None) -> list[Path]:
    """Those that have held a copy, the one used last first."""
    notes = copies_folder().glob(f"{project_key(root) if root else ''}*/note.json")
    times = {note.parent: status.st_mtime_ns for note in notes if (status := disk.status_of(note))}
    return sorted(times, key=times.__getitem__, reverse=True)


def _prune() -> None:
    """The folder that was used last stays whatever its size: its project would otherwise be copied for each run."""
    kept, per_project, total = set[Path](), Counter[str](), 0
    for folder in used_folders():
        with suppress(OSError, ValueError):
            root, size = json.loads((folder / "note.json").read_text())
            has_room = per_project[root] < limits.COPIES_PER_PROJECT and total + size <= limits.COPIES_BYTES
            if (has_room or not kept) and Path(root).is_dir():
                kept.add(folder)
                per_project[root] += 1
                total += size
    for folder in copies_folder().iterdir():
        if folder.suffix != _LOCK and folder not in kept and folder != histories_folder():
            Slot(folder).discard_if_idle()
