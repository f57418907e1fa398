"""The few types that every room shares."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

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
Review = Literal["preview", "apply"]
Status = Literal[
    "running", "proposed", "applied", "rejected", "conflict", "superseded",
    "no_change", "answered", "failed", "cancelled", "interrupted", "undone",
]  # fmt: skip
OPEN: tuple[Status, ...] = ("proposed", "conflict")
BROKEN_OFF: tuple[Status, ...] = ("failed", "cancelled", "interrupted")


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


class CheckBasis(NamedTuple):
    """What a verdict is about. It holds for as long as the first three are those of what would land."""

    tree: str = ""
    surroundings: str = ""  # The dependencies, and the other files that the check gets beside the tree.
    settings: str = ""
    time: float = 0.0  # Of the check.
    moment: str = ""  # HEAD and the latest landing. Once that has changed, a stale verdict is due again.
    owner: str = ""  # The process that is running the check.


@dataclass(frozen=True, slots=True)
class CheckVerdict:
    """What the check says of a run's proposal. None stands for what was not tried."""

    state: CheckState
    attempts: int = 1
    output: str = ""
    failed_before: bool | None = None  # Whether it also fails without the change.
    revision: int = 1  # Of the proposal that was checked.
    stale: bool = False  # What would land is no longer what was checked.
    tests_fail_without: bool | None = None  # Whether its new tests fail without the rest.
    changed_since: list[str] = field(default_factory=list)  # The files that make it stale.
    flaky: bool = False  # It has both failed and passed on this tree.
    basis: CheckBasis = CheckBasis()  # noqa: RUF009 - it is immutable

    @property
    def passed(self) -> bool:
        return self.state == "passed"

    def in_words(self) -> str:
        if self.state == "running":
            return "The check is running."
        if self.state == "not_checked":
            return "The change was NOT CHECKED. " + self.output.strip().rpartition("\n")[2][:200]
        tries = f" after {self.attempts} attempts" if self.attempts > 1 else ""
        more = f" and {len(self.changed_since) - 3} more" if self.changed_since[3:] else ""
        changed = f"{', '.join(self.changed_since[:3])}{more}" or "what would land"
        stale = f", but that is stale: {changed} changed since" if self.stale else ""
        return f"The check {'passed' if self.passed else 'FAILED'}{tries}{stale}."

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in _plain(self).items() if name != "basis"} | {"passed": self.passed}

    @classmethod
    def from_json(cls, data: dict[str, Any], basis: Sequence[Any]) -> CheckVerdict:
        return cls(**{name: data[name] for name in data if name != "passed"}, basis=CheckBasis(*basis))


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
    several: bool = False  # More than one option may be taken: the answer's text names them, with commas between.


class Remark(TypedDict):
    """Something that was said in a run before the agent's closing words: a prompt, a question, an answer, steering."""

    speaker: Literal["user", "agent"]
    text: str


FINDINGS_SOURCE = "patchbay review"  # Of their diagnostics.


class Finding(TypedDict):
    """A fault that a review found. `line` counts from one, and `text` is that line as the reviewer saw it."""

    path: str
    line: int
    text: str
    severity: Literal["error", "warning", "information"]
    message: str


class Clash(TypedDict):
    """Another open proposal that changes the same lines of those files."""

    run: str
    paths: list[str]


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
    review: Literal["preview", "apply"] = "preview"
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
    onto: str | None = None  # The branch that it works on and is committed on, in place of the user's files.
    in_terminal: bool = False  # Its agent ran in its own interface, which alone can steer, stop or rewind it.
    tried: bool = False  # Its pending hunks lie in the user's files.
    clashes: list[Clash] = field(default_factory=list)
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
    installed: str | None = None  # The name of the dependencies that its agent installed, for its checks.
    vouched: list[str] = field(default_factory=list)  # Ignored files of earlier turns, which its copy had.
    set_aside_at: int | None = None  # If changes of its agent's git were set aside: the `seen_landing` of those.
    accepted_failing: bool = False  # The user accepted it while its verdict read failed.
    carries: list[str] = field(default_factory=list)  # The runs whose undecided hunks its change holds too.
    seen_landing: int = 0  # The latest landing of those that the text which it changes has.
    handed_on: list[int] = field(default_factory=list)  # Hunks that a later turn holds, while others stay here.
    client: str = ""  # The editor or terminal that started it, unless that has let it go on alone.
    onto_tip: str | None = None  # Where its branch stood when it began.
    setback: str | None = None  # For its agent: why it could not land, with the changes that it met.
    as_stored: bytes = field(default=b"", compare=False, repr=False)  # By which the store tells who changed what.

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
        """The rejected or rewound hunks that can be made pending again. Undone ones come back by a redo instead."""
        if self.superseded and not self.rewound:
            return []
        closed = self.hunk_ids("rejected", "pending", "conflict") if self.superseded else self.hunk_ids("rejected")
        return sorted(closed.difference(self.undone))

    def hunk_ids(self, *states: HunkState) -> set[int]:
        return {hunk.id for hunk in self.hunks if hunk.state in states}

    def undecided_ids(self) -> set[int]:
        """The hunks that can still be accepted or rejected."""
        is_part_at_work = self.parent and self.outcome == "running"  # Only its whole will be up for review.
        return set() if self.superseded or is_part_at_work else self.hunk_ids("pending", "conflict")

    def with_renames(self, hunks: Collection[int]) -> set[int]:
        """A renamed file's edits stand under its new name, so none can be had without the rename."""
        paths = {hunk.path for hunk in self.hunks if hunk.id in hunks}
        return {*hunks, *(hunk.id for hunk in self.hunks if hunk.kind == "rename" and hunk.path in paths)}

    def with_edits_of_renamed(self, hunks: Collection[int]) -> set[int]:
        """What goes if those hunks go."""
        paths = {hunk.path for hunk in self.hunks if hunk.kind == "rename" and hunk.id in hunks}
        return {*hunks, *(hunk.id for hunk in self.hunks if hunk.path in paths)}

    def has_decision(self) -> bool:
        """Whether the user has decided, amended or tried any of its hunks."""
        return bool(self.amended_from or self.tried or self.hunk_ids("applied", "rejected", "conflict"))

    def decide(self, hunks: Collection[int], state: HunkState) -> None:
        for hunk in self.hunks:
            if hunk.id in hunks:
                hunk.state = state

    def warn(self, *warnings: str | Problem) -> None:
        self.cautions += [one for one in warnings if isinstance(one, Problem) and one not in self.cautions]
        texts = (one.message if isinstance(one, Problem) else one for one in warnings)
        self.warnings = list(dict.fromkeys([*self.warnings, *texts]))[:_MOST_WARNINGS]

    def drop_warnings(self, *codes: ProblemCode) -> None:
        self.retract(*(caution for caution in self.cautions if caution.code in codes))

    def retract(self, *warnings: str | Problem) -> None:
        dropped = {one.message if isinstance(one, Problem) else one for one in warnings}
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
        data["verification"] = self.verification and self.verification.to_json()
        derived = {"status": self.status, "commit": self.commit, "error": self.error, "reopenable": self.reopenable}
        return data | derived | {"hunks": list(map(_plain, self.hunks)), "problems": list(map(asdict, self.problems))}

    def to_stored(self) -> dict[str, Any]:
        basis = self.verification.basis if self.verification else ()
        return self.to_json() | {name: getattr(self, name) for name in _STORED_FIELDS} | {"basis": basis}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Record:
        values = {part.name: data[part.name] for part in fields(cls) if part.name in data}
        values["hunks"] = [Hunk(**hunk) for hunk in data["hunks"]]
        for name, kind in _PARTS.items():
            if values.get(name) is not None:
                values[name] = kind(**values[name])
        if verdict := values.get("verification"):
            values["verification"] = CheckVerdict.from_json(verdict, data.get("basis", ()))
        problems = [Problem.from_json(problem) for problem in data["problems"]]
        return cls(**values, failure=problems.pop(0) if data["error"] is not None else None, cautions=problems)


def is_approved(record: Record) -> bool:
    """Whether nothing speaks against landing the change unseen."""
    is_checked = record.verification is None or record.verification.passed
    is_reviewed = record.feedback is None or record.feedback.stop
    return is_checked and is_reviewed and all(caution.code != "needs_review" for caution in record.cautions)


def files_of(record: Record) -> frozenset[Path]:
    return frozenset(Path(record.project, name) for name in (*record.files_changed, record.path) if name)


class ConversationSummary(TypedDict):
    id: str
    title: str
    backend: str
    runs: list[str]  # Oldest first, without those that were rewound.
    cost: float | None
    updated: float
    project: str


class BackendListing(TypedDict):
    name: str
    description: str
    capabilities: dict[str, bool]
    available: bool
    reason: str | None
    auth: Auth | None
    note: str | None
    installable: bool  # By `patchbay install`.
    has_terminal: bool  # An interface of its own, which Patchbay can start.


_PARTS = {"usage": Usage, "feedback": Feedback, "question": Question}
_STORED_FIELDS = (
    "outcome", "superseded", "undone", "always_allowed", "amended_from", "installed", "carries", "seen_landing",
    "handed_on", "accepted_failing", "vouched", "set_aside_at", "client", "onto_tip", "setback",
)  # fmt: skip
HIDDEN_FIELDS = (*_STORED_FIELDS, "failure", "cautions", "as_stored", "basis")
_MOST_WARNINGS = 100  # An agent can bring one about in a loop.


def _plain(value: Any) -> dict[str, Any]:
    items = ((name, getattr(value, name)) for name in value.__slots__)
    return {name: list(item) if isinstance(item, list) else item for name, item in items}
