"""Reading `codex exec`, which takes one turn and cannot ask anything."""

from __future__ import annotations

import math
from dataclasses import astuple
from typing import Any

from patchbay.backends.models import cost_of
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.codex_events import explain, give_up_on_bad_key
from patchbay.records import Usage


def read(call: Call, event: dict[str, Any]) -> None:
    match event:
        case {"type": "thread.started", "thread_id": str(thread)}:
            call.state["thread"] = thread
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            call.act("run", command)
        case {"type": "item.completed", "item": {"type": "file_change", "changes": list(changes)}}:
            for change in changes:
                call.act(change.get("kind"), change.get("path"))
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            call.output = text
            call.say(f"{text}\n")
        case {"type": "turn.completed"}:
            _complete(call, event.get("usage") or {})
        case {"type": "error", "message": str(message)}:
            give_up_on_bad_key(call, message)
            call.act(message)
        case {"type": "turn.failed", "error": {"message": str(message)}}:
            call.error = explain(call, message)


def _complete(call: Call, counts: dict[str, Any]) -> None:
    call.finished = True
    total = Usage(*(counts.get(f"{kind}_tokens", 0) for kind in ("input", "output", "cached_input")))
    earlier = call.resumed.usage if call.resumed else Usage()
    usage = Usage(*(max(now - before, 0) for now, before in zip(astuple(total), astuple(earlier), strict=True)))
    call.spend(_cost(call, usage), usage)
    call.keep_session(call.state.get("thread"), usage=total)


def _cost(call: Call, usage: Usage) -> float | None:
    """It gives only the sum of its requests, which cannot be priced if a large one costs more a token."""
    if call.auth == "oauth" or not call.model:
        return None
    small, whole = (cost_of(call.model, Usage(size), call.workplace.prices) for size in (1000, usage.input_tokens))
    if small is None or whole is None or not math.isclose(small * usage.input_tokens / 1000, whole):
        return None
    return cost_of(call.model, usage, call.workplace.prices)
