"""Claude Code, kept alive between turns: its command line, and who pays."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.auth import aws_region, choose_auth, is_same_server, rivals_of
from patchbay.backends.interface import OwnInstructions, Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.claude.dialogue import DEFAULT_MODE, ClaudeDialogue, is_bare
from patchbay.backends.programs.claude.gateway import (
    ADDRESS,
    API_KEY,
    BEDROCK_ADDRESS,
    HEADERS,
    KEY_HELPER,
    LOGIN_TOKEN,
    PROVIDER_ADDRESSES,
    ModelGateway,
    VariableSource,
    chooses_a_provider,
    gateways,
    own_keys,
    settings_in,
    switched_provider,
    takes,
)
from patchbay.backends.programs.claude.own_files import (
    declare_claude_code,
    folder_name,
    is_declined,
    last_conversation,
    restricting_rules,
)
from patchbay.backends.programs.claude.permissions import settings_for
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.needs import entries_outside
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError
from patchbay.records import Auth
from patchbay.settings.check import Count, Dollars
from patchbay.settings.model import McpServer
from patchbay.workspace.base import Workspace

_CONTINUE = ("--continue", "-c")
_MEMORY = "autoMemoryDirectory"
_MANAGED = Path("/etc/claude-code/managed-settings.json")
_HOOK_SECONDS = 86_400  # It waits for the check, which has a time limit of its own.
_NO_WORK_BETWEEN_TURNS = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1", "CLAUDE_CODE_DISABLE_CRON": "1"}


class ClaudeCode(LiveProgram):
    name = "claude_code"
    description = "Anthropic's Claude Code, paid by subscription, API key or Bedrock"
    capabilities = frozenset({"planning_mode", "cost_tracking", "streaming"})
    held_back = (".claude/settings*.json", ".mcp.json")
    own_leftovers = (".claude/settings.local.json",)
    takes_images = True
    takes_mcp_servers = True
    starts_in_users_folder = True
    signals = "start and end"
    provider = "anthropic"
    unlogged = ('{"type":"stream_event"', '{"type":"control_response"')
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "use_bedrock": bool,
        "aws_region": str,
        "claude_md_path": str,
        "append_system_prompt": str,
        "mcp_servers": Mapping[str, Mapping[str, Any]],
        "mcp_config": str,
        "tools": str | tuple[str, ...],
        "allowed_tools": str | tuple[str, ...],
        "disallowed_tools": str | tuple[str, ...],
        "permission_mode": Literal["acceptEdits", "auto", "bypassPermissions", "default", "manual", "dontAsk", "plan"],
        "bare": bool,
        "effort": Literal["low", "medium", "high", "xhigh", "max"],
        "max_turns": Count,
        "max_budget_usd": Dollars,
        "json_schema": str | Mapping[str, Any],
    }

    def credentials(self) -> Readiness:
        mode, sources = self.option("auth_mode", "auto"), self._sources()
        is_open = mode == "auto" and self.option("use_bedrock") is None
        if mode == "inherit" or (is_open and not self.option("base_url") and chooses_a_provider(sources)):
            return Readiness(True, auth="inherit")
        env = self.environment()
        if is_open and API_KEY not in self.option("env", {}) and is_declined(env.get(API_KEY, ""), self._state()):
            del env[API_KEY]
        choice = choose_auth(self.config.agent_specific, env, logged_in=self._logged_in)
        if gateway := self._gateway_of_another_credential(choice.auth):
            if is_open:
                return Readiness(True, auth="inherit")
            note = f"The gateway in {gateway.source.name} has a credential of its own, so {choice.auth} bypasses it."
            choice = replace(choice, note=f"{note} Set auth_mode to auto to use the gateway.")
        # A Console login is a stored key that pays by the token. A cloud may need no variable, as on its own machines.
        has_another_way = switched_provider(sources) or own_keys(sources) or self._state().get("primaryApiKey")
        if is_open and not choice.available and has_another_way:
            return Readiness(True, auth="inherit")
        if choice.auth == "oauth" and self.option("bare"):
            return Readiness(False, "With `bare`, Claude Code cannot use a login. Unset it, or set ANTHROPIC_API_KEY.")
        return choice

    def has_own_account(self) -> bool:
        state = self._state()
        is_logged_in = state.get("oauthAccount") or state.get("primaryApiKey") or self._logged_in(decides=False)
        return bool(is_logged_in or self.environment().get(LOGIN_TOKEN) or chooses_a_provider(self._sources()))

    def own_instructions(self, trusted: bool) -> OwnInstructions:
        is_reading = trusted and not self.option("bare")
        names = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md") * is_reading
        return OwnInstructions(names, follows_imports=True, missed=() if is_reading else (".claude/rules/**/*.md",))

    def command(self, call: Call) -> list[str]:
        settings = self._one_route(call) | settings_for(call, self._rules(call), is_bare(self, call))
        settings["env"] |= _NO_WORK_BETWEEN_TURNS
        settings |= self._memory(call)
        argv = [self.program(), "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        argv += ["--include-partial-messages", "--permission-prompt-tool", "stdio"]
        argv += ["--permission-mode", self.option("permission_mode", DEFAULT_MODE)]
        argv += ["--settings", call.file("settings.json", json.dumps(settings))]
        argv += [*_setting_sources(call), *([f"--add-dir={call.folder}"] if call.workplace.start else [])]
        if call.model:
            argv += ["--model", call.model]
        if self.option("bare"):
            argv.append("--bare")
        if schema := self.option("json_schema"):
            argv += ["--json-schema", schema if isinstance(schema, str) else json.dumps(schema)]
        argv += self.flags(
            max_turns="--max-turns", effort="--effort", tools="--tools", disallowed_tools="--disallowedTools"
        )
        return [*argv, *self._tools(call), *self._instructions(call), *self.option("extra_args", ())]

    def terminal_command(self, call: Call, signal: list[str]) -> list[str]:
        hooks = {
            event: [{"hooks": [{"type": "command", "command": shlex.join([*signal, kind]), "timeout": _HOOK_SECONDS}]}]
            for event, kind in (("UserPromptSubmit", "start"), ("Stop", "end"), ("StopFailure", "end"))
        }
        settings = (self._one_route(call) if call.auth else {}) | {"hooks": hooks, "permissions": self._rules(call)}
        call.env["CLAUDE_CODE_DISABLE_AGENT_VIEW"] = "1"  # Its background service would work on the real project.
        if call.folder != call.files.root:  # It would ask about that path. Our own trust says what it may read.
            call.env["CLAUDE_CODE_SANDBOXED"] = "1"
        argv = [self.program(), "--settings", call.file("settings.json", json.dumps(settings | self._memory(call)))]
        if servers := entries_outside(call, self._servers_added_for(call)):
            argv.append(f"--mcp-config={call.file('mcp.json', json.dumps({'mcpServers': servers}))}")
        argv += [*_setting_sources(call), *([f"--add-dir={call.folder}"] if call.workplace.start else [])]
        return [*argv, *([f"--model={call.model}"] if call.model else [])]

    def terminal_arguments(self, call: Call, words: Sequence[str]) -> list[str]:
        """It looks for the last conversation by the project's path, which the copy may not have."""
        wants_it = call.folder != call.files.root and not set(_CONTINUE).isdisjoint(words)
        last = wants_it and last_conversation(self._own_files()[0].parent, [call.users_start, call.start])
        return [f"--resume={last}" if last and word in _CONTINUE else word for word in words]

    def session_arguments(self, call: Call) -> list[str]:
        if call.resumed is None:
            return []
        place = [f"--resume-session-at={call.resumed.mark}"] if call.resumed.mark else []
        return [f"--resume={call.resumed.id}", "--fork-session", *place]

    def has_own_sandbox(self, files: Workspace) -> bool:
        own = (files.root / f".claude/settings{part}.json" for part in ("", ".local"))
        sandboxes = (settings_in(file).get("sandbox") for file in (self._own_files()[0], _MANAGED, *own))
        return any(isinstance(sandbox, dict) and sandbox.get("enabled") for sandbox in sandboxes)

    def declare(self, call: Call) -> None:
        declare_claude_code(call, *self._own_files(), self._sources())

    def dialogue(self, wire: Wire) -> Dialogue:
        return ClaudeDialogue(self, wire)

    def _own_files(self) -> tuple[Path, Path]:
        """The user's settings, and the file in which it keeps its state and MCP servers."""
        own = Path(named) if (named := self.environment().get("CLAUDE_CONFIG_DIR")) else None
        return (own or self.home() / ".claude") / "settings.json", (own or self.home()) / ".claude.json"

    def _memory(self, call: Call) -> dict[str, str]:
        """It keeps that by the project's path, which the copy may not have."""
        file, name = self._own_files()[0], folder_name(call.files.root)
        is_lost = name and call.folder != call.files.root and _MEMORY not in settings_in(file)
        return {_MEMORY: str(file.parent / "projects" / name / "memory")} if is_lost else {}

    def _rules(self, call: Call) -> dict[str, list[str]]:
        return restricting_rules(self._own_files()[0], self.home(), call.files.root, call.folder, call.workplace.start)

    def _state(self) -> Mapping[str, Any]:
        return settings_in(self._own_files()[1])

    def _sources(self, *projects: Path) -> list[VariableSource]:
        """Strongest first, as Claude Code ranks them: the environment comes last."""
        files = [folder / f".claude/settings{part}.json" for folder in projects for part in (".local", "")]
        files += self._own_files()
        return [*map(VariableSource.in_file, files), VariableSource("the environment", self.environment())]

    def _gateway_of_another_credential(self, auth: Auth | None) -> ModelGateway | None:
        """The one that Claude Code would use by itself, if it has a key of its own and `auth` is not that."""
        sources = self._sources()
        gateway = next(iter(gateways(sources)), None)
        if gateway is None or not gateway.keys or self.option("base_url"):
            return None
        is_its_own = auth != "bedrock" and auth is not None and takes(gateway, auth, sources[-1])
        return None if is_its_own else gateway

    def _one_route(self, call: Call) -> dict[str, Any]:
        """Leave the child one credential and that credential's address. The settings returned overrule its files."""
        project = call.files.folder() if call.workplace.trusted else None
        auth, sources = call.auth, self._sources(*([project / call.workplace.start, project] if project else []))
        if auth == "inherit":
            return self._as_configured(call)
        chosen = {"CLAUDE_CODE_USE_BEDROCK": "1"} if auth == "bedrock" else {}
        if auth == "bedrock" and (region := aws_region(self.config.agent_specific, call.env)):
            chosen["AWS_REGION"] = region
        if auth == "api_key" and any(file.has([API_KEY]) for file in sources[:-1]):
            chosen[API_KEY] = call.env[API_KEY]
        chosen |= self._address_for(auth, sources)
        call.env = _only(auth, call.env) | chosen
        return {KEY_HELPER: "", "env": dict.fromkeys(rivals_of(auth), "") | chosen}

    def _as_configured(self, call: Call) -> dict[str, Any]:
        """The user's own route. A project's settings cannot move its address, and no other key can take its place."""
        sources, gateway = self._sources(), next(iter(gateways(self._sources())), None)
        addresses = {
            variable: next((each.address for each in gateways(sources, variable)), "")
            for variable in (ADDRESS, *PROVIDER_ADDRESSES)
        }
        if url := self.option("base_url"):
            addresses[ADDRESS] = url
        if switched := switched_provider(sources):  # It would send Anthropic's own key to that provider too.
            keys = {KEY_HELPER, *(() if switched[0] is sources[-1] else switched[0].has([API_KEY]))}
            rivals = [API_KEY, LOGIN_TOKEN]
        elif keys := gateway.keys if gateway else own_keys(sources):
            rivals = rivals_of(None)
        else:
            return {"env": addresses}
        others = dict.fromkeys((name for name in rivals if name not in keys), "")
        call.env = {name: value for name, value in call.env.items() if name not in others}
        return {**({} if KEY_HELPER in keys else {KEY_HELPER: ""}), "env": others | addresses}

    def _address_for(self, auth: Auth | None, sources: list[VariableSource]) -> dict[str, str]:
        """The variables that name it. An empty address is the provider's own."""
        variable = BEDROCK_ADDRESS if auth == "bedrock" else ADDRESS
        known = gateways(sources, variable)
        fitting = (gateway.address for gateway in known if takes(gateway, auth, sources[-1]))
        address = self.option("base_url") or next(fitting, "")
        if known and not is_same_server(known[0].address, address):
            return {variable: address, HEADERS: self.option("env", {}).get(HEADERS, "")}
        return {variable: address} if address else {}

    def _tools(self, call: Call) -> list[str]:
        servers = self.option("mcp_servers", {})
        shared = {name: _server_entry(server) for name, server in call.mcp_servers.items()}
        given = entries_outside(call, self._servers_added_for(call)) | shared | entries_outside(call, servers)
        # In a file, because their settings often hold tokens.
        configs = [call.file("mcp.json", json.dumps({"mcpServers": given}))] if given else []
        configs += filter(None, [self.own_file(call, "mcp_config")])
        allowed = self.option("allowed_tools", [f"mcp__{name}" for name in servers])
        return [
            *(["--mcp-config", *configs] if configs else []),
            *(["--allowedTools", allowed if isinstance(allowed, str) else ",".join(allowed)] if allowed else []),
        ]

    def _servers_added_for(self, call: Call) -> dict[str, Any]:
        """Those of `claude mcp add` for this project. It overlooks them at another path, or without trust."""
        root = call.files.root
        if (call.workplace.trusted and call.folder == root) or is_bare(self, call):
            return {}
        try:
            project = self._state()["projects"][str(root)]
            switched_off = project.get("disabledMcpServers", ())
            return {name: entry for name, entry in project["mcpServers"].items() if name not in switched_off}
        except (KeyError, TypeError, AttributeError):
            return {}

    def _instructions(self, call: Call) -> list[str]:
        parts = [self.option("append_system_prompt", "")]
        if named := self.option("claude_md_path"):
            path = Path(named).expanduser()
            try:
                # A project's file is read through the copy, so that a link cannot lead to a secret.
                found = path if path.is_absolute() else call.files.folder() / call.files.resolve(named)
                parts.append(found.read_text(encoding="utf-8", errors="replace"))
            except (OSError, PatchbayError):
                call.warn(f"claude_md_path names {named}, which cannot be read here. It was left out.")
        text = "\n\n".join(filter(None, parts))
        return ["--append-system-prompt-file", call.file("instructions.md", text)] if text else []

    def _logged_in(self, decides: bool) -> bool:
        env = _only("oauth", self.environment())
        folder = Path(env.get("CLAUDE_CONFIG_DIR") or self.home() / ".claude")
        if "claudeAiOauth" in read_text(folder / ".credentials.json"):
            return True
        if self._state().get("primaryApiKey") or not (decides or self._state().get("oauthAccount")):
            return False
        status = json_object(self.probe(env, "auth", "status").stdout) or {}  # The login may be in a keychain.
        method = status.get("authMethod")
        return (
            bool(status.get("loggedIn"))
            and method not in ("api_key", "api_key_helper", "third_party")
            and not status.get("apiKeySource")
        )


def _setting_sources(call: Call) -> list[str]:
    """The only switch that also stops an untrusted project from sending the key to another server."""
    return [] if call.workplace.trusted else ["--setting-sources", "user"]


def _server_entry(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "url": server.url, "headers": dict(server.headers)}
    return {"command": server.command, "args": server.args, "env": dict(server.env)}


def _only(auth: Auth | None, env: Mapping[str, str]) -> dict[str, str]:
    rivals = rivals_of(auth)
    return {name: value for name, value in env.items() if name not in rivals}
