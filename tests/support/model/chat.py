"""OpenAI's chat completions, which local servers speak too."""

from support.model.script import as_text, halves, sse

STREAM_TYPE = "text/event-stream"
_STOPS = {"token_limit": "length", "blocked": "content_filter"}


def streams(request):
    return bool(request.json.get("stream"))


def error(reply):
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    return {"error": {"message": reply.error, "type": kind, "param": None, "code": None}}


def whole(reply, request):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = _calls(reply, request)
    choice = {"index": 0, "message": message, "finish_reason": _stop(reply)}
    return _envelope(request, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def stream(reply, request):
    envelope = _envelope(request, "chat.completion.chunk")

    def chunk(delta, stop=None):
        return sse(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": stop}]}, named=False)

    yield chunk({"role": "assistant", "content": ""})
    if reply.thinking:
        yield chunk({"reasoning_content": reply.thinking})
    for piece in halves(reply.text):
        yield chunk({"content": piece})
    for index, call in enumerate(_calls(reply, request)):
        yield chunk({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in halves(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    if reply.ending == "error":
        yield sse({"error": {"message": reply.error, "type": "server_error"}}, named=False)
    if reply.finished:
        yield chunk({}, _stop(reply))
        yield sse(envelope | {"choices": [], "usage": _usage(reply)}, named=False)
        yield b"data: [DONE]\n\n"


def _envelope(request, kind):
    return {"id": f"chatcmpl-{request.number}", "object": kind, "created": 1, "model": request.json["model"]}


def _calls(reply, request):
    functions = [{"name": name, "arguments": as_text(arguments)} for name, arguments in reply.calls]
    return [
        {"id": f"call_{request.number}_{index}", "type": "function", "function": function}
        for index, function in enumerate(functions)
    ]


def _stop(reply):
    return _STOPS.get(reply.ending, "tool_calls" if reply.calls else "stop") if reply.finished else None


def _usage(reply):
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.input_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
