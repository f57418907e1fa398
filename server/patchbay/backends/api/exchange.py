"""One request, made on a thread of its own, so that a run can be cancelled whatever the request waits for."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Iterator
from queue import SimpleQueue

from patchbay.backends.api.connection import ModelConnection, borrowed_connection
from patchbay.backends.api.failure import Failure
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel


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
