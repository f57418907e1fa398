"""Fitting a change to the present file where a plain three-way merge would report a conflict."""

from __future__ import annotations

from dataclasses import replace

from patchbay.landing.combine import Conflict, merge_change, reviewed_lines, text_of, with_lines, with_reviewed_lines
from patchbay.landing.lineage import comparable_lines
from patchbay.records import FileChange, FileState
from patchbay.text.merge import merge_lines, pieces
from patchbay.text.notebook_changes import notebook_in
from patchbay.text.reformatted import as_landed
from patchbay.text.syntax import is_torn


def reversed_despite_formatting(change: FileChange, present: FileState | None) -> FileChange:
    """What takes a landed change back. A place that was only reformatted since is no conflict. Raises Conflict."""
    undoing = change.reversed()
    if present is None or present == change.after or not (text_of(present) and text_of(change.after)):
        return undoing
    if notebook_in(change.path, present):  # It is merged by its cells, whatever the layout of its JSON.
        return undoing
    before, after, now = map(comparable_lines, (change.before, change.after, present))
    if (unformatted := as_landed(change.path, before, after, now)) == now:
        return undoing
    return replace(undoing, before=present, after=merge_change(undoing, with_lines(present, unformatted, change.path)))


def keeping_both(change: FileChange, present: FileState | None) -> FileChange:
    """Where the user inserted other lines at the same place, the change's come after them. Raises Conflict."""
    try:
        merge_change(change, present)
    except Conflict:
        base, ours, theirs = (reviewed_lines(change.path, state) for state in (change.before, present, change.after))
        if present is None or base is None or ours is None or theirs is None:
            raise
        merged = merge_lines(base, ours, pieces(base, theirs), keep_both=True)
        if merged.conflicts or is_torn(change.path, merged.lines, ours, theirs):
            raise
        mode = change.after.mode if change.before and change.after and change.before.mode != change.after.mode else None
        after = with_reviewed_lines(present, merged.lines, change.path, change.after)
        return replace(change, before=present, after=replace(after, mode=mode or present.mode))
    return change
