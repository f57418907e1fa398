"""The HTTP side of the scripted model: routing, keep-alive, and the faults of a connection."""

import contextlib
import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.model import anthropic, bedrock, chat, gemini, responses
from support.model.script import Reply, Request

# By the end of the path. Each module has STREAM_TYPE, streams, whole, stream and error.
_PROTOCOLS = {
    "/messages": anthropic,
    ":streamRawPredict": anthropic,  # Vertex.
    ":rawPredict": anthropic,
    "/invoke": bedrock,
    "/invoke-with-response-stream": bedrock,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/chat/completions": chat,
    "/responses": responses,
}


class ModelServer(ThreadingHTTPServer):
    """`replies` is a list, given in order and followed by plain text, or a function from a Request to a Reply."""

    def __init__(self, replies=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.replies = [] if replies is None else replies
        self.requests = []
        self.pages = {}  # By path: the JSON that a server gives about its models, or a function that gives it.
        self.hanging = threading.Event()  # A reply has gone silent.
        self.hung_up = threading.Event()  # Its client has closed the connection.
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.urls = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_BEDROCK_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }
        self.env = self.urls | {
            "ANTHROPIC_API_KEY": "dummy-anthropic-key",
            "GOOGLE_API_KEY": "dummy-google-key",
            "OPENAI_API_KEY": "dummy-openai-key",
        }
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, headers, body, port):
        with self._lock:
            request = Request(len(self.requests) + 1, path, headers, body, port)
            self.requests.append(request)
            if not callable(self.replies):
                return request, self.replies.pop(0) if self.replies else Reply()
        return request, self.replies(request)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients may leave at any time.
            super().handle()

    def do_GET(self):
        if (page := self.server.pages.get(self.path)) is not None:
            return self._send_json(200, page() if callable(page) else page)
        return self._send_json(404, {"error": {"message": f"No such path: {self.path}"}})

    def do_POST(self):
        body = self._read_body().decode()
        path = self.path.partition("?")[0]
        if path.endswith(("/count_tokens", ":countTokens")):
            return self._send_json(200, {"input_tokens": 1000, "totalTokens": 1000})
        protocol = next((module for end, module in _PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None:
            return self.do_GET()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, reply = self.server.answer(self.path, headers, body, self.client_address[1])
        if reply.status != 200:
            return self._send_json(reply.status, protocol.error(reply), reply.headers)
        if reply.ending == "silent" or (reply.ending == "hang" and not protocol.streams(request)):
            return self._hang()
        if protocol.streams(request):
            return self._send_stream(protocol.STREAM_TYPE, protocol.stream(reply, request), reply)
        return self._send_json(200, protocol.whole(reply, request), reply.headers)

    def _read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self._send_head(status, {"content-type": "application/json", "content-length": len(body), **(headers or {})})
        self.wfile.write(body)

    def _send_stream(self, content_type, pieces, reply):
        self._send_head(200, {"content-type": content_type, "transfer-encoding": "chunked", **reply.headers})
        body = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
        self.close_connection |= reply.ending in ("hang", "dropped")
        self.wfile.write(body if reply.ending in ("hang", "dropped") else body + b"0\r\n\r\n")
        if reply.ending == "hang":
            self._hang()

    def _hang(self):
        self.close_connection = True
        self.server.hanging.set()
        if select.select([self.connection], [], [], 120)[0]:
            self.server.hung_up.set()
