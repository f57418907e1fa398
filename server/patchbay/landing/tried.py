"""Tried changes: lines that lie in the user's files and are not decided.

What is stored says only that a change *may* be there. Lifting one that is not there changes nothing, so a crash, a
`git restore` or a buffer that was closed unsaved never leaves the store and the files at odds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from patchbay.errors import PatchbayError
from patchbay.landing.combine import (
    Conflict,
    merge_change,
    overwriting,
    reversed_despite_formatting,
    reviewed_lines,
    with_reviewed_lines,
)
from patchbay.landing.present import Substitute
from patchbay.records import FileChange, FileState
from patchbay.text.merge import merge_lines, pieces


def lifting(changes: Iterable[FileChange]) -> dict[str, Substitute]:
    """For each file, what takes those changes out of it. They are oldest first, and rename nothing."""
    by_path: dict[str, list[FileChange]] = {}
    for change in changes:
        by_path.setdefault(change.path, []).insert(0, change)
    return {path: partial(_lifted, newest_first) for path, newest_first in by_path.items()}


def typed_in(changes: Iterable[FileChange], read: Callable[[str], FileState | None]) -> Iterator[str]:
    """The files in which the user has rewritten tried lines. `read` gives them with all lifted that can be."""
    for change in changes:
        try:
            if state := read(change.path):
                _undone(change, state)
        except Conflict:
            yield change.path


def as_before(change: FileChange, state: FileState | None) -> FileState | None:
    """The file without the change, and without what the user has typed into its lines."""
    with suppress(Conflict):
        return _undone(change, state)
    return overwriting(change.reversed(), state).after


def seen_without(change: FileChange, lifts: dict[str, Substitute]) -> FileChange:
    """Another run's landing, as it would have been with nothing tried."""
    if (lift := lifts.get(change.source)) is None:
        return change
    return replace(change, before=change.before and lift(change.before), after=change.after and lift(change.after))


def _lifted(newest_first: Sequence[FileChange], state: FileState | None) -> FileState | None:
    """Lines that the user has rewritten are the user's, and stay."""
    for change in newest_first:
        try:
            state = _undone(change, state)
        except Conflict:
            old, new, now = (reviewed_lines(change.path, one) for one in (change.before, change.after, state))
            if state and old is not None and new is not None and now is not None:
                with suppress(PatchbayError):
                    state = with_reviewed_lines(state, merge_lines(new, now, pieces(new, old)).lines, change.path)
    return state


def _undone(change: FileChange, state: FileState | None) -> FileState | None:
    return merge_change(reversed_despite_formatting(change, state), state)
