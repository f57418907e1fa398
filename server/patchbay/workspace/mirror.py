"""Bringing a warm folder to the project's present state, by copying only what differs.

    project            folder before         folder after
    a.py               a.py                  a.py             not read: the stamps of both are as they were
    b.py  (saved)      b.py                  b.py  (saved)    copied
    c.py               c.py  (an agent's)    c.py             copied
    d.py  (unsaved)    d.py                  d.py  (unsaved)  written from `replacements`
    .env               old.py, agent.log                      excluded; deleted in the project; left by an agent

The steps: find what was touched on either side, choose the files that belong, copy those that differ, and save the
new stamps in a manifest. Without a manifest, the folder is made afresh. An old manifest stays true while only the
contents of files change, as their stamps then differ from it, so it is saved at leisure.
"""

from __future__ import annotations

import marshal
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import GitError, git_program
from patchbay.process.background import thread_pool
from patchbay.process.platform.names import stored_path
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import SECRETS, Exclusions, files_among
from patchbay.workspace.patterns import Patterns, Rules, lines_of
from patchbay.workspace.source import Findings, Scope, Source
from patchbay.workspace.stamps import ALWAYS_SCANNED_FILES, Notices, Stamps, await_tick, is_fresh, stamp_of
from patchbay.workspace.start import FILES_IN_A_PACK, open_start
from patchbay.workspace.tree import Tree

HELD_BACK = "held back"

_FORMAT = 5
_BLOCK_BYTES = 4096
_SPARE_BYTES = 128 * limits.MIB  # Of old versions, beyond the project's own size, before the folder is made afresh.
_FILES_IN_A_STEP = 500

_Replacements = Mapping[str, FileState | None]


def _ignore(_: str) -> None:
    pass


class Mirror:
    """Call `update` first. The last `levels` names in the folder's path are the project's."""

    def __init__(self, home: Path, root: Path, levels: int = 1) -> None:
        self._home, self._root = home, root
        self._folder = home.joinpath("files", *(["root"] * levels + list(root.parts[1:]))[-levels:])
        self._manifest = home / "manifest"
        self._format = (_FORMAT, git_program() is None, levels)
        self.store = home / "start"
        self.left_out: dict[str, str] = {}  # With the reason.
        self.edition = object()  # Another one each time the folder is made afresh.
        self._reserved: set[str] = set()
        self._uncopied: dict[str, list[str]] = {}
        self._wants_notices = self._is_loaded = self._is_saved = False

    @property
    def size(self) -> int:
        """About the most that is on disk: each file that was ever written, in the folder and in its record."""
        return 2 * self._written

    @property
    def file_count(self) -> int:
        return len(self.tree.files.known) if self._is_loaded else 0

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
            try:
                self._update(replacements, hold_back)
            except (OSError, GitError, _Outdated):
                self.invalidate()
                self._update(replacements, hold_back)
        except BaseException:
            self._unload()
            raise

    def use_notices(self) -> None:
        """Follow the system's change notices instead of scanning, from the next update on."""
        if not self._wants_notices:
            self._wants_notices = True
            if self._is_loaded:
                self.source.stamps.notices.are_wanted = self.tree.files.notices.are_wanted = True

    def settle(self) -> int:
        """Return once a write to the folder could no longer leave a stamp as it is, with the disk's time."""
        return await_tick(self._home / "clock")

    def set_time(self, path: str, status: os.stat_result, modified_ns: int) -> None:
        """Set the modification time of a file in the folder that has that status. It does not count as touched."""
        os.utime(self.tree.root / path, ns=(status.st_atime_ns, modified_ns))
        if self.tree.files.known.get(path) == stamp_of(status):
            self.tree.files.record(path, disk.status_of(self.tree.root / path))
            self._is_saved = False

    def audit(self) -> None:
        """Between updates: save the manifest and scan both sides, which an update by notices skips."""
        if self._is_usable and self.source.stamps.notices.are_wanted:
            if not self._is_saved or self._needs_index:
                self._save(with_index=True)
            self.source.stamps.audit()
            self.tree.files.audit()

    def close(self, tidy: bool) -> None:
        """With `tidy`, leave the folder fit for another copy. Without, leave it alone."""
        try:
            if tidy and self._is_usable:
                if not self._is_saved:
                    self._save(with_index=False)
                self.tree.remove_strays()
        finally:
            self._unload()

    def stay_loaded(self) -> bool:
        """In place of `close`, for the folder's next holder in this process. False if a scan would be as quick."""
        if not (self._is_usable and self.file_count > ALWAYS_SCANNED_FILES):
            return False
        self.tree.remove_strays()
        self.use_notices()
        self._report = _ignore
        return True

    def uncopied(self, folder: str) -> list[str]:
        """What only the project has there. It looks again only after a change was noticed."""
        if folder not in self._uncopied:
            names = []
            with suppress(OSError):
                names = os.listdir(f"{self._root}/{folder}")
            paths = (disk.join(folder, name) for name in names if name != "__pycache__")
            self._uncopied[folder] = [
                path for path in paths if path not in self.tree.files.known and path not in self.tree.folders
            ]
        return self._uncopied[folder]

    def invalidate(self) -> None:
        """Have the folder made afresh next time, unless the update that is under way comes to its end."""
        self._manifest.unlink(missing_ok=True)

    @property
    def _is_usable(self) -> bool:
        """Another process may have had the folder meanwhile. It has then changed only contents, or the manifest too."""
        return self._is_loaded and 0 != self._manifest_stamp == stamp_of(disk.status_of(self._manifest))

    @property
    def _needs_index(self) -> bool:
        return self.source.stamps.needs_index or self.tree.files.needs_index

    def _unload(self) -> None:
        if self._is_loaded:
            self._is_loaded = False
            self.source.stamps.notices.close()
            self.tree.files.notices.close()

    def _load(self) -> None:
        self._unload()
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            saved = dict(marshal.loads(self._manifest.read_bytes()))
        if saved.get("format") != self._format:
            saved = {}
            disk.remove(self._home)
            self.edition, self._reserved = object(), set()
        folder = self._folder
        self._home.mkdir(parents=True, exist_ok=True)
        self.start = open_start(self.store, folder)

        def stamps(root: Path, name: str) -> Stamps:
            notices = Notices(root, self._wants_notices)
            return Stamps(root, self._home / f"{name}.stamps", self.start.git, notices, saved.get(name))

        self.source = Source(self._exclusions, stamps(self._root, "originals"), saved.get("last_listing", {}))
        self.tree = Tree(folder, stamps(folder, "copies"), saved.get("folders", {}), self._reserved)
        self.rules: Sequence[object] = saved.get("rules", [])
        self.hold_back: list[str] = saved.get("hold_back", [])
        self._written: int = saved.get("written", 0)
        self._written_at_first: int | None = saved.get("written_at_first")
        self._is_loaded = self._is_saved = True
        self._manifest_stamp = stamp_of(disk.status_of(self._manifest))

    def _save(self, with_index: bool) -> None:
        for stamps in (self.source.stamps, self.tree.files):
            if with_index and stamps.needs_index:
                self.invalidate()
                stamps.write_index()
        saved = {
            "format": self._format,
            "originals": self.source.stamps.saved(),
            "last_listing": vars(self.source.last_listing),
            "copies": self.tree.files.saved(),
            "folders": self.tree.folders,
            "rules": self.rules,
            "hold_back": self.hold_back,
            "written": self._written,
            "written_at_first": self._written_at_first,
        }
        disk.write_state(self._home, self._manifest.name, FileState(marshal.dumps(saved)))
        self._is_saved, self._manifest_stamp = True, stamp_of(disk.status_of(self._manifest))

    def _update(self, replacements: _Replacements, hold_back: Sequence[str] | None) -> None:
        if not self._is_usable:
            self._load()
        if self._written > 2 * (self._written_at_first or 0) + _SPARE_BYTES:
            raise _Outdated
        selection_before = self._selection()
        hold_back = self.hold_back if hold_back is None else list(hold_back)
        findings, changed = self._find_changes(whole=hold_back != self.hold_back)
        scope = self.source.scope(findings, changed | replacements.keys(), whole=hold_back != self.hold_back)
        self._check_exclusions()
        self._forget_stamps(changed)

        wanted, to_compare = self._choose_files(scope, replacements, hold_back)
        unwanted = scope.copied - wanted
        if unwanted or not to_compare <= scope.copied or self._selection() != selection_before:
            self.invalidate()  # If we are killed from here on, the manifest would be untrue.
        self._copy_files(sorted(to_compare), replacements, unwanted)
        if is_first := self._written_at_first is None:
            self._written_at_first = self._written

        self.source.note_update(scope, wanted)
        self._forget_uncopied(unwanted)
        if self.tree.stamp_folders() or to_compare:
            self._is_saved = False
        # Files that were just written cannot be indexed yet.
        is_index_due = self.source.noticed is None and self._needs_index and not is_first
        if is_index_due or not self._manifest.exists():
            self._save(with_index=is_index_due)
        self.tree.mend_notices()

    def _find_changes(self, whole: bool) -> tuple[Findings, set[str]]:
        """What is new in the project, and the files that were touched there or in the folder."""
        self.source.exclusions = self._exclusions
        find_in_project = partial(self.source.find_changes, self.tree.folders, whole)
        if self.tree.files.notices.paths() is None:  # Scans, which can run side by side.
            with thread_pool(1) as thread:
                in_project = thread.submit(find_in_project)
                removed_from_folder = self.tree.tidy()
            findings = in_project.result()
        else:
            findings, removed_from_folder = find_in_project(), self.tree.tidy()
        return findings, findings.touched | removed_from_folder

    def _forget_uncopied(self, dropped: set[str]) -> None:
        """Only the copy's own folders are sure to be watched."""
        noticed = self.source.noticed
        changed = {folder for path in (*(noticed or ()), *dropped) for folder in ("", *disk.parents_of(path))}
        known = () if noticed is None else self._uncopied.keys() & {"", *self.tree.folders}
        self._uncopied = {folder: self._uncopied[folder] for folder in known if folder not in changed}

    def _selection(self) -> object:
        """All that decides which files belong in the folder."""
        return self.source.last_listing.digest, self.rules, self.hold_back

    def _check_exclusions(self) -> None:
        files = ((path, lines_of(self._root / path)) for path in self.source.last_listing.rule_files)
        rules = [SECRETS, self._exclusions.patterns, self._exclusions.lifted, *files]
        # The record would still hold a file that has become excluded.
        if rules != self.rules and any(map(self._exclusions.forbids, self.tree.files.known)):
            raise _Outdated
        self.rules = rules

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
        written, vanished, staging = list[str](), set[str](), None
        with thread_pool(1) as beside:  # Git takes as long to record the files as we take to copy them.
            for done, path in enumerate(paths):
                if len(paths) >= _FILES_IN_A_STEP and done % _FILES_IN_A_STEP == 0:
                    self._report(f"Copying the project: {done:,} of {len(paths):,} files")
                if self._copy_file(path, replacements.get(path), vanished):
                    written.append(path)
                if len(written) == FILES_IN_A_PACK:
                    if staging:
                        staging.result()
                    staging, written = beside.submit(self.start.stage, written), []
        if staging:
            staging.result()
        if vanished:
            self.invalidate()
            self._drop(vanished)
        if written or staging or unwanted or vanished or self._written_at_first is None:
            self.start.record(written, unwanted | vanished)

    def _copy_file(self, path: str, replacement: FileState | None, vanished: set[str]) -> bool:
        """Returns whether it was written."""
        status, size = self.source.status(path), None  # Before the file is read, so that no later write goes unseen.
        try:
            if replacement:
                size = self.tree.put(path, replacement)
            else:  # Only in a new folder is it safe to look old: nothing was built there yet.
                size = self.tree.put_from(self._root, path, status, keeps_time=self._written_at_first is None)
        except (OSError, PatchbayError):
            if (twin := stored_path(self.tree.root, path)) != path:
                self.left_out[path] = f"the disk that holds the copy takes it for {twin}"
                return False
            is_still_there = disk.mode_of(status) and stamp_of(status) == self.source.stamp(path)
            if replacement or is_still_there:
                raise
            vanished.add(path)  # The user removed it just now.
        self.source.stamps.record(path, status)
        if replacement or status is None or is_fresh(status):
            self.source.last_listing.to_compare_again.add(path)
        self._written += 0 if size is None else _BLOCK_BYTES + size
        return size is not None

    def _drop(self, paths: set[str]) -> None:
        self.tree.drop(paths)
        self.source.stamps.forget(paths)


class _Outdated(Exception):
    """The folder has to be made afresh."""
