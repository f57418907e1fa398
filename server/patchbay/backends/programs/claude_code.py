"""Claude Code, through `claude --print`: its command line, and who pays."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.auth import aws_region, choose_auth, rivals_of
from patchbay.backends.base import Readiness
from patchbay.backends.programs import claude_events
from patchbay.backends.programs.base import json_object
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.program import Program, as_task, read_text
from patchbay.errors import PatchbayError
from patchbay.records import Auth
from patchbay.settings.model import Count, Dollars


class ClaudeCode(Program):
    name = "claude_code"
    description = "Anthropic's Claude Code, paid by subscription, API key or Bedrock"
    capabilities = frozenset({"planning_mode", "cost_tracking", "streaming"})
    held_back = (".claude/settings*.json", ".mcp.json")
    unlogged = ('{"type":"stream_event"',)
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
        choice = choose_auth(self.config.agent_specific, self.environment(), logged_in=self._logged_in)
        if choice.auth == "oauth" and self.option("bare"):
            return Readiness(False, "With `bare`, Claude Code cannot use a login. Unset it, or set ANTHROPIC_API_KEY.")
        return choice

    def command(self, call: Call) -> list[str]:
        call.stdin = as_task(call.prompt)
        mode = "plan" if self.context.read_only else self.option("permission_mode", "acceptEdits")
        argv = [self.program(), "-p", "--output-format", "stream-json", "--verbose", "--include-partial-messages"]
        argv += ["--permission-mode", mode, "--settings", json.dumps(self._keep_one_credential(call))]
        if not self.context.trusted:
            # The only switch that also stops the project from sending the key to another server.
            argv += ["--setting-sources", "user", "--strict-mcp-config"]
        if call.model:
            argv += ["--model", call.model]
        if self.option("bare"):
            argv.append("--bare")
        if schema := self.option("json_schema"):
            argv += ["--json-schema", schema if isinstance(schema, str) else json.dumps(schema)]
        if call.resumed:
            argv += ["--resume", call.resumed.id, "--fork-session"]
        budgets = [each for each in (self.context.budget_usd, self.option("max_budget_usd")) if each is not None]
        if budgets:
            argv += ["--max-budget-usd", f"{max(min(budgets), 1e-6):.6f}"]
        argv += self.flags(
            max_turns="--max-turns", effort="--effort", tools="--tools", disallowed_tools="--disallowedTools"
        )
        return [*argv, *self._tools(call), *self._instructions(call), *self.option("extra_args", ())]

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        claude_events.read(call, event)

    def _keep_one_credential(self, call: Call) -> dict[str, Any]:
        """Take the others out of the child's environment. The settings returned do the same for its own files."""
        auth = call.metadata["auth"]
        chosen = {"CLAUDE_CODE_USE_BEDROCK": "1"} if auth == "bedrock" else {}
        if auth == "bedrock" and (region := aws_region(self.config.agent_specific, call.env)):
            chosen["AWS_REGION"] = region
        call.env = _only(auth, call.env) | chosen
        if url := self.option("base_url"):
            call.env["ANTHROPIC_BEDROCK_BASE_URL" if auth == "bedrock" else "ANTHROPIC_BASE_URL"] = url
        return {"apiKeyHelper": "", "env": dict.fromkeys(rivals_of(auth), "") | chosen}

    def _tools(self, call: Call) -> list[str]:
        servers = self.option("mcp_servers", {})
        # In a file, because their settings often hold tokens.
        configs = [call.file("mcp.json", json.dumps({"mcpServers": servers}))] if servers else []
        configs += filter(None, [self.own_file("mcp_config")])
        allowed = self.option("allowed_tools", [f"mcp__{name}" for name in servers])
        return [
            *(["--mcp-config", *configs] if configs else []),
            *(["--allowedTools", allowed if isinstance(allowed, str) else ",".join(allowed)] if allowed else []),
        ]

    def _instructions(self, call: Call) -> list[str]:
        parts = [self.option("append_system_prompt", "")]
        if named := self.option("claude_md_path"):
            path = Path(named).expanduser()
            try:
                # A project's file is read through the copy, so that a link cannot lead to a secret.
                found = path if path.is_absolute() else self.files.folder() / self.files.resolve(named)
                parts.append(found.read_text(encoding="utf-8", errors="replace"))
            except (OSError, PatchbayError):
                self.context.warn(f"claude_md_path names {named}, which cannot be read here. It was left out.")
        text = "\n\n".join(filter(None, parts))
        return ["--append-system-prompt-file", call.file("instructions.md", text)] if text else []

    def _logged_in(self, decides: bool) -> bool:
        env = _only("oauth", self.environment())
        folder = Path(env.get("CLAUDE_CONFIG_DIR") or self.home() / ".claude")
        if "claudeAiOauth" in read_text(folder / ".credentials.json"):
            return True
        if not decides:
            return False
        status = json_object(self.probe(env, "auth", "status").stdout) or {}  # The login may be in a keychain.
        method = status.get("authMethod")
        return bool(status.get("loggedIn")) and method not in ("api_key", "api_key_helper", "third_party")


def _only(auth: Auth, env: Mapping[str, str]) -> dict[str, str]:
    rivals = rivals_of(auth)
    return {name: value for name, value in env.items() if name not in rivals}
