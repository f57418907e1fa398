"""What the user asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from patchbay.records import DailyJob, Review, RunKind, Selection
from patchbay.settings.check import Count


def folder_in(root: Path, place: Path) -> str:
    """Its path from the root, or "" if it is not below that."""
    return place.relative_to(root).as_posix() if root in place.parents else ""


def words_for(prompt: str, attachments: Sequence[str]) -> str:
    """An attachment needs no words."""
    return prompt if prompt.strip() or not attachments else "See what I have attached."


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
    folder: str | None = None  # Where the user is, from the root. By default its conversation's.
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
    is_detached: bool = False  # Its client does not show it, so it is for the editors and the inbox.
    refines: str | None = None
    conversation: str | None = None  # Without one, a new one starts.
    branch: str | None = None  # To work on, in place of the user's files. By default its conversation's.
    names_conversation: bool = False  # That id was made ahead of its first run, which then takes it.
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

    def started_in(self, place: Path) -> Request:
        """A request about a file outside that folder starts at the root."""
        is_apart = self.path is not None and not (self.root / self.path).is_relative_to(place)
        return replace(self, folder="" if is_apart else folder_in(self.root, place))

    def to_json(self) -> dict[str, Any]:
        """As it is stored for the turns that go on from it. Those have clients of their own."""
        kept = {
            name: value for name, value in asdict(self).items() if name not in ("is_detached", "names_conversation")
        }
        return kept | {"root": str(self.root)}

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
