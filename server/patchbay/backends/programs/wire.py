"""The pipes of a program that stays alive between turns: never blocked, and never holding much."""

from __future__ import annotations

import queue
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

from patchbay import limits
from patchbay.backends.programs.output import tail
from patchbay.process.background import in_background
from patchbay.process.child import Child
from patchbay.workspace.base import Launch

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
