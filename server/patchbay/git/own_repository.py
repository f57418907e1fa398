"""A repository that is Patchbay's own, read and written without starting git: its layout, objects and index."""

from __future__ import annotations

import hashlib
import os
import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from patchbay.git.command import NO_CONFIGURED_HOOKS, Git
from patchbay.git.repository import TREE, Repository, TreeEntry, object_id
from patchbay.process.platform import HAS_EXECUTABLE_BIT, HAS_RESERVED_FILE_NAMES

FOLDERS = ("objects", "objects/info", "objects/pack", "refs", "refs/heads", "info", "hooks")
MAIN = "refs/heads/main"
RAW_BYTES = "* -text -eol -crlf -filter -ident -working-tree-encoding\n"
# These outrank the user's global settings: none of their hooks, signing or credential helpers apply in a copy.
_SETTINGS = {
    "core.repositoryformatversion": "0",
    "core.bare": "false",
    "core.logallrefupdates": "true",
    "core.filemode": str(HAS_EXECUTABLE_BIT).lower(),
    "core.autocrlf": "false",
    "core.safecrlf": "false",
    "core.hookspath": ".git/hooks",
    **NO_CONFIGURED_HOOKS,
    "core.fsmonitor": "false",
    "core.splitindex": "false",
    "core.sparsecheckout": "false",
    "core.ignorestat": "false",
    "core.longpaths": "true",
    "core.protectntfs": str(HAS_RESERVED_FILE_NAMES).lower(),
    "index.version": "2",
    "user.name": "Patchbay",
    "user.email": "patchbay@localhost",
    "credential.helper": "",
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_SHA256 = {"core.repositoryformatversion": "1", "extensions.objectformat": "sha256"}
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    # Otherwise glibc returns zlib's memory after every file, which triples the time of recording a project.
    "MALLOC_TRIM_THRESHOLD_": "4000000",
    "MALLOC_MMAP_THRESHOLD_": "4000000",
}


def initialize(folder: Path, is_sha256: bool = False, settings: Mapping[str, str] = {}) -> None:
    """What `git init` would do, without its templates."""
    for name in FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    config = "".join(_setting(*pair) for pair in {**_SETTINGS, **(_SHA256 if is_sha256 else {}), **settings}.items())
    for name, text in (("HEAD", f"ref: {MAIN}\n"), ("config", config), ("info/attributes", RAW_BYTES)):
        (folder / name).write_bytes(os.fsencode(text))


def isolated_git(git_dir: Path, work_tree: Path) -> Git:
    """git that obeys no setting and no variable of the user's."""
    inherited = dict.fromkeys(name for name in os.environ if name.startswith("GIT_") and name != "GIT_EXEC_PATH")
    return Git(work_tree, {**inherited, **_VARIABLES, "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(work_tree)})


def write_lines(file: Path, lines: Sequence[str]) -> None:
    """Replace the file in one step, as git may be reading it. Without any lines, remove it."""
    if not lines:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.lock")
    draft.write_bytes(joined(lines))
    draft.replace(file)


def write_stand_in(folder: Path, oid: str, text: str) -> None:
    """Put `text` in the place of a blob, under that blob's id.

    Commits keep their ids this way. Were the blob just missing, or named in `refs/replace`, git could not commit.
    """
    _write_loose(folder, oid, "blob", text.encode())


def missing_in(git: Git, oids: Iterable[str]) -> set[str]:
    answers = git.text("cat-file", "--buffer", "--batch-check=%(objectname)", stdin=joined(oids)).split("\n")
    return {answer.split()[0] for answer in answers if answer.endswith(" missing")}


def joined(items: Iterable[str], end: str = "\n") -> bytes:
    return os.fsencode("".join(item + end for item in items))


def _setting(name: str, value: str) -> str:
    section, _, rest = name.partition(".")
    subsection, _, key = rest.rpartition(".")
    return f"[{section}{f' {_quoted(subsection)}' if subsection else ''}]\n{key} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


# --- Objects. Git is asked only for those that are packed.
#
# With git, recording one changed file of a copy and reading it back takes seven processes, which is about as long as a
# whole turn of a warm agent.

_SHA1 = "0" * 40
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)

_Folder = dict[bytes, tuple[bytes, bytes]]  # The mode and the id of each name, in git's order.


class OwnObjects:
    """An object that is lost or damaged raises OSError."""

    def __init__(self, git_dir: Path, repository: Repository) -> None:
        self._git_dir, self._repository = git_dir, repository

    def read(self, oids: Iterable[str]) -> dict[str, bytes]:
        found, packed = {}, []
        for oid in set(oids):
            try:
                found[oid] = zlib.decompress(_loose_file(self._git_dir, oid).read_bytes()).partition(b"\0")[2]
            except FileNotFoundError:
                packed.append(oid)
            except zlib.error as error:
                raise OSError(f"the object {oid} is damaged") from error
        for oid, stored in zip(packed, self._repository.objects(packed) if packed else (), strict=True):
            if stored is None:
                raise OSError(f"the object {oid} is lost")
            found[oid] = stored[1]
        return found

    def write(self, kind: str, data: bytes) -> str:
        _write_loose(self._git_dir, oid := object_id(kind, data, _SHA1), kind, data)
        return oid

    def files(self, tree: str, paths: Collection[str]) -> dict[str, TreeEntry]:
        """The entry of each given path that is a file in that tree."""
        folders, found = self._folders(tree, paths), {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            if (entry := folders.get(folder, {}).get(os.fsencode(name))) and int(entry[0], 8) != TREE:
                found[path] = TreeEntry(int(entry[0], 8), entry[1].hex())
        return found

    def with_files_replaced(self, tree: str, files: Mapping[str, TreeEntry]) -> str:
        """Write a tree in which those files, all of which exist in `tree`, have new versions. Returns its id."""
        folders = self._folders(tree, files)
        for path, entry in files.items():
            _set(folders, path, entry)
        for folder in sorted(folders, key=len, reverse=True):  # The root comes last.
            data = b"".join(b"%s %s\0%s" % (mode, name, oid) for name, (mode, oid) in folders[folder].items())
            tree = self.write("tree", data)
            if folder:
                _set(folders, folder, TreeEntry(TREE, tree))
        return tree

    def _folders(self, tree: str, paths: Iterable[str]) -> dict[str, _Folder]:
        """The folders above those paths, read one level at a time."""
        inner_names = defaultdict[str, set[str]](set)
        for path in paths:
            while path := path.rpartition("/")[0]:
                inner_names[path.rpartition("/")[0]].add(path)
        folders, level = dict[str, _Folder](), {"": tree}
        while level:
            stored, next_level = self.read(level.values()), {}
            for folder, oid in level.items():
                folders[folder] = {name: (mode, inner) for mode, name, inner in _ENTRY.findall(stored[oid])}
                for path in inner_names[folder]:
                    entry = folders[folder].get(os.fsencode(path.rpartition("/")[2]))
                    if entry and int(entry[0], 8) == TREE:
                        next_level[path] = entry[1].hex()
            level = next_level
        return folders


def _loose_file(git_dir: Path, oid: str) -> Path:
    return git_dir / "objects" / oid[:2] / oid[2:]


def _write_loose(git_dir: Path, oid: str, kind: str, data: bytes) -> None:
    if not (file := _loose_file(git_dir, oid)).exists():
        file.parent.mkdir(exist_ok=True)
        draft = file.with_name("tmp_obj_draft")  # A name that git's own clean-up knows.
        draft.write_bytes(zlib.compress(b"%s %d\0%s" % (kind.encode(), len(data), data), 1))
        draft.replace(file)


def _set(folders: dict[str, _Folder], path: str, entry: TreeEntry) -> None:
    folder, _, name = path.rpartition("/")
    folders[folder][os.fsencode(name)] = (b"%o" % entry.mode, bytes.fromhex(entry.oid))


# --- The index, in version 2 and without extensions: see gitformat-index(5).

_STATUS_BYTES, _CHECKSUM_BYTES = 40, 20


def index_entry(path: str, status: os.stat_result, mode: int, oid: str) -> bytes:
    numbers = (
        *divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9), status.st_dev, status.st_ino,
        mode, status.st_uid, status.st_gid, status.st_size,
    )  # fmt: skip
    entry = struct.pack(">10I", *(number & 0xFFFFFFFF for number in numbers)) + _after_status(path, oid)
    return entry + bytes(-len(entry) % 8)


def write_index(file: Path, sorted_entries: Sequence[bytes]) -> None:
    data = b"".join([struct.pack(">4sII", b"DIRC", 2, len(sorted_entries)), *sorted_entries])
    file.write_bytes(data + hashlib.sha1(data).digest())


def replace_entries(file: Path, entries: Mapping[tuple[str, str], bytes]) -> None:
    """Overwrite the entries that have those paths and object ids. Raises OSError if one is missing."""
    with open(file, "r+b", buffering=0) as stream:
        data = bytearray(os.fstat(stream.fileno()).st_size)
        stream.readinto(data)
        for (path, oid), entry in entries.items():
            if (start := data.find(_after_status(path, oid)) - _STATUS_BYTES) < 0:
                raise OSError(f"{file} has no entry for {path}")
            data[start : start + len(entry)] = entry
            stream.seek(start)
            stream.write(entry)
        stream.seek(-_CHECKSUM_BYTES, os.SEEK_END)
        stream.write(hashlib.sha1(memoryview(data)[:-_CHECKSUM_BYTES]).digest())


def _after_status(path: str, oid: str) -> bytes:
    name = os.fsencode(path)
    return struct.pack(">20sH", bytes.fromhex(oid), min(len(name), 0xFFF)) + name + b"\0"
