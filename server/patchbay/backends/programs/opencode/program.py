"""OpenCode, through `opencode serve`."""

from __future__ import annotations

import json
import secrets
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.interface import CodingAgentConfig, OwnInstructions, Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.needs import (
    expanded,
    need_services,
    need_variables,
    need_what_is_named,
    server_outside,
    texts_in,
)
from patchbay.backends.programs.opencode.config import CONFIG_FILES, config_in, make_it_ask, restricting_rules
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.providers import KEYS, key_readiness, provider_of
from patchbay.backends.programs.turn_signals import GUESTS
from patchbay.errors import PatchbayError
from patchbay.process.network import host_of
from patchbay.settings.folders import private_folder
from patchbay.workspace.pool import lasting_folder

_FOLDERS = {"DATA": ".local/share", "CACHE": ".cache", "STATE": ".local/state", "CONFIG": ".config"}
_HOSTS = ("models.dev", "*.opencode.ai", "opencode.ai", "registry.npmjs.org")  # It installs its providers and plug-ins.
_LOOPBACK = "127.0.0.1"


class OpenCode(LiveProgram):
    name = "opencode"
    description = "OpenCode, with any of its providers"
    capabilities = frozenset({"planning_mode", "cost_tracking", "streaming"})
    # No switch stops it from running a project's plug-ins.
    held_back = (".opencode/", "opencode.json", "opencode.jsonc", ".env")
    own_leftovers = tuple(f".opencode/{name}" for name in (".gitignore", "node_modules", "package*.json", "bun.lock"))
    server_flags = ("--pure", "--print-logs", "--log-level")
    takes_images = True
    takes_mcp_servers = True
    starts_in_users_folder = True
    signals = "start and end"
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "agent": str,
        "variant": str,
        "config": Mapping[str, Any],
    }

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._password = secrets.token_urlsafe()  # Any user of this machine can reach its port.

    def credentials(self) -> Readiness:
        options, stored = self.config.agent_specific, self.has_own_account()
        return key_readiness(self.name, self.config.model, options, self.environment(), stored)

    def own_instructions(self, trusted: bool) -> OwnInstructions:
        return OwnInstructions(("AGENTS.md", "CLAUDE.md") if trusted else ())

    def has_own_account(self) -> bool:
        env, logins = self.environment(), self._folder("DATA") / "auth.json"
        configs = self._folder("CONFIG").glob("*.json*")
        return bool(
            json_object(read_text(logins))
            or self.option("config")
            or any(env.get(f"OPENCODE_{name}") for name in ("CONFIG", "CONFIG_CONTENT", "AUTH_CONTENT", "API_KEY"))
            or any('"provider"' in read_text(path) for path in configs)
        )

    def command(self, call: Call) -> list[str]:
        call.env.setdefault("OPENCODE_DISABLE_AUTOUPDATE", "1")
        _hold_back_project_config(call)
        if call.workplace.is_copy:
            self.keep_sessions_apart(call)
        config = self._config(call)
        make_it_ask(call, config, self.option("agent"))
        call.env |= {"OPENCODE_SERVER_PASSWORD": self._password, "OPENCODE_CONFIG_CONTENT": json.dumps(config)}
        return [self.program(), "serve", f"--hostname={_LOOPBACK}", "--mdns=false", *self.option("extra_args", ())]

    def terminal_command(self, call: Call, signal: list[str]) -> list[str]:
        _hold_back_project_config(call)
        config = self._config(call)
        config["plugin"] = [*config.get("plugin", ()), (GUESTS / "opencode_turns.js").as_uri()]
        call.env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "PATCHBAY_SIGNAL": json.dumps(signal)}
        return [self.program(), *([f"--model={call.model}"] if call.model else [])]

    def declare(self, call: Call) -> None:
        needs, root = call.needs, call.files.root
        data, cache, state, own = (self._folder(kind) for kind in _FOLDERS)
        files = [*sorted(own.glob("*.json*")), Path(call.env.get("OPENCODE_CONFIG", ""))]
        files += [root / name for name in CONFIG_FILES] if call.workplace.trusted else []
        given = json_object(call.env.get("OPENCODE_CONFIG_CONTENT", "")) or {}
        configs = [*map(config_in, files), given]
        servers: dict[str, Any] = {}
        for table in (config.pop("mcp", None) for config in configs):
            for name, server in table.items() if isinstance(table, dict) else ():
                servers[name] = servers.get(name, {}) | server if isinstance(server, dict) else {}
        given["mcp"] = {name: _outside(call, name, server) for name, server in servers.items()}
        need_what_is_named(call, configs)
        call.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(given)
        models = [call.model, *(text for key, text in texts_in(configs) if key.endswith("model"))]
        logins = json_object(read_text(data / "auth.json")) or {}
        need_services(call, [*(list(filter(None, map(provider_of, models))) or KEYS), *logins])
        need_variables(call, ["OPENCODE_*"])
        needs.hosts += [*_HOSTS, *filter(None, map(host_of, logins))]
        needs.state += [data, state, own]
        needs.fresh += ["*.db*", "log", "snapshot", "storage", "tool-output", "worktree", "locks"]
        needs.logins += [data / "auth.json", data / "mcp-auth.json"]
        needs.kept.append(cache)
        needs.readable += [self.home() / ".claude/CLAUDE.md", self.home() / ".claude/skills"]
        needs.shared.append(self.keep_sessions_apart(call))

    def keep_sessions_apart(self, call: Call) -> Path:
        """Or the user's own `--continue` would find ours, and OpenCode take a copy for the project's main folder."""
        folder = call.database = private_folder(lasting_folder(call.files.root, "opencode's sessions"))
        call.env["OPENCODE_DB"] = str(folder / "opencode.db")
        return folder

    def session_arguments(self, call: Call) -> list[str]:
        """Left to itself it takes port 4096, where the user's own OpenCode is looked for."""
        with socket.create_server((_LOOPBACK, 0)) as free:
            return [f"--port={free.getsockname()[1]}"]

    def dialogue(self, wire: Wire) -> Dialogue:
        from patchbay.backends.programs.opencode.dialogue import OpenCodeDialogue

        return OpenCodeDialogue(self, wire)

    def _folder(self, kind: str) -> Path:
        return Path(self.environment().get(f"XDG_{kind}_HOME") or self.home() / _FOLDERS[kind], "opencode")

    def _config(self, call: Call) -> dict[str, Any]:
        given = call.env.get("OPENCODE_CONFIG_CONTENT") or "{}"
        if (inherited := json_object(given)) is None:
            raise PatchbayError(
                "OPENCODE_CONFIG_CONTENT is no plain JSON object. Correct it, or take out its comments."
            )
        # Its snapshots scan the project twice a step, for an undo that a copy has no use for.
        config: dict[str, Any] = {"snapshot": False} | inherited | dict(self.option("config", {}))
        if url := self.option("base_url"):
            if "/" not in call.model:
                raise PatchbayError("backends.opencode.base_url needs a model of the form provider/model.")
            providers = config.get("provider", {})
            own = providers.get(provider := provider_of(call.model), {})
            config["provider"] = providers | {provider: own | {"options": own.get("options", {}) | {"baseURL": url}}}
        return config


def _outside(call: Call, name: str, server: dict[str, Any]) -> dict[str, Any]:
    """OpenCode lays this entry over those of its files."""
    words = [expanded(text, call.env) for _, text in texts_in(server.get("command"))]
    own = {variable: expanded(text, call.env) for variable, text in texts_in(server.get("environment"))}
    argv = server_outside(call, name, words, call.env | own) if words else None
    return server | {"command": argv, "environment": {}} if argv else server


def _hold_back_project_config(call: Call) -> None:
    if not call.workplace.trusted:
        call.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        given = json_object(call.env.get("OPENCODE_PERMISSION", "")) or {}
        call.env["OPENCODE_PERMISSION"] = json.dumps(restricting_rules(call.files.root) | given)
