"""The settings, as types with their defaults."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

AuthMode = Literal["auto", "bedrock", "api_key", "oauth", "inherit"]
Review = Literal["preview", "apply"]
PermissionMode = Literal["ask", "allow", "deny"]
SandboxName = Literal["auto", "bubblewrap", "landlock", "seatbelt", "docker", "none"]
# A list runs as it is; a string runs in the shell.
CommandLine = str | tuple[str, ...]


@dataclass(frozen=True)
class AtLeast:
    """A number's lower bound, for `Annotated`."""

    bound: float
    exclusive: bool = False


Seconds = Annotated[float, AtLeast(0, exclusive=True)]
Dollars = Annotated[float, AtLeast(0)]
Count = Annotated[int, AtLeast(1)]


@dataclass(frozen=True)
class GitSettings:
    mode: Literal["session", "current", "off"] = "session"
    hooks: bool = True
    trailers: tuple[str, ...] = ("Patchbay-Run: {run}", "Patchbay-Backend: {backend}")


@dataclass(frozen=True)
class CheckSettings:
    command: CommandLine | None = None
    setup: CommandLine | None = None
    attempts: Count = 3
    timeout: Seconds = 600
    network: bool = False
    reviewer: str | None = None
    format: CommandLine | None = None
    env: tuple[str, ...] = ()
    evidence: bool = True
    files: tuple[str, ...] = ()
    recheck: bool | None = None


@dataclass(frozen=True)
class ToolSettings:
    shell: bool | None = None
    allowed_commands: tuple[str, ...] | None = None


@dataclass(frozen=True)
class AllowSettings:
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()


@dataclass(frozen=True)
class LiveAgentSettings:
    count: Annotated[int, AtLeast(0)] = 3
    idle_seconds: Seconds = 600
    spare: bool = True


@dataclass(frozen=True)
class McpServer:
    """It has either a `command` to start or a `url`. The tools in `allowed_tools` need no permission; "*" is all."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    allowed_tools: tuple[str, ...] = ()


@dataclass(frozen=True)
class PromptAction:
    name: str
    title: str
    prompt: str


@dataclass(frozen=True)
class Price:
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


@dataclass(frozen=True)
class Settings:
    backend: str = "auto"
    model: str | None = None
    debug_model: str | None = None
    auth_mode: AuthMode = "auto"
    backends: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    review: Review = "preview"
    git: GitSettings = GitSettings()
    timeout: Seconds = 900
    budget_usd: Dollars | None = None
    daily_budget_usd: Dollars | None = None
    prices: Mapping[str, Price] = field(default_factory=dict)
    verify: CheckSettings = CheckSettings()
    sandbox: SandboxName = "auto"
    sandbox_image: str = "python:3.12"
    allow: AllowSettings = AllowSettings()
    tools: ToolSettings = ToolSettings()
    exclude: tuple[str, ...] = ()
    actions: tuple[PromptAction, ...] = ()
    include: tuple[str, ...] = ()
    history: Literal["auto", "on", "off"] = "auto"
    permissions: PermissionMode = "ask"
    fallback: tuple[str, ...] = ()
    mcp_servers: Mapping[str, McpServer] = field(default_factory=dict)
    live_agents: LiveAgentSettings = LiveAgentSettings()
