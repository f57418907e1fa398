"""Our side of a live program's protocol, in which each line is a JSON object."""

from __future__ import annotations

import itertools
import json
import queue
import subprocess
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

from patchbay import limits
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.output import ODD_SHAPE, json_object, tail
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import after_delay, in_background
from patchbay.process.cancel import Cancel
from patchbay.process.child import Child
from patchbay.workspace.base import Launch

_WITHDRAWAL_SECONDS = 2.0


class ProgramEnded(PatchbayError):
    """It died, or was killed, while we were listening."""


class Dialogue(ABC):
    """It lasts as long as one process. Each turn brings a new `Call`.

    The four methods that a protocol gives run on the turn's thread, so their state needs no lock. A PatchbayError
    from any of them fails the turn and ends the process. Setting `call.error` fails the turn and keeps the process.
    """

    def __init__(self, program: Program, wire: Wire) -> None:
        self.program, self.wire = program, wire
        self._open_requests: dict[Hashable, tuple[Cancel, Future[None]]] = {}

    @abstractmethod
    def open(self, call: Call) -> None:
        """Shake hands, and begin a session or go back to `call.resumed`. It spends nothing.

        If that session is gone, set `call.resumed` to None and begin a new one, or raise. When the program is started
        ahead of its first turn, `call` has an empty turn and nobody hears its events.
        """

    @abstractmethod
    def take_turn(self, call: Call) -> None:
        """Send `call.prompt`, and `listen_until` the program is idle. Keep a resume point early and at the end."""

    @abstractmethod
    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        """It must not wait for the user: see `answer_later`. What came between two turns arrives in the later one."""

    @abstractmethod
    def interrupt(self, call: Call) -> None:
        """Ask the program to end the turn. It is killed unless `take_turn` returns soon."""

    def on_line(self, line: str) -> None:  # noqa: B027 - most protocols have no such lines
        """A line of its output that is no JSON object."""

    def close(self, grace_seconds: float) -> None:
        self.wire.close(grace_seconds)

    def send(self, message: Mapping[str, Any]) -> None:
        """It does not block, and any thread may call it."""
        self.wire.send(json.dumps(message))

    def listen_until(self, call: Call, is_done: Callable[[], object]) -> None:
        """Log the program's lines, and pass its messages to `on_message`."""
        while not is_done():
            taken = self.wire.take()
            if taken is None:
                raise ProgramEnded(f"{self.program.config.agent_type} {self.wire.how_it_ended()}")
            if isinstance(taken, PrintedLine):
                self._read(call, taken)
            else:
                taken()

    def listen_for(self, call: Call, is_done: Callable[[], object], seconds: float) -> None:
        """For a message that need not come."""
        waited: list[bool] = []
        call_off = after_delay(seconds, partial(self.wire.post, partial(waited.append, True)))
        self.listen_until(call, lambda: waited or is_done())
        call_off()

    @contextmanager
    def steered(self, call: Call, steer: Callable[[], object]) -> Iterator[None]:
        """During the block, `listen_until` calls `steer` whenever `take_steering` may have something, and at first."""
        with call.turn.user.on_steering(partial(self.wire.post, steer)):
            self.wire.post(steer)
            yield

    def answer_later(self, request_id: Hashable, answer: Callable[[Cancel], object]) -> None:
        """Let `answer` wait for the user, and `send` its reply, on a thread of its own.

        It gets the signal to pass on as `withdrawn`, which fires on `withdraw` and at the turn's end. If it raises
        because the turn was stopped, nothing is sent. Anything else that it raises comes out of `listen_until`.
        """
        withdrawn = Cancel()
        self._open_requests[request_id] = withdrawn, in_background(partial(self._answer, answer, withdrawn))

    def withdraw(self, request_id: Hashable) -> None:
        if request_id in self._open_requests:
            self._open_requests[request_id][0].stop()

    @contextmanager
    def attending(self) -> Iterator[None]:
        """No question outlives the block."""
        with self.wire.attended():
            try:
                yield
            finally:
                requests, self._open_requests = self._open_requests.values(), {}
                for withdrawn, _ in requests:
                    withdrawn.stop()
                wait([answered for _, answered in requests], _WITHDRAWAL_SECONDS)

    def _read(self, call: Call, line: PrintedLine) -> None:
        if not line.text.startswith(self.program.unlogged):
            call.note(line.text)
        if line.is_stderr:
            return
        if (message := json_object(line.text)) is None:
            self.on_line(line.text)
            return
        try:
            self.on_message(call, message)
        except (AttributeError, KeyError, TypeError) as error:  # Another version's message need not cost the turn.
            call.note(f"That event was not understood: {error!r}")

    def _answer(self, answer: Callable[[Cancel], object], withdrawn: Cancel) -> None:
        try:
            answer(withdrawn)
        except Stopped:
            pass
        except Exception as error:  # Unanswered, the program would wait for ever.
            self.wire.post(partial(_raise, error))


def _raise(error: Exception) -> None:
    raise error


# --- JSON-RPC in both directions over a live program's pipes, as Codex and the ACP agents speak it.

# It gives the result of a request of the program's. It may wait for the user, until the signal withdraws the request.
Answering = Callable[[Cancel], Mapping[str, Any]]


class RpcRefusal(PatchbayError):
    """The program answered a request with an error."""

    def __init__(self, program: str, error: Mapping[str, Any]) -> None:
        self.number, self.reason, self.data = error.get("code"), str(error.get("message")), error.get("data")
        super().__init__(f"{program} failed ({self.number}): {self.reason[:1500]}")


class JsonRpcDialogue(Dialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._numbers = itertools.count(1)
        self._awaited: dict[int, Callable[[dict[str, Any]], object]] = {}

    @abstractmethod
    def on_notification(self, call: Call, method: str, params: dict[str, Any]) -> None:
        """It must not wait."""

    @abstractmethod
    def on_request(self, call: Call, method: str, params: dict[str, Any]) -> Answering | None:
        """None for a method that we do not offer."""

    def request(self, call: Call, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        """The result. Other messages are handled meanwhile."""
        replies: list[dict[str, Any]] = []
        self._awaited[self.request_later(method, params)] = replies.append
        self.listen_until(call, lambda: replies)
        if error := replies[0].get("error"):
            raise RpcRefusal(self.program.config.agent_type, error)
        return replies[0].get("result") or {}

    def request_later(self, method: str, params: Mapping[str, Any]) -> int:
        """Nobody waits for the result."""
        number = next(self._numbers)
        self._send(id=number, method=method, params=params)
        return number

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._send(method=method, params=params)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        match message:
            case {"method": str(method), "id": int(number) | str(number)}:
                answering = None
                try:
                    answering = self.on_request(call, method, message.get("params") or {})
                finally:  # Unanswered, the program would wait for ever.
                    if answering:
                        self.answer_later(number, partial(self._reply, number, answering))
                    else:
                        self._send(id=number, error={"code": -32601, "message": f"Patchbay does not offer {method}."})
            case {"method": str(method)}:
                self.on_notification(call, method, message.get("params") or {})
            case {"id": int(number)} if number in self._awaited:
                self._awaited.pop(number)(message)

    def _reply(self, number: int | str, answering: Answering, withdrawn: Cancel) -> None:
        try:
            self._send(id=number, result=answering(withdrawn))
        except ODD_SHAPE as error:
            self._send(id=number, error={"code": -32602, "message": f"Patchbay cannot read that request: {error!r}"})

    def _send(self, **fields: object) -> None:
        self.send({"jsonrpc": "2.0", **fields})


# --- The pipes of a program that stays alive between turns: never blocked, and never holding much.

_HELD_CHARACTERS = limits.MIB
_HELD_LINES = 2000
_LAST_WORDS = 4000
_LINGER_SECONDS = 1.0


@dataclass(frozen=True)
class PrintedLine:
    text: str
    is_stderr: bool


class Wire:
    """While it is `attended`, the program prints no faster than its lines are taken. Otherwise old ones are dropped."""

    def __init__(self, launch: Launch) -> None:
        self.gateway = launch.gateway
        self.gateway.open()
        try:
            self._child = Child(launch.argv, launch.cwd, launch.env, merge_stderr=False)
        except BaseException:
            self.gateway.close()
            raise
        self._outgoing: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._lines: deque[PrintedLine] = deque()
        self._errands: deque[Callable[[], object]] = deque()
        self._held, self._is_attended, self._is_killed = 0, False, False
        self._last_words = {False: "", True: ""}
        self._status: int | None = None
        self._readers = [in_background(partial(self._read, pipe)) for pipe in (self._child.stdout, self._child.stderr)]
        in_background(self._write)
        in_background(self._watch)

    @property
    def is_alive(self) -> bool:
        return self._status is None and not self._is_killed

    def send(self, line: str) -> None:
        self._outgoing.put(f"{line}\n".encode(errors="replace"))

    def post(self, errand: Callable[[], object]) -> None:
        """Have `take` give it before any line."""
        with self._changed:
            self._errands.append(errand)
            self._changed.notify_all()

    def take(self) -> PrintedLine | Callable[[], object] | None:
        """Waits for the next line or errand. None once the program has ended and all is taken."""
        with self._changed:
            self._changed.wait_for(lambda: self._errands or self._lines or self._status is not None)
            if self._errands:
                return self._errands.popleft()
            self._changed.notify_all()
            return self._oldest() if self._lines else None

    @contextmanager
    def attended(self) -> Iterator[None]:
        self._set_attended(True)
        try:
            yield
        finally:
            self._set_attended(False)

    def how_it_ended(self) -> str:
        how = f"exited with status {self._status}" if self._status else "ended without a result"
        return f"{how}: {tail(self._last_words[True]) or tail(self._last_words[False]) or 'no output'}"

    def kill(self) -> None:
        """It does not block, and any thread may call it."""
        self._is_killed = True
        self._child.kill()

    def close(self, grace_seconds: float) -> None:
        """The end of its input lets the program save its conversation. Afterwards nothing of it lives."""
        self._outgoing.put(None)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(grace_seconds)
        self.kill()
        self._child.wait()
        self.gateway.close()

    def _set_attended(self, is_attended: bool) -> None:
        with self._changed:
            self._is_attended = is_attended
            self._errands.clear()  # They were meant for an earlier turn.
            self._changed.notify_all()

    def _is_full(self) -> bool:
        return self._held > _HELD_CHARACTERS or len(self._lines) > _HELD_LINES

    def _oldest(self) -> PrintedLine:
        line = self._lines.popleft()
        self._held -= len(line.text)
        return line

    def _read(self, pipe: IO[bytes]) -> None:
        is_stderr = pipe is self._child.stderr
        with pipe:
            while text := pipe.readline(limits.LINE_BYTES).decode(errors="replace"):
                self._last_words[is_stderr] = (self._last_words[is_stderr] + text[-_LAST_WORDS:])[-_LAST_WORDS:]
                with self._changed:
                    self._changed.wait_for(lambda: not (self._is_attended and self._is_full()))
                    while self._is_full():
                        self._oldest()
                    self._lines.append(PrintedLine(text, is_stderr))
                    self._held += len(text)
                    self._changed.notify_all()

    def _write(self) -> None:
        with suppress(OSError), self._child.stdin as pipe:
            while (data := self._outgoing.get()) is not None:
                pipe.write(data)
                pipe.flush()

    def _watch(self) -> None:
        status = self._child.wait()
        self._outgoing.put(None)
        # A process that is no descendant, such as a shared ssh connection, may hold a pipe open for ever.
        wait(self._readers, _LINGER_SECONDS)
        with self._changed:
            self._status = status
            self._changed.notify_all()
