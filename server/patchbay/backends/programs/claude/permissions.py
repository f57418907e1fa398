"""What Claude Code may do: its requests, put to the policy and to the user."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchbay.backends.interface import NOBODY_TO_ANSWER
from patchbay.backends.permissions import Permissions
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.messages import ask_to_choose
from patchbay.process.cancel import Cancel
from patchbay.tools.commands import Ruling

COMMAND_TOOLS = ("Bash", "PowerShell")
EDIT_TOOLS = ("Edit", "Write", "NotebookEdit")
# They would go on working when the turn is over, or in a folder whose changes nobody reads.
_TOOLS_THAT_LEAVE_THE_TURN = ("Monitor", "ScheduleWakeup", "Workflow", "EnterWorktree", "RemoteTrigger")
SUBAGENT_TOOLS = ("Agent", "Task")
_LEAVES_ITS_SANDBOX = "dangerouslyDisableSandbox"
_A_QUESTION = "a question changes nothing"


def settings_for(call: Call, own_rules: Mapping[str, list[str]], is_bare: bool) -> dict[str, Any]:
    """Its settings that keep each tool call inside the turn and under the policy."""
    tools, rules = (
        call.workplace.tools,
        {"deny": [*own_rules["deny"], *_TOOLS_THAT_LEAVE_THE_TURN], "ask": [*own_rules["ask"]]},
    )
    # In plan mode it would otherwise pay a model to judge the commands.
    settings = {"permissions": rules, "useAutoModeDuringPlan": False, "crossSessionInbound": "refuse"}
    if tools.shell is False:
        rules["deny"] += COMMAND_TOOLS  # It then offers tools for searching instead.
    elif tools.allowed_commands is not None and is_bare:
        rules["ask"] += COMMAND_TOOLS  # There is no hook to `veto` them.
        call.state["asks_for_us"] = True
    if tools.shell is False or tools.allowed_commands is not None:
        settings["disableSkillShellExecution"] = True  # A skill's inline commands are no tool calls.
    return settings


def veto(call: Call, tool: str, arguments: Mapping[str, Any], mode: str) -> str | None:
    """Why a tool call must not happen, even if Claude Code's own mode or rules would let it through unasked."""
    if tool in COMMAND_TOOLS:
        # A question may run what Claude Code knows to be harmless, as that is how it searches.
        policy = replace(call.permissions().policy, read_only=False)
        ruling = policy.for_command(arguments.get("command"))
        return ruling.reason if ruling.kind == "deny" else None
    if tool in SUBAGENT_TOOLS and arguments.get("isolation"):
        return "nobody would read a subagent's worktree, so start it again without `isolation`"
    if tool == "EnterPlanMode" and not (call.turn.read_only or call.turn.retold):
        return "nobody would approve a plan, so make the change now"  # Only a conversation has a next turn for that.
    # In plan mode it writes its plan file unasked, and asks about any other.
    return _A_QUESTION if tool in EDIT_TOOLS and call.turn.read_only and mode != "plan" else None


def refuse(call: Call, tool: str, reason: str) -> str:
    """Warn the user of a refusal that was not theirs, and word it for the model."""
    if tool not in ("EnterPlanMode", *SUBAGENT_TOOLS):
        call.warn(f"Claude Code was refused {tool}: {reason}.")
    return f"Refused: {reason}."


def answer(call: Call, request: Mapping[str, Any], withdrawn: Cancel) -> dict[str, Any]:
    """The reply to `can_use_tool`. It holds no rule to remember, which Claude Code would write to a settings file."""
    tool, arguments = request["tool_name"], request["input"]
    if tool == "AskUserQuestion":
        return _ask_user(call, arguments, withdrawn)
    permissions = call.permissions(withdrawn)
    if reason := _ruled_out(call, permissions, tool, arguments):
        return {"behavior": "deny", "message": refuse(call, tool, reason)}
    ruling = _ruling(call, permissions, request)
    if ruling.kind == "allow":
        return {"behavior": "allow", "updatedInput": arguments}
    if not call.workplace.is_copy:  # There is no run to say that nobody could answer.
        refuse(call, tool, ruling.reason)
    return {"behavior": "deny", "message": f"Refused: {ruling.reason.removesuffix('.')}."}


def _ruled_out(call: Call, permissions: Permissions, tool: str, arguments: Mapping[str, Any]) -> str | None:
    if tool in COMMAND_TOOLS:
        ruling = permissions.policy.for_command(arguments.get("command"))
        return ruling.reason if ruling.kind == "deny" else None
    if tool in EDIT_TOOLS and call.turn.read_only:
        return _A_QUESTION
    path = _file_in(call, arguments) if tool in EDIT_TOOLS else None
    if path and path.is_relative_to(call.files.root.resolve()) and not path.is_relative_to(call.folder.resolve()):
        return f"that file is the user's own, and the copy to work in is {call.folder}"
    return None


def _ruling(call: Call, permissions: Permissions, request: Mapping[str, Any]) -> Ruling:
    tool, arguments = request["tool_name"], request["input"]
    is_by_a_rule = request.get("decision_reason_type") in ("rule", "hook") or request.get("matched_ask_rule")
    if tool in COMMAND_TOOLS and is_by_a_rule and "asks_for_us" not in call.state:
        return permissions.for_own_rule(str(arguments.get("command")))
    if tool in COMMAND_TOOLS:
        permissions = replace(permissions, starter="unknown") if arguments.get(_LEAVES_ITS_SANDBOX) else permissions
        return permissions.for_command(arguments.get("command"), tool)
    if server := (request.get("mcp_server") or {}).get("name"):
        prefix = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__"
        return permissions.for_mcp_tool(server, tool.removeprefix(prefix), arguments)
    if (path := _file_in(call, arguments)) and tool in (*EDIT_TOOLS, "Read"):
        folder = call.folder.resolve()
        named = path.relative_to(folder) if path.is_relative_to(folder) else f"{path}, outside the project"
        rule_on = permissions.for_action if is_by_a_rule or path.is_relative_to(folder) else permissions.for_outside
        return rule_on(f"{'read' if tool == 'Read' else 'change'} {named}")
    if tool == "WebFetch":
        return permissions.for_action(f"fetch {arguments.get('url')}")
    return permissions.for_action(f"use {tool} with {json.dumps(arguments, ensure_ascii=False)}")


def _file_in(call: Call, arguments: Mapping[str, Any]) -> Path | None:
    named = arguments.get("file_path") or arguments.get("notebook_path")
    if not isinstance(named, str) or "\0" in named:
        return None
    # Links are followed in the copy, which a sandbox shows at another path.
    real, seen = call.files.folder().resolve(), call.folder.resolve()
    path = call.start / named
    path = Path(os.path.realpath(real / path.relative_to(call.folder) if path.is_relative_to(call.folder) else path))
    return seen / path.relative_to(real) if path.is_relative_to(real) else path


def _ask_user(call: Call, arguments: Mapping[str, Any], withdrawn: Cancel) -> dict[str, Any]:
    answers = {}
    for question in arguments["questions"]:
        options, several = question.get("options") or (), bool(question.get("multiSelect"))
        if (given := ask_to_choose(call, question["question"], options, withdrawn, several)) is None:
            break
        answers[question["question"]] = given
    if not answers:
        return {"behavior": "deny", "message": NOBODY_TO_ANSWER}
    return {"behavior": "allow", "updatedInput": {**arguments, "answers": answers}}
