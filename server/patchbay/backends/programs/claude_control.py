"""Claude Code's control protocol: the requests that pass in both directions beside its events."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from uuid import uuid4

from patchbay.backends.programs import claude_permissions
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.claude_permissions import COMMAND_TOOLS, EDIT_TOOLS, SUBAGENT_TOOLS
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.process.cancel import Cancel

_BEFORE_TOOL, _AFTER_TOOLS = "before_tool", "after_tools"
_VETOED_TOOLS = "|".join((*COMMAND_TOOLS, *EDIT_TOOLS, *SUBAGENT_TOOLS, "EnterPlanMode"))
HOOKS = {
    "PreToolUse": [{"matcher": _VETOED_TOOLS, "hookCallbackIds": [_BEFORE_TOOL]}],
    "PostToolBatch": [{"hookCallbackIds": [_AFTER_TOOLS]}],
}
_PLAN_IS_WITH_THE_USER = "The plan has been shown to the user. Their next message says what to do."


class ClaudeControl:
    """`before_model_request` is called while Claude Code waits between a step's tools and its next request."""

    def __init__(self, dialogue: Dialogue, before_model_request: Callable[[Call], object]) -> None:
        self._dialogue, self._before_model_request = dialogue, before_model_request
        self._awaited: dict[str, Callable[[Call, dict[str, Any]], object]] = {}

    def request(
        self, subtype: str, on_reply: Callable[[Call, dict[str, Any]], object] | None = None, **fields: object
    ) -> str:
        """The reply to a request that failed is empty."""
        number = str(uuid4())
        self._awaited[number] = on_reply or (lambda *_: None)
        self._dialogue.send(
            {"type": "control_request", "request_id": number, "request": {"subtype": subtype, **fields}}
        )
        return number

    def wait_for(self, call: Call, number: str) -> None:
        self._dialogue.listen_until(call, lambda: number not in self._awaited or call.finished)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        match message:
            case {"type": "control_response", "response": {"request_id": str(number)} as reply}:
                if reply.get("error"):
                    call.note(f"Claude Code refused a request: {reply['error']}")
                if on_reply := self._awaited.pop(number, None):
                    on_reply(call, reply.get("response") or {})
            case {"type": "control_request", "request_id": str(number), "request": dict(request)}:
                self._on_request(call, number, request)
            case {"type": "control_cancel_request", "request_id": str(number)}:
                self._dialogue.withdraw(number)
            case {"type": "result", "permission_denials": list(denials)}:
                _warn_of_its_own_denials(call, denials)

    def _on_request(self, call: Call, number: str, request: dict[str, Any]) -> None:
        match request:
            case {"subtype": "can_use_tool", "tool_name": "ExitPlanMode", "input": dict(arguments)}:
                call.plan = str(arguments.get("plan") or "")
                self._reply(number, {"behavior": "deny", "message": _PLAN_IS_WITH_THE_USER})
            case {"subtype": "can_use_tool", "tool_name": str(), "input": dict()}:
                _ruled_on(call).add(request.get("tool_use_id"))
                self._dialogue.answer_later(number, partial(self._permit, call, number, request))
            case {"subtype": "hook_callback", "input": {"tool_name": str(), "tool_input": dict()} as about}:
                self._reply(number, _before_tool(call, about))
            case {"subtype": "hook_callback", "input": {"tool_calls": list()} as about}:
                self._reply(number, self._after_tools(call, about))
            case {"subtype": "elicitation"}:
                call.warn(f"The MCP server {request.get('mcp_server_name')} asked for input, which was declined.")
                self._reply(number, {"action": "decline"})
            case _:  # Unanswered, it would wait for ever.
                failure = {"subtype": "error", "request_id": number, "error": "Patchbay does not know this request."}
                self._dialogue.send({"type": "control_response", "response": failure})

    def _permit(self, call: Call, number: str, request: dict[str, Any], withdrawn: Cancel) -> None:
        self._reply(number, claude_permissions.answer(call, request, withdrawn))

    def _after_tools(self, call: Call, about: Mapping[str, Any]) -> dict[str, Any]:
        if about.get("agent_id"):  # A subagent's step.
            return {}
        for each in about["tool_calls"]:
            match each:  # It turns down a plan that is not in its plan file, which is of no matter to the user.
                case {"tool_name": "ExitPlanMode", "tool_input": {"plan": str(plan)}} if call.turn.read_only:
                    call.plan = call.plan or plan
        if call.plan is not None:
            return {"continue": False, "stopReason": _PLAN_IS_WITH_THE_USER}
        self._before_model_request(call)
        return {}

    def _reply(self, number: str, response: Mapping[str, Any]) -> None:
        success = {"subtype": "success", "request_id": number, "response": response}
        self._dialogue.send({"type": "control_response", "response": success})


def _before_tool(call: Call, about: Mapping[str, Any]) -> dict[str, Any]:
    tool = about["tool_name"]
    reason = claude_permissions.veto(call, tool, about["tool_input"], about.get("permission_mode", ""))
    if reason is None:
        return {}
    _ruled_on(call).add(about.get("tool_use_id"))
    words = claude_permissions.refuse(call, tool, reason)
    verdict = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": words}
    return {"hookSpecificOutput": verdict}


def _warn_of_its_own_denials(call: Call, denials: list[dict[str, Any]]) -> None:
    tools = {str(each.get("tool_name")) for each in denials if each.get("tool_use_id") not in _ruled_on(call)}
    if (tools := tools - {"ExitPlanMode"}) and not call.turn.cancel.reason:
        call.warn(f"Claude Code was refused {', '.join(sorted(tools))}: see backends.claude_code.allowed_tools.")


def _ruled_on(call: Call) -> set[object]:
    tool_calls: set[object] = call.state.setdefault("ruled_on", set())
    return tool_calls
