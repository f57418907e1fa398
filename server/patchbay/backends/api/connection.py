"""Connections to a model's server. They are kept for the next request, and a cancelled run cuts its own."""

from __future__ import annotations

import json
import os
import socket
import threading
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar, cast

from patchbay import limits
from patchbay.backends.api.failure import Failure
from patchbay.process.background import in_background
from patchbay.process.caller import callers_mark
from patchbay.process.cancel import Cancel

if TYPE_CHECKING:
    import httpx2

_Client = TypeVar("_Client")
_CONNECT_SECONDS = 10.0
_KEPT = 4
_KEPT_CLIENTS = 4
_idle: list[ModelConnection] = []
_lock = threading.Lock()


class ModelConnection:
    """An HTTP client that serves one call at a time, so that cutting it harms no other run."""

    def __init__(self, transport: httpx2.BaseTransport | None = None) -> None:
        import httpx2

        from patchbay.backends.api.transport import RoutingTransport

        self.env: Mapping[str, str] = os.environ  # It names the proxies and the certificates.
        self.http = httpx2.Client(
            transport=transport or RoutingTransport(lambda: self.env),
            event_hooks={"request": [self._on_request], "response": [self._on_response]},
        )
        self.patience: float | None = None  # Seconds of silence.
        self.withheld_headers: Sequence[str] = ()
        self.host = "the model's server"
        self.response: httpx2.Response | None = None
        self.is_cut = False
        self._sockets: list[socket.socket] = []
        self._clients: dict[Hashable, object] = {}

    def client(self, make: Callable[..., _Client], *settings: Hashable) -> _Client:
        """The SDK client that `make(self.http, *settings)` gives, made only once."""
        key = (callers_mark(), make, *settings)  # An SDK reads variables of its own, such as the account to bill.
        if key not in self._clients:
            if len(self._clients) == _KEPT_CLIENTS:
                self._clients.clear()
            self._clients[key] = make(self.http, *settings)
        return cast(_Client, self._clients[key])

    def cut(self) -> None:
        """Wake whoever waits on it, and make the server stop generating. Closing a socket would do neither."""
        self.is_cut = True
        for each in self._sockets:
            with suppress(OSError):
                socket.socket.shutdown(each, socket.SHUT_RDWR)  # Not TLS's own, which pulls state from under a reader.

    def _on_request(self, request: httpx2.Request) -> None:
        self.host = request.url.netloc.decode()
        for name in self.withheld_headers:
            request.headers.pop(name, None)
        request.extensions["trace"] = self._on_progress
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS, "read": self.patience, "write": self.patience}

    def _on_response(self, response: httpx2.Response) -> None:
        self.response = response
        response.iter_bytes = partial(_bounded, response.iter_bytes)  # type: ignore[method-assign]

    def _on_progress(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            opened = details["return_value"].get_extra_info("socket")
            self._sockets = [*(each for each in self._sockets if each.fileno() >= 0), opened]
            if self.is_cut:
                self.cut()


def _bounded(read: Callable[..., Iterator[bytes]], *arguments: Any, **options: Any) -> Iterator[bytes]:
    """Counted below the SDKs, which would gather a line that never ends."""
    size = 0
    for chunk in read(*arguments, **options):
        if (size := size + len(chunk)) > limits.REPLY_BYTES:
            raise ValueError(f"the reply is longer than {limits.REPLY_BYTES // limits.MIB} MiB")
        yield chunk


@contextmanager
def borrowed_connection() -> Iterator[ModelConnection]:
    with _lock:
        kept = _idle.pop() if _idle else None
    connection = kept or ModelConnection()
    try:
        yield connection
    finally:
        connection.response = None
        with _lock:
            if keep := not connection.is_cut and len(_idle) < _KEPT:
                _idle.append(connection)
        if not keep:
            connection.http.close()


def canned_connection(event: object) -> ModelConnection:
    """A connection that reaches no server, and answers every request with a stream of that one event."""
    import httpx2

    headers, text = {"content-type": "text/event-stream"}, f"data: {json.dumps(event)}\n\n"
    return ModelConnection(httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, text=text)))


# Each request is made on a thread of its own, so that a run can be cancelled whatever the request waits for.


class Exchange:
    """`stream` sends the request, and yields once for each event of the reply: its text, or ""."""

    def __init__(self, stream: Callable[[ModelConnection], Iterator[str]]) -> None:
        self._stream = stream
        self._events: SimpleQueue[str | Failure | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._connection: ModelConnection | None = None
        self._is_over = False

    def texts(self, cancel: Cancel) -> Generator[str, None, None]:
        """The reply's text as it comes. Raises Failure, or the reason for which the run was stopped."""
        cancel.check()
        in_background(self._work)
        try:
            with cancel.on_stop(lambda: self._events.put(None)):
                while isinstance(event := self._events.get(), str):
                    cancel.check()
                    yield event
        finally:
            with self._lock:
                self._is_over = True
                if self._connection:
                    self._connection.cut()
        cancel.check()
        if event:
            raise event

    def _work(self) -> None:
        host = ""
        try:
            with borrowed_connection() as connection:
                try:
                    self._relay(connection)
                finally:
                    host = connection.host
                    with self._lock:
                        self._connection = None
        except Exception as error:  # Three SDKs, AWS's and any server's idea of JSON: there is no list of these.
            self._events.put(Failure.of(error, host))
        else:
            self._events.put(None)

    def _relay(self, connection: ModelConnection) -> None:
        with self._lock:
            if self._is_over:
                return
            self._connection = connection
        try:
            for text in self._stream(connection):
                if text:
                    self._events.put(text)
        finally:
            if connection.response:  # Not every SDK closes one that it did not read to the end.
                connection.response.close()
