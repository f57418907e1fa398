"""Changes from several hands in one copy."""

from __future__ import annotations

from collections.abc import Sequence

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change
from patchbay.records import FileChange
from patchbay.workspace.copy import Copy


def difference(earlier: Sequence[FileChange], later: Sequence[FileChange]) -> list[FileChange]:
    """What leads from one version to the other, each given as its changes to the same start."""
    start = {change.path: change.before for change in (*earlier, *later)}
    old, new = (start | {change.path: change.after for change in version} for version in (earlier, later))
    return [FileChange(path, old[path], new[path]) for path in sorted(start) if old[path] != new[path]]


def merge_into(copy: Copy, changes: Sequence[FileChange]) -> None:
    """All of the changes or, with a Conflict that names every file in the way, none."""
    merged, clashes = [], []
    for change in changes:
        ours = copy.read(change.source)
        try:
            merged.append(FileChange(change.path, ours, merge_change(change, ours), change.renamed_from))
        except Conflict:
            clashes.append(change.path)
    if clashes:
        raise Conflict(*clashes)
    ordered = sorted(merged, key=lambda change: change.after is not None)  # A deletion may make way for a folder.
    for done, change in enumerate(ordered):
        try:
            copy.apply([change])
        except PatchbayError:  # One side made a file where the other has a folder.
            copy.apply([applied.reversed() for applied in ordered[:done]])
            raise Conflict(change.path) from None
