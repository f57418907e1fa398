"""The real project as a warm folder last saw it, and what may have changed in it since."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from patchbay import limits
from patchbay.git.command import GitError
from patchbay.process.background import thread_pool
from patchbay.process.platform.files import is_real_folder
from patchbay.records import LINK, FileState
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.disk import leads_outside
from patchbay.workspace.exclusions import EXCLUDE_FILE, Exclusions, candidates
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.repository import global_ignore_file, info_exclude_files, reader, stamps_of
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


def _listing_of(exclusions: Exclusions) -> tuple[Collection[str], bytes]:
    """The names in the project, and their digest."""
    listed = candidates(exclusions)
    return listed, hashlib.sha1(os.fsencode("\0".join(listed))).digest()


@dataclass(frozen=True)
class Findings:
    touched: set[str]
    listing: tuple[Collection[str], bytes] | None  # None if the names are as they were, but for the `new` ones.
    new: set[str] = field(default_factory=set)


class Source:
    def __init__(self, exclusions: Exclusions, stamps: Stamps, saved: dict[str, Any]) -> None:
        self.exclusions, self.stamps, self._notices = exclusions, stamps, stamps.notices
        self.root = exclusions.root
        self.last_listing = LastListing(**saved)
        self.noticed: set[str] | None = None  # What the last update heard of. None if it had to scan.
        self._rules: object = None
        self._index_stamps: object = None
        self._tracked_digest = b""

    def find_changes(self, copied_folders: Container[str], whole: bool) -> Findings:
        """What has changed since the last update. Notices start before the scan, so that nothing falls between."""
        rules, tracks_others = self._rules_outside_the_tree(), self._tracks_other_files()
        noticed = self._notices.take()
        if noticed is None or rules != self._rules or self._upsets_listing(noticed):
            noticed = None
            self._notices.start_afresh()
            self._watch_below("", copied_folders)
        self.noticed, self._rules = noticed, rules
        findings = self._look(noticed, is_listing_due=whole or tracks_others)
        # A mapping's later writes leave the stamp as it was, but closing it gives a notice.
        findings.touched.update(self.stamps.known.keys() & (noticed or ()))
        return findings

    def scope(self, findings: Findings, changed: set[str], whole: bool) -> Scope:
        """While git lists the same names, only the `changed` files and the irregular entries are in scope."""
        last = self.last_listing
        if findings.listing and (whole or findings.listing[1] != last.digest):
            listed, last.digest = findings.listing
            last.rule_files = sorted(path for path in listed if path.endswith(EXCLUDE_FILE))
            return Scope(set(listed), set(self.stamps.known))
        if findings.new and not findings.listing:
            last.digest = b""
        copied = (self.stamps.known.keys() & (changed | last.to_compare_again)) | last.unlisted
        return Scope((copied - last.unlisted) | last.uncopied.keys() | findings.new, copied)

    def note_update(self, scope: Scope, wanted: set[str]) -> None:
        last = self.last_listing
        last.uncopied = {path: self.stamp(path) for path in scope.listed if path not in self.stamps.known}
        last.unlisted = self.stamps.known.keys() & (wanted - scope.listed)

    def changed(self) -> set[str]:
        """The files that were written, made or removed since the update."""
        last, noticed = self.last_listing, self._notices.paths()
        findings = self._look(None if noticed is None or self._upsets_listing(noticed) else noticed, False)
        changed = findings.touched | {path for path, was in last.uncopied.items() if self.stamp(path) != was}
        listed = findings.listing[0] if findings.listing and findings.listing[1] != last.digest else findings.new
        return changed | set(listed).difference(self.stamps.known, last.uncopied)

    def reason_to_leave_out(self, path: str, replacement: FileState | None) -> str | None:
        status = self.status(path)
        if (replacement and replacement.mode != LINK) or status is None:
            return None
        if disk.mode_of(status) == LINK:
            return "a link that is absolute or leads outside the project" if leads_outside(self.root, path) else None
        if status.st_size > limits.UNTRACKED_FILE_BYTES and not self.exclusions.is_tracked(path):
            return f"untracked and larger than {limits.UNTRACKED_FILE_BYTES // limits.MIB} MiB"
        return None if os.access(f"{self.root}/{path}", os.R_OK) else "not readable"

    def status(self, path: str) -> os.stat_result | None:
        return disk.status_of(f"{self.root}/{path}")

    def stamp(self, path: str) -> int:
        return stamp_of(self.status(path))

    def _look(self, noticed: set[str] | None, is_listing_due: bool) -> Findings:
        if noticed is None or is_listing_due:
            with thread_pool(1) as thread:
                listing = thread.submit(_listing_of, self.exclusions)
                return Findings(
                    self.stamps.touched(noticed), listing.result(), set(filter(self._is_new, noticed or ()))
                )
        touched = self.stamps.touched(noticed)
        if self._upsets_listing(touched - noticed):
            self._notices.lose()
            return Findings(touched, _listing_of(self.exclusions))
        return Findings(touched, None, set(filter(self._is_new, noticed)))

    def _is_new(self, path: str) -> bool:
        """Whether git would now list it, and did not."""
        last = self.last_listing
        if path in last.uncopied or (path in self.stamps.known and path not in last.unlisted):
            return False
        if disk.mode_of(self.status(path)) is None or self.exclusions.ignores(path):
            return False
        return not self.exclusions.is_in_submodule(path)

    def _upsets_listing(self, paths: Iterable[str]) -> bool:
        """Whether a change at one of the paths may have brought files into the project, or taken some out."""
        return any(
            path.rpartition("/")[2] in (".gitignore", EXCLUDE_FILE, ".git")
            or (disk.is_folder(self.status(path)) and (self._notices.is_watched(path) or self._is_listed(path)))
            for path in paths
        )

    def _is_listed(self, folder: str) -> bool:
        return not (self.exclusions.ignores(folder, True) or self.exclusions.forbids(folder, True))

    def _watch_below(self, folder: str, copied_folders: Container[str]) -> None:
        """An ignored folder is watched only if git tracks something in it."""
        if not self._notices.are_wanted:
            return
        self._notices.watch(folder)
        inner = []
        with suppress(OSError), os.scandir(f"{self.root}/{folder}") as entries:
            inner = [disk.join(folder, entry.name) for entry in entries if is_real_folder(entry)]
        for path in inner:
            if path in copied_folders or (self._is_listed(path) and os.access(f"{self.root}/{path}", os.R_OK)):
                self._watch_below(path, copied_folders)

    def _rules_outside_the_tree(self) -> object:
        if not self._notices.are_wanted:
            return None
        files = [global_ignore_file(self.root), *info_exclude_files(self.root)]
        return self.exclusions.patterns, self.exclusions.lifted, [lines_of(file) for file in files]

    def _tracks_other_files(self) -> bool:
        """Whether the tracked names have changed since the last call.

        The stamp of the index does not tell: editors have git rewrite it after each save, with the same names.
        """
        stamps = stamps_of(git / "index" for git in git_folders(self.root)[:1])
        if not self._notices.are_wanted or stamps == self._index_stamps:
            return False
        before, self._index_stamps, self._tracked_digest = self._tracked_digest, stamps, b""
        with suppress(GitError):
            tracked = reader(self.root).run("-c", "core.fsmonitor=", "ls-files", "-z")
            self._tracked_digest = hashlib.sha1(tracked).digest()
        return not before or before != self._tracked_digest
