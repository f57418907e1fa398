"""Bringing a warm folder to the project's present state, by copying only what differs.

    project            folder before         folder after
    a.py               a.py                  a.py             not read: the stamps of both are as they were
    b.py  (saved)      b.py                  b.py  (saved)    copied
    c.py               c.py  (an agent's)    c.py             copied
    d.py  (unsaved)    d.py                  d.py  (unsaved)  written from `replacements`
    .env               old.py, agent.log                      excluded; deleted in the project; left by an agent

The steps: find what was touched on either side, choose the files that belong, copy those that differ, and save the
new stamps in a manifest. Without a manifest, the folder is made afresh.
"""

from __future__ import annotations

import filecmp
import marshal
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import GitError, git_program
from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import SECRETS, Exclusions
from patchbay.workspace.listing import files_among
from patchbay.workspace.patterns import Patterns, Rules, lines_of
from patchbay.workspace.source import Scope, Source, listing_of
from patchbay.workspace.stamps import Stamps, await_tick, is_fresh, stamp_of
from patchbay.workspace.start import open_start
from patchbay.workspace.tree import Tree

HELD_BACK = "held back"

_FORMAT = 4
_BLOCK_BYTES = 4096
_SPARE_BYTES = 128 * limits.MIB  # Of old versions, beyond the project's own size, before the folder is made afresh.
_FILES_IN_A_STEP = 500

_Replacements = Mapping[str, FileState | None]


def _ignore(_: str) -> None:
    pass


class Mirror:
    """Of use after `update`."""

    def __init__(self, home: Path, root: Path) -> None:
        self._home, self._root = home, root
        self._manifest = home / "manifest"
        self._format = (_FORMAT, git_program() is None)
        self.store = home / "start"
        self.left_out: dict[str, str] = {}  # With the reason.
        self.edition = object()  # Another one each time the folder is made afresh.
        self._reserved: set[str] = set()

    @property
    def size(self) -> int:
        """About the most that is on disk: each file that was ever written, in the folder and in its record."""
        return 2 * self._written

    def update(
        self,
        exclusions: Exclusions,
        replacements: _Replacements,
        hold_back: Sequence[str] | None = None,
        report: Callable[[str], None] = _ignore,
    ) -> None:
        """Make the folder the project, but for the `replacements`. By default `hold_back` stays as it was.

        `report` is told of the progress of a long update, and may raise to stop it.
        """
        self._exclusions, self._report = exclusions, report
        try:
            self._update(replacements, hold_back)
        except (OSError, GitError, _Outdated):
            self.invalidate()
            self._update(replacements, hold_back)

    def close(self) -> None:
        """Leave the folder for another copy."""
        if self._manifest.exists() and hasattr(self, "tree"):
            self.tree.remove_strays()

    def invalidate(self) -> None:
        """Have the folder made afresh next time, unless the update that is under way comes to its end."""
        self._manifest.unlink(missing_ok=True)

    def _load(self) -> None:
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            saved = dict(marshal.loads(self._manifest.read_bytes()))
        if saved.get("format") != self._format:
            saved = {}
            disk.remove(self._home)
            self.edition, self._reserved = object(), set()
        folder = self._home / "files" / (self._root.name or "root")
        self._home.mkdir(parents=True, exist_ok=True)
        self.start = open_start(self.store, folder)
        originals = Stamps(self._root, self._home / "project.stamps", self.start.git, saved.get("originals"))
        self.source = Source(self._exclusions, originals, saved.get("last_listing", {}))
        copies = Stamps(folder, self._home / "folder.stamps", self.start.git, saved.get("copies"))
        self.tree = Tree(folder, copies, saved.get("folders", {}), self._reserved)
        self._rules: Sequence[object] = saved.get("rules", [])
        self.hold_back: list[str] = saved.get("hold_back", [])
        self._written: int = saved.get("written", 0)
        self._written_at_first: int | None = saved.get("written_at_first")

    def _save(self) -> None:
        for stamps in (self.source.stamps, self.tree.files):
            if stamps.needs_index:
                self.invalidate()
                stamps.write_index()
        saved = {
            "format": self._format,
            "originals": self.source.stamps.saved(),
            "last_listing": vars(self.source.last_listing),
            "copies": self.tree.files.saved(),
            "folders": self.tree.folders,
            "rules": self._rules,
            "hold_back": self.hold_back,
            "written": self._written,
            "written_at_first": self._written if self._written_at_first is None else self._written_at_first,
        }
        disk.write_state(self._home, self._manifest.name, FileState(marshal.dumps(saved)))
        await_tick(self._home / "clock")

    def _update(self, replacements: _Replacements, hold_back: Sequence[str] | None) -> None:
        listed, digest, changed = self._find_changes()
        selection_before = self._selection()
        hold_back = self.hold_back if hold_back is None else list(hold_back)
        scope = self.source.scope(listed, digest, changed | replacements.keys(), whole=hold_back != self.hold_back)
        self._check_exclusions()
        self._forget_stamps(changed)

        wanted, to_compare = self._choose_files(scope, replacements, hold_back)
        unwanted = scope.copied - wanted
        if unwanted or to_compare or self._selection() != selection_before:
            self.invalidate()  # If we are killed from here on, the manifest would be untrue.
            self._copy_files(sorted(to_compare), replacements, unwanted)

        self.source.note_update(scope, wanted)
        folders_changed = self.tree.stamp_folders()
        needs_index = self.source.stamps.needs_index or self.tree.files.needs_index
        if folders_changed or needs_index or not self._manifest.exists():
            self._save()

    def _find_changes(self) -> tuple[Collection[str], bytes, set[str]]:
        """The project's names, their digest, and the files that were touched in the project or in the folder."""
        with ThreadPoolExecutor(2) as threads:
            listing = threads.submit(listing_of, self._exclusions)  # First, as it takes longest.
            self._load()
            if self._written > 2 * (self._written_at_first or 0) + _SPARE_BYTES:
                raise _Outdated
            touched_in_project = threads.submit(self.source.stamps.touched)
            removed_from_folder = self.tree.tidy()
        return *listing.result(), touched_in_project.result() | removed_from_folder

    def _selection(self) -> object:
        """All that decides which files belong in the folder."""
        return self.source.last_listing.digest, self._rules, self.hold_back

    def _check_exclusions(self) -> None:
        files = ((path, lines_of(self._root / path)) for path in self.source.last_listing.rule_files)
        rules = [SECRETS, self._exclusions.patterns, *files]
        # The record would still hold a file that has become excluded.
        if rules != self._rules and any(map(self._exclusions.forbids, self.tree.files.known)):
            raise _Outdated
        self._rules = rules

    def _forget_stamps(self, changed: set[str]) -> None:
        """Afterwards, a file that still has a stamp is known to equal its copy."""
        self.source.stamps.forget(changed | self.source.last_listing.to_compare_again)
        self.source.last_listing.to_compare_again = set()

    def _choose_files(
        self, scope: Scope, replacements: _Replacements, hold_back: list[str]
    ) -> tuple[set[str], set[str]]:
        """The files in scope that belong in the folder, and those of them that may differ from their copies."""
        up_to_date = self.source.stamps.known
        wanted = files_among(self._exclusions, scope.listed, up_to_date).union(replacements)
        wanted -= {path for path, state in replacements.items() if state is None}
        to_compare = {path for path in wanted if path in replacements or path not in up_to_date}
        if links := self.tree.folders.keys() & to_compare:  # Through a link that took a folder's place, git sees both.
            wanted -= {path for path in wanted if not links.isdisjoint(disk.parents_of(path))}

        reasons = ((path, self.source.reason_to_leave_out(path, replacements.get(path))) for path in to_compare)
        self.left_out = {path: reason for path, reason in reasons if reason}
        held_back = Rules(self._root, [Patterns(hold_back)])
        not_yet_matched = to_compare if hold_back == self.hold_back else wanted
        self.left_out |= dict.fromkeys(filter(held_back.hides, not_yet_matched), HELD_BACK)
        self.hold_back = hold_back
        wanted.difference_update(self.left_out)
        return wanted, to_compare & wanted

    def _copy_files(self, paths: list[str], replacements: _Replacements, unwanted: set[str]) -> None:
        self._drop(unwanted)
        written, vanished = [], set()
        for done, path in enumerate(paths):
            self._step("Copying the project", done, len(paths))
            replacement = replacements.get(path)
            status = self.source.status(path)  # Before the file is read, so that no later write goes unseen.
            try:
                if self._copy_file(path, status, replacement):
                    written.append(path)
            except (OSError, PatchbayError):
                is_still_there = disk.mode_of(status) and stamp_of(status) == self.source.stamp(path)
                if replacement or is_still_there:
                    raise
                vanished.add(path)  # The user removed it just now.
            self.source.stamps.record(path, status)
            if replacement or status is None or is_fresh(status):
                self.source.last_listing.to_compare_again.add(path)
        self._drop(vanished)
        if written or unwanted or vanished or self._written_at_first is None:
            self.start.record(
                written, unwanted | vanished, lambda done: self._step("Recording the copy", done, len(written))
            )

    def _copy_file(self, path: str, status: os.stat_result | None, state: FileState | None) -> bool:
        """Whether it had to be written."""
        is_there, mode = path in self.tree.files.known, disk.mode_of(status)
        if state is None and mode == LINK:
            state = disk.read_state(self._root, path)
        if state:
            if is_there and disk.read_state(self.tree.root, path, any_size=True) == state:
                return False
            self._written += _BLOCK_BYTES + self.tree.put(path, state)
        elif mode is None:
            raise FileNotFoundError(path)
        elif is_there and _have_same_content(self._root / path, self.tree.root / path):
            return False
        else:
            with open(f"{self._root}/{path}", "rb") as stream:
                self._written += _BLOCK_BYTES + self.tree.put_stream(path, stream, mode)
        return True

    def _drop(self, paths: set[str]) -> None:
        self.tree.drop(self.tree.files.known.keys() & paths)
        self.source.stamps.forget(paths)

    def _step(self, what: str, done: int, total: int) -> None:
        if total >= _FILES_IN_A_STEP and done % _FILES_IN_A_STEP == 0:
            self._report(f"{what}: {done:,} of {total:,} files")


class _Outdated(Exception):
    """The folder has to be made afresh."""


def _have_same_content(one: Path, other: Path) -> bool:
    if disk.mode_of(disk.status_of(one)) != disk.mode_of(disk.status_of(other)):
        return False
    filecmp.clear_cache()  # It trusts sizes and modification times.
    return filecmp.cmp(one, other, shallow=False)
