"""The real project as a warm folder last saw it, and what may have changed in it since."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from patchbay import limits
from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import EXCLUDE_FILE, Exclusions
from patchbay.workspace.listing import candidates
from patchbay.workspace.paths import leads_outside
from patchbay.workspace.stamps import Stamps, stamp_of


@dataclass
class Sighting:
    """With the stamps of the copied files, this tells what git listed without keeping the list."""

    digest: bytes = b""
    uncopied: dict[str, int] = field(default_factory=dict)  # Listed, with their stamps: excluded, missing, nested.
    unlisted: set[str] = field(default_factory=set)  # Copied: unsaved new files, and those of submodules.
    doubtful: set[str] = field(default_factory=set)  # Their copies may differ although their stamps do not.
    rule_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Scope:
    """The part of the project that an update has to consider."""

    listed: set[str]
    copied: set[str]


def listing_of(exclusions: Exclusions) -> tuple[Collection[str], bytes]:
    """The names in the project, and their digest."""
    listed = candidates(exclusions)
    return listed, hashlib.sha1(os.fsencode("\0".join(listed))).digest()


class Source:
    def __init__(self, exclusions: Exclusions, stamps: Stamps, saved: dict[str, Any]) -> None:
        self._exclusions, self.stamps = exclusions, stamps
        self.root = exclusions.root
        self.last = Sighting(**saved)

    def scope(self, listed: Collection[str], digest: bytes, suspects: set[str], whole: bool) -> Scope:
        """While git lists the same names, only `suspects` and the irregular entries need a thought."""
        last = self.last
        if whole or digest != last.digest:
            last.digest = digest
            last.rule_files = sorted(path for path in listed if path.endswith(EXCLUDE_FILE))
            return Scope(set(listed), set(self.stamps.known))
        copied = (self.stamps.known.keys() & (suspects | last.doubtful)) | last.unlisted
        return Scope((copied - last.unlisted) | last.uncopied.keys(), copied)

    def settle(self, scope: Scope, wanted: set[str]) -> None:
        """Note what came of the update."""
        self.last.uncopied = {path: self.stamp(path) for path in scope.listed if path not in self.stamps.known}
        self.last.unlisted = self.stamps.known.keys() & (wanted - scope.listed)

    def changed(self) -> set[str]:
        """The files that were written, made or removed since the update."""
        listed, digest = listing_of(self._exclusions)
        changed = self.stamps.touched() | {path for path, was in self.last.uncopied.items() if self.stamp(path) != was}
        if digest != self.last.digest:
            changed |= set(listed).difference(self.stamps.known, self.last.uncopied)
        return changed

    def objection(self, path: str, laid: FileState | None) -> str | None:
        """Why the file cannot be in a copy."""
        status = self.status(path)
        if (laid and laid.mode != LINK) or status is None:
            return None
        if disk.mode_of(status) == LINK:
            return "a link that is absolute or leads outside the project" if leads_outside(self.root, path) else None
        if status.st_size > limits.UNTRACKED_FILE_BYTES and not self._exclusions.is_tracked(path):
            return f"untracked and larger than {limits.UNTRACKED_FILE_BYTES // limits.MIB} MiB"
        return None if os.access(f"{self.root}/{path}", os.R_OK) else "not readable"

    def status(self, path: str) -> os.stat_result | None:
        return disk.status_of(f"{self.root}/{path}")

    def stamp(self, path: str) -> int:
        return stamp_of(self.status(path))
