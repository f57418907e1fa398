"""The repository that a copy's own is made from, and whose objects it reads. No sandboxed program can alter it."""

from __future__ import annotations

import marshal
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.git.command import Git
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.history import layout
from patchbay.workspace.history.archive import (
    Archive,
    HistoryNotReady,
    HistoryUnavailable,
    copy_objects,
    is_abandoned,
    is_being_updated,
    rules_digest,
)
from patchbay.workspace.history.snapshot import (
    SUBMODULE,
    IndexEntry,
    Snapshot,
    index_of,
    repository_stamps,
    take_snapshot,
)
from patchbay.workspace.history.staging import stage_as_the_user_has
from patchbay.workspace.history.withheld import STAND_IN, Withheld, without_empty
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.repository import git_folders
from patchbay.workspace.stamps import stamp_of

_WITHOUT_HISTORY = "The last commit's files. The history is left out of this copy"
_NOT_FETCHED = "The user's partial clone has not fetched this content.\n"


@dataclass(frozen=True)
class CopiedProject:
    """What a folder was just made from."""

    exclusions: Exclusions
    rule_files: Sequence[str]
    history: str  # The setting.
    buffers: Mapping[str, FileState | None]
    left_out: Collection[str]
    report: Callable[[str], None]


class RepositoryTemplate:
    """`note` says what git there lacks, if the user did not ask for that."""

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._tree = store, tree
        self.folder = store / "template"
        self._manifest = self.folder / "manifest"
        self.git = layout.isolated_git(self.folder, tree)
        self.note = ""
        self.files: list[str] = []  # Those that a copy's own repository needs.

    def update(self, project: CopiedProject) -> object:
        """Returns what tells this edition from others. Raises GitError if the user's repository cannot be read."""
        root, rules = project.exclusions.root, rules_digest(project.exclusions, project.rule_files)
        basis = ascii((repository_stamps(root), rules, project.history, sorted(project.left_out)))
        with suppress(OSError, ValueError, EOFError, TypeError):
            made_on, is_provisional, watched, self.files, self.note = marshal.loads(self._manifest.read_bytes())
            if made_on == basis and watched == self._stamps(watched) and (is_being_updated(root) or not is_provisional):
                return stamp_of(disk.status_of(self._manifest))
        self.invalidate()
        is_provisional, special = self._make(project, take_snapshot(root), rules)
        self._manifest.write_bytes(marshal.dumps((basis, is_provisional, self._stamps(special), self.files, self.note)))
        return stamp_of(disk.status_of(self._manifest))

    def invalidate(self) -> None:
        self._manifest.unlink(missing_ok=True)

    def drop_old_objects(self) -> None:
        """Of the record of the start, which git in the copy can read. An earlier version may be a secret by now."""
        self.invalidate()
        git = layout.isolated_git(self._store, self._tree)
        if any((self._store / "objects/pack").glob("*.pack")):
            git.run("-c", "core.fsync=none", "repack", "-q", "-a", "-d", "-n", "--window=0")
        git.run("prune", "--expire=now")

    def _stamps(self, paths: Collection[str]) -> dict[str, int]:
        return {path: stamp_of(disk.status_of(f"{self._tree}/{path}")) for path in paths}

    def _make(self, project: CopiedProject, snapshot: Snapshot, rules: str) -> tuple[bool, set[str]]:
        """Whether the history is yet to come, and the files to watch."""
        copied = {entry.path: entry for entry in index_of(layout.isolated_git(self._store, self._tree))}
        folder, archive = self.folder, Archive(snapshot, project.exclusions, rules, copied)
        self._initialize(snapshot)
        self.note, is_provisional = "", False
        has_history = project.history != "off" and bool(snapshot.tips)
        if has_history:
            try:
                with archive.up_to_date(project.history == "on", project.report):
                    archive.link_objects_into(folder)
            except HistoryUnavailable as reason:
                has_history, is_provisional = False, isinstance(reason, HistoryNotReady)
                self.note = f"Git in the copy shows the branch and what is uncommitted, but no history: {reason}."
        source = snapshot.object_reader(self._store / "reader")
        if is_abandoned(source, set(lines_of(self._store / "tips")) - {""}, snapshot.tips):
            self.drop_old_objects()
        layout.write_lines(self._store / "tips", list(snapshot.tips))
        tree = snapshot.head and source.text("rev-parse", f"{snapshot.head}^{{tree}}")
        unlike = [entry for entry in snapshot.index if copied.get(entry.path) != entry]
        # The archive has all of HEAD that the user has.
        unarchived = tree if not has_history or snapshot.is_partial else ""
        self._add_present_objects(source, unlike, unarchived, project.exclusions, archive.withheld_now)
        disk.remove(self._store / "reader")  # It names the user's objects.
        (snapshot if has_history else self._without_history(snapshot, tree)).write_refs(folder)

        if not snapshot.is_sha256:
            shutil.copy2(self._store / "index", folder / "index")
        special = stage_as_the_user_has(self.git, snapshot, project.exclusions, copied, project.buffers)
        found = (file.relative_to(folder) for file in (*folder.iterdir(), *folder.glob("[ir]*/**/*")) if file.is_file())
        self.files = [file.as_posix() for file in found]
        return is_provisional, special

    def _initialize(self, snapshot: Snapshot) -> None:
        disk.remove(self.folder)
        layout.initialize(self.folder, snapshot.is_sha256, snapshot.settings)
        # Git's own conversions apply as they do for the user. A filter is a program, and never runs.
        attributes = [*lines_of(snapshot.common_folder / "info/attributes"), "* -filter"]
        layout.write_lines(self.folder / "info/attributes", attributes)
        if not snapshot.is_sha256:
            layout.write_lines(self.folder / "objects/info/alternates", [str(self._store / "objects")])
        if snapshot.merge_heads:
            layout.write_lines(self.folder / "MERGE_MSG", lines_of(git_folders(snapshot.root)[0] / "MERGE_MSG"))

    def _add_present_objects(
        self, source: Git, staged: Sequence[IndexEntry], tree: str, exclusions: Exclusions, withheld: Withheld
    ) -> None:
        """Those of the tree and of the `staged` entries that neither the archive nor the record of the start has."""
        listed = [
            re.split("[ \t]", line, maxsplit=3)
            for line in (source.fields("ls-tree", "-r", "-t", "-z", tree) if tree else ())
        ]
        trees = {tree, *(oid for _, kind, oid, _ in listed if kind == "tree")} - {""}
        blobs = [(oid, path) for _, kind, oid, path in listed if kind == "blob"]
        blobs += [(entry.oid, entry.path) for entry in staged if entry.mode != SUBMODULE]
        missing = layout.missing_in(self.git, trees.union(oid for oid, _ in blobs))
        excluded = {oid: path for oid, path in blobs if oid in missing and exclusions.forbids(path)}
        stand_ins = dict.fromkeys(layout.missing_in(source, missing) if missing else (), _NOT_FETCHED)
        stand_ins |= dict.fromkeys(missing & (withheld | without_empty(excluded)).keys(), STAND_IN)
        for oid, text in stand_ins.items():
            layout.write_stand_in(self.folder, oid, text)
        copy_objects(source, list(missing - stand_ins.keys()), self.folder)

    def _without_history(self, snapshot: Snapshot, tree: str) -> Snapshot:
        head = tree and self.git.text("commit-tree", "-m", _WITHOUT_HISTORY, tree)
        refs = {snapshot.branch: head} if snapshot.branch and head else {}
        return replace(snapshot, head=head, refs=refs, symbolic_refs={}, merge_heads=[], shallow=[])
