"""Reading Claude Code's stream of events."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from patchbay.backends.causes import cause_of_status
from patchbay.backends.interface import UsedTool, failed_step
from patchbay.backends.programs.call import Call
from patchbay.errors import PatchbayError, ProblemCode
from patchbay.records import Auth, TodoItem, Usage

TOTAL_BEFORE = "total_before"  # In `call.state`: the process's running cost when the turn began.
OVER_BUDGET = "Claude Code reached its budget. Raise budget_usd or backends.claude_code.max_budget_usd."
_TOOL_ERROR = re.compile(r"<tool_use_error>(.*?)(?:</tool_use_error>|\. |\n)")
_RATE_LIMIT_SECONDS = 60  # A limit per minute has passed by then.
_ADVICE = {"usage_limit": "Wait, or use another backend.", "outage": "Try again, or use another backend."}
_CAUSES: dict[str | None, ProblemCode] = {
    "authentication_failed": "bad_credentials",
    "rate_limit": "usage_limit",
    "billing_error": "usage_limit",
    "overloaded": "outage",
    "server_error": "outage",
}
_CREDENTIALS: dict[Auth | None, str] = {
    "api_key": "Check ANTHROPIC_API_KEY.",
    "bedrock": "Check the AWS credentials and their access to the model.",
    "inherit": "Check the gateway's credential in Claude Code's own settings.",
    "oauth": "Run `patchbay login claude_code` (claude auth login), or renew CLAUDE_CODE_OAUTH_TOKEN.",
}
_LIMITS = {
    "error_max_turns": "Claude Code reached its limit of turns. Raise backends.claude_code.max_turns.",
    "error_max_budget_usd": OVER_BUDGET,
}


def read_event(call: Call, event: dict[str, Any]) -> None:
    match event:
        case {"type": "system", "subtype": "init", "model": str(model)}:
            call.answering_model = model
        case {"type": "system", "subtype": "api_retry"}:
            _retry(call, event)
        case {"type": "stream_event", "event": dict(part)}:
            _stream(call, part)
        case {"type": "assistant", "error": str(kind)}:  # Its text comes again in the result.
            call.state["failure"] = kind
        case {"type": "assistant", "message": {"content": list(blocks)}}:
            for block in blocks:
                if block.get("type") == "tool_use":
                    call.use(block.get("name"), block.get("input"))
                elif block.get("type") == "text" and "message" not in call.state:  # It was not streamed.
                    call.say(f"{block.get('text', '')}\n")
        case {"type": "user", "message": {"content": list(blocks)}}:
            _show_failures(call, blocks)
        case {"type": "system", "subtype": "compact_boundary"}:
            call.act("Shortened the conversation")
            call.state.setdefault("message", {})  # What follows repeats older messages.
        case {"type": "result"}:
            _result(call, event)


def count_total(call: Call, total: float | None) -> None:
    """Claude Code's running total also covers its subagents, and models whose price we lack."""
    if total and not (call.cost is not None and call.has_own_price(call.answering_model or "")):
        earlier = call.state.get(TOTAL_BEFORE, 0.0)
        call.spend(total - earlier if total >= earlier else total, call.usage)


def _show_failures(call: Call, results: list[dict[str, Any]]) -> None:
    for result in results:
        if result.get("is_error"):
            # A command's output ends with its cause, and a tool's own error begins with it.
            own = _TOOL_ERROR.match(str(content := result.get("content")))
            call.emit(failed_step(own[1] if own else content))


def _retry(call: Call, event: dict[str, Any]) -> None:
    status = event.get("error_status")
    # It would try a bad key for three minutes. A login gets one more try, as its token may only need refreshing.
    if status in (401, 403) and (call.auth != "oauth" or event.get("attempt", 0) > 1):
        raise PatchbayError(
            f"Claude Code failed to authenticate ({status}). {_CREDENTIALS[call.auth]}", "bad_credentials"
        )
    waited = call.state.get("waited", 0) if event.get("attempt", 0) > 1 else 0
    call.state["waited"] = waited = waited + event.get("retry_delay_ms", 0) / 1000
    if event.get("usage_limit") or (status == 429 and waited > _RATE_LIMIT_SECONDS):
        raise PatchbayError(f"Claude Code has reached a usage limit. {_ADVICE['usage_limit']}", "usage_limit")
    call.emit(UsedTool(f"Retrying after {f'error {status}' if status else 'a failed connection'}"))


def _stream(call: Call, part: dict[str, Any]) -> None:
    match part:
        case {"type": "message_start", "message": dict(message)}:
            call.state["message"] = message
        case {"type": "content_block_delta", "delta": {"text": str(text)}}:
            call.say(text)
        case {"type": "message_delta", "usage": dict(counts)}:
            message = call.state.get("message", {})
            counts = message.get("usage", {}) | {key: count for key, count in counts.items() if count}
            call.spend_more(message.get("model") or call.model, _usage(counts))


def _result(call: Call, event: dict[str, Any]) -> None:
    call.finished = True
    text = str(event.get("result") or "")
    call.steps = call.steps or event.get("num_turns")
    if call.usage is None and isinstance(event.get("usage"), dict):
        call.usage = _usage(event["usage"])
    count_total(call, event.get("total_cost_usd"))
    if "structured_output" in event:
        call.structured = event["structured_output"]
    # An error of the API still has the subtype "success".
    subtype = str(event.get("subtype", "success"))
    if call.plan is not None:
        call.output = call.plan
    elif not event.get("is_error") and subtype == "success":
        call.output = text
    elif call.error is None:
        cause = "; ".join(map(str, event.get("errors") or ())) or text or subtype
        call.error_code = code = _code_of(call.state.get("failure"), event.get("api_error_status"), cause)
        advice = _CREDENTIALS[call.auth] if code == "bad_credentials" else _ADVICE.get(code, "")
        call.error = _LIMITS.get(subtype, f"Claude Code failed: {cause.removesuffix('.')}. {advice}".strip())


def _code_of(failure: str | None, status: object, message: str) -> ProblemCode:
    code = cause_of_status(status, message)
    return code if code == "bad_credentials" else _CAUSES.get(failure, code)


def _usage(counts: dict[str, Any]) -> Usage:
    fresh, output, read, written = (
        counts.get(f"{kind}_tokens") or 0 for kind in ("input", "output", "cache_read_input", "cache_creation_input")
    )
    return Usage(fresh + read + written, output, read, written)


# --- Claude Code's to-do list, pieced together from its tool calls.


class ClaudeTodoList:
    def __init__(self) -> None:
        self._items: dict[str, TodoItem] = {}

    @property
    def items(self) -> list[TodoItem]:
        return list(self._items.values())

    def follow(self, tool: str, arguments: Mapping[str, Any], result: object) -> bool:
        """Take in a finished tool call, and say whether the list has changed."""
        before = self.items
        match tool, result:
            case "TodoWrite", {"newTodos": list(todos)}:
                self._items = {str(place): _item(todo["content"], todo["status"]) for place, todo in enumerate(todos)}
            case "TaskList", {"tasks": list(tasks)}:
                self._items = {task["id"]: _item(task["subject"], task["status"]) for task in tasks}
            case "TaskCreate", {"task": {"id": str(number), "subject": str(subject)}}:
                self._items[number] = _item(subject, "pending")
            case "TaskUpdate", {"success": True, "taskId": str(number)} if arguments.get("status") == "deleted":
                self._items.pop(number, None)
            case "TaskUpdate", {"success": True, "taskId": str(number)} if old := self._items.get(number):
                self._items[number] = _item(
                    arguments.get("subject") or old["text"], arguments.get("status") or old["status"]
                )
        return self.items != before


def _item(text: object, status: Any) -> TodoItem:
    return {"text": str(text), "status": status if status in ("in_progress", "completed") else "pending"}
