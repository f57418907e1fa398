"""The few types that every room shares."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, TypedDict, get_args

from patchbay.errors import Problem, ProblemCode

# Git's file modes. A link's data is its target.
REGULAR, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000

Auth = Literal["api_key", "bedrock", "oauth", "inherit"]
CheckState = Literal["running", "passed", "failed", "not_checked"]
DailyJob = Literal["review", "commit_message", "resolve"]
HunkKind = Literal["text", "create", "delete", "rename", "replace", "mode"]
HunkState = Literal["pending", "applied", "rejected", "conflict"]
Outcome = Literal["running", "completed", "failed", "cancelled", "interrupted"]
OutputKind = Literal["text", "tool", "check"]
QuestionKind = Literal["permission", "choice", "text", "plan"]
RunKind = Literal["edit", "ask", "team"]
Status = Literal[
    "running", "proposed", "applied", "rejected", "conflict", "superseded",
    "no_change", "answered", "failed", "cancelled", "interrupted", "undone",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class FileState:
    """A file as it stands, or would stand, in a work tree."""

    data: bytes
    mode: int = REGULAR


@dataclass(frozen=True, slots=True)
class FileChange:
    """One file before and after; None is no file. Paths start at the project's root and use `/`."""

    path: str
    before: FileState | None
    after: FileState | None
    renamed_from: str | None = None

    @property
    def source(self) -> str:
        """Where `before` stands."""
        return self.renamed_from or self.path

    def reversed(self) -> FileChange:
        return FileChange(self.source, self.after, self.before, self.path if self.renamed_from else None)


@dataclass(frozen=True, slots=True)
class Selection:
    """What the user selected. Points are (line, column), from zero, with columns in code points."""

    path: str
    start: tuple[int, int]
    end: tuple[int, int]
    text: str

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Selection:
        return cls(data["path"], tuple(data["start"]), tuple(data["end"]), data["text"])


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens used. `input_tokens` includes those read from and written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


class OutputEvent(TypedDict):
    """Something that a run's backend said or did, as clients get it."""

    id: str
    kind: OutputKind
    text: str


@dataclass(slots=True)
class Hunk:
    """The unit of review. `line` counts from one, in the text at the run's start."""

    id: int
    path: str
    line: int
    old_text: str
    new_text: str
    state: HunkState = "pending"
    kind: HunkKind = "text"


@dataclass(slots=True)
class CheckVerdict:
    """The check's verdict. `failed_before` is whether it also fails without the change; None if that was not tried."""

    passed: bool
    attempts: int
    output: str
    failed_before: bool | None = None
    revision: int = 1  # Of the proposal that was checked.
    stale: bool = False  # What would land is no longer what was checked.
    tests_fail_without: bool | None = None  # Whether its new tests fail without the rest. None if that was not tried.
    state: CheckState = "not_checked"
    changed_since: list[str] = field(default_factory=list)  # The files that make it stale.
    flaky: bool = False  # It has both failed and passed on this tree.


Verification = CheckVerdict  # Its name in release 0.1.


@dataclass(slots=True)
class Feedback:
    """A reviewer's judgement. A reply that cannot be read has validity "unknown" and never stops the work."""

    stop: bool
    validity: Literal["valid", "invalid", "unknown"]
    score: float | None
    feedback: str


class AnswerOption(TypedDict):
    id: str
    label: str


@dataclass(slots=True)
class Question:
    """What a running agent needs from the user."""

    id: str
    kind: QuestionKind
    text: str
    options: list[AnswerOption]


class Remark(TypedDict):
    """Something that was said in a run before the agent's closing words: a prompt, a question, an answer, steering."""

    speaker: Literal["user", "agent"]
    text: str


class Finding(TypedDict):
    """A fault that a review found. `line` counts from one, and `text` is that line as the reviewer saw it."""

    path: str
    line: int
    text: str
    severity: Literal["error", "warning", "information"]
    message: str


class TodoItem(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "completed"]


@dataclass(slots=True)
class Record:
    """A run: how its work ended, and what the user decided. docs/commands.md describes the view that clients get."""

    id: str
    project: str
    prompt: str
    backend: str
    kind: RunKind = "edit"
    path: str | None = None
    started: float = 0.0
    seconds: float | None = None
    model: str | None = None
    auth: Auth | None = None
    output: str = ""
    structured: Any = None
    files_changed: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # Its new files that git ignores.
    patch: str = ""
    hunks: list[Hunk] = field(default_factory=list)
    revision: int = 0  # Of its proposal, from one. `patch` and `hunks` show that revision.
    cost: float | None = None
    usage: Usage | None = None
    steps: int | None = None
    verification: CheckVerdict | None = None
    feedback: Feedback | None = None
    message: str | None = None
    branch: str | None = None
    commits: list[str] = field(default_factory=list)
    ref: str | None = None
    branch_commit: str | None = None
    conversation: str = ""
    conversation_cost: float | None = None  # Of its conversation, up to and with this run.
    question: Question | None = None
    dialogue: list[Remark] = field(default_factory=list)
    todo: list[TodoItem] = field(default_factory=list)
    slash_commands: list[str] = field(default_factory=list)  # Those that its agent offers, without the slash.
    plan: str | None = None  # As the user approved it.
    job: DailyJob | None = None
    findings: list[Finding] = field(default_factory=list)  # Of the job `review`.
    rewound: bool = False  # Its conversation goes on as if it had not been.
    refines: str | None = None
    parent: str | None = None
    candidates: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    log: str | None = None

    # These are stored, but clients see only what follows from them.
    outcome: Outcome = "running"
    superseded: bool = False
    undone: list[int] = field(default_factory=list)  # The hunks that count as rejected until a redo.
    failure: Problem | None = None  # Of the work, or of the last command on it.
    cautions: list[Problem] = field(default_factory=list)  # The warnings that have a code.
    always_allowed: list[str] = field(default_factory=list)  # For the rest of its conversation.
    amended_from: int | None = None  # The last revision that the backend made, if the user has made others.
    checked_text: str | None = None  # A digest of the files that `verification` is about.

    @property
    def status(self) -> Status:
        if self.outcome != "completed":
            return self.outcome
        states = {hunk.state for hunk in self.hunks}
        is_undone = bool(self.undone) and "applied" not in states
        if not states:
            return "answered" if self.kind == "ask" else "no_change"
        if self.superseded:
            return "undone" if is_undone else "superseded"
        if "conflict" in states:
            return "conflict"
        if "pending" in states:
            return "proposed"
        return "undone" if is_undone else "applied" if "applied" in states else "rejected"

    @property
    def error(self) -> str | None:
        return self.failure.message if self.failure else None

    @property
    def problems(self) -> list[Problem]:
        return [*filter(None, [self.failure]), *self.cautions]

    @property
    def commit(self) -> str | None:
        return self.commits[-1] if self.commits else None

    @property
    def reopenable(self) -> list[int]:
        """The rejected hunks that can be made pending again. Those that were undone come back by a redo instead."""
        return [] if self.superseded else sorted(self.hunk_ids("rejected").difference(self.undone))

    def hunk_ids(self, *states: HunkState) -> set[int]:
        return {hunk.id for hunk in self.hunks if hunk.state in states}

    def undecided_ids(self) -> set[int]:
        """The hunks that can still be accepted or rejected."""
        return set() if self.superseded else self.hunk_ids("pending", "conflict")

    def decide(self, hunks: Collection[int], state: HunkState) -> None:
        for hunk in self.hunks:
            if hunk.id in hunks:
                hunk.state = state

    def warn(self, *warnings: str | Problem) -> None:
        self.cautions += [one for one in warnings if isinstance(one, Problem) and one not in self.cautions]
        texts = (one.message if isinstance(one, Problem) else one for one in warnings)
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))[:_MOST_WARNINGS]

    def drop_warnings(self, *codes: ProblemCode) -> None:
        dropped = {caution.message for caution in self.cautions if caution.code in codes}
        self.cautions = [caution for caution in self.cautions if caution.message not in dropped]
        self.warnings = [warning for warning in self.warnings if warning not in dropped]

    def refusing(self, reason: str | Problem) -> Record:
        """The reply to a command that does not fit the run. The reason is no part of the stored record."""
        return replace(self, failure=reason if isinstance(reason, Problem) else Problem("failed", reason))

    def to_json(self) -> dict[str, Any]:
        """As clients see it."""
        # Not `asdict`: its deep copy takes a tenth of a second for a few thousand hunks, on every change.
        data = {name: value for name, value in _plain(self).items() if name not in HIDDEN_FIELDS}
        data |= {name: data[name] and _plain(data[name]) for name in _PARTS}
        derived = {"status": self.status, "commit": self.commit, "error": self.error, "reopenable": self.reopenable}
        return data | derived | {"hunks": list(map(_plain, self.hunks)), "problems": list(map(asdict, self.problems))}

    def to_stored(self) -> dict[str, Any]:
        return self.to_json() | {name: getattr(self, name) for name in _STORED_FIELDS}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Record:
        data = data if "outcome" in data else _facts_behind_status(data) | data
        values = {part.name: data[part.name] for part in fields(cls) if part.name in data}
        values["hunks"] = [Hunk(**hunk) for hunk in data["hunks"]]
        for name, kind in _PARTS.items():
            if values.get(name) is not None:
                values[name] = kind(**values[name])
        problems = [Problem.from_json(problem) for problem in data["problems"]]
        return cls(**values, failure=problems.pop(0) if data["error"] is not None else None, cautions=problems)


_PARTS = {"usage": Usage, "verification": CheckVerdict, "feedback": Feedback, "question": Question}
_STORED_FIELDS = ("outcome", "superseded", "undone", "always_allowed", "amended_from", "checked_text")
HIDDEN_FIELDS = (*_STORED_FIELDS, "failure", "cautions")
_MOST_WARNINGS = 100  # An agent can bring one about in a loop.


def _facts_behind_status(data: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 stored the status itself, and its error as plain words."""
    status, error = data["status"], data["error"]
    return {
        "outcome": status if status in get_args(Outcome) else "completed",
        "superseded": status == "superseded",
        "undone": [hunk["id"] for hunk in data["hunks"] if status == "undone" and hunk["state"] == "rejected"],
        "problems": [] if error is None else [asdict(Problem("failed", error))],
    }


def _plain(value: Any) -> dict[str, Any]:
    items = ((name, getattr(value, name)) for name in value.__slots__)
    return {name: list(item) if isinstance(item, list) else item for name, item in items}
