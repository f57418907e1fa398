"""OpenAI's Codex, through `codex app-server`."""

from __future__ import annotations

import glob
import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.interface import OwnInstructions, Readiness
from patchbay.backends.models import has_price
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.codex.dialogue import (
    KEY_FOR_LOGIN,
    THREAD_SETTINGS,
    CodexDialogue,
    asks_about_everything,
)
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.needs import need_services, need_variables, need_what_is_named, server_outside, texts_in
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError
from patchbay.process.secrets import without_secrets
from patchbay.records import FileState
from patchbay.settings.model import Price
from patchbay.workspace import disk
from patchbay.workspace.base import Needs, Workspace
from patchbay.workspace.pool import lasting_folder

_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")
_IN_A_TERMINAL = "in_a_terminal"  # In `call.state`.
# Its databases, the socket of its shared server, and what it makes anew.
_FRESH = ("*.sqlite*", "history.jsonl", "app-server-*", "sessions", "tmp", ".tmp", "log", "shell_snapshots", "*locks")
_RESTRICTING_RULES = ".codex/rules/patchbay.rules"
# Starlark, to stand before a project's rules. It leaves out those that allow.
_ONLY_RESTRICTING = """
def restricting_prefix(pattern, decision = "allow", **more):
    if decision != "allow":
        prefix_rule(pattern = pattern, decision = decision, **more)
def restricting_network(decision = "allow", **more):
    if decision != "allow":
        network_rule(decision = decision, **more)
"""


class Codex(LiveProgram):
    name = "codex"
    description = "OpenAI's Codex, paid by API key or ChatGPT login"
    capabilities = frozenset({"sandbox", "planning_mode", "cost_tracking", "streaming"})
    held_back = (".codex/",)
    own_leftovers = (_RESTRICTING_RULES,)
    server_flags = ("-c", "--config", "--enable", "--disable", "--strict-config")
    takes_images = True
    takes_mcp_servers = True
    starts_in_users_folder = True
    signals = "end"
    continuing_words = ("--last",)
    provider = "openai"
    unlogged = ('{"method":"item/agentMessage/delta"', '{"id":')  # A reply may quote all of the user's settings.
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "sandbox_mode": Literal["read-only", "workspace-write", "danger-full-access"],
        "profile": str,
        "json_schema": Mapping[str, Any],
    }

    def credentials(self) -> Readiness:
        env, mode = self.environment(), self.option("auth_mode", "auto")
        if mode == "bedrock":
            return Readiness(False, "codex cannot use auth_mode 'bedrock'. Set backends.codex.auth_mode.")
        if mode == "inherit" or (mode == "auto" and self._has_own_provider() and not self.option("base_url")):
            return Readiness(True, auth="inherit")
        if mode != "oauth" and any(map(env.get, _KEYS)):
            both = mode == "auto" and (json_object(self._own_text("auth.json")) or {}).get("tokens")
            note = "Found credentials for api_key and oauth: api_key pays. Set auth_mode to choose."
            return Readiness(True, auth="api_key", note=note if both else None)
        if mode == "auto" and (self.option("base_url") or self.option("profile")):
            return Readiness(True)
        status = self.probe({name: value for name, value in env.items() if name not in _KEYS}, "login", "status")
        stored: Literal["api_key", "oauth"] = "api_key" if "API key" in status.stdout + status.stderr else "oauth"
        if status.status == 0 and mode in ("auto", stored):
            return Readiness(True, auth=stored)
        login = "`patchbay login codex` (codex login)"
        steps = {"api_key": "Set OPENAI_API_KEY.", "oauth": f"Run {login}."}
        return Readiness(False, f"codex has no credentials. {steps.get(mode, f'Set OPENAI_API_KEY or run {login}.')}")

    def has_own_account(self) -> bool:
        return bool(json_object(self._own_text("auth.json"))) or self._has_own_provider()

    def own_instructions(self, trusted: bool) -> OwnInstructions:
        return OwnInstructions(("AGENTS.override.md", "AGENTS.md"))

    def knows_its_cost(self, model: str, prices: Mapping[str, Price]) -> bool:
        return not model or has_price(model, prices)

    def command(self, call: Call) -> list[str]:
        arguments = [
            *self._provider(call),
            *self._servers_outside(call),
            *self._trust(call),
            *self.option("extra_args", ()),
        ]
        # A login shell would reset PATH, and so lose the project's own programs.
        config = {"allow_login_shell": False} | self._profile()
        for key in _overridden_keys(arguments):  # The thread's settings would otherwise win over them.
            _drop(config, key.split("."))
        settings = {
            "model": call.model or None,
            "sandbox": self._sandbox_mode(call),
            "approvalPolicy": "untrusted" if asks_about_everything(call.workplace.tools) else "on-request",
            "approvalsReviewer": "user",
            "config": config | {"features.goals": False},  # For a goal it would begin turns that nobody sees.
        }
        call.written[THREAD_SETTINGS] = json.dumps(settings, default=str)
        if call.env.get("CODEX_API_KEY") and not self._address(call):
            call.state[KEY_FOR_LOGIN] = call.env["CODEX_API_KEY"]
            arguments += ["-c", 'cli_auth_credentials_store="ephemeral"']  # The stored login stays as it is.
        return [self.program(), "app-server", *arguments]

    def terminal_command(self, call: Call, signal: list[str]) -> list[str]:
        argv = [self.program(), *self._provider(call), "-c", f"notify={json.dumps([*signal, 'ended'])}"]
        argv += [f"--model={call.model}"] if call.model else []
        call.state[_IN_A_TERMINAL] = True
        mode = self._sandbox_mode(call) if call.is_held else self.option("sandbox_mode")
        argv += ["-c", f'sandbox_mode="{mode}"'] if mode else []
        return [*argv, *self._servers_outside(call), *self._trust(call), *self.flags(profile="--profile")]

    def needs(self, call: Call) -> Needs:
        """Of a project that is not trusted it gets the rules that restrict. It reads them when it starts."""
        if call.workplace.is_copy and not call.workplace.trusted and (rules := _rules_in(call.files.root)):
            rules = _ONLY_RESTRICTING + re.sub(r"\b(prefix|network)_rule\b", r"restricting_\1", rules)
            if not any(disk.link_target(call.files.folder(), above) for above in disk.parents_of(_RESTRICTING_RULES)):
                disk.write_state(call.files.folder(), _RESTRICTING_RULES, FileState(rules.encode()))
        return super().needs(call)

    def has_own_sandbox(self, files: Workspace) -> bool:
        """It has one by default, which withholds the network. Ours takes its place only if it does so too."""
        is_chosen = self.option("sandbox_mode") or self._config().get("sandbox_mode") == "read-only"
        is_needed = is_chosen or self._has_permission_profile() or not files.confines("agent")
        return bool(is_needed) and is_chosen != "danger-full-access"

    def declare(self, call: Call) -> None:
        needs, folder, config = call.needs, self._own_path(""), self._config()
        need_services(call, ["openai", *filter(None, [config.get("model_provider")])])
        need_variables(call, ["CODEX_*"])
        servers = config.pop("mcp_servers", {})
        need_what_is_named(call, [config, [server for server in servers.values() if "url" in server]])
        needs.state.append(folder)
        needs.fresh += _FRESH
        needs.logins.append(folder / "auth.json")
        # A conversation in its own interface is the user's. Ours must not be what `codex resume --last` finds.
        is_users = _IN_A_TERMINAL in call.state
        (needs.shared if is_users else needs.kept).append(folder / "sessions")
        needs.shared.append(index := lasting_folder(call.files.root, f"codex's index {is_users}"))
        call.database, call.env["CODEX_SQLITE_HOME"] = index, str(index)

    def is_users_turn(self, about: Mapping[str, Any]) -> bool:
        """It notifies for every thread. One that writes a title is not stored, and a subagent's names its parent."""
        thread = glob.escape(str(about.get("thread-id")))
        for rollout in self._own_path("sessions").glob(f"*/*/*/rollout-*-{thread}.jsonl"):
            with rollout.open(encoding="utf-8", errors="replace") as lines:
                heading = json_object(lines.readline()) or {}
            return not isinstance(heading.get("payload", {}).get("source"), dict)
        return False

    def dialogue(self, wire: Wire) -> Dialogue:
        return CodexDialogue(self, wire)

    def _profile(self) -> dict[str, Any]:
        """The server has no flag for it."""
        if not (name := self.option("profile")):
            return {}
        path = self._own_path(f"{name}.config.toml")
        try:
            return tomllib.loads(path.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            raise PatchbayError(f"backends.codex.profile needs {path}, which cannot be read: {error}.") from None

    def _own_path(self, name: str) -> Path:
        return Path(self.environment().get("CODEX_HOME") or self.home() / ".codex", name)

    def _own_text(self, name: str) -> str:
        return read_text(self._own_path(name))

    def _config(self) -> dict[str, Any]:
        with suppress(ValueError, PatchbayError):  # Codex says what is wrong with its file, and `command` with ours.
            return tomllib.loads(self._own_text("config.toml")) | self._profile()
        return {}

    def _trust(self, call: Call) -> list[str]:
        """It reads a project's files only if it trusts that very path. The copy holds only those that it may read."""
        root = call.files.root
        is_trusted = self._config().get("projects", {}).get(str(root), {}).get("trust_level") == "trusted"
        would_forget = call.is_held and _IN_A_TERMINAL in call.state  # The user's answer would not last.
        needs_it = (is_trusted and call.folder != root) or would_forget or _rules_in(root)
        path = json.dumps(str(call.folder), ensure_ascii=False)
        return ["-c", f'projects={{{path}={{trust_level="trusted"}}}}'] if call.workplace.is_copy and needs_it else []

    def _servers_outside(self, call: Call) -> list[str]:
        arguments = list[str]()
        for name, server in self._config().get("mcp_servers", {}).items() if call.is_held else ():
            passed_on = {key: call.env[key] for _, key in texts_in(server.get("env_vars")) if key in call.env}
            words = [text for _, text in texts_in([server.get("command"), server.get("args")])]
            env = without_secrets(call.env) | passed_on | dict(texts_in(server.get("env")))
            if words and (argv := server_outside(call, name, words, env)):
                for key, value in (("command", argv[0]), ("args", argv[1:])):
                    arguments += ["-c", f"mcp_servers.{name}.{key}={json.dumps(value)}"]
        return arguments

    def _sandbox_mode(self, call: Call) -> str | None:
        """Any mode would take the place of the user's own profile of permissions, and so of what that denies."""
        if not self.has_own_sandbox(call.files):
            return "danger-full-access"  # Of our sandbox, where a host is a question and no failure.
        mode: str | None = self.option("sandbox_mode")
        return mode or (None if self._has_permission_profile() else "workspace-write")

    def _has_permission_profile(self) -> bool:
        overridden = _overridden_keys(self.option("extra_args", ()))
        return self._sets("default_permissions") or "default_permissions" in overridden

    def _has_own_provider(self) -> bool:
        return self._sets("model_provider|openai_base_url")

    def _sets(self, keys: str) -> bool:
        names = ["config.toml", *([f"{profile}.config.toml"] if (profile := self.option("profile")) else [])]
        own = "\n".join(map(self._own_text, names))
        return bool(re.search(rf"(?m)^\s*({keys})\s*=", own))

    def _address(self, call: Call) -> str | None:
        """The variable goes with a key beside it. A login is never sent there."""
        has_key = any(map(call.env.get, _KEYS))
        return self.option("base_url") or (call.env.get("OPENAI_BASE_URL") if has_key else None)

    def _provider(self, call: Call) -> list[str]:
        if call.auth == "inherit":
            return []
        if call.auth == "oauth":
            call.env = {name: value for name, value in call.env.items() if name not in _KEYS}
        url, key = self._address(call), next(filter(None, map(call.env.get, _KEYS)), None)
        if url and not self.option("base_url"):
            key = call.env.get("OPENAI_API_KEY") or key
        # It is the one that pays, and would also replace the stored key of the user's own provider.
        if key and (url or not self._has_own_provider()):
            call.env["CODEX_API_KEY"] = key
        if not url:
            return []
        auth = ', env_key="CODEX_API_KEY"' if "CODEX_API_KEY" in call.env else ""
        auth = auth or (", requires_openai_auth=true" if call.auth else "")
        provider = f'model_providers.patchbay={{name="Patchbay", base_url={json.dumps(url)}{auth}}}'
        return ["-c", provider, "-c", 'model_provider="patchbay"']


def _rules_in(root: Path) -> str:
    return "\n".join(read_text(file) for file in sorted(root.glob(".codex/rules/*.rules")))


def _overridden_keys(arguments: Sequence[str]) -> Iterator[str]:
    for argument in arguments:
        if found := re.match(r"(?:--config=|-c=?)?\s*(\w[\w.-]*)\s*=", argument):
            yield found[1]


def _drop(table: object, key: Sequence[str]) -> None:
    if isinstance(table, dict) and key[0] in table:
        if key[1:]:
            _drop(table[key[0]], key[1:])
        else:
            del table[key[0]]
