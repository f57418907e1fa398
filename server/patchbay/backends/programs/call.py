"""One call of an agent program: what it is given, and what it has reported so far."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from patchbay.backends.causes import cause_of_status
from patchbay.backends.interface import (
    AttachedImage,
    Emit,
    Logged,
    Remembered,
    Said,
    Served,
    Spent,
    Turn,
    TurnOutcome,
    UsedTool,
    Warned,
    Workplace,
)
from patchbay.backends.models import cost_of
from patchbay.backends.permissions import Permissions
from patchbay.backends.programs.providers import KEYS, provider_of
from patchbay.backends.programs.walls import asking_for_hosts, refused_path
from patchbay.errors import ProblemCode
from patchbay.process.cancel import Cancel
from patchbay.records import LINK, Auth, FileState, Usage
from patchbay.settings.model import McpServer
from patchbay.workspace import disk
from patchbay.workspace.base import Gateway, Needs, Workspace

_SUBJECTS = ("file_path", "filePath", "path", "command", "pattern", "url", "description")
_REFUSALS_TOLD = 3  # In one turn. A single command may meet thousands.


@dataclass(frozen=True)
class ResumePoint:
    """A place in a program's own conversation. Programs count from its start, so their totals are kept to subtract."""

    id: str
    cost: float = 0.0
    usage: Usage = field(default_factory=Usage)
    folder: str | None = None
    mark: str | None = None  # The place in it, for a program that takes many turns under one id.

    def __str__(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def parse(cls, text: str) -> ResumePoint | None:
        try:
            name, cost, usage, *rest = json.loads(text)
            return cls(name, cost, Usage(*usage), *rest)
        except (ValueError, TypeError):
            return None

    @classmethod
    def to_resume(cls, turn: Turn, workplace: Workplace) -> ResumePoint | None:
        """Not one from another folder: the agent would go on working there, and it may be another run's by now."""
        point = cls.parse(turn.resume) if turn.resume else None
        return (
            point if point and point.folder in (None, str(workplace.files.visible_folder() / workplace.start)) else None
        )


@dataclass
class Call:
    turn: Turn
    workplace: Workplace
    emit: Emit
    model: str
    scratch: Path  # For this call's own files.
    env: dict[str, str]
    resumed: ResumePoint | None
    auth: Auth | None = None
    stdin: str = ""
    needs: Needs = field(default_factory=Needs)
    is_held: bool = False  # Whether a sandbox holds it to those.
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)  # The workplace's, as it is to start them.
    database: Path | None = None  # The folder of one that all its processes for this project open.
    written: dict[str, str] = field(default_factory=dict)  # By `file`.

    has_begun: bool = False  # It has said, done or spent something.
    has_used_tools: bool = False
    finished: bool = False  # The program said that it was done. Its exit status alone does not prove that.
    output: str = ""
    error: str | None = None
    cost: float | None = None
    usage: Usage | None = None
    steps: int | None = None
    commit_message: str | None = None
    error_code: ProblemCode = "failed"
    answering_model: str | None = None
    resume: str | None = None
    resume_points: set[ResumePoint | None] = field(default_factory=set)  # Each that `resume` has stood for.
    refusals: set[str] = field(default_factory=set)  # The warnings that it has given of the sandbox's.
    structured: Any = None
    plan: str | None = None
    state: dict[str, Any] = field(default_factory=dict)  # What an adapter keeps between events.

    @property
    def files(self) -> Workspace:
        return self.workplace.files

    @property
    def folder(self) -> Path:
        """The project, as the program sees it."""
        return self.files.visible_folder()

    @property
    def start(self) -> Path:
        """Its working folder."""
        return self.folder / self.workplace.start

    @property
    def users_start(self) -> Path:
        """The same in the real project."""
        return self.files.root / self.workplace.start

    @property
    def prompt(self) -> str:
        return self.turn.told(bool(self.resumed))[0]

    @property
    def images(self) -> Sequence[AttachedImage]:
        return self.turn.told(bool(self.resumed))[1]

    def permissions(self, withdrawn: Cancel | None = None) -> Permissions:
        return Permissions(self.workplace, self.turn, "agent" if self.needs.is_known else "unknown", withdrawn)

    def attending(self, gateway: Gateway) -> AbstractContextManager[None]:
        return asking_for_hosts(gateway, self.permissions(), lambda text: self.emit(Served(text)))

    def file(self, name: str, text: str) -> str:
        """Put `text` in a file for the program, and give its path."""
        self.written[name] = text
        if not self._is_in_reach(name):
            disk.remove(self.scratch)
        if not (self.scratch / name).is_file() or self.read(name) != text:  # A live program may be watching it.
            disk.write_state(self.scratch, name, FileState(text.encode(errors="replace")))
        return str(self.scratch / name)

    def read(self, name: str) -> str:
        """A file that the program may have left. A link there could lead to what its sandbox hides."""
        state = disk.read_state(self.scratch, name, any_size=True) if self._is_in_reach(name) else None
        return state.data.decode(errors="replace") if state and state.mode != LINK else ""

    def _is_in_reach(self, name: str) -> bool:
        return disk.is_reachable(self.scratch.parent, f"{self.scratch.name}/{name}")

    def say(self, text: str) -> None:
        """Show the agent's words."""
        if text:
            self.has_begun = True
            self.emit(Said(text))
            self._explain_refusal(text)

    def act(self, tool: object, subject: object = "") -> None:
        """Show a step, with paths as the user knows them."""
        line = f"{tool} {subject or ''}".replace(f"{self.folder}/", "").strip().partition("\n")[0][:200]
        self.has_begun = self.has_used_tools = True
        self.emit(UsedTool(line))

    def use(self, tool: object, arguments: object) -> None:
        """Show a tool call by its most telling argument."""
        given = arguments if isinstance(arguments, dict) else {}
        self.act(tool, next(filter(None, map(given.get, _SUBJECTS)), ""))

    def note(self, line: str) -> None:
        """Keep a line for the log alone."""
        self.emit(Logged(line))
        self._explain_refusal(line)

    def _explain_refusal(self, output: str) -> None:
        if not self.is_held or len(self.refusals) >= _REFUSALS_TOLD:
            return
        if (warning := refused_path(output, self.files)) and warning not in self.refusals:
            self.refusals.add(warning)
            self.warn(warning)

    def warn(self, text: str) -> None:
        self.emit(Warned(text))

    def spend(self, cost: float | None, usage: Usage | None) -> None:
        """Report the call's totals so far."""
        self.cost, self.usage = cost, usage
        self.has_begun |= bool(cost)
        self.emit(Spent(cost, usage))

    def spend_more(self, model: str, usage: Usage, reported: float | None = None) -> None:
        """Report one more model request. If one has no known price, nor has the total."""
        # Programs report zero for a model whose price they lack.
        trusted = reported and not self.has_own_price(model)
        cost = reported if trusted else cost_of(model, usage, self.workplace.prices)
        known = cost is not None and (self.usage is None or self.cost is not None)
        self.steps = (self.steps or 0) + 1
        self.spend((self.cost or 0) + (cost or 0) if known else None, (self.usage or Usage()) + usage)

    def has_own_price(self, model: str) -> bool:
        """The user's `prices` come before what a program says."""
        return not self.workplace.prices.keys().isdisjoint([model, model.partition("/")[2]])

    def keep_resume_point(self, name: object, cost: float | None = None, mark: str | None = None) -> None:
        """Let a later call continue this conversation, given the program's totals for it."""
        if name:
            point = ResumePoint(str(name), cost or 0.0, Usage(), str(self.start), mark)
            self.resume_points.add(point)
            self.resume = str(point)
            self.emit(Remembered(self.resume))

    def explain(self, program: str, model: str, message: str, status: object = None) -> str:
        """A model service's error, with the next step where there is a plain one."""
        text = f"{program} failed{f' ({status})' if status else ''}: {message.strip()[:1500].removesuffix('.')}."
        self.error_code = cause_of_status(status, message)
        return f"{text} Check {KEYS.get(provider_of(model), ['its credentials'])[0]}." if status in (401, 403) else text

    def outcome(self) -> TurnOutcome:
        names = ("output", "error", "error_code", "cost", "usage", "steps", "auth", "resume", "commit_message", "plan")
        given = {name: getattr(self, name) for name in names}
        return TurnOutcome(**given, model=self.answering_model or self.model or None, structured=self.structured)
