"""Calls and events in both directions over one connection.

Values are pickled. Reading a pickle runs code, which is safe here: each end has proved that it is this user's, and may
have the other run any command anyway. Sending never waits, so that a frozen end holds up nobody.
"""

from __future__ import annotations

import io
import itertools
import logging
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.caller import Caller
from patchbay.process.platform.daemon import hang_up


@dataclass(frozen=True)
class Greeting:
    """What a client brings."""

    name: str
    since: float
    caller: Caller
    editor: dict[str, Any] | None  # The fields of its `Editor`, if it has one.
    shows_all: bool  # Every run of the project, and not only its own.
    stays_open: bool
    has_terminal: bool


class Started(NamedTuple):
    """In a reply, it stands for a run under way."""

    record: Any


class Callback(NamedTuple):
    """In a call, it stands for a function of the client's."""

    name: str


class Disconnected(PatchbayError):
    def __init__(self) -> None:
        super().__init__("Patchbay's engine stopped before it replied. `patchbay status` shows what was done.")


class Peer:
    """`answer` gets each call on a thread of its own. `hear` gets the events in order, and must not wait for a call."""

    def __init__(
        self,
        connection: Any,
        answer: Callable[..., object] = lambda *_: None,
        hear: Callable[..., object] = lambda *_: None,
    ) -> None:
        self._connection, self._answer, self._hear = connection, answer, hear
        self._outbox: SimpleQueue[bytes] = SimpleQueue()
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._awaited: dict[int, Future[Any]] | None = {}  # None once it is closed.
        self._unsent = 0  # Bytes.
        self.closed: Future[None] = Future()

    def start(self) -> Peer:
        in_background(self._read)
        in_background(self._write)
        return self

    def request(self, name: str, *arguments: object) -> Future[Any]:
        reply: Future[Any] = Future()
        message = pack("call", number := next(self._numbers), name, *arguments)
        with self._lock:
            if self._awaited is None:
                raise Disconnected
            self._awaited[number] = reply
        self.send(message)
        return reply

    def call(self, name: str, *arguments: object) -> Any:
        return self.request(name, *arguments).result()

    def send(self, message: bytes) -> None:
        """An end that has fallen too far behind is dropped. It catches up from the store when it comes back."""
        with self._lock:
            is_behind, self._unsent = self._unsent > limits.UNSENT_BYTES, self._unsent + len(message)
            if self._awaited is None:
                return
        if is_behind:
            self.close()
        else:
            self._outbox.put(message)

    def flush(self, seconds: float = 0.5) -> None:
        deadline = time.monotonic() + seconds
        while self._unsent and not self.closed.done() and time.monotonic() < deadline:
            time.sleep(0.005)

    def close(self) -> None:
        with self._lock:
            if self._awaited is not None:
                hang_up(self._connection)

    def _read(self) -> None:
        try:
            while batch := self._receive():
                messages = io.BytesIO(batch)
                while messages.tell() < len(batch):
                    self._take(*pickle.load(messages))
        finally:
            self.close()
            with self._lock:
                awaited, self._awaited = self._awaited or {}, None
            self._outbox.put(b"")  # It wakes the writer.
            self.closed.set_result(None)
            for reply in awaited.values():
                reply.set_exception(Disconnected())

    def _receive(self) -> bytes | None:
        try:
            return bytes(self._connection.recv_bytes())
        except (OSError, EOFError):
            return None

    def _take(self, kind: str, *rest: Any) -> None:
        if kind == "call":
            in_background(partial(self._reply, *rest))
        elif kind == "event":
            try:
                self._hear(*rest)
            except Exception:
                logging.getLogger(__name__).exception("Could not take the event %s", rest[0])
        else:
            with self._lock:
                reply = (self._awaited or {}).pop(rest[0])
            (reply.set_result if kind == "result" else reply.set_exception)(rest[1])

    def _reply(self, number: int, *call: Any) -> None:
        try:
            message = pack("result", number, self._answer(*call))
        except (PatchbayError, OSError) as error:
            message = pack("error", number, error)
        except Exception as error:
            logging.getLogger(__name__).exception("The call %s failed", call[0])
            bug = PatchbayError(f"{type(error).__name__}: {error}. This is a bug: please report it.")
            message = pack("error", number, bug)
        self.send(message)

    def _write(self) -> None:
        """Whatever waits is sent at once, as an agent may print a hundred thousand lines."""
        with self._connection:
            while self._awaited is not None:
                waiting = [self._outbox.get()]
                waiting += (self._outbox.get() for _ in range(self._outbox.qsize()))
                try:
                    self._connection.send_bytes(batch := b"".join(waiting))
                except OSError:
                    self.close()
                with self._lock:
                    self._unsent -= len(batch)


def pack(*message: object) -> bytes:
    pickler = pickle.Pickler(packed := io.BytesIO(), protocol=5)
    # A path's own form names a module that not every version of Python has.
    pickler.dispatch_table = {type(Path()): lambda path: (_path, (str(path),))}
    pickler.dump(message)
    return packed.getvalue()


def _path(text: str) -> Path:
    return Path(text)
