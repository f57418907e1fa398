"""What each change of a session still has to commit, file by file: its place, its mode and its lines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from patchbay.landing.combine import lines_of, text_of
from patchbay.records import FileChange, FileState
from patchbay.text.merge import apply_in_style, pieces
from patchbay.text.survivors import stages


class Remains(NamedTuple):
    """Changes to the committed file, each starting where the one before it ends."""

    users: FileChange | None = None  # The user's uncommitted work that the agent's rests on.
    agents: FileChange | None = None


@dataclass
class _File:
    """One file through its renames."""

    changes: dict[int, FileChange] = field(default_factory=dict)

    def find(self, files: dict[str, FileState]) -> tuple[str | None, FileState | None]:
        """Take it out of `files`, under the latest of its names that is there."""
        names = (name for change in reversed(self.changes.values()) for name in (change.path, change.source))
        path = next((name for name in names if name in files), None)
        return path, files.pop(path) if path else None


def remains(
    changes: Sequence[FileChange], saved: Mapping[str, FileState], committed: Mapping[str, FileState]
) -> list[Remains]:
    """One for each change, oldest first."""
    files: list[_File] = []
    at: dict[str, _File] = {}
    for index, change in enumerate(changes):
        if change.source not in at:
            files.append(at.setdefault(change.source, _File()))
        at[change.path] = at.pop(change.source)
        at[change.path].changes[index] = change
    found, saved_left, committed_left = [Remains()] * len(changes), dict(saved), dict(committed)
    # Where a name has passed from one file to another, it is the later one's on disk and the earlier one's in HEAD.
    on_disk = [file.find(saved_left) for file in reversed(files)]
    for file in files:
        follow = _follow(list(file.changes.values()), on_disk.pop(), file.find(committed_left))
        for index, left in zip(file.changes, follow, strict=False):
            found[index] = left
    return found


def _follow(
    changes: Sequence[FileChange], saved: tuple[str | None, FileState | None], head: tuple[str | None, FileState | None]
) -> Iterator[Remains]:
    (saved_path, saved_state), (path, state) = saved, head
    moves = _due([(c.before and c.source, c.after and c.path) for c in changes], saved_path, path)
    if saved == head or (saved_state is None and not any(moves)):
        return
    modes = [(c.before and c.before.mode, c.after and c.after.mode) for c in changes]
    new_modes = _due(modes, saved_state and saved_state.mode, state and state.mode)
    start = state or changes[0].before
    contents = _contents(changes, saved_state, start)
    for change, moved, new_mode, (users, data) in zip(changes, moves, new_modes, contents, strict=True):
        mine = None
        if change.before and (moved or data != (state or start or FileState(b"")).data):
            if state is None:  # An untracked file is all the user's. Its lines were taken as committed.
                mine = FileChange(change.source, None, start or change.before)
            elif users is not None and users != state.data and change.after:
                mine = FileChange(path or change.source, state, FileState(users, state.mode))
            path, state = (mine.path, mine.after) if mine else (path, state)
        if change.after is None:
            new_path, new = path, None if moved else state
        elif state is None and not (moved and (data or not change.after.data)):
            new_path, new = path, None
        else:
            new_path = change.path if moved else path
            new = FileState(data, change.after.mode if new_mode or state is None else state.mode)
        changed = new_path is not None and (new_path, new) != (path, state)
        renamed_from = path if state and new_path != path else None
        yield Remains(mine, FileChange(new_path or "", state, new, renamed_from) if changed else None)
        path, state = new_path, new


def _due(steps: Sequence[tuple[object, object]], saved: object, committed: object) -> list[bool]:
    """Which of the changes (before, after) to a plain value lead up to the saved one, and are not committed."""
    due = []
    for before, after in reversed(steps):
        due.append(before != after and after == saved != committed)
        saved = before if due[-1] else saved
    return due[::-1]


def _contents(
    changes: Sequence[FileChange], saved: FileState | None, head: FileState | None
) -> Iterator[tuple[bytes | None, bytes]]:
    """For each change: the committed data with the user's part that it rests on, if any, and then with the change."""
    states = [state for change in changes for state in (change.before, change.after)]
    if all(state is None or text_of(state) for state in (*states, saved, head)):
        yield from _texts(changes, saved, head)
        return
    data = head.data if head else b""
    steps = [(c.before.data if c.before else b"", c.after.data if c.after else b"") for c in changes]
    for (before, after), due in zip(steps, _due(steps, saved.data if saved else b"", data), strict=True):
        yield (before, after) if due else (None, data)
        data = after if due else data


def _texts(
    changes: Sequence[FileChange], saved: FileState | None, head: FileState | None
) -> Iterator[tuple[bytes | None, bytes]]:
    committed, models = lines_of(head) or [], [text_of(s) for s in (head, saved, *(c.after for c in changes))]
    # Plain ASCII says nothing about a file's encoding.
    encodings = [m.encoding for m in models if m and (m.encoding.bom or not m.text.isascii())]

    def encode(lines: Sequence[str]) -> bytes:
        text = "".join(apply_in_style(committed, pieces(committed, lines)))
        return encodings[0].encode(text, changes[-1].path) if encodings and text else text.encode()

    texts = [(lines_of(change.before) or [], lines_of(change.after) or []) for change in changes]
    for stage in stages(texts, lines_of(saved) or [], committed):
        yield None if stage.users is None else encode(stage.users), encode(stage.result)
