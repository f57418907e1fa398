"""Claude on AWS Bedrock: Anthropic's events inside the binary frames of an AWS event stream."""

import base64
import json
import struct
import zlib

from support.model import anthropic

STREAM_TYPE = "application/vnd.amazon.eventstream"
whole = anthropic.whole


def streams(request):
    return "invoke-with-response-stream" in request.path


def error(reply):
    return {"message": reply.error}


def stream(reply, request):
    for event in anthropic.events(reply, request):
        payload = {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}
        yield _frame({":message-type": "event", ":event-type": "chunk"}, payload)
    if reply.ending == "error":
        yield _frame({":message-type": "exception", ":exception-type": "throttlingException"}, error(reply))


def _frame(headers, payload):
    head = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in (headers | {":content-type": "application/json"}).items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", len(head) + len(body) + 16, len(head))
    return _with_checksum(_with_checksum(prelude) + head + body)


def _with_checksum(data):
    return data + struct.pack(">I", zlib.crc32(data))
