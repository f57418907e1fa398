"""What a warm folder held when its run began, kept apart from the folder so that no agent can alter it."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from patchbay import limits
from patchbay.git.command import Git, git_program
from patchbay.git.commits import TreeEditor
from patchbay.git.own_repository import (
    MAIN,
    OwnObjects,
    index_entry,
    initialize,
    isolated_git,
    joined,
    replace_entries,
    write_index,
)
from patchbay.git.repository import Repository, TreeEntry
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.history.copy_repository import CopiedProject, OwnRepository
from patchbay.workspace.history.git_use import GitUse

_MESSAGE = "The project as it stood when this run began"
_HEAD = f"ref: {MAIN}\n"
# git takes quadratic time to write one pack, and a file for each object if it writes none.
FILES_IN_A_PACK, _FEWEST_FOR_A_PACK = 4000, 100
_UPDATE_INDEX = ("-c", "core.fsync=none", "-c", "core.compression=1", "update-index")
_PATHS_IN_A_CALL = 200
_FILES_WITHOUT_GIT, _BYTES_WITHOUT_GIT = 30, limits.MIB


class Start(Protocol):
    """`git` is git with this record as its repository, if git is installed."""

    git: Git | None

    def stage(self, written: Sequence[str]) -> None:
        """Take a part of a large update, at most FILES_IN_A_PACK, while the rest is still being copied."""

    def record(self, written: Sequence[str], gone: Collection[str]) -> None:
        """Take those files from the folder as they now are, with all that was staged."""

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]: ...

    def make_repository(self, ignored: Sequence[str], project: CopiedProject | None) -> str:
        """Give the folder a repository like that of `project`, or else one whose only commit is the start.

        Returns a note on what git there cannot show, if the user did not ask for that.
        """

    def is_intact(self) -> bool:
        """Whether the record and the folder's repository are still there. If not, files may be missing by accident."""

    def ignore(self, pattern: str) -> None: ...

    def git_use(self, roots: Collection[Path]) -> GitUse | None: ...


def open_start(store: Path, tree: Path) -> Start:
    return _GitStart(store, tree) if git_program() else _PlainStart(store, tree)


class _GitStart:
    """A repository with one commit of the folder's raw bytes."""

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._folder, self._own = store, tree, OwnRepository(store, tree)
        self._git = isolated_git(store, tree)
        self.git: Git | None = self._git
        self._objects = OwnObjects(store, Repository(tree, self._git))
        self._edition, self._has_staged = 0, False
        if not store.exists():
            initialize(store)
            write_index(store / "index", [])

    def stage(self, written: Sequence[str]) -> None:
        self._has_staged = True
        self._add(written)

    def record(self, written: Sequence[str], gone: Collection[str]) -> None:
        tree = (not (gone or self._has_staged) and self._replace_files(written)) or self._record_with_git(written, gone)
        self._edition, self._has_staged = self._edition + 1, False
        author = f"Patchbay <patchbay@localhost> {int(time.time())} +0000"
        text = f"tree {tree}\nauthor {author}\ncommitter {author}\n\n{_MESSAGE}\n"
        _overwrite(self._store / MAIN, f"{self._objects.write('commit', text.encode())}\n".encode())
        if gone:
            self._own.template.drop_old_objects()

    def _replace_files(self, paths: Sequence[str]) -> str | None:
        """The new tree, if these are a few small files that the record already has. That needs no git."""
        if len(paths) > _FILES_WITHOUT_GIT or not (self._store / MAIN).exists():
            return None
        folder, tree = self._folder, self._tree()
        old, statuses = self._objects.files(tree, paths), {path: os.lstat(folder / path) for path in paths}
        if len(old) < len(paths) or sum(status.st_size for status in statuses.values()) > _BYTES_WITHOUT_GIT:
            return None
        new, entries = {}, {}
        for path, status in statuses.items():
            if (state := disk.read_state(folder, path)) is None:
                raise FileNotFoundError(path)
            new[path] = TreeEntry(state.mode, self._objects.write("blob", state.data))
            entries[path, old[path].oid] = index_entry(path, status, state.mode, new[path].oid)
        replace_entries(self._store / "index", entries)
        return self._objects.with_files_replaced(tree, new)

    def _tree(self) -> str:
        commit = (self._store / MAIN).read_text(errors="replace").strip()
        if not re.fullmatch("[0-9a-f]{40}", commit) or (self._store / "HEAD").read_bytes() != _HEAD.encode():
            raise OSError("it names no commit")
        return self._objects.read([commit])[commit].split()[1].decode()

    def _record_with_git(self, written: Sequence[str], gone: Collection[str]) -> str:
        if gone:
            self._git.run(*_UPDATE_INDEX, "--force-remove", "-z", "--stdin", stdin=joined(gone, "\0"))
        if written:
            self._add(written)
        return self._write_tree(written, gone)

    def _add(self, paths: Sequence[str]) -> None:
        packing = ("-c", "core.bigFileThreshold=1") if len(paths) >= _FEWEST_FOR_A_PACK else ()
        self._git.run(*packing, *_UPDATE_INDEX, "--add", "--replace", "-z", "--stdin", stdin=joined(paths, "\0"))

    def _write_tree(self, written: Sequence[str], gone: Collection[str]) -> str:
        """`git write-tree` writes the whole index once more, which is worth it only for many files."""
        are_few = not self._has_staged and 0 < len(written) + len(gone) <= _PATHS_IN_A_CALL
        if not (are_few and (self._store / MAIN).exists()):
            # On a copy, because git adds the trees to the index, where `replace_entries` would leave them outdated.
            spare = shutil.copy2(self._store / "index", self._store / "spare-index")
            try:
                return self._git.with_env({"GIT_INDEX_FILE": str(spare)}).text("write-tree")
            finally:
                os.unlink(spare)
        repository = Repository(self._folder, self._git)
        tree = TreeEditor(repository, "HEAD", [*gone, *written])
        tree.add_version(dict.fromkeys(gone) | repository.staged([*gone, *written]))
        return tree.write()[0]

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]:
        for done in range(0, len(paths), _PATHS_IN_A_CALL):
            entries = self._objects.files(self._tree(), paths[done : done + _PATHS_IN_A_CALL])
            blobs = self._objects.read(entry.oid for entry in entries.values())
            yield from ((path, FileState(blobs[entry.oid], entry.mode)) for path, entry in entries.items())

    def make_repository(self, ignored: Sequence[str], project: CopiedProject | None) -> str:
        return self._own.make(ignored, project, self._edition)

    def is_intact(self) -> bool:
        return (self._store / "HEAD").exists() and self._own.is_there()

    def ignore(self, pattern: str) -> None:
        self._own.ignore(pattern)

    def git_use(self, roots: Collection[Path]) -> GitUse | None:
        return self._own.use(roots)


class _PlainStart:
    """A second copy of each file, for a machine without git."""

    git: Git | None = None

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._tree = store, tree
        self._staged: list[str] = []
        store.mkdir(exist_ok=True)

    def stage(self, written: Sequence[str]) -> None:
        self._staged += written  # What is in their way may be among those that are gone.

    def record(self, written: Sequence[str], gone: Collection[str]) -> None:
        written, self._staged = [*self._staged, *written], []
        for path in (*gone, *written):
            disk.remove(self._store / path)
        for path in written:
            (self._store / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self._tree / path, self._store / path, follow_symlinks=False)

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]:
        return ((path, state) for path in paths if (state := disk.read_state(self._store, path, any_size=True)))

    def make_repository(self, ignored: Sequence[str], project: CopiedProject | None) -> str:
        disk.remove(self._tree / ".git")
        return ""

    def is_intact(self) -> bool:
        return self._store.exists()

    def ignore(self, pattern: str) -> None:
        pass

    def git_use(self, roots: Collection[Path]) -> GitUse | None:
        return None


def _overwrite(file: Path, data: bytes) -> None:
    """Write over data of the same length. Emptying a file first makes ext4 write it to the disk at once."""
    with open(file, "r+b" if file.exists() else "wb") as stream:
        stream.write(data)
