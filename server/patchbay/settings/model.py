"""The settings: their types, their defaults and their meanings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache, reduce
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from patchbay.records import Review
from patchbay.settings.check import AtLeast, Count, Dollars, Seconds, field_types, members

AuthMode = Literal["auto", "bedrock", "api_key", "oauth", "inherit"]
PermissionMode = Literal["ask", "allow", "deny"]
SandboxName = Literal["auto", "bubblewrap", "landlock", "seatbelt", "docker", "none"]
# A list runs as it is; a string runs in the shell.
CommandLine = str | tuple[str, ...]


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
    background: bool = True
    notify: bool | CommandLine = True

    def tables_of_secrets(self) -> list[dict[str, str]]:
        """Those in which the user may have written a key."""
        tables = [table for options in self.backends.values() for table in (options, *options.values())]
        tables += [table for server in self.mcp_servers.values() for table in (server.env, server.headers)]
        return [
            {str(name): value for name, value in table.items() if isinstance(value, str)}
            for table in tables
            if isinstance(table, Mapping)
        ]


# --- Every setting's key, type, default and meaning: what the docs and the editors' settings pages are held to.

# All that a project may set before it is trusted.
OPEN_KEYS = ("actions", "exclude")

_DESCRIPTIONS = {
    "backend": "The agent: a name, `name:model`, `shell:<command>` or `pkg.module:Class`. "
    "`auto` takes one that you are logged in to, else one that has a key.",
    "model": "The model of the backend that `backend` names. Unset: that backend's default.",
    "debug_model": "That backend's model for fixes of diagnostics and for repairs after a failed check.",
    "auth_mode": "Who pays. `auto` takes a provider that the agent's own settings choose (`inherit`), "
    "then AWS, an API key or a login.",
    "backends": "Each backend's own options, by its name: `model`, `cli_path`, `env`, `base_url` and more.",
    "review": "`preview` waits for you to accept. `apply` lands at once, unless a check failed.",
    "git.mode": "`session` commits landings on a ref beside your branch. "
    "`current` also commits them on your branch once saved. `off` commits nothing.",
    "git.hooks": "Whether commits on your own branch run your hooks and signing.",
    "git.trailers": "The trailers of commits on your own branch. `{run}`, `{backend}` and `{model}` are filled in.",
    "timeout": "Seconds that a run may take.",
    "budget_usd": "Stop a run that has cost this many US dollars.",
    "daily_budget_usd": "Refuse new runs once today's have cost this many US dollars.",
    "prices": "US dollars for a million tokens, by model: `input`, `output`, `cache_read`, `cache_write`.",
    "verify.command": "The check that runs on a change before you see it: a list, or a string for the shell.",
    "verify.setup": "A command that prepares the copy for the check.",
    "verify.attempts": "How many tries the backend gets to pass the check, the first included.",
    "verify.timeout": "Seconds that one check may take.",
    "verify.network": "Whether a check in a sandbox may use the network.",
    "verify.reviewer": "A backend that judges each attempt and may ask for another.",
    "verify.format": "A formatter that runs in the copy before the check. It shapes only the lines of the change.",
    "verify.env": "The names of variables that the check gets although they look like credentials.",
    "verify.evidence": "Whether a change that adds tests is also checked with only its tests, to see that they fail.",
    "verify.files": "Untracked files that only the check gets although they are excluded, such as `.env`.",
    "verify.recheck": "Whether open proposals are checked again after a pull or a landing. "
    "Unset: if the check is confined and quick.",
    "sandbox": "What confines agents, checks and a model's commands. `auto` takes the system's best that works.",
    "sandbox_image": "The image of the `docker` sandbox.",
    "allow.read": "Paths that agents and checks may read although the sandbox hides them, such as `~/.aws`.",
    "allow.write": "Paths outside the project that agents and checks may write to.",
    "allow.hosts": "Hosts that a confined agent may reach unasked: `example.org`, `*.example.org` or `localhost:5432`.",
    "allow.commands": "The starts of commands that need no permission where no sandbox confines them: `uv run pytest`.",
    "tools.shell": "Whether an agent may run commands. Unset: freely if a sandbox confines them, else by permission.",
    "tools.allowed_commands": "The only programs that it may run. Unset: any.",
    "exclude": "Gitignore patterns for what stays out of copies, tools and prompts, beside `.env` and the like.",
    "actions": "Your own code actions, each with a `name`, a `title` and a `prompt`.",
    "include": "Gitignore patterns for ignored files that a copy gets too, or the exact path of a tracked `.env`.",
    "history": "Whether a copy has your git history. `auto` leaves it out while it is slow to prepare.",
    "permissions": "The answer when an agent needs a permission: `ask` you, `allow` it or `deny` it.",
    "fallback": "The backends that take over, in this order, at a usage limit or an outage.",
    "mcp_servers": "MCP servers for every backend that takes them, by name: `command`, `args` and `env`, "
    "or `url` and `headers`. The tools in `allowed_tools` need no permission.",
    "live_agents.count": "How many conversations keep their agent between turns. The others resume when needed.",
    "live_agents.idle_seconds": "Seconds after which an agent that is not used is closed.",
    "live_agents.spare": "Whether an agent program is started ahead of the next conversation. It spends nothing.",
    "background": "Whether a run goes on when its editor or terminal closes. If not, it is cancelled.",
    "notify": "How you are told of a run that needs you while no client shows it: `true` for a desktop notice, "
    "`false`, or a command that gets the inbox entry as JSON.",
}
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}


@dataclass(frozen=True)
class Setting:
    """`key` is dotted and `default` is JSON. A `restricted` setting cannot come from an untrusted project."""

    key: str
    json_schema: dict[str, Any]
    default: Any
    description: str
    restricted: bool


def describe() -> list[Setting]:
    return [
        Setting(key, _json_schema(annotation), _default(key), _DESCRIPTIONS[key], key not in OPEN_KEYS)
        for key, annotation in setting_types().items()
    ]


@cache
def setting_types() -> dict[str, Any]:
    """Each dotted key's annotation."""
    return dict(_leaves(Settings, ""))


def _leaves(section: type, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, annotation in field_types(section).items():
        if isinstance(annotation, type) and is_dataclass(annotation):
            yield from _leaves(annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, annotation


def _default(key: str) -> Any:
    value: Any = reduce(getattr, key.split("."), Settings())
    return list(value) if isinstance(value, tuple) else value


def _json_schema(annotation: Any) -> dict[str, Any]:
    if len(alternatives := members(annotation)) > 1:
        schemas = [_json_schema(member) for member in alternatives]
        return {word: rule for schema in schemas for word, rule in schema.items()} | {
            "type": [schema["type"] for schema in schemas]
        }
    kind, arguments = get_origin(annotation), get_args(annotation)
    if kind is Annotated:
        least = arguments[1]
        return _json_schema(arguments[0]) | {"exclusiveMinimum" if least.exclusive else "minimum": least.bound}
    if kind is Literal:
        return {"type": "string", "enum": list(arguments)}
    if kind is tuple:
        return {"type": "array", "items": _json_schema(arguments[0])}
    if kind is Mapping:
        return {"type": "object", "additionalProperties": _json_schema(arguments[1])}
    if isinstance(annotation, type) and is_dataclass(annotation):
        return {
            "type": "object",
            "properties": {name: _json_schema(part) for name, part in field_types(annotation).items()},
            "required": [part.name for part in fields(annotation) if part.default is part.default_factory is MISSING],
        }
    return {} if annotation is Any else {"type": _JSON_TYPES[annotation]}
