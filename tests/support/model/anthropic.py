"""The Anthropic Messages API."""

from support.model.script import as_text, halves, sse

STREAM_TYPE = "text/event-stream"
_STOPS = {"token_limit": "max_tokens", "blocked": "refusal"}
_ERRORS = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error", 429: "rate_limit_error"}


def streams(request):
    return bool(request.json.get("stream"))


def error(reply):
    return {"type": "error", "error": {"type": _ERRORS.get(reply.status, "api_error"), "message": reply.error}}


def whole(reply, request):
    content = [{"type": "thinking", "thinking": reply.thinking, "signature": "signed"}] if reply.thinking else []
    content += [{"type": "text", "text": reply.text}] if reply.text else []
    for index, (name, arguments) in enumerate(reply.calls):
        content.append({"type": "tool_use", "id": f"toolu_{request.number}_{index}", "name": name, "input": arguments})
    stop = _STOPS.get(reply.ending, "tool_use" if reply.calls else "end_turn")
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.json.get("model", "claude-on-bedrock"),
        "content": content,
        "stop_reason": stop if reply.finished else None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": reply.output_tokens,
        },
    }


def events(reply, request):
    message = whole(reply, request)
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        blank, deltas = _in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | blank}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if reply.finished:
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": reply.output_tokens}}
        yield {"type": "message_stop"}


def stream(reply, request):
    yield from map(sse, events(reply, request))
    if reply.ending == "error":
        yield sse({"type": "error", "error": {"type": "overloaded_error", "message": reply.error}})


def _in_pieces(block):
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
    if block["type"] == "thinking":
        return {"thinking": "", "signature": ""}, [
            {"type": "thinking_delta", "thinking": block["thinking"]},
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    pieces = halves(as_text(block["input"]))
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
