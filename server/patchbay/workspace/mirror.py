"""Bringing a warm folder to the project's present state, by copying only what differs."""

from __future__ import annotations

import filecmp
import marshal
import os
from collections.abc import Callable, Mapping, Sequence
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

_FORMAT = 3
_BLOCK_BYTES = 4096
_SPARE_BYTES = 128 * limits.MIB  # Of old versions, beyond the project's own size, before the folder is made afresh.
_FILES_IN_A_STEP = 500

_Laid = Mapping[str, FileState | None]


class Mirror:
    """Of use after `update`. `report` is told of the progress of a long one, and may raise to stop it."""

    def __init__(self, home: Path, exclusions: Exclusions, report: Callable[[str], None]) -> None:
        self._home, self._exclusions, self._report = home, exclusions, report
        self._root = exclusions.root
        self._manifest = home / "manifest"
        self._format = (_FORMAT, git_program() is None)
        self.store = home / "start"
        self.left_out: dict[str, str] = {}  # With the reason.

    @property
    def size(self) -> int:
        """About the most that is on disk: each file that was ever written, in the folder and in its record."""
        return 2 * self._written

    def update(self, laid: _Laid, hold_back: Sequence[str] | None = None) -> None:
        """Make the folder the project, with `laid` in place of those files. By default `hold_back` stays as it was."""
        try:
            self._update(laid, hold_back)
        except (OSError, GitError, _Outdated):
            self.spoil()
            self._update(laid, hold_back)

    def spoil(self) -> None:
        """Have the folder made afresh next time, unless the update that is under way comes to its end."""
        self._manifest.unlink(missing_ok=True)

    def _load(self) -> None:
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            saved = dict(marshal.loads(self._manifest.read_bytes()))
        if saved.get("format") != self._format:
            saved = {}
            disk.remove(self._home)
        folder = self._home / "files" / (self._root.name or "root")
        self._home.mkdir(parents=True, exist_ok=True)
        self.start = open_start(self.store, folder)
        originals = Stamps(self._root, self._home / "project.stamps", self.start.git, saved.get("originals"))
        self.source = Source(self._exclusions, originals, saved.get("sighting", {}))
        copies = Stamps(folder, self._home / "folder.stamps", self.start.git, saved.get("copies"))
        self.tree = Tree(folder, copies, saved.get("folders", {}))
        self._rules: Sequence[object] = saved.get("rules", [])
        self.hold_back: list[str] = saved.get("hold_back", [])
        self._written: int = saved.get("written", 0)
        self._written_at_first: int | None = saved.get("written_at_first")

    def _save(self) -> None:
        for stamps in (self.source.stamps, self.tree.files):
            if stamps.needs_index:
                self.spoil()
                stamps.write_index()
        saved = {
            "format": self._format,
            "originals": self.source.stamps.saved(),
            "sighting": vars(self.source.last),
            "copies": self.tree.files.saved(),
            "folders": self.tree.folders,
            "rules": self._rules,
            "hold_back": self.hold_back,
            "written": self._written,
            "written_at_first": self._written if self._written_at_first is None else self._written_at_first,
        }
        disk.write_state(self._home, self._manifest.name, FileState(marshal.dumps(saved)))
        await_tick(self._home / "clock")

    def _update(self, laid: _Laid, asked_back: Sequence[str] | None) -> None:
        with ThreadPoolExecutor(2) as threads:
            listing = threads.submit(listing_of, self._exclusions)  # First, as it takes longest.
            self._load()
            if self._written > 2 * (self._written_at_first or 0) + _SPARE_BYTES:
                raise _Outdated
            touching = threads.submit(self.source.stamps.touched)
            missing = self.tree.tidy()
        source, hold_back = self.source, self.hold_back if asked_back is None else list(asked_back)
        stale, terms = touching.result() | missing, self._terms()
        scope = source.scope(*listing.result(), stale | laid.keys(), whole=hold_back != self.hold_back)
        self._check_rules()
        source.stamps.forget(stale | source.last.doubtful)
        source.last.doubtful = set()
        wanted, unsure = self._choose(scope, laid, hold_back)
        gone = scope.copied - wanted
        if gone or unsure or terms != self._terms():
            self.spoil()
            self._copy(sorted(unsure), laid, gone)
        source.settle(scope, wanted)
        needs_index = source.stamps.needs_index or self.tree.files.needs_index
        if self.tree.stamp_folders() or needs_index or not self._manifest.exists():
            self._save()

    def _terms(self) -> object:
        return self.source.last.digest, self._rules, self.hold_back

    def _check_rules(self) -> None:
        files = ((path, lines_of(self._root / path)) for path in self.source.last.rule_files)
        rules = [SECRETS, self._exclusions.patterns, *files]
        # The record would still hold a file that has become excluded.
        if rules != self._rules and any(map(self._exclusions.forbids, self.tree.files.known)):
            raise _Outdated
        self._rules = rules

    def _choose(self, scope: Scope, laid: _Laid, hold_back: list[str]) -> tuple[set[str], set[str]]:
        """The files in scope that belong in the folder, and those of them that have to be looked at."""
        known = self.source.stamps.known
        wanted = files_among(self._exclusions, scope.listed, known).union(laid)
        wanted -= {path for path, state in laid.items() if state is None}
        unsure = {path for path in wanted if path in laid or path not in known}
        if links := self.tree.folders.keys() & unsure:  # Through a link that took a folder's place, git sees both.
            wanted -= {path for path in wanted if not links.isdisjoint(disk.parents_of(path))}
        held = Rules(self._root, [Patterns(hold_back)])
        suspects = unsure if hold_back == self.hold_back else wanted
        self.left_out = {path: reason for path in unsure if (reason := self.source.objection(path, laid.get(path)))}
        self.left_out |= dict.fromkeys(filter(held.hides, suspects), HELD_BACK)
        self.hold_back = hold_back
        wanted.difference_update(self.left_out)
        return wanted, unsure & wanted

    def _copy(self, paths: list[str], laid: _Laid, gone: set[str]) -> None:
        self._drop(gone)
        written, vanished = [], set()
        for done, path in enumerate(paths):
            self._step("Copying the project", done, len(paths))
            status, state = self.source.status(path), laid.get(path)  # First, so that no later write goes unseen.
            try:
                if self._copy_file(path, status, state):
                    written.append(path)
            except (OSError, PatchbayError):
                if state or (disk.mode_of(status) and stamp_of(status) == self.source.stamp(path)):
                    raise
                vanished.add(path)  # The user removed it just now.
            self.source.stamps.record(path, status)
            if state or status is None or is_fresh(status):
                self.source.last.doubtful.add(path)
        self._drop(vanished)
        if written or gone or vanished or self._written_at_first is None:
            self.start.record(
                written, gone | vanished, lambda done: self._step("Recording the copy", done, len(written))
            )

    def _copy_file(self, path: str, status: os.stat_result | None, state: FileState | None) -> bool:
        """Whether it had to be written."""
        is_there, mode = path in self.tree.files.known, disk.mode_of(status)
        if state := state or (disk.read_state(self._root, path) if mode == LINK else None):
            if is_there and disk.read_state(self.tree.root, path, any_size=True) == state:
                return False
            self._written += _BLOCK_BYTES + self.tree.put(path, state)
        elif mode is None:
            raise FileNotFoundError(path)
        elif is_there and _same(self._root / path, self.tree.root / path):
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


def _same(one: Path, other: Path) -> bool:
    if disk.mode_of(disk.status_of(one)) != disk.mode_of(disk.status_of(other)):
        return False
    filecmp.clear_cache()  # It trusts sizes and modification times.
    return filecmp.cmp(one, other, shallow=False)
