"""Git's names for files, where the disk has others: after `mv README.md readme.md` on macOS, git sees no change."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace

from patchbay.git.repository import Repository
from patchbay.process.platform.names import folded, stored_name, stored_path
from patchbay.records import FileChange


def in_gits_spelling(repository: Repository, changes: Sequence[FileChange]) -> list[FileChange]:
    """Under the disk's names, a commit would gain a second file or folder."""
    names = gits_names(repository, {path for change in changes for path in (change.source, change.path)})
    # Where a run has changed the spelling of a file or a folder, both are meant.
    pairs = [(change.source, change.path) for change in changes if folded(change.source) == folded(change.path)]
    meant = tuple(_up_to_the_difference(*pair[::way]) for pair in pairs if len(set(pair)) > 1 for way in (1, -1))
    names |= {path: path for path in names if f"{path}/".startswith(meant)}
    return [
        replace(change, path=names[change.path], renamed_from=change.renamed_from and names[change.renamed_from])
        for change in changes
    ]


def _up_to_the_difference(old: str, new: str) -> str:
    end = new.find("/", len(posixpath.commonprefix([old, new])))
    return f"{new}/" if end < 0 else new[: end + 1]


def gits_names(repository: Repository, paths: Collection[str]) -> dict[str, str]:
    root = repository.root
    may_differ = stored_name(root, ".GIT") == ".git" or not all(map(str.isascii, paths))
    if not (paths and may_differ) or repository.staged(paths).keys() >= set(paths):
        return {path: path for path in paths}
    tracked = set(repository.git.fields("ls-files", "-z"))
    folders = tracked
    while folders := set(map(posixpath.dirname, folders)) - tracked:
        tracked = tracked | folders
    by_folded = {folded(path): path for path in tracked}

    def name_of(path: str) -> str:
        twin = path if path in tracked else by_folded.get(folded(path))
        if twin and (stored_path(root, twin) == path or not ((root / path).exists() or (root / twin).exists())):
            return twin
        folder, name = posixpath.split(path)
        return posixpath.join(folder and name_of(folder), name)

    return {path: name_of(path) for path in paths}
