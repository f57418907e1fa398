"""Reading the parts of OpenCode's messages, which its server and `opencode run` report alike."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from patchbay.backends.interface import UsedTool
from patchbay.backends.programs.call import Call
from patchbay.errors import PatchbayError
from patchbay.records import Usage

_RATE_LIMIT_SECONDS = 60  # A limit per minute has passed by then.


def title_for(call: Call) -> str:
    """With a title of ours it does not pay a model to make one."""
    return f"Patchbay {call.turn.run_id}".strip()


def count_step(call: Call, model: str, part: Mapping[str, Any]) -> None:
    tokens = part.get("tokens", {})
    read, written = (tokens.get("cache", {}).get(kind, 0) for kind in ("read", "write"))
    output = tokens.get("output", 0) + tokens.get("reasoning", 0)
    call.spend_more(model, Usage(tokens.get("input", 0) + read + written, output, read, written), part.get("cost"))


def note_early_stop(call: Call, part: Mapping[str, Any]) -> None:
    if part.get("reason") in ("length", "content-filter", "error"):
        call.error = f"OpenCode's model stopped early ({part['reason']})."


def note_failure(call: Call, error: Mapping[str, Any]) -> None:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    call.error = call.explain("OpenCode", call.answering_model or call.model, message, data.get("statusCode"))
    if error.get("name") == "ProviderAuthError":
        call.error_code = "bad_credentials"
    elif data.get("isRetryable") and not data.get("statusCode"):  # The service was not reached.
        call.error_code = "outage"


def note_retry(call: Call, status: Mapping[str, Any]) -> None:
    """It would wait for hours, until a usage limit is lifted."""
    message = str(status.get("message"))[:500].removesuffix(".")
    if status.get("action") or status["next"] / 1000 - time.time() > _RATE_LIMIT_SECONDS:
        advice = "Wait, or use another backend."
        raise PatchbayError(f"OpenCode has reached a usage limit: {message}. {advice}", "usage_limit")
    call.emit(UsedTool(f"Retrying: {message}"))


def warn_of_its_refusal(call: Call, part: Mapping[str, Any]) -> None:
    match part:  # It is not offered a tool that is denied, but a model may call it all the same.
        case {"tool": "invalid", "state": {"status": "completed", "input": {"tool": "bash"}}}:
            reason = "tools.shell is false" if call.workplace.tools.shell is False else "its agent has no such tool"
            call.warn(f"OpenCode was refused bash: {reason}.")
    if "permission" in str(part.get("state", {}).get("error", "")):
        call.warn(f"OpenCode was refused {part.get('tool')}: see its `permission` settings.")
