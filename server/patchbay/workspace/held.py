"""A warm folder while one copy holds it: for one run, or for all the runs of a living agent."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.borrowing import Borrowed
from patchbay.workspace.exclusions import LITTER, Exclusions
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import lines_of, literal
from patchbay.workspace.pool import take_slot, take_used_slot
from patchbay.workspace.repository import git_folders

# A run waits for `update_idle_folder`, which is far quicker than making a second folder beside it.
_warming: defaultdict[Path, threading.Lock] = defaultdict(threading.Lock)


class HeldFolder:
    def __init__(self, root: Path) -> None:
        with _warming[root]:
            self.slot = take_slot(root)
        self.mirror = Mirror(self.slot.warm, root)
        self.borrowed = Borrowed(self.mirror)
        self.scratch, self.shared = self.slot.run / "scratch", self.slot.run / "shared"

    def update(
        self,
        exclusions: Exclusions,
        replacements: Mapping[str, FileState | None],
        hold_back: Sequence[str],
        report: Callable[[str], None],
        mounts_dependencies: bool,
    ) -> None:
        """Make it the project as it is now, with a repository of its own and the project's dependencies."""
        root = exclusions.root
        self.mirror.update(exclusions, replacements, hold_back, report)
        self.slot.note(root, self.mirror.size)
        for folder in (self.scratch, self.shared):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.borrowed.renew(exclusions, mounts_dependencies)
        own_patterns = [line for git in git_folders(root)[-1:] for line in lines_of(git / "info/exclude")]
        self.mirror.start.make_repository([*own_patterns, *LITTER, *map(literal, self.borrowed.paths)])

    def release(self) -> None:
        if self.slot.is_intact():
            with suppress(OSError):  # The next run tidies whatever is left.
                self.mirror.close()
        self.slot.release()


def update_idle_folder(exclusions: Exclusions) -> None:
    root = exclusions.root
    with _warming[root]:
        if slot := take_used_slot(root):
            try:
                with disk.explained("copy the project to", str(slot.path)):
                    slot.begin()
                    mirror = Mirror(slot.warm, root)
                    mirror.update(exclusions, {})
                    slot.note(root, mirror.size)
            finally:
                slot.release()
