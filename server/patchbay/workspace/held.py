"""A warm folder while one copy holds it: for one run, or for all the runs of a living agent."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from patchbay import limits
from patchbay.git.command import GitError
from patchbay.process.background import after_delay
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import JUNK, Exclusions, candidates
from patchbay.workspace.history.copy_repository import CopiedProject
from patchbay.workspace.ignored.ignored_files import IgnoredFiles
from patchbay.workspace.ignored.scratch import ScratchFiles
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import lines_of, literal
from patchbay.workspace.pool import Slot, has_any_folder, take_slot, take_used_slot
from patchbay.workspace.repository import info_exclude_files, is_repository
from patchbay.workspace.stamps import SETTLED_SECONDS

# Longer than a file takes to settle, so that the audit can also index the stamps of the last run.
AUDIT_SECONDS = SETTLED_SECONDS + 0.5
# A run waits for a folder that is being warmed, which is far quicker than making a second one beside it.
_warming: defaultdict[Path, threading.RLock] = defaultdict(threading.RLock)
_FEWEST_TO_COPY_EARLY = 2000  # Files. Fewer are copied in about a second, when they are needed.
LEVELS = 2  # Of folders above the project that a check's folder imitates.


class HeldFolder:
    def __init__(self, root: Path, for_checks_in: Path | None = None) -> None:
        with nullcontext() if for_checks_in else _warming[root]:
            self.slot = take_slot(root, for_checks_in)
        self._is_for_checks = for_checks_in is not None
        self.mirror = Mirror(self.slot.warm, root, LEVELS) if for_checks_in else _mirror_in(self.slot, root)
        self.ignored_files, self.scratch_files = IgnoredFiles(self.mirror), ScratchFiles(self.slot)
        self.scratch, self.shared = self.slot.run / "scratch", self.slot.run / "shared"
        self.note_on_git = ""
        self.has_downloads = False  # Whether a confined program was given the network.
        self.has_way_out = False  # Whether a program in it could have had another, outside, write to the project.
        self._audit: Callable[[], None] | None = None  # Calls off the one that is waiting.

    def update(
        self,
        exclusions: Exclusions,
        replacements: Mapping[str, FileState | None],
        hold_back: Sequence[str],
        report: Callable[[str], None],
        history: str,
    ) -> None:
        """Make it the project as it is now, with a repository of its own."""
        self.wake()
        root = exclusions.root
        self.scratch_files.put_away()
        self.mirror.update(exclusions, replacements, hold_back, report)
        self.slot.note(root, self.mirror.size + self.ignored_files.size)
        for folder in (self.scratch, self.shared):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.ignored_files.note_update()
        rule_files, left_out = self.mirror.source.last_listing.rule_files, self.mirror.left_out
        self.make_repository(root, CopiedProject(exclusions, rule_files, history, replacements, left_out, report))

    def make_repository(self, root: Path, like: CopiedProject | None) -> None:
        own_patterns = [line for file in info_exclude_files(root) for line in lines_of(file)]
        ignored = [*own_patterns, *JUNK, *map(literal, self.ignored_files.programs)]
        self.note_on_git = self.mirror.start.make_repository(ignored, like)
        self.mirror.settle()

    def rest(self, lock: AbstractContextManager[object]) -> None:
        """Wait for the next run. Unless it comes soon, check under its owner's `lock` that no change went unnoticed."""

        def audit() -> None:
            with lock:
                if self._audit is call_off and self.slot.is_intact():
                    try:
                        self.mirror.audit()
                    except (OSError, GitError):
                        self.mirror.invalidate()

        self.wake()
        self._audit = call_off = after_delay(AUDIT_SECONDS, audit)

    def release(self) -> None:
        self.wake()
        with suppress(OSError):  # The next run tidies whatever is left.
            try:
                if self.slot.is_intact():
                    self.scratch_files.put_away()
                if self.slot.is_intact() and self.ignored_files.put_away():
                    self.slot.note(self.mirror.source.root, self.mirror.size + self.ignored_files.size)
            finally:
                if self._is_for_checks or not self.slot.is_intact():
                    self.mirror.close(tidy=self.slot.is_intact())
                elif _put_down(self.slot, self.mirror):
                    _update_soon(self.mirror.source.exclusions)
        self.slot.release()

    def wake(self) -> None:
        """Call off the audit that `rest` has planned."""
        if self._audit:
            self._audit()
        self._audit = None


# --- Between holders. The mirror that was put down last goes on following notices, which saves the next run its scans.

_loaded: dict[Path, Mirror] = {}  # By its slot.
_planned_updates: dict[Path, Callable[[], None]] = {}  # The way to call off each project's.


def _mirror_in(slot: Slot, root: Path) -> Mirror:
    return _loaded.pop(slot.path, None) or Mirror(slot.warm, root)


def _put_down(slot: Slot, mirror: Mirror) -> bool:
    """Returns whether it stays loaded."""
    stays = False
    try:
        stays = mirror.stay_loaded()
    finally:
        if not stays:
            mirror.close(tidy=True)
    if stays:
        for earlier in filter(None, [_loaded.pop(path, None) for path in list(_loaded)]):
            earlier.close(tidy=False)
        _loaded[slot.path] = mirror
    return stays


def _update_soon(last: Exclusions) -> None:
    """Once no run has come for a while. That starts the notices, and looks for changes that gave none."""
    if call_off := _planned_updates.pop(last.root, None):
        call_off()
    _planned_updates[last.root] = after_delay(
        AUDIT_SECONDS, lambda: update_idle_folder(Exclusions(last.root, last.patterns, last.lifted))
    )


def update_idle_folder(exclusions: Exclusions) -> None:
    root = exclusions.root
    with _warming[root]:
        if slot := take_used_slot(root):
            try:
                with disk.explained("copy the project to", str(slot.path)):
                    slot.begin()
                    ScratchFiles(slot).put_away()
                    mirror = _mirror_in(slot, root)
                    mirror.update(exclusions, {})
                    slot.note(root, mirror.size + IgnoredFiles(mirror).size)
                    mirror.settle()
                    mirror.audit()
                    _put_down(slot, mirror)
            finally:
                slot.release()


def make_first_folder(exclusions: Exclusions, hold_back: Sequence[str], history: str) -> None:
    """Copy a large project ahead of its first run. The user may only be reading it, so a huge one is left alone."""
    root = exclusions.root
    if not is_repository(root) or len(listed := candidates(exclusions)) < _FEWEST_TO_COPY_EARLY:
        return
    if sum(status.st_size for path in listed if (status := disk.status_of(f"{root}/{path}"))) > limits.EARLY_COPY_BYTES:
        return
    with _warming[root]:
        if has_any_folder(root):  # A run has come first.
            return
        held = HeldFolder(root)
        try:
            with disk.explained("copy the project to", str(held.slot.path)):
                held.update(exclusions, {}, hold_back, lambda _: None, history)
        finally:
            held.release()
