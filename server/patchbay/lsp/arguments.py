"""Each command's argument. docs/commands.md describes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from lsprotocol import types

from patchbay.errors import PatchbayError, UsageError
from patchbay.lsp.showing.pages import Page
from patchbay.records import Review
from patchbay.runs.request import LineComment
from patchbay.settings.check import AtLeast, Count, check_value

Index = Annotated[int, AtLeast(0)]
_LARGEST = 2**31 - 1  # Editors say "the end of the line" with numbers that LSP's own type refuses.


@dataclass(frozen=True, order=True)
class Position:
    line: Index
    character: Index

    def to_lsp(self) -> types.Position:
        return types.Position(line=min(self.line, _LARGEST), character=min(self.character, _LARGEST))


@dataclass(frozen=True)
class Range:
    start: Position
    end: Position


@dataclass(frozen=True, kw_only=True)
class Argument:
    uri: str | None = None
    wait: bool = False


@dataclass(frozen=True, kw_only=True)
class TaskArgument(Argument):
    range: Range | None = None
    prompt: str | None = None
    action: str | None = None
    backend: str | None = None
    model: str | None = None
    review: Review | None = None
    expected_output: str | None = None
    debug: bool = False
    diagnostics: tuple[Mapping[str, Any], ...] = ()
    comment: Index | None = None
    attach: tuple[str, ...] = ()
    branch: str | None = None
    at_hand: bool = False


@dataclass(frozen=True, kw_only=True)
class TurnArgument(TaskArgument):
    conversation: str | None = None
    once: bool = False


@dataclass(frozen=True, kw_only=True)
class RaceArgument(TaskArgument):
    backends: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TeamArgument(Argument):
    file: str
    inputs: Mapping[str, Any] = field(default_factory=dict)
    review: Review | None = None


@dataclass(frozen=True, kw_only=True)
class RunArgument(Argument):
    id: str | None = None


@dataclass(frozen=True, kw_only=True)
class RefineArgument(RunArgument):
    feedback: str | None = None
    comment: Index | None = None
    review: Review | None = None
    backend: str | None = None
    branch: str | None = None
    comments: tuple[LineComment, ...] = ()
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class SpokenArgument(RunArgument):
    comment: Index | None = None


@dataclass(frozen=True, kw_only=True)
class SteerArgument(SpokenArgument):
    text: str
    attach: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AnswerArgument(SpokenArgument):
    option: str | None = None
    text: str | None = None
    question: str | None = None


@dataclass(frozen=True, kw_only=True)
class AmendArgument(RunArgument):
    path: str
    text: str
    revision: Index | None = None


@dataclass(frozen=True, kw_only=True)
class SeveralArgument(RunArgument):
    ids: tuple[str, ...] | None = None
    all: bool = False


@dataclass(frozen=True, kw_only=True)
class TryArgument(RunArgument):
    follow: bool = False
    off: bool = False
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class CheckArgument(SeveralArgument):
    use: str | None = None
    allow: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ConversationsArgument(Argument):
    limit: Count = 20


@dataclass(frozen=True, kw_only=True)
class DraftsArgument(Argument):
    conversation: str | None = None
    keep: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ShowArgument(RunArgument):
    what: Page | None = None
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class HunksArgument(RunArgument):
    hunks: tuple[int, ...] | None = None
    path: str | None = None


@dataclass(frozen=True, kw_only=True)
class ReopenArgument(HunksArgument):
    set_aside: bool = False


@dataclass(frozen=True, kw_only=True)
class DecisionArgument(HunksArgument):
    revision: Index | None = None


@dataclass(frozen=True, kw_only=True)
class RejectArgument(DecisionArgument):
    only_new: bool = False


@dataclass(frozen=True, kw_only=True)
class AcceptArgument(DecisionArgument, SeveralArgument):
    branch: str | None = None
    force: bool = False
    keep_both: bool = False
    overwrite: bool = False


@dataclass(frozen=True, kw_only=True)
class RunsArgument(RunArgument):
    limit: Count = 20


@dataclass(frozen=True, kw_only=True)
class FinishArgument(Argument):
    squash: bool = False
    message: str | None = None
    include_mine: bool = False
    preview: bool = False
    messages: Mapping[str, str] = field(default_factory=dict)
    leave_out: tuple[str, ...] = ()
    add: tuple[str, ...] = ()
    omit: tuple[str, ...] = ()
    amend: bool = False
    fixup: str | None = None
    force: bool = False
    check: Literal["first", "after"] | None = None


@dataclass(frozen=True, kw_only=True)
class DoctorArgument(Argument):
    live: bool = False


@dataclass(frozen=True, kw_only=True)
class TrustArgument(Argument):
    revoke: bool = False


@dataclass(frozen=True)
class ContentsArgument:
    id: str
    path: str
    base64: bool = False


@dataclass(frozen=True)
class FileArgument:
    uri: str


T = TypeVar("T")


def parse(kind: type[T], arguments: Sequence[Any] | None) -> T:
    if arguments and len(arguments) > 1:
        raise UsageError(f"`arguments` must hold one JSON object, not {len(arguments)} values.")
    try:
        parsed: T = check_value("argument", arguments[0] if arguments and arguments[0] is not None else {}, kind)
    except PatchbayError as error:
        raise UsageError(str(error)) from None
    return parsed
