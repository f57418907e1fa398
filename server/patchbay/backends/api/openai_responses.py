"""A conversation in the terms of OpenAI's Responses API, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from patchbay.backends.api.messages import ModelRequest, Prompt, Reply, ToolCall, data_url, parsed, reported_cost
from patchbay.backends.api.openai_chat import arguments_of, usage_of

PATH = "/responses"


def request(request: ModelRequest, max_tokens: int | None, effort: str | None) -> dict[str, Any]:
    # Strict mode, the default, would make every optional argument a required one.
    kind = {"type": "function", "strict": False}
    optional = {
        "tools": [
            kind | {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ],
        "max_output_tokens": max_tokens,
        "reasoning": effort and {"effort": effort},
    }
    return {
        "model": request.model,
        "stream": True,
        "instructions": request.instructions,
        "input": [item for message in request.messages for item in _items(message)],
        # The user's code is not left on the server, so the reasoning has to travel with us.
        "store": False,
        **({} if request.model.startswith("gpt-4") else {"include": ["reasoning.encrypted_content"]}),
        **{name: value for name, value in optional.items() if value},
    }


def read(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    for event in events:
        if event["type"] == "response.output_item.done":
            reply.native.append(event["item"])
        elif event["type"] in ("response.completed", "response.incomplete"):
            _finish(event["response"], reply)
        yield event["delta"] if event["type"] == "response.output_text.delta" else ""


def _finish(response: Mapping[str, Any], reply: Reply) -> None:
    reply.usage = usage_of(response.get("usage"), "input", "output")
    reply.cost = reported_cost(response.get("usage"))
    reply.native = reply.native or response["output"]
    calls = [item for item in reply.native if item["type"] == "function_call"]
    reply.calls = [ToolCall(call["name"], parsed(call["arguments"]), call["call_id"]) for call in calls]
    refused = any(part["type"] == "refusal" for item in reply.native for part in item.get("content") or ())
    reason = "refusal" if refused else (response.get("incomplete_details") or {}).get("reason")
    reply.stop_reason = reason or response["status"]
    if reply.stop_reason == "completed":
        reply.ending = "complete"
    else:
        reply.ending = "token_limit" if reason == "max_output_tokens" else "blocked"


def _items(message: Prompt | Reply) -> Iterator[Mapping[str, Any]]:
    if isinstance(message, Reply):
        yield from message.native or _unsigned(message)
        return
    for result in message.results:
        yield {"type": "function_call_output", "call_id": result.call.id, "output": result.marked}
    if message.images:
        images = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in message.images]
        yield {"role": "user", "content": [*images, {"type": "input_text", "text": message.text}]}
    elif message.text:
        yield {"role": "user", "content": message.text}


def _unsigned(reply: Reply) -> Iterator[Mapping[str, Any]]:
    """Without the items' ids, for which the service would demand the reasoning that came with them."""
    if reply.text:
        yield {"role": "assistant", "content": reply.text}
    for call in () if reply.is_written else reply.calls:
        yield {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments_of(call)}
