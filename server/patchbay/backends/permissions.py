"""Whether an agent may do a thing: the policy rules first, and the user is asked about what it leaves open."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from patchbay.backends.interface import PermissionRequest, Turn, Workplace
from patchbay.process.cancel import Cancel
from patchbay.process.network import host_of
from patchbay.tools.commands import CommandPolicy, Ruling
from patchbay.workspace.base import CommandStarter

_NEEDS_PERMISSION = "it needs a permission. Set `permissions` to allow to give them all"


@dataclass(frozen=True)
class Permissions:
    """Each ruling is `allow`, or `deny` with a reason for the agent. Getting one may mean waiting for the user."""

    workplace: Workplace
    turn: Turn
    starter: CommandStarter
    withdrawn: Cancel | None = None

    @property
    def policy(self) -> CommandPolicy:
        place = self.workplace
        # What a question writes in a copy is thrown away. In a caller's own folder it would stay.
        must_not_write = self.turn.read_only and not place.is_copy
        return CommandPolicy(
            place.tools, place.files, self.starter, must_not_write, place.check_command, place.free_commands
        )

    @property
    def is_confined(self) -> bool:
        return self.workplace.files.confines(self.starter)

    def for_command(self, command: str | None, title: str = "") -> Ruling:
        """`command` is a line for the shell. If the agent does not say what it would run, `title` has to stand in."""
        if (ruling := self.policy.for_command(command)).kind != "ask":
            return ruling
        if command is None:
            return self.for_action(f"use {title or 'a tool'}, which may run any command", ruling.reason)
        text = f"Run this command outside a sandbox?\n{command}"
        wider = f"all commands that start with: {prefix}" if (prefix := self.policy.prefix_of(command)) else ""
        return self._asked(PermissionRequest(text, f"this exact command: {command}", ruling.reason, wider))

    def for_own_rule(self, command: str) -> Ruling:
        """For a command that the user's own rules for the agent have it ask about. No setting of ours spares that."""
        text = f"Your own settings for the agent say to ask first. Run this command?\n{command}"
        return self._asked(PermissionRequest(text, f"this exact command: {command}", "its own settings say to ask"))

    def for_host(self, host: str) -> Ruling:
        registries = registries_of(self.workplace.files.root, os.environ)
        hosts = tuple(registries) if host in registries else (host,)
        named = f"the project's package registries ({', '.join(hosts)})" if host in registries else host
        refusal = f"it needs a permission. Add {', '.join(map(json.dumps, hosts))} to allow.hosts"
        text = f"Let the agent connect to {named}? It could send the project's files there."
        return self._asked(PermissionRequest(text, f"connections to {named}", refusal, hosts=hosts))

    def for_outside(self, action: str) -> Ruling:
        """For a place outside the project. Where the agent is confined, the sandbox rules on that."""
        return Ruling("allow") if self.is_confined else self.for_action(action)

    def for_network(self, command: str) -> Ruling:
        """For a command in the sandbox, which could then also send the project's files anywhere."""
        text = f"Let this command use the network?\n{command}"
        return self._asked(PermissionRequest(text, f"the network for this exact command: {command}", _NEEDS_PERMISSION))

    def for_mcp_tool(self, server: str, tool: str, arguments: object) -> Ruling:
        known = self.workplace.mcp_servers.get(server)
        if known and not {"*", tool}.isdisjoint(known.allowed_tools):
            return Ruling("allow")
        named = f"the tool {tool} of the MCP server {server}"
        refusal = f"it needs a permission. Add it to mcp_servers.{server}.allowed_tools" if known else _NEEDS_PERMISSION
        text = f"Call {named}?\n{json.dumps(arguments, ensure_ascii=False, default=str)}"
        return self._asked(PermissionRequest(text, f"{named}, with any arguments", refusal))

    def for_action(self, action: str, refusal: str | None = None) -> Ruling:
        """`action` completes "Let the agent ...", and names its exact object: "fetch https://example.org/a"."""
        return self._asked(
            PermissionRequest(f"Let the agent {action}?", f"exactly this: {action}", refusal or _NEEDS_PERMISSION)
        )

    def _asked(self, request: PermissionRequest) -> Ruling:
        return self.turn.user.permit(request, self.withdrawn)


# --- The package registries that a project uses. An installation needs several hosts, so they are allowed together.

# By the files that show their use, at the root or one folder down.
_REGISTRIES = {
    "pyproject.toml setup.py requirements*.txt Pipfile": ("pypi.org", "files.pythonhosted.org"),
    "package.json": ("registry.npmjs.org", "registry.yarnpkg.com"),
    "Cargo.toml": ("crates.io", "index.crates.io", "static.crates.io"),
    "go.mod": ("proxy.golang.org", "sum.golang.org"),
    "Gemfile": ("rubygems.org", "index.rubygems.org"),
    "pom.xml build.gradle*": ("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "services.gradle.org"),
    "composer.json": ("repo.packagist.org",),
    "*.csproj": ("api.nuget.org",),
}
_MIRRORS = (
    "PIP_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
)


def registries_of(root: Path, env: Mapping[str, str]) -> list[str]:
    def has(name: str) -> bool:
        return any(root.glob(name)) or any(root.glob(f"*/{name}"))

    hosts = [host for names, known in _REGISTRIES.items() if any(map(has, names.split())) for host in known]
    mirrors = (host_of(url) for variable in _MIRRORS for url in env.get(variable, "").split(","))
    return list(dict.fromkeys([*hosts, *filter(None, mirrors)]))
