"""Taking runs off the saved files, newest first, to find what each still has to commit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from patchbay.landing.combine import lines_of, text_of
from patchbay.records import FileChange, FileState
from patchbay.text.survivors import without_change

Files = dict[str, FileState | None]


def peel(changes: Sequence[FileChange], files: Files, head: Mapping[str, FileState]) -> list[FileChange]:
    """Remove from `files` what is left of one run's changes and is not in `head`, and return that."""
    paths = sorted({path for change in changes for path in (change.source, change.path)})
    after = {path: files[path] for path in paths}
    for change in reversed(changes):
        _peel_file(change, files, head)
    left = {path: FileChange(path, files[path], after[path]) for path in paths if files[path] != after[path]}
    for change in changes:
        old, new = left.get(change.source), left.get(change.path)
        if change.renamed_from and old and new and old.after is None and new.before is None:
            del left[old.path]
            left[new.path] = FileChange(new.path, old.before, new.after, old.path)
    return list(left.values())


def _peel_file(change: FileChange, files: Files, head: Mapping[str, FileState]) -> None:
    path, now = change.path, files[change.path]
    if change.after is None:
        if now is None and path in head:
            files[path] = change.before
    elif now is None:
        return
    elif change.before is None:
        empty = FileState(b"", now.mode)
        rest = _without(replace(change, before=empty), now, head.get(path))
        files[path] = None if path not in head and rest == empty else rest
    elif change.renamed_from and files[change.source] is None and path not in head:
        files[change.source], files[path] = _without(change, now, head.get(change.source)), None
    else:
        files[path] = _without(change, now, head.get(path))


def _without(change: FileChange, now: FileState, committed: FileState | None) -> FileState:
    assert change.before and change.after
    mode = change.before.mode if now.mode == change.after.mode else now.mode
    if committed and committed.data == now.data:
        return FileState(now.data, mode)
    before, after, decoded = lines_of(change.before), lines_of(change.after), text_of(now)
    if before is None or after is None or decoded is None:
        return FileState(change.before.data if now.data == change.after.data else now.data, mode)
    if now.data == change.after.data and (committed.data if committed else b"") == change.before.data:
        return FileState(change.before.data, mode)
    lines = without_change(before, after, lines_of(now) or [], lines_of(committed) or [])
    return FileState(decoded.encoding.encode("".join(lines), change.path), mode)
