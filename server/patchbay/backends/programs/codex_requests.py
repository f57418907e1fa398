"""What Codex asks of the user, and the settings that make it ask."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import Any

from patchbay.backends.interface import NOBODY_TO_ANSWER
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.codex_events import command_line
from patchbay.backends.programs.gate import Gate
from patchbay.backends.programs.json_rpc import Answering
from patchbay.backends.programs.questions import ask_to_choose, elicit
from patchbay.process.cancel import Cancel
from patchbay.settings.model import McpServer, ToolSettings
from patchbay.tools.commands import Ruling


def asks_about_everything(tools: ToolSettings) -> bool:
    """Otherwise Codex asks only when a command or an edit has to leave its sandbox."""
    return tools.shell is False or tools.allowed_commands is not None


def mcp_settings(servers: Mapping[str, McpServer], config: Mapping[str, Any]) -> dict[str, Any]:
    """Codex lays these over the servers of its own config.toml."""
    ours = {name: _server(server) | {"default_tools_approval_mode": "prompt"} for name, server in servers.items()}
    return {"mcp_servers": config.get("mcp_servers", {}) | ours} if ours else {}


def answering(
    call: Call,
    method: str,
    params: Mapping[str, Any],
    item: Mapping[str, Any],
    edits_need_no_answer: bool,
    has_sandbox: bool,
) -> Answering | None:
    """No answer is one of those that Codex would remember, as it keeps some of them in the user's files."""

    def answer(withdrawn: Cancel) -> dict[str, Any]:
        gate = Gate("Codex", call, withdrawn, leaves_own_sandbox=has_sandbox)
        match method, params:
            case "item/commandExecution/requestApproval", _:
                return _decision(_for_command(gate, params))
            case "item/fileChange/requestApproval", _:
                changes = item["changes"]
                paths = [path for each in changes for path in (each["path"], each["kind"].get("move_path")) if path]
                return _decision(gate.for_change(paths, edits_need_no_answer))
            case "item/permissions/requestApproval", {"permissions": wanted}:
                ruling = gate.for_action(f"widen its sandbox for this turn by {json.dumps(wanted, ensure_ascii=False)}")
                return {"permissions": wanted if ruling.kind == "allow" else {}, "scope": "turn"}
            case "item/tool/requestUserInput", {"questions": questions}:
                return {"answers": {each["id"]: {"answers": [_ask(call, each, withdrawn)]} for each in questions}}
            case _, {"_meta": {"codex_approval_kind": "mcp_tool_call"} as about}:
                ruling = gate.for_mcp_tool(params["serverName"], about["tool_name"], about.get("tool_params"))
                return {"action": "accept", "content": {}} if ruling.kind == "allow" else {"action": "decline"}
        asked = f"The MCP server {params['serverName']} asks: {params['message']}"
        return elicit(call, {**params, "message": asked}, withdrawn)

    is_known = method.endswith(("/requestApproval", "/requestUserInput", "/elicitation/request"))
    return answer if is_known else None


def _for_command(gate: Gate, params: Mapping[str, Any]) -> Ruling:
    """Whatever is approved may run outside Codex's sandbox, and the request does not say whether it will."""
    if network := params.get("networkApprovalContext"):
        return gate.for_action(f"connect to {network['host']}")
    line = command_line(params["command"]) if params.get("command") else None
    if params.get("kind", "command") != "command":  # It would type into a program that is running.
        return gate.for_command(None, line or params["kind"])
    if line and gate.outside([folder := params.get("cwd") or ""]):
        line = f"cd {shlex.quote(folder)} && {line}"
    if line and "requires approval by policy" in (params.get("reason") or ""):
        return gate.for_own_rule(line)
    return gate.for_command(line, "a command", is_its_way_to_read=asks_about_everything(gate.call.workplace.tools))


def _decision(ruling: Ruling) -> dict[str, Any]:
    return {"decision": "accept" if ruling.kind == "allow" else "decline"}


def _ask(call: Call, question: Mapping[str, Any], withdrawn: Cancel) -> str:
    if question.get("isSecret"):  # Answers are stored with the conversation.
        return "The user cannot be asked for a secret here."
    return ask_to_choose(call, question["question"], question.get("options") or (), withdrawn) or NOBODY_TO_ANSWER


def _server(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"url": server.url, "http_headers": dict(server.headers)}
    return {"command": server.command, "args": server.args, "env": dict(server.env)}
