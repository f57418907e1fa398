"""Reading what Codex's app server says of a turn."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from patchbay.backends.interface import ListedTodo, UsedTool, failed_step
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.gate import shell_line
from patchbay.backends.programs.todo import todo_item
from patchbay.errors import PatchbayError, ProblemCode
from patchbay.records import Usage

_OUTAGES = (
    "serverOverloaded", "internalServerError", "flexUnavailable", "policyCapacityUnavailable",
    "httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected",
)  # fmt: skip


def read(call: Call, method: str, params: dict[str, Any]) -> None:
    match method, params:
        case "item/agentMessage/delta" | "item/plan/delta", {"itemId": str(item), "delta": str(text)}:
            call.state["streamed"] = item
            call.say(text)
        case "item/completed", {"item": {"type": "agentMessage", "id": str(item), "text": str(text)}}:
            call.output = text
            call.say("\n" if call.state.pop("streamed", None) else f"{text}\n")
        case "item/completed", {"item": {"type": "plan", "text": str(text)}}:
            call.plan = text.strip()
        case "item/completed", {"item": {"type": "commandExecution", "exitCode": int(status)} as ran} if status:
            call.emit(failed_step(ran.get("aggregatedOutput")))
        case "turn/plan/updated", {"plan": list(steps)}:
            call.emit(ListedTodo([todo_item(each["step"], each["status"]) for each in steps]))
        case "mcpServer/startupStatus/updated", {"status": "failed", "name": str(server)}:
            call.warn(f"Codex could not start the MCP server {server}: {str(params.get('error'))[:500]}")
        case "error", {"willRetry": True, "error": dict(error)}:
            reason = error.get("additionalDetails") or error["message"]
            give_up_on_bad_key(call, reason)
            call.emit(UsedTool(f"Retrying: {reason[:200]}"))
        case "turn/completed", {"turn": dict(turn)}:
            call.finished = True
            if turn["status"] != "completed":
                _fail(call, turn.get("error") or {"message": f"its turn was {turn['status']}"})


def show_step(call: Call, item: Mapping[str, Any]) -> None:
    match item:
        case {"type": "commandExecution", "command": str(command)}:
            call.act("run", command_line(command))
        case {"type": "fileChange", "changes": list(changes)}:
            for change in changes:
                call.act(change["kind"]["type"], change["path"])
        case {"type": "mcpToolCall"}:
            call.use(f"{item['server']} {item['tool']}", item.get("arguments"))
        case {"type": "webSearch"}:
            call.act("search", item.get("query"))
        case {"type": "contextCompaction"}:
            call.act("Shortened the conversation")


def command_line(command: str) -> str:
    try:
        return shell_line(shlex.split(command))
    except ValueError:
        return command


def count_request(call: Call, counts: Mapping[str, int]) -> None:
    usage = Usage(*(counts.get(f"{kind}Tokens", 0) for kind in ("input", "output", "cachedInput", "cacheWriteInput")))
    if usage == Usage():  # After shortening the conversation, it only says how long that is now.
        return
    if call.auth == "oauth":  # A subscription has no price for a token.
        call.steps = (call.steps or 0) + 1
        call.spend(None, (call.usage or Usage()) + usage)
    else:
        call.spend_more(call.answering_model or call.model, usage)


def give_up_on_bad_key(call: Call, message: str) -> None:
    """Codex would try it five more times. A login may yet be refreshed."""
    if _status(message) == 401 and call.auth != "oauth":
        raise PatchbayError(explain(call, message), "bad_credentials")


def explain(call: Call, message: str) -> str:
    message = re.sub(r"^Reconnecting\S* \d+/\d+ \((.*)\)$", r"\1", message)
    return call.explain("Codex", "" if call.auth == "oauth" else "openai/", message, _status(message))


def _fail(call: Call, error: Mapping[str, Any]) -> None:
    call.error = explain(call, error["message"])
    cause = error.get("codexErrorInfo") or ""
    if _status(error["message"]) is None:
        call.error_code = _code_of(cause if isinstance(cause, str) else next(iter(cause)))


def _code_of(cause: str) -> ProblemCode:
    if cause.endswith("LimitExceeded"):
        return "usage_limit"
    return "bad_credentials" if cause == "unauthorized" else "outage" if cause in _OUTAGES else "failed"


def _status(message: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", message)
    return int(found[1]) if found else None
