"""Naming the project's files at one moment, byte for byte, so that a verdict can be stored under that name.

A tree's id is the sum of its files' digests. A tree with a few files replaced therefore costs only those files,
and has the same id however it came about: by a proposal, a landing, a save or a commit.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.settings.folders import private_folder, project_key, state_folder
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions, files_among
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.source import Source
from patchbay.workspace.stamps import Notices, Stamps, is_fresh

_NO_FILE = 0
_FILES_READ_BEFORE_SAVING = 200
_KEPT = {".base": 24, ".tree": 2000}  # For all projects. Without one, a verdict is stale but cannot name the files.


@dataclass(frozen=True)
class FileTree:
    """Digests by path: those of a `base` that many trees share, and those that `differ` from it."""

    base: Mapping[str, int]
    base_sum: int
    differ: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        return _name(self.base_sum + sum(new - self.base.get(path, _NO_FILE) for path, new in self.differ.items()))

    def digest(self, path: str) -> int:
        return self.differ.get(path, self.base.get(path, _NO_FILE))

    def with_files(self, files: Mapping[str, FileState | None]) -> FileTree:
        return self.with_digests({path: _digest(path, state) for path, state in files.items()})

    def with_digests(self, digests: Mapping[str, int]) -> FileTree:
        pairs = {**self.differ, **digests}.items()
        return replace(self, differ={path: new for path, new in pairs if new != self.base.get(path, _NO_FILE)})


class ProjectTrees:
    """It reads a file only when its stamp has changed, and starts from the stamps that an earlier process saved."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, private_folder(state_folder() / "trees")
        self._lock = threading.Lock()
        self._source: Source | None = None

    def on_disk(self, exclusions: Exclusions) -> FileTree:
        """The saved files that a copy would get."""
        with self._lock:
            source = self._source or self._load(exclusions)
            self._source = None  # If the update breaks off, its stamps cannot be trusted.
            try:
                self._update(source, exclusions)
            except BaseException:
                source.stamps.notices.close()
                raise
            self._source = source
            return self._tree

    def keep(self, tree: FileTree) -> None:
        """Store the tree, so that `changed_since` can name its files later, also in another process."""
        self._write(f"{tree.id}.tree", (tree.base_sum, dict(tree.differ)))

    def changed_since(self, kept: str, now: FileTree) -> list[str]:
        try:
            base_sum, differ = marshal.loads((self._folder / f"{kept}.tree").read_bytes())
            base = now.base if base_sum == now.base_sum else _digests_in(self._folder / self._base_name(base_sum))
        except (OSError, ValueError, EOFError):
            return []
        then, paths = FileTree(base, base_sum, differ), {*differ, *now.differ}
        if base is not now.base:
            paths |= {path for path, _ in base.items() ^ now.base.items()}
        return sorted(path for path in paths if then.digest(path) != now.digest(path))

    def close(self) -> None:
        with self._lock:
            if self._source:
                self._source.stamps.notices.close()

    def _load(self, exclusions: Exclusions) -> Source:
        saved: dict[str, Any] = {}
        with suppress(OSError, ValueError, EOFError):
            newest = max(self._folder.glob(f"{project_key(self._root)}-*.base"), key=os.path.getmtime)
            saved = marshal.loads(newest.read_bytes())
        digests = saved.get("digests", {})
        self._tree = FileTree(digests, sum(digests.values()))
        self._rules, self._folders = saved.get("rules"), saved.get("folders", set())
        self._files_read = 0 if saved else _FILES_READ_BEFORE_SAVING
        # No index for git to scan by: another process could replace it with one that is ahead of these stamps.
        stamps = Stamps(self._root, self._folder, None, Notices(self._root, are_wanted=True), saved.get("stamps"))
        return Source(exclusions, stamps, saved.get("listing", {}))

    def _update(self, source: Source, exclusions: Exclusions) -> None:
        source.exclusions, stamps, listing = exclusions, source.stamps, source.last_listing
        findings = source.find_changes(self._folders, whole=False)
        scope = source.scope(findings, findings.touched, whole=False)
        rule_files = {path: lines_of(self._root / path) for path in listing.rule_files}
        rules = [exclusions.patterns, exclusions.lifted, rule_files]
        excluded = set(filter(exclusions.forbids, stamps.known)) if rules != self._rules else set()
        stamps.forget(findings.touched | listing.to_compare_again | excluded)
        self._rules, listing.to_compare_again = rules, set()

        wanted = files_among(exclusions, scope.listed, stamps.known)
        gone, unread = (scope.copied | excluded) - wanted, wanted - stamps.known.keys()
        stamps.forget(gone)
        digests = dict.fromkeys(gone, _NO_FILE) | {path: self._read(source, path) for path in unread}
        source.note_update(replace(scope, listed=scope.listed | excluded), wanted)
        self._tree = self._tree.with_digests(digests) if digests else self._tree
        self._files_read += len(digests)
        if self._files_read >= _FILES_READ_BEFORE_SAVING:
            self._save(source)

    def _read(self, source: Source, path: str) -> int:
        status = source.status(path)  # Before the file is read, so that no later write goes unseen.
        source.stamps.record(path, status)
        self._folders.update(disk.parents_of(path))
        if status is None or is_fresh(status):
            source.last_listing.to_compare_again.add(path)
        with suppress(PatchbayError):  # It has just been removed.
            if not source.reason_to_leave_out(path, None):
                return _digest(path, disk.read_state(self._root, path, any_size=True))
        return _NO_FILE

    def _save(self, source: Source) -> None:
        digests = {path: digest for path, digest in {**self._tree.base, **self._tree.differ}.items() if digest}
        self._tree, self._files_read = FileTree(digests, sum(digests.values())), 0
        saved = {"digests": digests, "stamps": source.stamps.saved(), "listing": vars(source.last_listing)}
        self._write(self._base_name(self._tree.base_sum), saved | {"rules": self._rules, "folders": self._folders})

    def _base_name(self, base_sum: int) -> str:
        return f"{project_key(self._root)}-{_name(base_sum)}.base"

    def _write(self, name: str, value: Any) -> None:
        ending = os.path.splitext(name)[1]
        with suppress(OSError, PatchbayError):  # All of it can be done without.
            disk.write_state(self._folder, name, FileState(marshal.dumps(value)))
            if len(names := [other for other in os.listdir(self._folder) if other.endswith(ending)]) > _KEPT[ending]:
                for file in sorted(map(self._folder.joinpath, names), key=os.path.getmtime)[: len(names) // 2]:
                    file.unlink()


@lru_cache(maxsize=2)
def _digests_in(base: Path) -> Mapping[str, int]:
    return dict(marshal.loads(base.read_bytes())["digests"])


def _digest(path: str, state: FileState | None) -> int:
    if state is None:
        return _NO_FILE
    digest = hashlib.sha256(b"%s\0%o\0" % (os.fsencode(path), state.mode))
    digest.update(state.data)
    return int.from_bytes(digest.digest()[:20])


def _name(total: int) -> str:
    return f"{total:x}"
