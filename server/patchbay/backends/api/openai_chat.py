"""A conversation in the terms of OpenAI's chat completions, and back. Servers differ in the details."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from patchbay.backends.api import chat_reasoning
from patchbay.backends.api.messages import (
    Ending,
    ModelRequest,
    Prompt,
    Reply,
    ToolCall,
    data_url,
    parsed,
    reported_cost,
)
from patchbay.records import Usage

PATH = "/chat/completions"
END = {"type": "end"}  # Stands for the server's word that it has sent everything.
_ENDINGS: Mapping[str, Ending] = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "eos", "eos_token"), "complete"),
    **dict.fromkeys(("end_turn", "tool_use", "stop_sequence"), "complete"),
    **dict.fromkeys(("length", "max_tokens", "model_length"), "token_limit"),
    **dict.fromkeys(("error", "abort"), "cut"),
}
_CALL_FIELDS = ("index", "id", "type", "function")


@dataclass
class _PartialCall:
    id: str
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)  # Such as a signature.


@dataclass(frozen=True)
class _Reasoning:
    """The fields that go back with a reply, and with each of its calls."""

    of_message: Mapping[str, Any]
    of_calls: Sequence[Mapping[str, Any]]


def request(request: ModelRequest, max_tokens: int | None, effort: str | None) -> dict[str, Any]:
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in request.tools
    ]
    history = [part for message in request.messages for part in _messages(message)]
    # OpenAI's own models refuse the older name, and many other servers know no other.
    is_openais = request.model.startswith(("gpt-", "o1", "o3", "o4")) and "oss" not in request.model
    body = {
        "model": request.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": [{"role": "system", "content": request.instructions}, *history],
        "tools": [{"type": "function", "function": function} for function in functions],
        "max_completion_tokens" if is_openais else "max_tokens": max_tokens,
        "reasoning_effort": effort,
    }
    return {name: value for name, value in body.items() if value}


def read(events: Iterable[Any], reply: Reply) -> Iterator[str]:
    calls: list[_PartialCall] = []
    latest: dict[int | None, _PartialCall] = {}
    reasoning: dict[str, Any] = {}
    texts: list[str] = []
    refused = has_ended = False
    for event in events:
        if counts := event.get("usage"):
            reply.usage = usage_of(counts, "prompt", "completion") or reply.usage
            reply.cost = reported_cost(counts)
        has_ended = event is END or bool(counts and not event.get("choices"))
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        for piece in delta.get("tool_calls") or ():
            _add(piece, calls, latest)
        chat_reasoning.gather(reasoning, delta)
        refused = refused or bool(delta.get("refusal"))
        reply.stop_reason = "refusal" if refused else choice.get("finish_reason") or reply.stop_reason
        texts.append(chat_reasoning.text_of(delta.get("content")))
        yield texts[-1]
    for number, call in enumerate(calls):
        reply.calls.append(ToolCall(call.name, parsed("".join(call.pieces)), call.id or f"call_{number}"))
    if reasoning or any(call.extras for call in calls):
        reply.native = [_Reasoning(reasoning, [call.extras for call in calls])]
    if reply.stop_reason:
        reply.ending = _ENDINGS.get(reply.stop_reason.lower(), "blocked")
    elif has_ended and _looks_whole("".join(texts), calls):
        reply.ending = "complete"


def _looks_whole(text: str, calls: Sequence[_PartialCall]) -> bool:
    """A gateway may close its stream in good form after the service behind it broke off."""
    if calls:
        return all(any(call.pieces) and isinstance(parsed("".join(call.pieces)), dict) for call in calls)
    return sum(line.lstrip().startswith("```") for line in text.split("\n")) % 2 == 0


def usage_of(counts: Mapping[str, Any] | None, sent: str, received: str) -> Usage | None:
    """OpenAI's two APIs count alike, under different names."""
    if not counts or not counts.get(f"{sent}_tokens"):
        return None
    cache = counts.get(f"{sent}_tokens_details") or {}
    return Usage(
        int(counts[f"{sent}_tokens"]),
        int(counts.get(f"{received}_tokens") or 0),
        int(cache.get("cached_tokens") or 0),
        int(cache.get("cache_write_tokens") or 0),
    )


def arguments_of(call: ToolCall) -> str:
    return json.dumps(call.sendable_arguments)


def with_reply_after_results(messages: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Mistral's models refuse the user's words straight after a tool's result."""
    for before, message in zip([{}, *messages], messages, strict=False):
        if (before.get("role"), message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "I have seen the results."}
        yield message


def with_reasoning_field(messages: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """DeepSeek demands it of every reply, even of one that came without or from another model."""
    return [{"reasoning_content": ""} | each if each["role"] == "assistant" else each for each in messages]


def _add(piece: Mapping[str, Any], calls: list[_PartialCall], latest: dict[int | None, _PartialCall]) -> None:
    """Some servers give every call the same index, or none: then a new id or name starts the next."""
    index, function, given_id = piece.get("index"), piece.get("function") or {}, piece.get("id") or ""
    call = latest.get(index)
    if call is None or (function.get("name") and call.name and (given_id != call.id or not given_id)):
        call = latest[index] = _PartialCall(given_id)
        calls.append(call)
    call.name = function.get("name") or call.name
    call.extras |= {name: value for name, value in piece.items() if value and name not in _CALL_FIELDS}
    arguments = function.get("arguments") or ""
    call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))


def _messages(message: Prompt | Reply) -> Iterator[dict[str, Any]]:
    if isinstance(message, Prompt):
        for result in message.results:
            yield {"role": "tool", "tool_call_id": result.call.id, "content": result.marked}
        if message.images:
            images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
            yield {"role": "user", "content": [*images, {"type": "text", "text": message.text}]}
        elif message.text:
            yield {"role": "user", "content": message.text}
    elif message.is_written:
        yield {"role": "assistant", "content": message.text}
    else:
        yield _assistant(message)


def _assistant(reply: Reply) -> dict[str, Any]:
    reasoning: _Reasoning = reply.native[0] if reply.native else _Reasoning({}, [{}] * len(reply.calls))
    message = {"role": "assistant", **reasoning.of_message, "content": reply.text}
    if thoughts := reasoning.of_message.get("content"):
        message["content"] = [*thoughts, {"type": "text", "text": reply.text}] if reply.text else thoughts
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}, **extras}
        for call, extras in zip(reply.calls, reasoning.of_calls, strict=True)
    ]
    return message | {"tool_calls": calls} if calls else message
