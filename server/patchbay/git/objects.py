"""The objects of a repository that is our own, read and written without starting git unless they are packed.

With git, recording one changed file of a copy and reading it back takes seven processes, which is about as long as a
whole turn of a warm agent.
"""

from __future__ import annotations

import os
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from patchbay.git.repository import Repository, TreeEntry, object_id

_SHA1 = "0" * 40
_TREE = 0o40000
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)

_Folder = dict[bytes, tuple[bytes, bytes]]  # The mode and the id of each name, in git's order.


class OwnObjects:
    """An object that is lost or damaged raises OSError."""

    def __init__(self, git_dir: Path, repository: Repository) -> None:
        self._folder, self._repository = git_dir / "objects", repository

    def read(self, oids: Iterable[str]) -> dict[str, bytes]:
        found, packed = {}, []
        for oid in set(oids):
            try:
                found[oid] = zlib.decompress(self._file(oid).read_bytes()).partition(b"\0")[2]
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
        file = self._file(oid := object_id(kind, data, _SHA1))
        if not file.exists():
            file.parent.mkdir(exist_ok=True)
            draft = file.with_name("tmp_obj_draft")  # A name that git's own clean-up knows.
            draft.write_bytes(zlib.compress(b"%s %d\0%s" % (kind.encode(), len(data), data), 1))
            draft.replace(file)
        return oid

    def files(self, tree: str, paths: Collection[str]) -> dict[str, TreeEntry]:
        """The entries of those of the paths that are files in that tree."""
        folders, found = self._folders(tree, paths), {}
        for path in paths:
            folder, _, name = path.rpartition("/")
            if (entry := folders.get(folder, {}).get(os.fsencode(name))) and int(entry[0], 8) != _TREE:
                found[path] = TreeEntry(int(entry[0], 8), entry[1].hex())
        return found

    def with_files_replaced(self, tree: str, files: Mapping[str, TreeEntry]) -> str:
        """A tree with other versions of files that this one has."""
        folders = self._folders(tree, files)
        for path, entry in files.items():
            _set(folders, path, entry)
        for folder in sorted(folders, key=len, reverse=True):  # The root comes last.
            data = b"".join(b"%s %s\0%s" % (mode, name, oid) for name, (mode, oid) in folders[folder].items())
            tree = self.write("tree", data)
            if folder:
                _set(folders, folder, TreeEntry(_TREE, tree))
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
                    if entry and int(entry[0], 8) == _TREE:
                        next_level[path] = entry[1].hex()
            level = next_level
        return folders

    def _file(self, oid: str) -> Path:
        return self._folder / oid[:2] / oid[2:]


def _set(folders: dict[str, _Folder], path: str, entry: TreeEntry) -> None:
    folder, _, name = path.rpartition("/")
    folders[folder][os.fsencode(name)] = (b"%o" % entry.mode, bytes.fromhex(entry.oid))
