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

from patchbay.errors import PatchbayError
from patchbay.git.command import GitError, git_program
from patchbay.records import LINK, FileState
from patchbay.settings import limits
from patchbay.workspace import disk
from patchbay.workspace.exclusions import EXCLUDE_FILE, SECRETS, Exclusions
from patchbay.workspace.listing import candidates, files_among
from patchbay.workspace.paths import leads_outside
from patchbay.workspace.patterns import Patterns, Rules, lines_of
from patchbay.workspace.stamps import Stamps, await_tick, is_fresh, stamp_of
from patchbay.workspace.start import open_start
from patchbay.workspace.tree import Tree

_FORMAT = 1
_BLOCK_BYTES = 4096
_SPARE_BYTES = 128 * limits.MIB  # Of old versions, beyond the project's own size, before the folder is made afresh.
_FILES_IN_A_STEP = 500

HELD_BACK = "held back"
TOO_LARGE = f"untracked and larger than {limits.UNTRACKED_FILE_BYTES // limits.MIB} MiB"
LEADS_OUT = "a link by an absolute path or to outside the project"
UNREADABLE = "not readable"


class Mirror:
    """`report` is told of the progress of a long update, and may raise to stop it."""

    def __init__(self, home: Path, exclusions: Exclusions, report: Callable[[str], None]) -> None:
        self._home, self._exclusions, self._report = home, exclusions, report
        self._root = exclusions.root
        self._manifest = home / "manifest"
        self.store = home / "start"
        self.left_out: dict[str, str] = {}  # With the reason.
        self._listed: set[str] = set()
        self._others: dict[str, int] = {}  # The stamps of what is listed but not copied.
        self._load()

    @property
    def size(self) -> int:
        """At most this many bytes are on disk: each file that was ever written, in the folder and in its record."""
        return 2 * self._written

    def update(self, laid: Mapping[str, FileState | None], hold_back: Sequence[str]) -> None:
        """Make the folder the project, with `laid` in place of those files."""
        with disk.explained("copy the project to", str(self._home)):
            try:
                self._update(laid, list(hold_back))
            except (OSError, GitError, _Outdated):
                self.spoil()
                self._load()
                self._update(laid, list(hold_back))

    def spoil(self) -> None:
        """Have the folder made afresh next time, unless the update that is under way comes to its end."""
        self._manifest.unlink(missing_ok=True)

    def changed_in_project(self) -> list[str]:
        """The files of the real project that were written, made or removed since `update`."""
        listed = candidates(self._exclusions)
        others = {path for path, stamp in self._others.items() if self._stamp(path) != stamp}
        return sorted(self._source.touched() | others | (listed - self._listed))

    def _load(self) -> None:
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            saved = dict(marshal.loads(self._manifest.read_bytes()))
        if saved.get("format") != (_FORMAT, git_program() is None):
            saved = {}
            disk.remove(self._home)
        folder = self._home / "files" / (self._root.name or "root")
        self._home.mkdir(parents=True, exist_ok=True)
        self.start = open_start(self.store, folder)
        self._source = Stamps(self._root, self._home / "project.stamps", self.start.git, saved.get("source"))
        files = Stamps(folder, self._home / "folder.stamps", self.start.git, saved.get("files"))
        self.tree = Tree(folder, files, saved.get("folders", {}))
        # Files whose copy may differ although their stamp does not.
        self._doubtful: set[str] = saved.get("doubtful", set())
        self._rules: Sequence[object] = saved.get("rules", [])
        self.hold_back: list[str] = saved.get("hold_back", [])
        self._written: int = saved.get("written", 0)
        self._written_at_first: int | None = saved.get("written_at_first")

    def _save(self) -> None:
        for stamps in (self._source, self.tree.files):
            if stamps.needs_index:
                self.spoil()
                stamps.write_index()
        if self._written_at_first is None:
            self._written_at_first = self._written
        saved = {
            "format": (_FORMAT, git_program() is None), "source": self._source.saved(),
            "files": self.tree.files.saved(), "folders": self.tree.folders, "doubtful": self._doubtful,
            "rules": self._rules, "hold_back": self.hold_back,
            "written": self._written, "written_at_first": self._written_at_first,
        }  # fmt: skip
        disk.write_state(self._home, self._manifest.name, FileState(marshal.dumps(saved)))

    def _update(self, laid: Mapping[str, FileState | None], hold_back: list[str]) -> None:
        is_new = self._written_at_first is None
        if self._written > 2 * (self._written_at_first or 0) + _SPARE_BYTES:
            raise _Outdated
        with ThreadPoolExecutor(2) as threads:
            listing, touching = threads.submit(candidates, self._exclusions), threads.submit(self._source.touched)
            missing = self.tree.tidy()
            self._listed, touched = listing.result(), touching.result()
        terms = (self._rules, self.hold_back)
        self._check_rules()
        self._source.forget(touched | missing | self._doubtful)
        wanted, unsure = self._choose(laid, hold_back)
        gone = self.tree.files.known.keys() - wanted
        if is_new or missing or gone or unsure or terms != (self._rules, self.hold_back):
            self.spoil()
            self._copy(sorted(unsure), laid, gone, missing)
        self._others = {path: self._stamp(path) for path in self._listed.difference(self._source.known)}
        needs_index = self._source.needs_index or self.tree.files.needs_index
        if self.tree.stamp_folders() or needs_index or not self._manifest.exists():
            self._save()
            await_tick(self._home / "clock")

    def _check_rules(self) -> None:
        files = sorted(path for path in self._listed if path.endswith(EXCLUDE_FILE))
        rules = [SECRETS, self._exclusions.patterns, *((path, lines_of(self._root / path)) for path in files)]
        # The record would still hold a file that has become excluded.
        if rules != self._rules and any(map(self._exclusions.forbids, self.tree.files.known)):
            raise _Outdated
        self._rules = rules

    def _choose(self, laid: Mapping[str, FileState | None], hold_back: list[str]) -> tuple[set[str], set[str]]:
        """The files that belong in the folder, and those of them that have to be looked at."""
        wanted = files_among(self._exclusions, self._listed, self._source.known)
        wanted.update(laid)
        wanted -= {path for path, state in laid.items() if state is None}
        unsure = wanted.difference(self._source.known) | (wanted & laid.keys())
        if links := unsure & self.tree.folders.keys():  # Through a link that took a folder's place, git sees both.
            wanted -= {path for path in wanted if not links.isdisjoint(disk.parents_of(path))}
        held = Rules(self._root, [Patterns(hold_back)])
        suspects = unsure if hold_back == self.hold_back else wanted
        self.left_out = dict.fromkeys(filter(held.hides, suspects) if hold_back else (), HELD_BACK)
        self.left_out |= {path: reason for path in unsure if (reason := self._objection(path, laid.get(path)))}
        self.hold_back = hold_back
        wanted.difference_update(self.left_out)
        return wanted, unsure & wanted

    def _objection(self, path: str, laid: FileState | None) -> str | None:
        status = disk.status_of(f"{self._root}/{path}")
        if (laid and laid.mode != LINK) or status is None:
            return None
        if disk.mode_of(status) == LINK:
            return LEADS_OUT if leads_outside(self._root, path) else None
        if status.st_size > limits.UNTRACKED_FILE_BYTES and not self._exclusions.is_tracked(path):
            return TOO_LARGE
        return None if os.access(f"{self._root}/{path}", os.R_OK) else UNREADABLE

    def _copy(self, paths: list[str], laid: Mapping[str, FileState | None], gone: set[str], missing: set[str]) -> None:
        self.tree.drop(gone)
        self._source.forget(gone)
        self._doubtful = set()
        written = []
        for done, path in enumerate(paths):
            self._step("Copying the project", done, len(paths))
            if self._copy_file(path, laid.get(path)):
                written.append(path)
        vanished = {path for path in paths if path not in self._source.known}
        self.tree.drop(vanished & self.tree.files.known.keys())
        gone = {path for path in gone | missing | vanished if path not in self.tree.files.known}
        if written or gone or self._written_at_first is None:
            self.start.record(written, gone, lambda done: self._step("Recording the copy", done, len(written)))

    def _copy_file(self, path: str, state: FileState | None) -> bool:
        """Whether the file had to be written. Its stamp is taken first, so that a later write cannot go unseen."""
        source, is_there = f"{self._root}/{path}", path in self.tree.files.known
        status = disk.status_of(source)
        mode = disk.mode_of(status)
        if state or status is None or is_fresh(status):
            self._doubtful.add(path)
        written = False
        try:
            if state := state or (disk.read_state(self._root, path) if mode == LINK else None):
                if written := not is_there or disk.read_state(self.tree.root, path, any_size=True) != state:
                    self.tree.put(path, state)
            elif mode is None:
                return False
            elif written := not (is_there and _same(source, self.tree.root / path)):
                with open(source, "rb") as stream:
                    self.tree.put_stream(path, stream, mode)
        except (FileNotFoundError, PatchbayError):
            if stamp_of(status) == self._stamp(path):
                raise
            return False  # The user removed it just now.
        self._source.record(path, status)
        self._written += written * (_BLOCK_BYTES + (len(state.data) if state else status.st_size if status else 0))
        return written

    def _step(self, what: str, done: int, total: int) -> None:
        if total >= _FILES_IN_A_STEP and done % _FILES_IN_A_STEP == 0:
            self._report(f"{what}: {done:,} of {total:,} files")

    def _stamp(self, path: str) -> int:
        return stamp_of(disk.status_of(f"{self._root}/{path}"))


class _Outdated(Exception):
    """The folder has to be made afresh."""


def _same(one: str, other: Path) -> bool:
    if disk.mode_of(disk.status_of(one)) != disk.mode_of(disk.status_of(other)):
        return False
    filecmp.clear_cache()  # It trusts sizes and modification times.
    return filecmp.cmp(one, other, shallow=False)
