"""Google's Gemini API, under /v1 and /v1beta alike."""

import base64

from support.model.script import halves, sse

STREAM_TYPE = "text/event-stream"
_STOPS = {"token_limit": "MAX_TOKENS", "blocked": "SAFETY"}
_ERRORS = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}


def streams(request):
    return ":streamGenerateContent" in request.path


def error(reply):
    return {"error": {"code": reply.status, "message": reply.error, "status": _ERRORS.get(reply.status, "UNAVAILABLE")}}


def whole(reply, request):
    return _response(reply, _parts(reply, [reply.text] if reply.text else []), last=True)


def stream(reply, request):
    parts = _parts(reply, halves(reply.text))
    for part in parts[:-1]:
        yield sse(_response(reply, [part], last=False), named=False)
    yield sse(_response(reply, parts[-1:], last=True), named=False)
    if reply.ending == "error":
        yield sse({"error": {"code": 503, "message": reply.error, "status": "UNAVAILABLE"}}, named=False)


def _parts(reply, texts):
    thoughts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
    calls = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply.calls]
    if thoughts and calls:
        calls[0]["thoughtSignature"] = base64.b64encode(b"signed").decode()
    return [*thoughts, *({"text": text} for text in texts), *calls]


def _response(reply, parts, last):
    usage = {"promptTokenCount": reply.input_tokens, "cachedContentTokenCount": reply.cached_tokens}
    if reply.ending == "blocked" and not parts:
        return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": usage}
    candidate = {"index": 0} | ({"content": {"role": "model", "parts": parts}} if parts else {})
    if last and reply.finished:
        candidate["finishReason"] = _STOPS.get(reply.ending, "STOP")
        usage["candidatesTokenCount"] = reply.output_tokens
        usage["totalTokenCount"] = reply.input_tokens + reply.output_tokens
    return {"candidates": [candidate], "usageMetadata": usage}
