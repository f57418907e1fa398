"""New trees from old, rebuilt only along the changed paths, so that the cost does not grow with the project."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping

from patchbay.git.repository import Entry, Repository

_TREE = 0o40000
_KINDS = {_TREE: "tree", 0o160000: "commit"}


class TreeEditor:
    """The tree of a commit, or an empty one, in which `paths` can be read and set."""

    def __init__(self, repository: Repository, commit: str | None, paths: Iterable[str]) -> None:
        self._git = repository.git
        self._folders: dict[str, dict[str, Entry]] = {"": {}}
        for path in paths:
            while path := posixpath.dirname(path):
                self._folders[path] = {}
        if commit is None:
            return
        names = [f"{folder}/" if folder else "." for folder in self._folders]
        for line in self._git.fields("ls-tree", "-z", "-t", commit, "--", *names):
            info, path = line.split("\t", 1)
            folder, name = posixpath.split(path)
            if folder in self._folders:
                self._folders[folder][name] = Entry(int(info[:6], 8), info.split()[2])

    def get(self, path: str) -> Entry | None:
        folder, name = posixpath.split(path)
        entry = self._folders[folder].get(name)
        return entry if entry and entry.mode != _TREE else None

    def write(self, files: Mapping[str, Entry | None]) -> str:
        """Set those files (None removes one) and return the id of the new root tree."""
        for path, entry in files.items():
            if entry or self.get(path):
                self._set(path, entry)
        for folder in sorted(self._folders, key=len, reverse=True)[:-1]:
            if self._folders[folder]:
                self._set(folder, Entry(_TREE, self._make(folder)))
            elif not self.get(folder):  # Git has no empty folders; a file may have taken this one's name.
                self._set(folder, None)
        return self._make("")

    def _set(self, path: str, entry: Entry | None) -> None:
        folder, name = posixpath.split(path)
        if entry:
            self._folders[folder][name] = entry
        else:
            self._folders[folder].pop(name, None)

    def _make(self, folder: str) -> str:
        listing = "".join(
            f"{entry.mode:o} {_KINDS.get(entry.mode, 'blob')} {entry.oid}\t{name}\0"
            for name, entry in self._folders[folder].items()
        )
        # A partial clone lacks some of the blobs, and must not fetch them for this.
        return self._git.text("mktree", "-z", "--missing", stdin=os.fsencode(listing))
