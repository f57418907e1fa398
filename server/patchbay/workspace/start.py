"""What a warm folder held when its run began, kept apart from the folder so that no agent can alter it."""

from __future__ import annotations

import io
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Protocol

from patchbay.git.command import Git, git_program
from patchbay.git.repository import Repository
from patchbay.git.trees import TreeEditor
from patchbay.process.platform import HAS_EXECUTABLE_BIT, HAS_RESERVED_FILE_NAMES
from patchbay.records import FileState
from patchbay.workspace import disk

_MESSAGE = "The project as it stood when this run began"
_BRANCH = "refs/heads/main"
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


class Start(Protocol):
    """`git` is git with this record as its repository, if git is installed."""

    git: Git | None

    def record(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> None:
        """Take those files from the folder as they now are."""

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]: ...

    def make_repository(self, ignored: Sequence[str]) -> None:
        """Give the folder a new repository whose one commit is the start."""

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
        if not store.exists():
            _initialize(store)

    def record(self, written: Sequence[str], gone: Collection[str], progress: Callable[[int], None]) -> None:
        update = ("-c", "core.fsync=none", "-c", "core.compression=1", "update-index")
        if gone:
            self._git.run(*update, "--force-remove", "-z", "--stdin", stdin=_joined(gone))
        packing = ("-c", "core.bigFileThreshold=1") if len(written) >= _FEWEST_FOR_A_PACK else ()
        for done in range(0, len(written), _FILES_IN_A_PACK):
            progress(done)
            batch = _joined(written[done : done + _FILES_IN_A_PACK])
            self._git.run(*packing, *update, "--add", "--replace", "-z", "--stdin", stdin=batch)
        commit = self._git.text("commit-tree", "-m", _MESSAGE, self._write_tree(written, gone))
        (self._store / _BRANCH).write_bytes(f"{commit}\n".encode())
        if gone:
            self._drop_old_objects()

    def _drop_old_objects(self) -> None:
        """The copy's repository reads this one's objects, and a file may have left because it is a secret by now."""
        if any((self._store / "objects/pack").glob("*.pack")):
            self._git.run("-c", "core.fsync=none", "repack", "-q", "-a", "-d", "-n", "--window=0")
        self._git.run("prune", "--expire=now")

    def _write_tree(self, written: Sequence[str], gone: Collection[str]) -> str:
        """`git write-tree` writes the whole index once more, which is worth it only for many files."""
        if not (0 < len(written) + len(gone) <= _PATHS_IN_A_CALL and (self._store / _BRANCH).exists()):
            return self._git.text("write-tree")
        repository = Repository(self._own.parent, self._git)
        tree = TreeEditor(repository, "HEAD", [*gone, *written])
        tree.add_version(dict.fromkeys(gone) | repository.staged([*gone, *written]))
        return tree.write()[0]

    def read(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState]]:
        for done in range(0, len(paths), _PATHS_IN_A_CALL):
            listed = self._git.fields("ls-tree", "-z", "HEAD", "--", *paths[done : done + _PATHS_IN_A_CALL])
            entries = [(path, *facts.split()) for facts, _, path in (entry.partition("\t") for entry in listed)]
            names = "".join(f"{name}\n" for *_, name in entries).encode()
            blobs = io.BytesIO(self._git.run("cat-file", "--batch=%(objectsize)", stdin=names))
            for path, mode, *_ in entries:
                if not (size := blobs.readline().strip()).isdigit():
                    raise OSError(f"the record of {path} is lost")
                yield path, FileState(blobs.read(int(size) + 1)[:-1], int(mode, 8))

    def make_repository(self, ignored: Sequence[str]) -> None:
        _initialize(self._own)
        (self._own / "objects/info/alternates").write_bytes(os.fsencode(self._store / "objects") + b"\n")
        (self._own / "info/exclude").write_bytes(os.fsencode("\n".join([*ignored, ""])))
        for name in (_BRANCH, "index"):  # The index keeps its time, by which git knows which entries to doubt.
            shutil.copy2(self._store / name, self._own / name)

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
        pass

    def is_whole(self) -> bool:
        return self._store.exists()

    def ignore(self, pattern: str) -> None:
        pass

    def commit_message(self) -> str | None:
        return None


def _initialize(folder: Path) -> None:
    """What `git init` would do, without its templates and without starting it."""
    for name in ("objects/info", "refs/heads", "info", "hooks"):
        (folder / name).mkdir(parents=True)
    for name, text in (("HEAD", f"ref: {_BRANCH}\n"), ("config", _CONFIG), ("info/attributes", _RAW_BYTES)):
        (folder / name).write_bytes(text.encode())


def _joined(paths: Collection[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
