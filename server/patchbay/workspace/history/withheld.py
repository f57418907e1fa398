"""Finding the blobs that hold an excluded file's content, under whatever name git has them."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from patchbay import limits
from patchbay.git.command import Git
from patchbay.git.repository import object_id
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.history.layout import joined
from patchbay.workspace.history.snapshot import SUBMODULE, Snapshot

STAND_IN = "Patchbay withholds this content, because it is that of an excluded file.\n"
_RAW = ("--raw", "-z", "--no-abbrev")

Withheld = dict[str, str]  # Each blob, with the excluded path that it is withheld for.


class _RawChange(NamedTuple):
    commit: str
    path: str
    status: str
    blob: str  # Empty if it was deleted, or is a submodule.
    renamed_from: str


def withheld_now(snapshot: Snapshot, exclusions: Exclusions, copied: Container[str] = ()) -> Withheld:
    """The excluded files that are staged or lie in the root, unless a file that is not excluded shows the same."""
    root, like = snapshot.root, "0" * (64 if snapshot.is_sha256 else 40)
    others = (entry for entry in snapshot.index if entry.path not in copied and entry.mode != SUBMODULE)
    found = {entry.oid: entry.path for entry in others if exclusions.forbids(entry.path)}
    for name in filter(exclusions.forbids, os.listdir(root)):
        file = root / name
        if os.path.isfile(file) and os.access(file, os.R_OK) and file.stat().st_size <= limits.MIB:
            found[object_id("blob", file.read_bytes(), like)] = name
    for entry in snapshot.index:
        if entry.oid in found and not exclusions.forbids(entry.path) and disk.status_of(root / entry.path):
            del found[entry.oid]
    return without_empty(found)


def withheld_in(git: Git, commits: Sequence[str], exclusions: Exclusions) -> Withheld:
    """What those commits put at excluded paths, and every earlier version of a file that they renamed to one."""
    # With -c, a merge lists only what none of its parents has.
    listed = git.fields("diff-tree", "--stdin", "-r", "--root", "-c", "--no-renames", *_RAW, stdin=joined(commits))
    changes = list(_changes(listed))
    excluded = set(filter(exclusions.forbids, {change.path for change in changes}))
    found = {change.blob: change.path for change in changes if change.blob and change.path in excluded}
    adding = {change.commit for change in changes if change.path in excluded and change.status == "A"}
    removing = {change.commit for change in changes if change.path not in excluded and change.status == "D"}
    if suspects := adding & removing:
        renames = git.fields("diff-tree", "--stdin", "-r", "-M", "--diff-filter=R", *_RAW, stdin=joined(suspects))
        for rename in _changes(renames):
            if rename.path in excluded and rename.renamed_from not in excluded:
                found |= dict.fromkeys(_versions(git, f"{rename.commit}^", rename.renamed_from), rename.path)
    return without_empty(found)


def without_empty(found: Withheld) -> Withheld:
    """An empty file tells nothing, and shares its blob with all others."""
    return {oid: path for oid, path in found.items() if oid != object_id("blob", b"", oid)}


def _versions(git: Git, commit: str, path: str) -> set[str]:
    listed = git.fields("log", "--follow", "--format=%H", *_RAW, commit, "--", path)
    earlier = {change.blob for change in _changes(listed) if change.blob}
    return earlier | {git.text("rev-parse", f"{commit}:{path}")}


def _changes(fields: Sequence[str]) -> Iterator[_RawChange]:
    """From a commit's id, and then `:modes ids status` and a path or two for each of its changes."""
    commit, rest = "", iter(fields)
    for field in map(str.strip, rest):
        if not field.startswith(":"):
            commit = field
            continue
        *sides, status = field.split()
        mode, oid = sides[len(sides) // 2 - 1], sides[-1]
        renamed_from = next(rest) if status[0] in "RC" and len(sides) == 4 else ""
        yield _RawChange(commit, next(rest), status, "" if mode in (SUBMODULE, "000000") else oid, renamed_from)
