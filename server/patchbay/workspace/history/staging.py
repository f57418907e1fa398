"""The index of a copy: the user's entries, arranged so that git there finds just the changes that the user has."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from patchbay.git.command import Git
from patchbay.git.repository import object_id
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.history.layout import joined
from patchbay.workspace.history.snapshot import SUBMODULE, IndexEntry, Snapshot, users_git

_PATHS_IN_A_CALL = 200


def stage_as_the_user_has(
    git: Git,
    snapshot: Snapshot,
    exclusions: Exclusions,
    copied: Mapping[str, IndexEntry],
    buffers: Mapping[str, FileState | None],
) -> set[str]:
    """Returns the files whose next change calls for staging again.

    With SHA-1, the index begins as that of the `copied` files. An entry that is right already thus keeps the file's
    status, and git need not read the file.
    """
    root, begun = snapshot.root, {} if snapshot.is_sha256 else copied
    entries = {entry.path: entry for entry in snapshot.index}
    unlike = [entry for entry in snapshot.index if begun.get(entry.path, ())[:4] != entry[:4]]
    intended = _intended_for_adding(snapshot, copied)
    removed = (begun.keys() - entries.keys()) | {entry.path for entry in unlike} | intended
    lines = [f"0 {'0' * (64 if snapshot.is_sha256 else 40)}\t{path}" for path in removed]
    lines += [f"{e.mode} {e.oid} {e.stage}\t{e.path}" for e in unlike if e.path not in intended]
    git.run("update-index", "-z", "--index-info", stdin=joined(lines, "\0"))
    if intended:
        git.run("add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=joined(intended, "\0"))

    merged = {path: entry for path, entry in entries.items() if entry.stage == "0"}
    # Git would take these for deleted.
    absent = {
        path
        for path, entry in merged.items()
        if path not in copied
        and (entry.is_overlooked or entry.mode == SUBMODULE or exclusions.forbids(path) or _is_there(snapshot, path))
    }
    # And these for changed, as the copy has none of the user's filters.
    filtered = _filtered(snapshot, {entry.path for entry in unlike} & merged.keys() & copied.keys())
    special = filtered | {path for path, entry in merged.items() if entry.is_overlooked and path in copied}
    unsaved = {path for path in special & buffers.keys() if buffers[path] != disk.read_state(root, path, any_size=True)}
    if overlooked := absent | (special - unsaved - _changed_for_the_user(snapshot, filtered)):
        git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(overlooked, "\0"))
    if unlike:  # Files that differ only by a conversion are read once here, and not in every run.
        git.run("update-index", "-q", "--unmerged", "--refresh", ok=(0, 1))
    return special


def _is_there(snapshot: Snapshot, path: str) -> bool:
    return disk.is_reachable(snapshot.root, path) and disk.mode_of(disk.status_of(snapshot.root / path)) is not None


def _intended_for_adding(snapshot: Snapshot, copied: Collection[str]) -> set[str]:
    """After `git add -N`. A listing of the index shows them as empty files."""
    empty = snapshot.index and object_id("blob", b"", snapshot.index[0].oid)
    if not any(entry.oid == empty for entry in snapshot.index):
        return set()
    options = ("-z", "--name-only", "--no-renames", "--diff-filter=A", "--ignore-submodules")
    return {path for path in users_git(snapshot.root).fields("diff-files", *options) if path in copied}


def _filtered(snapshot: Snapshot, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    found = users_git(snapshot.root).fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths, "\0"))
    return {path for path, name in zip(found[::3], found[2::3], strict=True) if name not in ("unspecified", "unset")}


def _changed_for_the_user(snapshot: Snapshot, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    options = ("--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules")
    listed = users_git(snapshot.root).fields(
        "status", *options, "--", *(paths if len(paths) <= _PATHS_IN_A_CALL else ())
    )
    return {line[3:] for line in listed if line[1] != " "}
