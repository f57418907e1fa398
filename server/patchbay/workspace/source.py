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
class LastListing:
    """With the stamps of the copied files, this tells what git listed without keeping the list."""

    digest: bytes = b""
    uncopied: dict[str, int] = field(default_factory=dict)  # Listed, with their stamps: excluded, missing, nested.
    unlisted: set[str] = field(default_factory=set)  # Copied: unsaved new files, and those of submodules.
    to_compare_again: set[str] = field(default_factory=set)  # Their copies may differ although their stamps do not.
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
        self.last_listing = LastListing(**saved)

    def scope(self, listed: Collection[str], digest: bytes, changed: set[str], whole: bool) -> Scope:
        """While git lists the same names, only the `changed` files and the irregular entries are in scope."""
        last = self.last_listing
        if whole or digest != last.digest:
            last.digest = digest
            last.rule_files = sorted(path for path in listed if path.endswith(EXCLUDE_FILE))
            return Scope(set(listed), set(self.stamps.known))
        copied = (self.stamps.known.keys() & (changed | last.to_compare_again)) | last.unlisted
        return Scope((copied - last.unlisted) | last.uncopied.keys(), copied)

    def note_update(self, scope: Scope, wanted: set[str]) -> None:
        last = self.last_listing
        last.uncopied = {path: self.stamp(path) for path in scope.listed if path not in self.stamps.known}
        last.unlisted = self.stamps.known.keys() & (wanted - scope.listed)

    def changed(self) -> set[str]:
        """The files that were written, made or removed since the update."""
        last, (listed, digest) = self.last_listing, listing_of(self._exclusions)
        changed = self.stamps.touched() | {path for path, was in last.uncopied.items() if self.stamp(path) != was}
        if digest != last.digest:
            changed |= set(listed).difference(self.stamps.known, last.uncopied)
        return changed

    def reason_to_leave_out(self, path: str, replacement: FileState | None) -> str | None:
        status = self.status(path)
        if (replacement and replacement.mode != LINK) or status is None:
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
