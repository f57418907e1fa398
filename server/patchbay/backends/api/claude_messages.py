"""A conversation in the terms of Anthropic's Messages API, and back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from patchbay.backends.api.messages import (
    Ending,
    ModelRequest,
    Prompt,
    Reply,
    ToolCall,
    in_base64,
    parsed,
    reported_cost,
)
from patchbay.records import Usage
from patchbay.tools.tool import Tool

_CACHED = {"cache_control": {"type": "ephemeral"}}
_ENDINGS: Mapping[str, Ending] = {
    "end_turn": "complete",
    "tool_use": "complete",
    "stop_sequence": "complete",
    "max_tokens": "token_limit",
    "model_context_window_exceeded": "context_limit",
    "pause_turn": "cut",
    "schema_enforcement_failed": "malformed",
}
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")


def request(request: ModelRequest) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": _blocks(message)}
        if isinstance(message, Prompt)
        else {"role": "assistant", "content": message.native or _unsigned(message)}
        for message in request.messages
    ]
    # One mark serves every run, as the tools come before it; the other serves this conversation's next request.
    messages[-1]["content"][-1] |= _CACHED
    return {
        "model": request.model,
        "stream": True,
        "system": [{"type": "text", "text": request.instructions} | _CACHED],
        **({"tools": declared(request.tools)} if request.tools else {}),
        "messages": messages,
    }


def declared(tools: Sequence[Tool]) -> list[dict[str, Any]]:
    return [{"name": tool.name, "description": tool.description, "input_schema": tool.parameters} for tool in tools]


def read(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    blocks: dict[int, dict[str, Any]] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    counts: dict[str, int] = {}
    for event in events:
        block, delta = event.get("content_block", {}), event.get("delta", {})
        if event["type"] == "content_block_start":
            blocks[event["index"]] = block
        elif event["type"] == "content_block_delta":
            for name in delta.keys() & _DELTA_FIELDS:
                pieces[event["index"], name].append(delta[name])
        elif usage := event.get("message", event).get("usage"):
            counts |= {name: count for name, count in usage.items() if isinstance(count, int)}
            reply.usage = _usage(counts)
            reply.cost = reported_cost(usage) if "input_tokens" in usage else None  # LiteLLM prices only what is here.
        reply.stop_reason = delta.get("stop_reason") or reply.stop_reason
        yield block.get("text") or delta.get("text") or ""
    for (index, name), parts in pieces.items():
        blocks[index][name] = (blocks[index].get(name) or "") + "".join(parts)
    _finish(reply, blocks.values())


def _finish(reply: Reply, blocks: Iterable[dict[str, Any]]) -> None:
    for block in blocks:
        if block["type"] == "tool_use":
            arguments = parsed(block.pop("partial_json", "") or block.get("input", {}))
            reply.calls.append(ToolCall(block["name"], arguments, block["id"]))
            block["input"] = reply.calls[-1].sendable_arguments
        if block["type"] != "text" or block["text"].strip():  # The API refuses the blank text that it sends.
            reply.native.append(block)
    if reply.stop_reason:
        reply.ending = _ENDINGS.get(reply.stop_reason, "blocked")


def _blocks(prompt: Prompt) -> list[dict[str, Any]]:
    results = [
        {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text, "is_error": result.failed}
        for result in prompt.results
    ]
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": in_base64(image)}}
        for image in prompt.images
    ]
    words = [{"type": "text", "text": prompt.text}] if prompt.text or not (results or images) else []
    return [*results, *images, *words]


def _unsigned(reply: Reply) -> list[dict[str, Any]]:
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.sendable_arguments} for call in reply.calls
    ]
    return [{"type": "text", "text": reply.text}, *calls] if reply.text.strip() else [*calls]


def _usage(counts: Mapping[str, int]) -> Usage:
    cached, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    return Usage(counts.get("input_tokens", 0) + cached + written, counts.get("output_tokens", 0), cached, written)
