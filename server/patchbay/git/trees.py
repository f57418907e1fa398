"""New trees from old, rebuilt only along the changed paths, so that the cost does not grow with the project."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository, TreeEntry, object_id, pathspecs

_TREE = 0o40000
_KINDS = {_TREE: "tree", 0o160000: "commit"}

Entries = Mapping[str, TreeEntry | None]  # None is no file.


class TreeEditor:
    """The tree of a commit, or an empty one, in which `paths` can be read and set."""

    def __init__(self, repository: Repository, commit: str | None, paths: Iterable[str]) -> None:
        self._git = repository.git
        self._listings: list[str] = []
        self._roots: list[int] = []
        self._expected: set[str] = set()
        self._folders: dict[str, dict[str, TreeEntry]] = {"": {}}
        for path in paths:
            while path := posixpath.dirname(path):
                self._folders[path] = {}
        if commit is None:
            return
        names = [f"{folder}/" if folder else "." for folder in self._folders]
        for line in self._git.fields("ls-tree", "-z", "-t", commit, *(pathspecs(names) or ["-r"])):
            info, path = line.split("\t", 1)
            folder, name = posixpath.split(path)
            if folder in self._folders:
                self._folders[folder][name] = TreeEntry(int(info[:6], 8), info.split()[2])

    def get(self, path: str) -> TreeEntry | None:
        folder, name = posixpath.split(path)
        entry = self._folders[folder].get(name)
        return entry if entry and entry.mode != _TREE else None

    def add_version(self, files: Entries) -> None:
        """Make a version of the tree with those files; None removes one."""
        for path, entry in files.items():
            if entry or self.get(path):
                self._set(path, entry)
        for folder in sorted(self._folders, key=len, reverse=True)[:-1]:
            if entries := self._folders[folder]:
                self._expected.add(oid := _tree_id(entries))
                self._set(folder, TreeEntry(_TREE, oid))
                self._listings.append(_listing(entries))
            elif not self.get(folder):  # Git has no empty folders; a file may have taken this one's name.
                self._set(folder, None)
        self._roots.append(len(self._listings))
        self._listings.append(_listing(self._folders[""]))

    def write(self) -> list[str]:
        """Store every version, in one call, and return their ids."""
        listings = os.fsencode("".join(f"{listing}\0" for listing in self._listings))
        # A partial clone lacks some of the blobs, and must not fetch them for this.
        made = self._git.text("mktree", "-z", "--missing", "--batch", stdin=listings).split()
        if not self._expected <= set(made):
            raise PatchbayError("git stored a folder under another id than expected. This is a bug: please report it.")
        return [made[index] for index in self._roots]

    def _set(self, path: str, entry: TreeEntry | None) -> None:
        folder, name = posixpath.split(path)
        if entry:
            self._folders[folder][name] = entry
        else:
            self._folders[folder].pop(name, None)


def _listing(entries: Mapping[str, TreeEntry]) -> str:
    return "".join(f"{e.mode:o} {_KINDS.get(e.mode, 'blob')} {e.oid}\t{name}\0" for name, e in entries.items())


def _tree_id(entries: Mapping[str, TreeEntry]) -> str:
    """Worked out here because the folder above needs it, and asking git would take a process for each."""
    order = sorted(entries, key=lambda name: os.fsencode(name + "/" * (entries[name].mode == _TREE)))
    data = b"".join(b"%o %s\0%s" % (entries[n].mode, os.fsencode(n), bytes.fromhex(entries[n].oid)) for n in order)
    return object_id("tree", data, entries[order[0]].oid)
