"""The files on the user's branch as the user would see them, and commits of changes to those.

Git may store a file as an LFS pointer or as ciphertext. Merging those would damage the file.
"""

from __future__ import annotations

import contextlib
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.commits import commit_on_branch
from patchbay.git.jujutsu import keeping_working_change
from patchbay.git.repository import Repository, TreeEntry
from patchbay.landing.combine import Conflict, lines_of, merge_change, with_lines
from patchbay.records import FileChange, FileState
from patchbay.text.layout import words
from patchbay.text.merge import merge_lines, pieces
from patchbay.workspace.disk import read_file


class BranchFiles:
    """`known` are versions that each path has had, oldest first. A rehearsal keeps its commits in memory."""

    def __init__(self, repository: Repository, known: Mapping[str, Sequence[FileState]], is_rehearsal: bool) -> None:
        self._repository, self._known, self._is_rehearsal = repository, known, is_rehearsal
        self._seen: defaultdict[str, dict[TreeEntry, FileState]] = defaultdict(dict)
        self._rehearsed: dict[str, FileState | None] = {}
        if is_rehearsal:  # HEAD stays where it is, so one look serves all runs.
            self._rehearsed = {**dict.fromkeys(known), **self.committed(known)}

    def committed(self, paths: Collection[str]) -> dict[str, FileState]:
        unread = [path for path in paths if path not in self._rehearsed]
        files = self.at(self._repository.head(), unread) if unread else {}
        return {path: state for path in paths if (state := self._rehearsed.get(path, files.get(path)))}

    def at(self, commit: str | None, paths: Collection[str]) -> dict[str, FileState]:
        return self._as_seen(self._repository.committed(commit, paths))

    def commit(self, changes: Sequence[FileChange], message: str, hooks: bool, amend: bool) -> str | None:
        """Returns the new commit. None in a rehearsal, and if git's filters leave nothing of the changes."""
        if self._is_rehearsal:
            self._rehearsed |= files_after(changes)
            return None
        repository, files = self._repository, self.stored(files_after(changes))
        in_head, in_index = repository.committed(repository.head(), files), repository.staged(files)
        if all(in_head.get(path) == entry for path, entry in files.items()):
            return None
        index = self._as_seen({path: in_index[path] for path in files if path in in_index})
        staged = [found for change in changes if (found := self._in_index(change, index.get(change.source)))]
        try:
            with keeping_working_change(repository):
                return commit_on_branch(repository, files, self.stored(files_after(staged)), message, hooks, amend)
        except PatchbayError as error:
            raise error if error.problem.code != "failed" else PatchbayError(str(error), "commit_refused") from None

    def _in_index(self, change: FileChange, staged: FileState | None) -> FileChange | None:
        """The change as it applies to what is staged. None if the user has staged something else for those lines."""
        with contextlib.suppress(Conflict):
            return replace(change, after=merge_change(change, staged))
        if change.before is None:  # An earlier state of a new file.
            return change
        old, new, staged_lines = map(lines_of, (change.before, change.after, staged))
        if old is None or new is None or staged_lines is None or change.after is None:
            return change if staged in self._known.get(change.path, ()) else None
        # An earlier state of the place, staged before a touch-up, gives way. It would take the commit back.
        edits = pieces(old, staged_lines)
        merged, known = merge_lines(old, new, edits), self._known.get(change.path, ())
        earliest, *later = (Counter(words(lines_of(state) or ())) for state in (*known, change.after))
        brought = {word for counts in later for word in counts - earliest}
        if any(brought.isdisjoint(words(edits[index].lines)) for index in merged.conflicts):
            return None
        return replace(change, after=with_lines(change.after, merged.lines, change.path))

    def stored(self, files: Mapping[str, FileState | None]) -> dict[str, TreeEntry | None]:
        entries = {
            path: next((e for e, seen in self._seen[path].items() if seen == files[path]), None) for path in files
        }
        new = {path: state for path, state in files.items() if state and not entries[path]}
        for path, entry in self._repository.store_all(new).items():
            entries[path], self._seen[path][entry] = entry, new[path]
        return entries

    def _as_seen(self, entries: Mapping[str, TreeEntry]) -> dict[str, FileState]:
        for path, entry in entries.items():
            if entry not in self._seen[path]:
                self._seen[path][entry] = FileState(self._data_of(path, entry), entry.mode)
        return {path: self._seen[path][entry] for path, entry in entries.items()}

    def _data_of(self, path: str, entry: TreeEntry) -> bytes:
        known = self._known.get(path, ())
        if same := next((state for state in known if entry.holds(state.data)), None):
            return same.data
        # What a clean filter strips, such as a notebook's outputs, no checkout gives back. Yet it is no edit.
        if known and self._repository.store(known[0], path).oid == entry.oid:
            return known[0].data
        return self._repository.checked_out(entry, path).data


def versions_in(changes: Iterable[FileChange]) -> dict[str, list[FileState]]:
    """The files before and after those changes, by path."""
    known: dict[str, list[FileState]] = {}
    for change in changes:
        known.setdefault(change.source, []).extend(filter(None, [change.before]))
        known.setdefault(change.path, []).extend(filter(None, [change.after]))
    return known


def committed_versions(repository: Repository, commit: str | None = None) -> dict[str, FileState | None]:
    """That commit's file, or None, wherever the saved files differ from it. Ignored files do not count."""
    head, git = repository.head(), repository.git
    hidden = (path for path in repository.hidden() if os.path.lexists(repository.root / path))
    between = git.fields("diff-tree", "-r", "-z", "--name-only", head, commit) if head and commit else ()
    paths = sorted(repository.uncommitted().union(hidden, between))
    committed = _files_in(repository.root, commit or head).at(commit or head, paths)

    def differs(path: str) -> bool:
        with contextlib.suppress(PatchbayError):  # Too large, or not readable.
            return read_file(repository.root, path) != committed.get(path)
        return True

    return {path: committed.get(path) for path in filter(differs, paths)}


@lru_cache(maxsize=8)
def _files_in(root: Path, commit: str | None) -> BranchFiles:
    """It remembers what it has read of that commit, which takes a process for each file."""
    return BranchFiles(Repository(root), {}, is_rehearsal=False)


def files_after(changes: Sequence[FileChange]) -> dict[str, FileState | None]:
    return dict.fromkeys(change.source for change in changes) | {change.path: change.after for change in changes}
