"""A gateway on loopback that sends exactly what a test gives it, for the habits that no well-behaved service has."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

DONE = "[DONE]"
USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


class Refusal(NamedTuple):
    status: int
    body: object


class RawGateway(ThreadingHTTPServer):
    """Each of `answers` is a Refusal, or the events of a stream."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.requests, self.headers = [], [], {}
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        answer = self.server.answers.pop(0)
        if isinstance(answer, Refusal):
            status, kind, text = answer.status, "application/json", json.dumps(answer.body)
        else:
            status, kind = 200, "text/event-stream"
            text = "".join(f"data: {event if event == DONE else json.dumps(event)}\n\n" for event in answer)
        self.send_response(status)
        for name, value in {"content-type": kind, **self.server.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


def chunks(*deltas):
    return [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]


def stream(*deltas, **usage):
    return [*chunks(*deltas), {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": USAGE | usage}, DONE]


def calling(*calls, **extra):
    functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
    return {"tool_calls": [{"index": n, "id": f"c{n}", "function": each, **extra} for n, each in enumerate(functions)]}
