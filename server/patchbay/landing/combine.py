"""Three-way merge of files: their existence, mode and content."""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.command import Git, GitError
from patchbay.records import LINK, FileChange, FileState
from patchbay.text.encoding import Decoded, Encoding, decode
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.merge import apply_in_style, merge_lines, pieces
from patchbay.text.notebooks.notebook import merged_notebook, notebook_in
from patchbay.text.syntax import is_torn
from patchbay.text.tracking.gate import as_landed

_CELLS = "cells.py"  # The text of a notebook is not its JSON. Most are Python, and in others brackets are counted.


class Conflict(PatchbayError):
    """Both sides changed the same lines of these files."""

    def __init__(self, *paths: str) -> None:
        super().__init__(f"You have since changed the same lines of {', '.join(paths)}.", "conflict")
        self.paths = paths


def text_of(state: FileState | None, likely: Encoding | None = None) -> Decoded | None:
    """The file's text. None for no file, a link or a binary file."""
    return decode(state.data, likely) if state and state.mode != LINK else None


def lines_of(state: FileState | None) -> list[str] | None:
    return split_lines(decoded.text) if (decoded := text_of(state)) else None


def comparable_lines(state: FileState | None, is_text: bool = True) -> list[str]:
    """Its lines, ended by LF. A binary file or a link counts as one line, its digest, so it is never cut apart."""
    if state is None or not state.data:
        return []
    decoded = text_of(state) if is_text else None
    return split_lines(to_lf(decoded.text)) if decoded else [hashlib.sha256(state.data).hexdigest() + "\n"]


def with_lines(state: FileState, lines: Sequence[str], path: str) -> FileState:
    """That text file with other lines, in its own encoding. Those that stay keep their ends."""
    decoded, old = text_of(state), lines_of(state) or []
    assert decoded
    return FileState(decoded.encoding.encode("".join(apply_in_style(old, pieces(old, lines))), path), state.mode)


def reviewed_lines(path: str, state: FileState | None) -> list[str] | None:
    """The lines that hunks are counted in. A notebook's are those of its cells."""
    return split_lines(notebook.text) if (notebook := notebook_in(path, state)) else lines_of(state)


def with_reviewed_lines(state: FileState, lines: Sequence[str], path: str, spare: FileState | None = None) -> FileState:
    """`spare` is another version of the file, for the outputs of cells that this one lacks."""
    if notebook := notebook_in(path, state):
        return FileState(notebook.with_text("".join(lines), path, notebook_in(path, spare)), state.mode)
    return with_lines(state, lines, path)


def merge_text(base: str, ours: str, theirs: str, path: str = "") -> str | None:
    """The merged text, or None on a conflict. Our own lines keep their bytes. `path` tells the language."""
    if ours == base or theirs == base:
        return theirs if ours == base else ours
    base_lines, our_lines, their_lines = map(split_lines, (base, ours, theirs))
    # Among repeated lines several merges are defensible, and users expect git's. Ours is for what git refuses.
    if (by_git := _merged_by_git(base_lines, our_lines, their_lines)) is not None:
        return "".join(apply_in_style(our_lines, pieces(our_lines, by_git)))
    merged = merge_lines(base_lines, our_lines, pieces(base_lines, their_lines))
    if merged.conflicts or (path and is_torn(path, merged.lines, our_lines, their_lines)):
        return None
    return "".join(merged.lines)


def change_onto(change: FileChange, read: Callable[[str], FileState | None]) -> FileChange:
    """The change as it applies to those files. Raises Conflict, also if a renamed file's new name is taken."""
    if change.renamed_from and read(change.path):
        raise Conflict(change.path)
    return replace(change, before=(before := read(change.source)), after=merge_change(change, before))


def merge_change(change: FileChange, ours: FileState | None) -> FileState | None:
    """Our version of a file with the change made to it. Raises Conflict."""
    base, theirs = change.before, change.after
    if ours in (base, theirs):
        return theirs
    if base is None and ours and not ours.data.strip():  # An editor makes the file before it fills it.
        return theirs
    if theirs is None and _same_text(base, ours):
        return None
    if base is None or ours is None or theirs is None or (base.mode == LINK) != (ours.mode == LINK):
        raise Conflict(change.path)
    mode = ours.mode if base.mode == theirs.mode else theirs.mode
    if ours.data in (base.data, theirs.data) or base.data == theirs.data:
        return FileState(theirs.data if ours.data == base.data else ours.data, mode)
    return FileState(_merge_data(change, ours), mode)


def fits(changes: Iterable[FileChange], state: FileState | None) -> bool:
    """Whether those changes can be made to the file, one after the other."""
    with suppress(Conflict):
        for change in changes:
            state = merge_change(change, state)
        return True
    return False


def compose(landings: Iterable[Sequence[FileChange]]) -> list[FileChange]:
    """Successive changes as one. What others did to the files in between is no part of it. Raises Conflict."""
    composed: dict[str, FileChange] = {}
    for changes in landings:
        for change in changes:
            before, source = change.before, change.source
            if earlier := composed.pop(change.source, None):
                before, source = merge_change(earlier.reversed(), change.before), earlier.source
            path = change.path if change.after else source
            composed[path] = FileChange(path, before, change.after, source if before and source != path else None)
    return [change for change in composed.values() if change.before != change.after or change.renamed_from]


def _merged_by_git(base: Sequence[str], ours: Sequence[str], theirs: Sequence[str]) -> list[str] | None:
    """The merged lines, ended by LF. None on a conflict, or if git cannot be run."""
    try:
        with tempfile.TemporaryDirectory(prefix="patchbay-") as folder:
            for name, lines in (("ours", ours), ("base", base), ("theirs", theirs)):
                Path(folder, name).write_bytes(to_lf("".join(lines)).encode(errors="surrogatepass"))
            merged = Git(Path(folder)).run("merge-file", "-q", "-p", "ours", "base", "theirs")
    except (GitError, OSError):
        return None
    return split_lines(merged.decode(errors="surrogatepass"))


def _merge_data(change: FileChange, ours: FileState) -> bytes:
    old, own, other = (notebook_in(change.path, state) for state in (change.before, ours, change.after))
    if old or own or other:  # Merged line by line, JSON may come out torn.
        if not (old and own and other) or (cells := merge_text(old.text, own.text, other.text, _CELLS)) is None:
            raise Conflict(change.path)
        return merged_notebook(old, own, other, cells, change.path)
    mine = text_of(ours)
    base, theirs = (text_of(state, mine.encoding if mine else None) for state in (change.before, change.after))
    if not (base and mine and theirs) or (text := merge_text(base.text, mine.text, theirs.text, change.path)) is None:
        raise Conflict(change.path)
    return (theirs if mine.encoding == base.encoding else mine).encoding.encode(text, change.path)


def _same_text(a: FileState | None, b: FileState | None) -> bool:
    first, second = text_of(a), text_of(b)
    return first is not None and second is not None and to_lf(first.text) == to_lf(second.text)


# --- Fitting a change to the present file where a plain three-way merge would report a conflict.


def reversed_despite_formatting(change: FileChange, present: FileState | None) -> FileChange:
    """The change that undoes a landed one. A place that was only reformatted since is no conflict. Raises Conflict."""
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


def overwriting(change: FileChange, present: FileState | None) -> FileChange:
    """Where the user has changed the same lines, the change's win. The user's other edits stay."""
    if fits([change], present):
        return change
    base, ours, theirs = (reviewed_lines(change.path, state) for state in (change.before, present, change.after))
    if present is None or change.after is None or base is None or ours is None or theirs is None:
        return replace(change, before=present)
    lines = merge_lines(base, theirs, pieces(base, ours)).lines
    return replace(change, before=present, after=with_reviewed_lines(present, lines, change.path, change.after))
