"""Our side of a live program's protocol, in which each line is a JSON object."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.output import json_object
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.wire import PrintedLine, Wire
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import after_delay, in_background
from patchbay.process.cancel import Cancel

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
        """Send `call.prompt`, and `listen_until` the program is idle. Call `call.keep_session` early and at the end."""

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
