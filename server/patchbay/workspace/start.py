"""What a warm folder held when its run began, kept apart from the folder so that no agent can alter it."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from patchbay import limits
from patchbay.git.command import Git, git_program
from patchbay.git.index_file import index_entry, replace_entries, write_index
from patchbay.git.objects import OwnObjects
from patchbay.git.repository import Repository, TreeEntry
from patchbay.git.trees import TreeEditor
from patchbay.process.platform import HAS_EXECUTABLE_BIT, HAS_RESERVED_FILE_NAMES
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.stamps import stamp_of

_MESSAGE = "The project as it stood when this run began"
_BRANCH = "refs/heads/main"
_HEAD = f"ref: {_BRANCH}\n"
# These outrank the user's global settings: none of their hooks, signing or conversions apply in a copy.
_CONFIG = f"""\
[core]
repositoryformatversion = 0
bare = false
filemode = {str(HAS_EXECUTABLE_BIT).lower()}
autocrlf = false
hooksPath = .git/hooks
fsmonitor = false
splitIndex = false
sparseCheckout = false
ignoreStat = false
protectNTFS = {str(HAS_RESERVED_FILE_NAMES).lower()}
[index]
version = 2
[user]
name = Patchbay
email = patchbay@localhost
[commit]
gpgSign = false
[tag]
gpgSign = false
[gc]
auto = 0
[maintenance]
auto = false
"""
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    # Otherwise glibc returns zlib's memory after every file, which triples the time of recording a project.
    "MALLOC_TRIM_THRESHOLD_": "4000000",
    "MALLOC_MMAP_THRESHOLD_": "4000000",
}
_RAW_BYTES = "* -text -eol -crlf -filter -ident -working-tree-encoding\n"
# git takes quadratic time to write one pack, and a file for each object if it writes none.
_FILES_IN_A_PACK, _FEWEST_FOR_A_PACK = 4000, 100
_PATHS_IN_A_CALL = 200
_FILES_WITHOUT_GIT, _BYTES_WITHOUT_GIT = 30, limits.MIB
_FOLDERS = ("objects", "objects/info", "refs", "refs/heads", "info", "hooks")
_FILES = ("HEAD", "config", "info/attributes", "info/exclude", "objects/info/alternates", _BRANCH, "index")


class Start(Protocol):
    """`git` is git with this record as its repository, if git is installed."""

    git: Git | None

    def record(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> None:
        """Take those files from the folder as they now are."""

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]: ...

    def make_repository(self, ignored: Sequence[str]) -> None:
        """See that the folder has a repository whose one commit is the start, and nothing else."""

    def is_whole(self) -> bool:
        """Whether the record and the folder's repository are still there. If not, nor need missing files be meant."""

    def ignore(self, pattern: str) -> None: ...

    def commit_message(self) -> str | None: ...


def open_start(store: Path, tree: Path) -> Start:
    return _GitStart(store, tree) if git_program() else _PlainStart(store, tree)


class _GitStart:
    """A repository that borrows nothing from the user's: their history holds the files that `exclude` keeps out."""

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._own = store, tree / ".git"
        inherited = dict.fromkeys(name for name in os.environ if name.startswith("GIT_") and name != "GIT_EXEC_PATH")
        self._git = Git(tree, {**inherited, **_VARIABLES, "GIT_DIR": str(store), "GIT_WORK_TREE": str(tree)})
        self.git: Git | None = self._git
        self._objects = OwnObjects(store, Repository(tree, self._git))
        self._own_as_made: object = None
        self._is_own_current = False
        if not store.exists():
            _initialize(store)
            write_index(store / "index", [])

    def record(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> None:
        self._is_own_current = False
        tree = (not gone and self._replace_files(written)) or self._record_with_git(written, gone, progress)
        author = f"Patchbay <patchbay@localhost> {int(time.time())} +0000"
        text = f"tree {tree}\nauthor {author}\ncommitter {author}\n\n{_MESSAGE}\n"
        _overwrite(self._store / _BRANCH, f"{self._objects.write('commit', text.encode())}\n".encode())
        if gone:
            self._drop_old_objects()

    def _replace_files(self, paths: Sequence[str]) -> str | None:
        """The new tree, if these are a few small files that the record already has. That needs no git."""
        if len(paths) > _FILES_WITHOUT_GIT or not (self._store / _BRANCH).exists():
            return None
        folder, tree = self._own.parent, self._tree()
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
        commit = (self._store / _BRANCH).read_text(errors="replace").strip()
        if not re.fullmatch("[0-9a-f]{40}", commit) or (self._store / "HEAD").read_bytes() != _HEAD.encode():
            raise OSError("it names no commit")
        return self._objects.read([commit])[commit].split()[1].decode()

    def _record_with_git(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> str:
        update = ("-c", "core.fsync=none", "-c", "core.compression=1", "update-index")
        if gone:
            self._git.run(*update, "--force-remove", "-z", "--stdin", stdin=_joined(gone))
        packing = ("-c", "core.bigFileThreshold=1") if len(written) >= _FEWEST_FOR_A_PACK else ()
        for done in range(0, len(written), _FILES_IN_A_PACK):
            progress(done)
            batch = _joined(written[done : done + _FILES_IN_A_PACK])
            self._git.run(*packing, *update, "--add", "--replace", "-z", "--stdin", stdin=batch)
        return self._write_tree(written, gone)

    def _drop_old_objects(self) -> None:
        """The copy's repository reads this one's objects, and a file may have left because it is a secret by now."""
        if any((self._store / "objects/pack").glob("*.pack")):
            self._git.run("-c", "core.fsync=none", "repack", "-q", "-a", "-d", "-n", "--window=0")
        self._git.run("prune", "--expire=now")

    def _write_tree(self, written: Sequence[str], gone: Collection[str]) -> str:
        """`git write-tree` writes the whole index once more, which is worth it only for many files."""
        if not (0 < len(written) + len(gone) <= _PATHS_IN_A_CALL and (self._store / _BRANCH).exists()):
            # On a copy, because git adds the trees to the index, where `replace_entries` would leave them outdated.
            spare = shutil.copy2(self._store / "index", self._store / "spare-index")
            try:
                return self._git.with_env({"GIT_INDEX_FILE": str(spare)}).text("write-tree")
            finally:
                os.unlink(spare)
        repository = Repository(self._own.parent, self._git)
        tree = TreeEditor(repository, "HEAD", [*gone, *written])
        tree.add_version(dict.fromkeys(gone) | repository.staged([*gone, *written]))
        return tree.write()[0]

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]:
        for done in range(0, len(paths), _PATHS_IN_A_CALL):
            entries = self._objects.files(self._tree(), paths[done : done + _PATHS_IN_A_CALL])
            blobs = self._objects.read(entry.oid for entry in entries.values())
            yield from ((path, FileState(blobs[entry.oid], entry.mode)) for path, entry in entries.items())

    def make_repository(self, ignored: Sequence[str]) -> None:
        if self._own_as_made != (ignored, self._own_stamps()):
            disk.remove(self._own)
            _initialize(self._own)
            (self._own / "objects/info/alternates").write_bytes(os.fsencode(self._store / "objects") + b"\n")
            (self._own / "info/exclude").write_bytes(os.fsencode("\n".join([*ignored, ""])))
        elif self._is_own_current:
            return
        for name in (_BRANCH, "index"):  # The index keeps its time, by which git knows which entries to doubt.
            (self._own / name).unlink(missing_ok=True)
            shutil.copy2(self._store / name, self._own / name)
        self._own_as_made, self._is_own_current = (ignored, self._own_stamps()), True

    def _own_stamps(self) -> list[int]:
        return [stamp_of(disk.status_of(f"{self._own}/{name}")) for name in (".", *_FOLDERS, *_FILES)]

    def is_whole(self) -> bool:
        return (self._store / "HEAD").exists() and os.path.lexists(self._own / "HEAD")

    def ignore(self, pattern: str) -> None:
        if listed := self._own_file("info/exclude"):
            disk.write_state(self._own, "info/exclude", FileState(os.fsencode(f"{listed}\n{pattern}\n")))

    def commit_message(self) -> str | None:
        head = self._own_head()
        if head is None or head == (self._store / _BRANCH).read_text().strip():
            return None
        # Only the objects are taken from the agent's repository: its configuration could name programs to run.
        git = self._git.with_env({"GIT_ALTERNATE_OBJECT_DIRECTORIES": ".git/objects"})
        messages = git.run("log", "-z", "--reverse", "--no-merges", "--format=%B", f"HEAD..{head}", ok=(0, 128))
        texts = dict.fromkeys(message.strip() for message in messages.decode(errors="replace").split("\0"))
        return "\n\n".join(text for text in texts if text not in ("", _MESSAGE)) or None

    def _own_head(self) -> str | None:
        head = self._own_file("HEAD")
        if (ref := head.removeprefix("ref: ")) != head:
            packed = re.search(rf"^(\w+) {re.escape(ref)}$", self._own_file("packed-refs"), re.MULTILINE)
            head = self._own_file(ref) or (packed[1] if packed else "")
        return head if re.fullmatch("[0-9a-f]{40}", head) else None

    def _own_file(self, name: str) -> str:
        tree, path = self._own.parent, f".git/{name}"
        state = disk.read_state(tree, path) if disk.is_reachable(tree, path) else None
        return os.fsdecode(state.data).strip() if state else ""


class _PlainStart:
    """A second copy of each file, for a machine without git."""

    git: Git | None = None

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._tree = store, tree
        store.mkdir(exist_ok=True)

    def record(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> None:
        for path in (*gone, *written):
            disk.remove(self._store / path)
        for done, path in enumerate(written):
            if done % _FILES_IN_A_PACK == 0:
                progress(done)
            (self._store / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self._tree / path, self._store / path, follow_symlinks=False)

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]:
        return ((path, state) for path in paths if (state := disk.read_state(self._store, path, any_size=True)))

    def make_repository(self, ignored: Sequence[str]) -> None:
        disk.remove(self._tree / ".git")

    def is_whole(self) -> bool:
        return self._store.exists()

    def ignore(self, pattern: str) -> None:
        pass

    def commit_message(self) -> str | None:
        return None


def _initialize(folder: Path) -> None:
    """What `git init` would do, without its templates and without starting it."""
    for name in _FOLDERS:
        (folder / name).mkdir(parents=True)
    for name, text in (("HEAD", _HEAD), ("config", _CONFIG), ("info/attributes", _RAW_BYTES)):
        (folder / name).write_bytes(text.encode())


def _overwrite(file: Path, data: bytes) -> None:
    """With data of the same length. Emptying a file first makes ext4 write it to the disk at once."""
    with open(file, "r+b" if file.exists() else "wb") as stream:
        stream.write(data)


def _joined(paths: Collection[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
