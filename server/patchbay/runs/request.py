"""What the user asked for, and taking the comment that asked for it out of its file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from patchbay.git.repository import Repository
from patchbay.landing.combine import lines_of
from patchbay.records import DailyJob, FileChange, RunKind, Selection
from patchbay.settings.model import Count, Review
from patchbay.text.comments import without_prompt
from patchbay.text.lines import split_lines
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


class Comment(NamedTuple):
    """A comment that gave a prompt. Removing it is part of the proposal."""

    path: str
    line: int
    prompt: str


@dataclass(frozen=True)
class LineComment:
    """A remark on a proposal. `line` counts from one, in the proposed text."""

    path: str
    line: Count
    text: str


@dataclass(frozen=True)
class Request:
    root: Path
    prompt: str
    kind: RunKind = "edit"
    path: str | None = None
    selection: Selection | None = None
    diagnostics: tuple[str, ...] = ()
    comments: tuple[Comment, ...] = ()
    backend: str | None = None
    model: str | None = None
    review: Review | None = None
    expected_output: str | None = None
    debug: bool = False
    job: DailyJob | None = None
    attachments: tuple[str, ...] = ()  # The absolute paths of files and images.
    is_attended: bool = False  # Whether somebody is there to answer the agent's questions.
    refines: str | None = None
    conversation: str | None = None  # Without one, a new one starts.
    feedback: tuple[str, ...] = ()
    refining_words: str | None = None  # What a refinement says beyond the task that it repeats. Else None.
    overwrites_typing: bool = False  # Whether the agent may undo what the user typed.
    plan: dict[str, Any] | None = None  # Of a race or team that has no result yet: what it takes to start it again.

    @property
    def is_refinement(self) -> bool:
        return self.refining_words is not None

    @property
    def opening_words(self) -> str:
        """What the user says with this request."""
        return self.prompt if self.refining_words is None else self.refining_words or "Try that again."

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"root": str(self.root)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Request:
        chosen = data["selection"]
        restored: dict[str, Any] = {
            "root": Path(data["root"]),
            "selection": chosen and Selection.from_json(chosen),
            "diagnostics": tuple(data["diagnostics"]),
            "comments": tuple(Comment(*comment) for comment in data["comments"]),
            "feedback": tuple(data["feedback"]),
            "attachments": tuple(data.get("attachments", ())),
        }
        return cls(**data | restored)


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
