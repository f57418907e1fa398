"""Ruling on the tool calls that an Agent Client Protocol agent asks about."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.gate import Gate, shell_line
from patchbay.backends.programs.opencode_permissions import mcp_tool_in
from patchbay.process.cancel import Cancel
from patchbay.tools.commands import Ruling

_GEMINI = "gemini-cli"


def answer(
    call: Call, agent: str, tool: Mapping[str, Any], request: Mapping[str, Any], withdrawn: Cancel
) -> dict[str, Any]:
    """Never "always": that would be stored in the agent's own settings. `agent` is the name that it gave."""
    ruling = _ruling(Gate("The ACP agent", call, withdrawn), agent, tool)
    wanted = "allow_once" if ruling.kind == "allow" else "reject_once"
    chosen = next((each["optionId"] for each in request["options"] if each["kind"] == wanted), None)
    return {"outcome": {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}}


def _ruling(gate: Gate, agent: str, tool: Mapping[str, Any]) -> Ruling:
    kind, title, arguments = tool.get("kind"), tool.get("title", ""), tool.get("rawInput")
    content = tool.get("content", ())
    paths = list(dict.fromkeys(each["path"] for each in (*tool.get("locations", ()), *content) if "path" in each))
    if mcp_tool := _mcp_tool(gate.call, agent, tool):
        return gate.for_mcp_tool(*mcp_tool, arguments or title)
    if kind in ("edit", "delete", "move"):
        return gate.for_change(paths, is_free_in_project=True)
    if outside := gate.outside(paths):
        ruling = gate.for_outside(f"work outside the project, at {', '.join(outside)}")
        if ruling.kind != "allow":
            return ruling
    if kind == "switch_mode" and gate.call.turn.read_only:
        # An agent asks so to leave its plan mode. The run puts the plan to the user.
        gate.call.plan = "\n".join(each.get("content", {}).get("text", "") for each in content).strip() or None
        return Ruling("deny")
    is_todo_list = agent == _GEMINI and tool["toolCallId"].startswith("write_todos__")
    if kind in ("read", "search", "think", "switch_mode") or is_todo_list:
        return Ruling("allow")
    if kind == "fetch":
        return gate.for_action(f"fetch {json.dumps(arguments, ensure_ascii=False) if arguments else title}")
    # A tool of any other kind, or of none, could run anything.
    return gate.for_command(title if agent == _GEMINI and kind == "execute" else _command_in(arguments), title)


def _mcp_tool(call: Call, agent: str, tool: Mapping[str, Any]) -> tuple[str, str] | None:
    """The protocol does not say which calls are MCP's, so each agent has its own way."""
    match tool:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": str(server), "tool_name": str(name)}}}}:
            return server, name
        case {"kind": "other", "title": str(title)} if agent == "OpenCode":
            return mcp_tool_in(call, title)
    return None


def _command_in(arguments: object) -> str | None:
    """A title is for people and may be cut short. Only Gemini CLI's is known to be the whole command."""
    match arguments:
        case {"command": str(line)}:
            return line
        case {"command": list(words)}:
            return shell_line([str(word) for word in words])
    return None
