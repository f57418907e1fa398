"""A copy that exists only in memory: each file is pinned when it is first read, and writes are kept beside it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from patchbay.errors import PatchbayError
from patchbay.records import LINK, REGULAR, FileChange, FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.listing import project_files


class Overlay:
    """Paths are plain and allowed: `Copy` has seen to that."""

    def __init__(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self.root = exclusions.root
        self.pinned: dict[str, FileState | None] = {}
        self.written: dict[str, FileState | None] = {}

    def pin_buffer(self, path: str, data: bytes) -> None:
        self.pinned[path] = FileState(data, disk.mode_of(disk.status_of(self.root / path)) or REGULAR)

    def read(self, path: str) -> FileState | None:
        if path not in self.pinned:
            self.pinned[path] = disk.read_state(self.root, path) if disk.is_reachable(self.root, path) else None
        return self.written.get(path, self.pinned[path])

    def peek(self, path: str) -> FileState | None:
        return self.read(path) if path in self.pinned else disk.read_state(self.root, path)

    def write(self, path: str, state: FileState | None) -> None:
        if self.read(path) is None and state is not None:
            if blocker := next(filter(self._is_file, disk.parents_of(path)), None):
                raise PatchbayError(f"Cannot write {path}: {blocker} is a file.")
            if self.is_folder(path) and self.paths(path):
                raise PatchbayError(f"Cannot write {path}: it is a folder.")
        self.written[path] = state

    def link_target(self, path: str) -> str | None:
        if path not in self.pinned and disk.link_target(self.root, path) is None:
            return None
        state = self.read(path)
        return os.fsdecode(state.data) if state and state.mode == LINK else None

    def is_folder(self, path: str) -> bool:
        below = (name for name, state in self.written.items() if state and name.startswith(f"{path}/"))
        return disk.is_folder(disk.status_of(self.root / path)) or any(below)

    def paths(self, under: str) -> set[str]:
        known = {path: state for path, state in (self.pinned | self.written).items() if disk.is_below(path, under)}
        files = project_files(self._exclusions, under) | known.keys()
        return files - {path for path, state in known.items() if state is None}

    def changes(self) -> Iterator[FileChange]:
        return (FileChange(path, self.pinned[path], state) for path, state in self.written.items())

    def _is_file(self, path: str) -> bool:
        if path in self.pinned:
            return self.read(path) is not None
        return disk.is_reachable(self.root, path) and disk.mode_of(disk.status_of(self.root / path)) is not None
