"""OpenAI's Responses API."""

import json

from support.model import chat
from support.model.script import halves, sse

STREAM_TYPE = "text/event-stream"
_INCOMPLETE = {"token_limit": "max_output_tokens", "blocked": "content_filter"}
streams, error = chat.streams, chat.error


def whole(reply, request):
    reason = _INCOMPLETE.get(reply.ending)
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": 1,
        "model": request.json["model"],
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": list(_items(reply, request.number)),
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def stream(reply, request):
    for number, event in enumerate(_events(reply, whole(reply, request))):
        yield sse(event | {"sequence_number": number})


def _events(reply, response):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    for index, item in enumerate(response["output"]):
        blank = {"content": []} if item["type"] == "message" else {}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | blank}
        if blank:
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": item["content"][0] | {"text": ""}}
            for piece in halves(reply.text):
                yield {"type": "response.output_text.delta", **place, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    if reply.ending == "error":
        failure = {"status": "failed", "error": {"code": "server_error", "message": reply.error}}
        yield {"type": "response.failed", "response": opening | failure}
    if reply.finished:
        yield {"type": f"response.{response['status']}", "response": response}


def _items(reply, number):
    if reply.thinking:
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "signed"}
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        yield {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}
    for index, (name, arguments) in enumerate(reply.calls):
        call = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}", "name": name, "status": "completed"}
        if "/" in name:  # Codex puts each MCP server's tools in a namespace.
            call["namespace"], call["name"] = name.split("/")
        if isinstance(arguments, str):
            yield call | {"type": "custom_tool_call", "input": arguments}
        else:
            yield call | {"type": "function_call", "arguments": json.dumps(arguments)}
