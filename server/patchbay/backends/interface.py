"""What a backend is: it opens an agent in a workplace, and the agent takes turns.

backend.open(workplace) -> agent
agent.take_turn(turn, emit) -> outcome, with events for `emit` and questions for `turn.user` on the way
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from patchbay.errors import ProblemCode
from patchbay.process.cancel import Cancel
from patchbay.records import Auth, Selection, TodoItem, Usage
from patchbay.settings.model import McpServer, Price, ToolSettings
from patchbay.tools.commands import Ruling
from patchbay.tools.tool import Tool
from patchbay.workspace.base import Workspace

CAPABILITIES = ("native_git", "sandbox", "planning_mode", "cost_tracking", "streaming")


@dataclass
class CodingAgentConfig:
    """An empty model means the backend's own default. `agent_specific` is the `backends.<name>` settings."""

    agent_type: str
    model: str = ""
    debug_model: str = ""
    workspace: str = ""
    use_git: bool = True
    agent_specific: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Readiness:
    """Whether a backend could run now. `reason` says what is missing and how to get it."""

    available: bool
    reason: str | None = None
    auth: Auth | None = None
    note: str | None = None  # For example: which of several credentials pays, and how to choose another.


@dataclass(frozen=True)
class OwnInstructions:
    """The file in the project's root that an agent reads by itself: the first of `names` that is there."""

    names: tuple[str, ...] = ()
    follows_imports: bool = False
    missed: tuple[str, ...] = ()  # Globs for other files that it would read, but cannot here.


@dataclass(frozen=True)
class Teamwork:
    """How an agent reaches its teammates, if it has any."""

    tools: tuple[Tool, ...] = ()  # For an API backend, beside its own.
    env: Mapping[str, str] = field(default_factory=dict)  # For an agent program.
    message_command: str | None = None  # The program by which it writes to them.
    shares_git: bool = False  # Whether its copy has the team's remote.
    folders: tuple[Path, ...] = ()  # Where it writes to them.


@dataclass(frozen=True)
class Workplace:
    """All that stays the same for as long as an agent lives."""

    files: Workspace
    trusted: bool = False  # Whether the project's own agent configuration may take effect.
    tools: ToolSettings = field(default_factory=ToolSettings)
    prices: Mapping[str, Price] = field(default_factory=dict)
    teamwork: Teamwork = field(default_factory=Teamwork)
    is_copy: bool = True  # False for a folder that a Python caller has handed to the backend.
    check_command: str | None = None  # `verify.command` as a line for the shell. It needs no permission.
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    free_commands: tuple[str, ...] = ()  # `allow.commands`
    start: str = ""  # The folder, from the root, where its commands and its relative paths start.


NOBODY_TO_ANSWER = "Nobody can answer now. Go on as best you can, and say what you assumed."


@dataclass(frozen=True)
class PermissionRequest:
    text: str  # For the user. It quotes exactly what would be done.
    scope: str  # All that `allow_always` covers, in words: "this exact command: make lint". Equal words, equal scope.
    refusal: str  # The reason to give where nobody can be asked, with the setting that would allow it.
    wider_scope: str = ""  # Offered too, as `allow_prefix`.
    hosts: tuple[str, ...] = ()  # What `allow_project` adds to the project's `allow.hosts`.


class User:
    """The user, as an agent reaches them during a turn. This one is away: a run gives its agent one who can answer.

    Any thread may call these. `permit` and `ask` wait for the answer, and raise the reason of the turn's `cancel` when
    that fires. `withdrawn` lets the agent take its question back, which counts as a refusal or as no answer.
    """

    def permit(self, request: PermissionRequest, withdrawn: Cancel | None = None) -> Ruling:
        """The answer: `allow`, or `deny` with a reason for the agent."""
        return Ruling("deny", request.refusal)

    def ask(
        self, question: str, options: Sequence[str] = (), withdrawn: Cancel | None = None, several: bool = False
    ) -> str | None:
        """The user's own words, or the option that was chosen. None if there is no answer."""
        return None

    def take_steering(self) -> list[str]:
        """What the user has said since. Each message is given once; what nobody takes becomes the next turn."""
        return []

    def return_steering(self, messages: Sequence[str]) -> None:
        """Give back the messages that were taken but did not reach the model."""

    @contextmanager
    def on_steering(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` during the block whenever there is steering to take. It must not block."""
        yield


@dataclass(frozen=True)
class AttachedImage:
    name: str
    media_type: str
    data: bytes


_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n\x1a\n", "image/jpeg": rb"\xff\xd8\xff", "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}  # fmt: skip


def image_in(name: str, data: bytes) -> AttachedImage | None:
    """None unless it is of a kind that every model service takes."""
    kinds = (kind for kind, start in _IMAGE_STARTS.items() if re.match(start, data))
    return next((AttachedImage(name, kind, data) for kind in kinds), None)


@dataclass(frozen=True)
class Turn:
    """`prompt` is for an agent that remembers what `resume` stands for. Any other gets `prompt_with_history`."""

    prompt: str
    retold: str = ""  # The prompt, with the conversation so far and all that `prompt` takes as known.
    resume: str | None = None  # From the turn that this one follows. Without it, an agent forgets what it remembers.
    run_id: str = ""
    cancel: Cancel = field(default_factory=Cancel)  # Also fires on the run's timeout and budget.
    path: str | None = None  # The file that the request is about.
    selection: Selection | None = None
    read_only: bool = False  # A question: whatever is changed is thrown away.
    debug: bool = False  # Whether it calls for `debug_model`.
    budget_usd: float | None = None  # What is left.
    has_fallback: bool = False  # Another backend would take over at an outage, so waiting long is of no use.
    timeout: float | None = None
    run_check: Callable[[], tuple[bool, str]] | None = None  # Runs the project's check: passed, output.
    # The project's instructions for a file, as far as the agent has not had them.
    instructions_near: Callable[[str], str] = lambda _: ""
    user: User = field(default_factory=User)
    images: Sequence[AttachedImage] = ()
    earlier_images: Sequence[AttachedImage] = ()  # They go with `retold`.
    may_go_on: bool = False  # Whether the user may reply to it.
    slash_command: str | None = None  # The user's own line, such as "/review 12", for an agent that has that command.
    lasting: str = ""  # What a shortened history must keep: the project's instructions and the approved plan.
    task: str = ""  # The user's words, the diagnostics and the feedback alone, for a shorter prompt than `prompt`.
    # The passages of `retold` that a small window may shorten, by name: earlier turns, instructions and files.
    background: Mapping[str, str] = field(default_factory=dict)

    @property
    def prompt_with_history(self) -> str:
        return self.retold or self.prompt

    def told(self, remembers: bool) -> tuple[str, Sequence[AttachedImage]]:
        """The words and images for an agent that remembers what `resume` stands for, or else for one that does not."""
        if remembers:
            return self.prompt, self.images
        return self.prompt_with_history, [*self.earlier_images, *self.images]


@dataclass(frozen=True)
class Said:
    """A piece of the agent's words, for the user to follow."""

    text: str


@dataclass(frozen=True)
class UsedTool:
    text: str


@dataclass(frozen=True)
class Spent:
    """The turn's totals so far. Said early, they let a budget stop the run, and a cancelled run be counted."""

    cost: float | None
    usage: Usage | None = None


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class Served:
    """Where the user can open a server that the agent has started."""

    text: str


@dataclass(frozen=True)
class Logged:
    """For the log alone."""

    text: str


@dataclass(frozen=True)
class ListedTodo:
    """The agent's whole to-do list, as it now stands."""

    items: Sequence[TodoItem]


@dataclass(frozen=True)
class OfferedCommands:
    """The agent's slash commands and skills, without the slash."""

    names: Sequence[str]


@dataclass(frozen=True)
class Remembered:
    """The agent has taken in the prompt. Said early, it lets the next turn go on from one that was stopped."""

    resume: str


Event = Said | UsedTool | Spent | Warned | Served | Logged | ListedTodo | OfferedCommands | Remembered
Emit = Callable[[Event], None]


def failed_step(output: object) -> UsedTool:
    """The event for a step that failed. It quotes the last line only if short: a cut secret would not be masked."""
    line = output.strip().rpartition("\n")[2].strip() if isinstance(output, str) else ""
    return UsedTool(f"That failed: {line}" if 0 < len(line) <= 160 else "That failed.")


@dataclass(frozen=True)
class TurnOutcome:
    """`cost`, `usage` and `steps` are this turn's alone, and None when unknown."""

    output: str = ""
    error: str | None = None
    error_code: ProblemCode = "failed"
    cost: float | None = None
    usage: Usage | None = None
    steps: int | None = None
    model: str | None = None  # The one that answered.
    auth: Auth | None = None  # Who paid.
    resume: str | None = None  # By which the next turn can go on from this one.
    summary: str | None = None  # One line, for a commit.
    commit_message: str | None = None
    structured: Any = None
    patch: str | None = None  # In place of edits to the files.
    files_changed: Sequence[str] = ()  # A hint. The copy's diff is the truth.
    log: str = ""
    plan: str | None = None  # The agent stopped to have this approved. The next turn brings the user's verdict.


class LiveAgent(ABC):
    """An opened backend. It is a cache of its conversation, and may be closed between any two turns."""

    # Whether it can take the next run's turn. It is read after each run, also after one that failed or was stopped.
    outlives_run = False

    def __init__(self, workplace: Workplace) -> None:
        self.workplace = workplace

    @abstractmethod
    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        """A failure is an outcome with `error`. Being stopped raises the reason of `turn.cancel`."""

    def prepare(self) -> None:  # noqa: B027 - most agents start nothing
        """Start what the first turn would have to wait for. It spends nothing."""

    def close(self) -> None:  # noqa: B027 - most agents hold nothing
        """Release whatever it holds."""


class Backend(ABC):
    """A kind of agent, with the user's settings for it. It imports its SDK inside methods, so that listing is quick."""

    description: str = ""
    capabilities: frozenset[str] = frozenset()
    # Its own keys under `backends.<name>`, each with its type. None takes any key.
    options: ClassVar[Mapping[str, Any] | None] = None
    # False if it works through `Workplace.files` alone, so that a run need not make a real folder.
    needs_folder: bool = True
    # gitignore patterns for the agent's own project files that can run code or redirect a key.
    # The copy for an untrusted project must not hold them.
    held_back: tuple[str, ...] = ()
    asks_permission: bool = False  # Whether it runs commands by itself, and asks before it does.
    starts_in_users_folder: bool = False  # Otherwise it is only told of that.
    takes_images: bool = False
    takes_mcp_servers: bool = False
    names_causes: bool = False  # Whether it sets `error_code`. Otherwise the error's last line is read for one.

    def __init__(self, config: CodingAgentConfig) -> None:
        self.config = config

    @abstractmethod
    def open(self, workplace: Workplace) -> LiveAgent:
        """Open an agent in the workplace. That spends nothing."""

    def readiness(self) -> Readiness:
        """Found without spending anything, and quickly: every run asks first."""
        return Readiness(True)

    def warm_up(self) -> None:  # noqa: B027 - most backends have nothing to load
        """Load what the first turn would have to wait for."""

    def has_own_account(self) -> bool:
        """Whether its user has logged in to it, or chosen a provider in it. Found without starting a program."""
        return False

    def knows_its_cost(self, model: str, prices: Mapping[str, Price]) -> bool:
        """False if it is plain beforehand that no budget could count a turn of that model."""
        return True

    def own_instructions(self, trusted: bool) -> OwnInstructions:
        """The instruction files that the agent reads by itself. The prompt brings all the others."""
        return OwnInstructions()

    def model_for(self, debug: bool) -> str:
        return (debug and self.config.debug_model) or self.config.model

    def option(self, key: str, default: Any = None) -> Any:
        value = self.config.agent_specific.get(key)
        return default if value is None else value
