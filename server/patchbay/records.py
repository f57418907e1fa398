"""The few types that every room shares."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal

# Git's file modes. A link's data is its target.
REGULAR, EXECUTABLE, LINK = 0o100644, 0o100755, 0o120000

Auth = Literal["api_key", "bedrock", "oauth", "inherit"]
HunkKind = Literal["text", "create", "delete", "rename", "replace", "mode"]
HunkState = Literal["pending", "applied", "rejected", "conflict"]
OutputKind = Literal["text", "tool"]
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


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens used. `input_tokens` includes those read from and written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(*(getattr(self, part.name) + getattr(other, part.name) for part in fields(self)))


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
class Verification:
    """The check's verdict. `failed_before` is whether it also fails without the change; None if that was not tried."""

    passed: bool
    attempts: int
    output: str
    failed_before: bool | None = None


@dataclass(slots=True)
class Feedback:
    """A reviewer's judgement. A reply that cannot be read has validity "unknown" and never stops the work."""

    stop: bool
    validity: Literal["valid", "invalid", "unknown"]
    score: float | None
    feedback: str


@dataclass(slots=True)
class Record:
    """A run as editors and scripts see it: docs/commands.md describes each field."""

    id: str
    project: str
    prompt: str
    backend: str
    kind: RunKind = "edit"
    status: Status = "running"
    path: str | None = None
    started: float = 0.0
    seconds: float | None = None
    model: str | None = None
    auth: Auth | None = None
    output: str = ""
    structured: Any = None
    files_changed: list[str] = field(default_factory=list)
    patch: str = ""
    hunks: list[Hunk] = field(default_factory=list)
    cost: float | None = None
    usage: Usage | None = None
    steps: int | None = None
    verification: Verification | None = None
    feedback: Feedback | None = None
    message: str | None = None
    branch: str | None = None
    commits: list[str] = field(default_factory=list)
    ref: str | None = None
    branch_commit: str | None = None
    refines: str | None = None
    parent: str | None = None
    candidates: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    log: str | None = None

    @property
    def commit(self) -> str | None:
        return self.commits[-1] if self.commits else None

    def warn(self, *warnings: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, *warnings]))

    def to_json(self) -> dict[str, Any]:
        # Not `asdict`: its deep copy takes a tenth of a second for a few thousand hunks, on every change.
        data = _plain(self) | {"hunks": [_plain(hunk) for hunk in self.hunks], "commit": self.commit}
        return data | {name: data[name] and _plain(data[name]) for name in _PARTS}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Record:
        values = {part.name: data[part.name] for part in fields(cls) if part.name in data}
        values["hunks"] = [Hunk(**hunk) for hunk in data["hunks"]]
        for name, kind in _PARTS.items():
            if values.get(name) is not None:
                values[name] = kind(**values[name])
        return cls(**values)


_PARTS = {"usage": Usage, "verification": Verification, "feedback": Feedback}


def _plain(value: Any) -> dict[str, Any]:
    items = ((name, getattr(value, name)) for name in value.__slots__)
    return {name: list(item) if isinstance(item, list) else item for name, item in items}
