"""Running a program to its end, or talking to one, under a run's cancel signal and time limit."""

from __future__ import annotations

import os
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from patchbay import limits
from patchbay.errors import Stopped
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.platform.programs import shell_argv
from patchbay.process.supervised import Child, ProgramNotFound
from patchbay.process.tail import TextTail

__all__ = ["Child", "Finished", "ProgramNotFound", "run_child", "shell_argv", "start_child"]

_CHUNK_BYTES = 64 * 1024
_CHUNKS_IN_FLIGHT = 16
_LINGER_SECONDS = 1.0
_LATE_CHUNKS = 100  # More than the pipes can hold when the child ends.


@dataclass(frozen=True)
class Finished:
    """`stdout` and `stderr` are the ends of the streams. A status of -N means signal N."""

    status: int
    stdout: str
    stderr: str
    timed_out: bool = False


@contextmanager
def start_child(
    argv: Sequence[str], *, cwd: Path | str, env: Mapping[str, str], cancel: Cancel | None = None
) -> Iterator[Child]:
    """A child to talk to. When `cancel` fires it is killed, so its output ends; after the block nothing of it lives."""
    with _running(argv, cwd, env, cancel or Cancel(), merge_stderr=False) as child:
        try:
            yield child
        finally:
            child.kill()
            child.wait()
            for pipe in (child.stdin, child.stdout, child.stderr):
                with suppress(OSError, ValueError):
                    pipe.close()


def run_child(
    argv: Sequence[str],
    *,
    cwd: Path | str,
    env: Mapping[str, str],
    stdin: bytes = b"",
    timeout: float | None = None,
    cancel: Cancel | None = None,
    on_stdout: Callable[[str], None] | None = None,
    on_stderr: Callable[[str], None] | None = None,
    merge_stderr: bool = False,
) -> Finished:
    """Run a program. The callbacks get whole lines, each with its line end, on the calling thread.

    Raises `cancel`'s reason if that fires. However it ends, no descendant is left.
    """
    cancel, clock = cancel or Cancel(), Cancel()
    stdout, stderr = _Output(on_stdout), _Output(on_stderr)
    with _running(argv, cwd, env, cancel, merge_stderr) as child, clock.on_stop(child.kill), ExitStack() as stack:
        if timeout is not None:
            stack.enter_context(clock.after(timeout, Stopped("Timed out.")))
        in_background(partial(_feed, child.stdin, stdin))
        _Pump(child, {child.stderr: stderr, child.stdout: stdout}).run()
    cancel.check()
    return Finished(child.wait(), str(stdout.kept), str(stderr.kept), clock.reason is not None)


@contextmanager
def _running(
    argv: Sequence[str], cwd: Path | str, env: Mapping[str, str], cancel: Cancel, merge_stderr: bool
) -> Iterator[Child]:
    cancel.check()
    child = Child(argv, cwd, env, merge_stderr)
    try:
        with cancel.on_stop(child.kill):
            yield child
    finally:
        child.kill()
        child.wait()


class _Output:
    """One stream: its lines for a callback, and its end for the result."""

    def __init__(self, on_line: Callable[[str], None] | None) -> None:
        self._on_line = on_line
        self._line = bytearray()
        self.kept = TextTail()

    def add(self, chunk: bytes) -> None:
        self.kept.add(chunk)
        if self._on_line:
            *ended, rest = chunk.split(b"\n")
            for part in ended:
                self._line += part + b"\n"
                self.flush()
            self._line += rest
            if len(self._line) > limits.LINE_BYTES:
                self.flush()

    def flush(self) -> None:
        if self._on_line and self._line:
            line, self._line = self._line, bytearray()
            self._on_line(line.decode(errors="replace"))


class _Pump:
    """Carries a child's output from reader threads to the calling thread, no faster than that takes it."""

    def __init__(self, child: Child, outputs: Mapping[IO[bytes], _Output]) -> None:
        self._child, self._outputs = child, outputs
        # A chunk of a stream, b"" at its end, or None when the child has ended.
        self._events: queue.SimpleQueue[tuple[_Output, bytes] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_CHUNKS_IN_FLIGHT)
        self._over = False

    def run(self) -> None:
        for pipe, output in self._outputs.items():
            in_background(partial(self._read, pipe, output))
        in_background(self._watch)
        try:
            # A process that is no descendant, such as a shared ssh connection, may hold a pipe open for ever.
            with suppress(queue.Empty):
                self._deliver()
            for output in self._outputs.values():
                output.flush()
        finally:
            self._over = True
            self._room.release(len(self._outputs))

    def _deliver(self) -> None:
        running, streams, late = True, len(self._outputs), 0
        while (running or streams) and late < _LATE_CHUNKS:
            event = self._events.get(timeout=None if running else _LINGER_SECONDS)
            if event is None:
                running = False
                continue
            output, chunk = event
            output.add(chunk)
            streams -= not chunk
            late += not running
            self._room.release()

    def _read(self, pipe: IO[bytes], output: _Output) -> None:
        with pipe:
            while self._room.acquire() and not self._over:
                chunk = os.read(pipe.fileno(), _CHUNK_BYTES)
                self._events.put((output, chunk))
                if not chunk:
                    return

    def _watch(self) -> None:
        self._child.wait()
        self._events.put(None)


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with suppress(OSError), pipe:  # The child need not read it all.
        pipe.write(data)
