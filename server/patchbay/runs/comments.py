"""Taking the comment that gave a prompt out of its file."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from patchbay.git.repository import Repository
from patchbay.landing.combine import lines_of
from patchbay.runs.request import Comment
from patchbay.text.comments import without_prompt


def without_comment(root: Path, comment: Comment, lines: Sequence[str], start: Sequence[str]) -> list[str]:
    """`start` is the text in which the comment's line is counted."""
    return without_prompt(lines, comment.prompt, comment.line, start, partial(_committed_lines, root, comment.path))


def _committed_lines(root: Path, path: str) -> list[str]:
    repository = Repository.at(root)
    entry = repository.committed(repository.head(), [path]).get(path) if repository else None
    return (lines_of(repository.checked_out(entry, path)) or []) if repository and entry else []
