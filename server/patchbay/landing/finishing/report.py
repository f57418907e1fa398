"""What finishing is asked to do, and what it reports."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from patchbay.errors import Problem

FinishOutcome = Literal["committed", "discarded", "already_committed", "waiting"]
# "ask" waits for a quick check, and asks about a slow one.
FinishCheck = Literal["first", "ask", "never"]


@dataclass(frozen=True)
class FinishOptions:
    squash: bool = False
    message: str | None = None
    include_mine: bool = False
    hooks: bool = True
    preview: bool = False
    messages: Mapping[str, str] = field(default_factory=dict)  # By run.
    leave_out: Collection[str] = ()
    add: Collection[str] = ()  # Files whose doubtful part is committed with its run.
    omit: Collection[str] = ()  # Files whose doubtful part stays uncommitted.
    amend: bool = False
    fixup: str | None = None

    @property
    def is_folded(self) -> bool:
        """Whether everything goes into a commit that exists: at once, or by a later rebase."""
        return self.amend or self.fixup is not None


@dataclass(frozen=True)
class RunOutcome:
    id: str
    outcome: FinishOutcome
    commit: str | None


@dataclass(frozen=True)
class PlannedCommit:
    runs: list[str]
    message: str
    patch: str


@dataclass
class FinishReport:
    commits: list[str] = field(default_factory=list)
    runs: list[RunOutcome] = field(default_factory=list)
    planned: list[PlannedCommit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def error(self) -> str | None:
        return "\n".join(problem.message for problem in self.problems) or None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"error": self.error}
