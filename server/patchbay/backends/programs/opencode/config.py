"""OpenCode's configuration: the project's files, and the permissions that make it ask."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.gate import Gate
from patchbay.backends.programs.output import json_object, read_text
from patchbay.tools.commands import Ruling

CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_SCHEMA_LINE = re.compile(rb'\n  "\$schema": "https://opencode\.ai/config\.json",')


def config_in(file: Path) -> dict[str, Any]:
    """Empty if OpenCode would not read it either."""
    if text := read_text(file):
        import json5

        with suppress(ValueError, TypeError):
            return json_object(text) or dict(json5.loads(text))
    return {}


def restricting_rules(root: Path) -> dict[str, dict[str, str]]:
    """Its `deny` and `ask` permissions, each under a pattern for its tool: the plain name would replace the user's."""
    found: dict[str, dict[str, str]] = {}
    for config in (config_in(root / name) for name in CONFIG_FILES):
        with suppress(ValueError, AttributeError, TypeError):
            for tool, rules in as_table(config.get("permission", {})).items():
                restricting = {
                    pattern: action for pattern, action in as_table(rules).items() if action in ("deny", "ask")
                }
                found.setdefault(f"?{tool.removeprefix(tool[:1].strip('*'))}", {}).update(restricting)
    return {tool: rules for tool, rules in found.items() if rules}


def as_table(rules: Any) -> dict[str, Any]:
    return {"*": rules} if isinstance(rules, str) else dict(rules)


@contextmanager
def configs_kept(folder: Path) -> Iterator[None]:
    """Take out the `$schema` line that OpenCode adds to a project's configuration."""
    plain = [path for name in CONFIG_FILES if (path := folder / name).is_file() and "$schema" not in read_text(path)]
    try:
        yield
    finally:
        for path in plain:
            if path.is_file() and _SCHEMA_LINE.search(data := path.read_bytes()):
                path.write_bytes(_SCHEMA_LINE.sub(b"", data, count=1))


# --- Making OpenCode ask before a command or one of our MCP tools, and ruling on what it asks.

# A pattern for `bash`. As a key of its own it comes after the user's rules for commands, and leaves them to be read.
_COMMANDS = "bas?"
_ITS_AGENTS = ("build", "plan", "general", "explore")


def make_it_ask(call: Call, config: dict[str, Any], agent: str | None) -> None:
    tools = call.workplace.tools
    rules = {f"{_prefix(server)}*": "ask" for server in call.workplace.mcp_servers}
    rules[_COMMANDS] = "deny" if tools.shell is False else "ask"
    # It lays this variable over all of its files.
    call.env["OPENCODE_PERMISSION"] = json.dumps((json_object(call.env.get("OPENCODE_PERMISSION", "")) or {}) | rules)
    if tools.shell is False or tools.allowed_commands is not None:  # An agent's own rules come later still.
        agents = config["agent"] = dict(config.get("agent", {}))
        for name in filter(None, (*_ITS_AGENTS, agent)):
            own = agents.get(name, {})
            agents[name] = own | {"permission": as_table(own.get("permission", {})) | {_COMMANDS: rules[_COMMANDS]}}


def mcp_tool_in(call: Call, name: str) -> tuple[str, str] | None:
    """The server and the tool, if that is OpenCode's name for a tool of one of our servers."""
    servers = [server for server in call.workplace.mcp_servers if name.startswith(_prefix(server))]
    return (server := max(servers, key=len), name.removeprefix(_prefix(server))) if servers else None


def ruling_on(
    gate: Gate, request: Mapping[str, Any], arguments: Mapping[str, Any], own_rules: object, was_allowed: bool
) -> Ruling:
    """`arguments` are those of the tool call, and `own_rules` is the user's `permission` setting.

    OpenCode asks twice about a command that names an outside path. The second time, `was_allowed` spares the user.
    """
    kind, patterns, about = request["permission"], request["patterns"], request.get("metadata") or {}
    if kind == "bash" or (kind == "external_directory" and "command" in about):
        line = about.get("command") or arguments.get("command")
        actions = {_own_action(own_rules, pattern) for pattern in patterns if kind == "bash"}
        if "deny" in actions:
            return gate.refuse(line or "a command", "see its `permission` settings")
        if line and gate.outside([folder := arguments.get("workdir") or ""]):
            line = f"cd {shlex.quote(folder)} && {line}"
        if line and "ask" in actions and not was_allowed:
            return gate.for_own_rule(line)
        return gate.for_command(line, "bash", needs_no_answer=was_allowed or actions == {"allow"})
    if kind == "edit":
        return gate.for_change([arguments["filePath"]] if "filePath" in arguments else patterns, False)
    if kind == "external_directory":
        return gate.for_outside(f"work outside the project, in {', '.join(patterns)}")
    if kind == "doom_loop":
        return gate.for_action(f"repeat the same call of {', '.join(patterns)} yet again")
    if mcp_tool := mcp_tool_in(gate.call, kind):
        return gate.for_mcp_tool(*mcp_tool, arguments)
    return gate.for_action(f"use {kind} with {json.dumps(arguments or patterns, ensure_ascii=False)}")


def _own_action(own_rules: Any, command: str) -> str | None:
    """The last rule that matches wins."""
    actions = [
        action
        for tool, rules in as_table(own_rules).items()
        if tool != _COMMANDS and _matches(tool, "bash")
        for pattern, action in as_table(rules).items()
        if _matches(pattern, command)
    ]
    return actions[-1] if actions else None


def _matches(pattern: str, text: str) -> bool:
    """As in OpenCode, only `*` and `?` are special, and `git *` matches a bare `git` too."""
    return any(fnmatchcase(text, each.replace("[", "[[]")) for each in (pattern, pattern.removesuffix(" *")))


def _prefix(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server) + "_"
