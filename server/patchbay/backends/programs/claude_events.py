"""Reading Claude Code's stream of events."""

from __future__ import annotations

from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.errors import PatchbayError
from patchbay.records import Auth, Usage

_CREDENTIALS: dict[Auth | None, str] = {
    "api_key": "Check ANTHROPIC_API_KEY.",
    "bedrock": "Check the AWS credentials and their access to the model.",
    "inherit": "Check the gateway's credential in Claude Code's own settings.",
    "oauth": "Run `claude auth login`, or renew CLAUDE_CODE_OAUTH_TOKEN.",
}
_LIMITS = {
    "error_max_turns": "Claude Code reached its limit of turns. Raise backends.claude_code.max_turns.",
    "error_max_budget_usd": "Claude Code reached its budget. Raise budget_usd or backends.claude_code.max_budget_usd.",
}


def read(call: Call, event: dict[str, Any]) -> None:
    match event:
        case {"type": "system", "subtype": "init", "model": str(model)}:
            call.answering_model = model
        case {"type": "system", "subtype": "api_retry"}:
            _retry(call, event)
        case {"type": "stream_event", "event": dict(part)}:
            _stream(call, part)
        case {"type": "assistant", "message": {"content": list(blocks)}}:
            for block in blocks:
                if block.get("type") == "tool_use":
                    call.use(block.get("name"), block.get("input"))
                elif block.get("type") == "text" and "message" not in call.state:  # It was not streamed.
                    call.say(f"{block.get('text', '')}\n")
        case {"type": "result"}:
            _result(call, event)


def _retry(call: Call, event: dict[str, Any]) -> None:
    status = event.get("error_status")
    # It would try a bad key for three minutes. A login gets one more try, as its token may only need refreshing.
    if status in (401, 403) and (call.auth != "oauth" or event.get("attempt", 0) > 1):
        raise PatchbayError(
            f"Claude Code failed to authenticate ({status}). {_CREDENTIALS[call.auth]}", "bad_credentials"
        )
    call.act("Retrying after", f"error {status}" if status else "a failed connection")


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
    usage = _usage(event["usage"]) if isinstance(event.get("usage"), dict) else call.usage
    total = event.get("total_cost_usd")
    counted = total is None or (call.cost is not None and call.has_own_price(call.answering_model or ""))
    call.spend(call.cost if counted else call.own_share(total or 0), usage)
    call.keep_session(event.get("session_id"), total)
    if "structured_output" in event:
        call.structured = event["structured_output"]
    if denied := {str(each.get("tool_name")) for each in event.get("permission_denials") or ()} - {"ExitPlanMode"}:
        call.warn(f"Claude Code was refused {', '.join(sorted(denied))}: see backends.claude_code.allowed_tools.")
    subtype = str(event.get("subtype", "success"))
    # An error of the API still has the subtype "success".
    if event.get("is_error") or subtype != "success":
        cause = text or "; ".join(map(str, event.get("errors") or ())) or subtype
        advice = _CREDENTIALS[call.auth] if event.get("api_error_status") in (401, 403) else ""
        call.error_code = "bad_credentials" if advice else "failed"
        call.error = _LIMITS.get(subtype, f"Claude Code failed: {cause} {advice}".strip())
    else:
        call.output = text


def _usage(counts: dict[str, Any]) -> Usage:
    fresh, output, read, written = (
        counts.get(f"{kind}_tokens") or 0 for kind in ("input", "output", "cache_read_input", "cache_creation_input")
    )
    return Usage(fresh + read + written, output, read, written)
