"""Taking the comment that gave a prompt out of its file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay.git.repository import Repository
from patchbay.landing.combine import lines_of
from patchbay.records import FileChange
from patchbay.runs.request import Comment
from patchbay.text.comments import without_prompt
from patchbay.text.lines import split_lines
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


def remove_comment(copy: Copy, comment: Comment, changes: Sequence[FileChange]) -> None:
    state = copy.read(path := comment.path)
    start = next((change.before for change in changes if change.path == path), state)
    if state and (decoded := text_in(copy, path, state)):
        original = start and text_in(copy, path, start)
        lines, first_lines = split_lines(decoded.text), split_lines(original.text) if original else []
        text = "".join(without_comment(copy.root, comment, lines, first_lines))
        copy.write(path, replace(state, data=decoded.encoding.encode(text, path)))


def without_comment(root: Path, comment: Comment, lines: Sequence[str], start: Sequence[str]) -> list[str]:
    """`start` is the text in which the comment's line is counted."""
    return without_prompt(lines, comment.prompt, comment.line, start, partial(_committed_lines, root, comment.path))


def _committed_lines(root: Path, path: str) -> list[str]:
    repository = Repository.at(root)
    entry = repository.committed(repository.head(), [path]).get(path) if repository else None
    return (lines_of(repository.checked_out(entry, path)) or []) if repository and entry else []
