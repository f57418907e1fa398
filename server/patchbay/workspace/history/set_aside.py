"""Telling an agent's edits from what its git commands did to the copy's files.

An edit is how a file differs from the last version that git laid beneath it. So each step of git's is taken back in
turn, and the edits are carried along where they merge:

    start = HEAD + the user's work --stash--> HEAD --commit--> mine --rebase--> rebased --> the files now
    start + edits <------------------ HEAD + edits <----- mine + edits <----------------- rebased + edits
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbay.git.command import Git, GitError
from patchbay.git.own_repository import joined
from patchbay.records import LINK, FileChange, FileState
from patchbay.text.lines import split_lines
from patchbay.text.merge import conflicts_in, has_marker, merge_lines, pieces
from patchbay.text.notebooks.cells import is_notebook
from patchbay.workspace import disk
from patchbay.workspace.history.git_use import GitCommand, GitUse, Move, matches
from patchbay.workspace.history.snapshot import index_of

_NAMES_IN_A_MESSAGE = 5

_Files = dict[str, FileState | None]


@dataclass(frozen=True)
class SetAside:
    changes: list[FileChange]  # The whole difference of the copy, with the agent's edits.
    message: str  # For the user and the agent. It ends with the command.
    command: str  # What does the same in the real project.


def separate(
    use: GitUse,
    changes: list[FileChange],
    inherited: Mapping[str, FileState | None],
    unchanged: Callable[[Collection[str]], _Files],
) -> tuple[list[FileChange], SetAside | None]:
    """The agent's edits among the `changes`, and what is set aside.

    `inherited` was written over the start before the agent began. `unchanged` reads those other files that may change.
    """
    start = {change.path: change.before for change in changes}
    now = {change.path: change.after for change in changes}
    try:
        moved = [(move, _paths_changed(use.git, move)) for move in use.reflog.moves]
        others = unchanged(set(inherited).union(*(paths for _, paths in moved)) - start.keys())
        start, now = start | others, now | others
        wipers = _wipers(use, now)
        # To discard its earlier turns' work is an edit like any other. A stash or a rebase loses it by accident.
        is_meant = not moved and all(wiper.name != "stash" for wiper in wipers.values())
        edited = _without_git(use.git, moved, wipers.keys(), start if is_meant else start | dict(inherited), now)
    except GitError:  # It has pruned the commits that would tell.
        wipers, edited = {}, start | dict(inherited)
    aside = sorted(path for path in now if edited[path] != now[path])
    if not aside:
        return changes, None
    edits = [FileChange(path, start[path], edited[path]) for path in start if start[path] != edited[path]]
    command = _command(use, [wipers[path] for path in aside if path in wipers])
    what = "brought in other history" if use.reflog.moves else "wiped out uncommitted work"
    more = len(aside) - _NAMES_IN_A_MESSAGE
    names = ", ".join(aside[:_NAMES_IN_A_MESSAGE]) + (f" and {more:,} more" if more > 0 else "")
    message = (
        f"The agent's git {what} in its copy. What that did to {names} is set aside, not proposed. "
        f"To do it in the real project, run `{command}`."
    )
    return edits, SetAside(changes, message, command)


def _without_git(
    git: Git, moved: Sequence[tuple[Move, set[str]]], wiped: Collection[str], began: _Files, now: _Files
) -> _Files:
    files = dict(now)
    touched = {path for move, paths in moved if not move.is_soft for path in paths & now.keys()}.union(wiped)
    for path in touched:
        if not conflicts_in(_lines(path, began[path]) or []):
            files[path] = _without_markers(path, files[path])
    for move, changed in reversed(moved):
        paths = changed.intersection(wiped if move.is_soft else now)
        old, new = _files_at(git, move.old, paths), _files_at(git, move.new, paths)
        if move.base:
            base = _files_at(git, move.base, paths)
            new = {path: _rebased(path, base[path], old[path], new[path]) for path in paths}
        files |= {path: _rebased(path, new[path], files[path], old[path], bool(move.base)) for path in paths}
    # On its way git may also have rewritten a file that ends as it began, but without the user's filters.
    suspects = touched.union(path for path in now if moved and files[path])
    for path, committed in _files_at(git, "HEAD", {path for path in suspects if files[path] != began[path]}).items():
        if files[path] == committed or (path in wiped and not _still_has(path, committed, began[path], files[path])):
            files[path] = _rebased(path, committed, files[path], began[path])
    return files


def _wipers(use: GitUse, now: _Files) -> dict[str, GitCommand]:
    """The files whose uncommitted work a command has overwritten, each with that command."""
    in_effect: list[GitCommand] = []
    for command in use.commands:
        if command.brings_back_a_stash and (stashes := [other for other in in_effect if other.name == "stash"]):
            in_effect.remove(stashes[-1])
        elif command.pathspecs_to_wipe():
            in_effect.append(command)
    if not (in_effect and now):
        return {}
    stages = {entry.path: entry.stage for entry in index_of(use.git)}
    found = {}
    for command in in_effect:
        earlier = {other.name for other in use.commands[: use.commands.index(command)]}
        pathspecs = command.pathspecs_to_wipe()
        for path, state in now.items():
            if _reaches(command, earlier, stages.get(path), is_gone=state is None) and matches(path, pathspecs):
                found[path] = command
    return found


def _reaches(command: GitCommand, earlier: Collection[str], stage: str | None, is_gone: bool) -> bool:
    """Whether it can have wiped a file that began at that stage of the index, or untracked."""
    if command.name == "clean":
        return stage is None or (is_gone and "reset" in earlier)
    if stage is None:
        return "add" in earlier or (command.name == "stash" and command.has("-u", "--include-untracked", "-a", "--all"))
    # To check out one side of the user's conflict is to resolve it.
    return stage == "0" or command.name not in ("checkout", "restore") or command.has("-f", "--force")


def _command(use: GitUse, wipers: Sequence[GitCommand]) -> str:
    def moves(command: GitCommand) -> bool:
        if command.name in ("rebase", "merge", "pull"):
            return not command.has("--continue", "--skip", "--abort", "--quit")
        return command.name in ("checkout", "switch", "reset") and not use.reflog.targets.isdisjoint(command.words)

    typed = (command for command in use.commands if not command.callers)
    meant = (command for command in typed if command in wipers or (use.reflog.moves and moves(command)))
    return " && ".join(dict.fromkeys(map(str, meant))) or f"git switch --detach {use.reflog.head}"


def _paths_changed(git: Git, move: Move) -> set[str]:
    return set(git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", move.base or move.old, move.new))


def _files_at(git: Git, commit: str, paths: Collection[str]) -> _Files:
    """The files of a commit as git writes them, with its conversions of line ends and encodings."""
    if not (paths and git.text("rev-parse", "-q", "--verify", commit, ok=(0, 1))):
        return dict.fromkeys(paths)
    with tempfile.TemporaryDirectory(dir=git.folder.parent) as folder:
        git, root = git.with_env({"GIT_INDEX_FILE": f"{folder}/index"}), Path(folder, "files")
        git.run("read-tree", commit)
        there = set(git.fields("ls-files", "-z")).intersection(paths)
        git.run("checkout-index", "-f", f"--prefix={root.as_posix()}/", "-z", "--stdin", stdin=joined(there, "\0"))
        return {path: disk.read_state(root, path, any_size=True) if path in there else None for path in paths}


def _rebased(
    path: str, base: FileState | None, edited: FileState | None, onto: FileState | None, keeps_clear: bool = False
) -> FileState | None:
    """`onto`, with those edits to `base` that merge.

    With `keeps_clear` they must not even border on a difference, as a conflict that was resolved by hand does.
    """
    if edited == base or onto == base:
        return onto if edited == base else edited
    if not (base and edited and onto):
        return onto
    mode = onto.mode if edited.mode == base.mode or LINK in (edited.mode, onto.mode) else edited.mode
    old, new, other = (_lines(path, state) for state in (base, edited, onto))
    if old is None or new is None or other is None:
        return FileState(onto.data, mode)
    edits, differences = pieces(old, new), pieces(old, other) if keeps_clear else []
    borders = {line for piece in differences for line in (piece.start, piece.end)}
    clear = [edit for edit in edits if borders.isdisjoint((edit.start, edit.end))]
    return FileState("".join(merge_lines(old, other, clear).lines).encode("latin-1"), mode)


def _still_has(path: str, committed: FileState | None, began: FileState | None, now: FileState | None) -> bool:
    """Whether the uncommitted work has come back, or was safe in the index or a commit, and was only edited."""
    old, work, new = (_lines(path, state or FileState(b"")) for state in (committed, began, now))
    if old is None or work is None or new is None:
        return False

    def distance(lines: Sequence[str]) -> int:
        return sum(piece.end - piece.start + len(piece.lines) for piece in pieces(lines, new))

    return merge_lines(old, new, pieces(old, work)).lines == new and distance(work) < distance(old)


def _without_markers(path: str, state: FileState | None) -> FileState | None:
    """The file with the upper side of each conflict, which is what was there before the merge."""
    if state is None or not (lines := _lines(path, state)):
        return state
    for conflict in reversed(conflicts_in(lines)):
        divider = next((number for number in conflict[1:] if has_marker(lines[number])), conflict.stop)
        lines[conflict.start : conflict.stop] = lines[conflict.start + 1 : divider]
    return FileState("".join(lines).encode("latin-1"), state.mode)


def _lines(path: str, state: FileState | None) -> list[str] | None:
    """The lines, with one character for each byte. None for what cannot be merged by lines."""
    if state is None or state.mode == LINK or b"\0" in state.data or is_notebook(path):
        return None
    return split_lines(state.data.decode("latin-1"))
