"""Running a program to its end, or talking to one, under a run's cancel signal and time limit."""

from __future__ import annotations

import errno
import marshal
import os
import queue
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from patchbay import limits
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.platform import ADOPTS_ORPHANS, CAN_SUPERVISE

if TYPE_CHECKING:
    import psutil

    from patchbay.process.platform.windows import JobObject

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


class TextTail:
    """The end of a text that arrives in pieces, and may never stop."""

    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, piece: str | bytes) -> None:
        self._data += piece.encode(errors="replace") if isinstance(piece, str) else piece
        del self._data[: -limits.OUTPUT_BYTES]

    def __bool__(self) -> bool:
        return bool(self._data)

    def __str__(self) -> str:
        return self._data.decode(errors="replace")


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


# --- One running child, held so that neither it nor anything that it starts can outlive Patchbay.

_SUPERVISOR = str(Path(__file__).with_name("supervisor.py"))


class ProgramNotFound(PatchbayError):
    def __init__(self, program: str) -> None:
        super().__init__(f"The program {program!r} was not found. Install it, or give its full path.")
        self.program = program


class Child:
    """`stdin`, `stdout` and `stderr` are binary pipes. With `merge_stderr`, `stderr` is `stdout`.

    One that is `in_terminal` has no pipes. It shares Patchbay's streams, and is part of the same job of the shell.
    """

    def __init__(
        self,
        argv: Sequence[str],
        cwd: Path | str,
        env: Mapping[str, str],
        merge_stderr: bool,
        in_terminal: bool = False,
    ) -> None:
        self._in_terminal = in_terminal
        argv = [os.fspath(argument) for argument in argv]
        _check_start(argv, cwd, env)
        self._mark = f"PATCHBAY_CHILD_{os.urandom(8).hex().upper()}"
        self._lifeline: socket.socket | None = None
        self._job: JobObject | None = None
        self._status: int | None = None
        self._line: list[psutil.Process] = []  # From the supervisor's child down to the program, as far as seen.
        self._frozen: list[psutil.Process] = []
        self._waiting, self._freezing = threading.Lock(), threading.Lock()
        errors = subprocess.STDOUT if merge_stderr else subprocess.PIPE
        pipes = {} if in_terminal else {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
        options = {"cwd": cwd, **pipes}
        start = self._start_supervised if CAN_SUPERVISE else self._start_in_job
        try:
            start(argv, {**env, self._mark: "1"}, options)
        except OSError as error:
            raise _cannot_start(argv[0], error) from None

    @property
    def stdin(self) -> IO[bytes]:
        return cast("IO[bytes]", self._process.stdin)

    @property
    def stdout(self) -> IO[bytes]:
        return cast("IO[bytes]", self._process.stdout)

    @property
    def stderr(self) -> IO[bytes]:
        return self._process.stderr or self.stdout

    def kill(self) -> None:
        """End the child and its descendants. It does not block, and any thread may call it."""
        with suppress(OSError):
            if self._lifeline:
                self._lifeline.shutdown(socket.SHUT_WR)
            elif self._job:
                self._job.kill()

    def wait(self, timeout: float | None = None) -> int:
        """The exit status, once no descendant is left; -N for signal N. Raises subprocess.TimeoutExpired."""
        own_status = self._process.wait(timeout)
        with self._waiting:
            if self._status is None:
                reported = self._report()
                if self._job:
                    self._job.end()
                elif reported is None:  # Something killed the supervisor.
                    from patchbay.process.sweep import kill_marked

                    kill_marked(self._mark)
                if self._lifeline:
                    self._lifeline.close()
                self._status = own_status if reported is None else reported
            return self._status

    def freeze(self, is_frozen: bool) -> None:
        """Suspend the child and its descendants, or let them go on."""
        import psutil

        with self._freezing:
            while self._frozen:
                with suppress(psutil.Error):
                    self._frozen.pop().resume()
            with suppress(psutil.Error):
                own = psutil.Process(self._process.pid)
                for process in [*([own] if self._job else []), *own.children(recursive=True)] if is_frozen else ():
                    with suppress(psutil.Error):
                        process.suspend()
                        self._frozen.append(process)

    def is_stopped(self, wrappers: int) -> bool:
        """Whether the program, or one of so many wrappers above it, is suspended, other than by `freeze`."""
        import psutil

        with self._freezing, suppress(psutil.Error):
            if len(self._line) <= wrappers:
                self._line += (self._line[-1] if self._line else psutil.Process(self._process.pid)).children()[:1]
            return not self._frozen and any(process.status() == psutil.STATUS_STOPPED for process in self._line)
        return False

    def _start_in_job(self, argv: list[str], env: dict[str, str], options: dict[str, Any]) -> None:
        from patchbay.process.platform.windows import JobObject

        self._job = JobObject(argv, env, options, self._in_terminal)
        self._process: subprocess.Popen[bytes] = self._job.process

    def _start_supervised(self, argv: list[str], env: dict[str, str], options: dict[str, Any]) -> None:
        self._lifeline, theirs = socket.socketpair()
        with theirs:
            # Its own session: a signal to Patchbay's whole group must leave it alive to clear up.
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", _SUPERVISOR, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                start_new_session=not self._in_terminal,
                **options,
            )
        import_path = [str(Path(__file__).parents[2]), *filter(os.path.isabs, sys.path)]
        order = marshal.dumps((argv, env, None if ADOPTS_ORPHANS else (self._mark, import_path), self._in_terminal))
        self._lifeline.sendall(b"%d\n%b" % (len(order), order))
        if failure := self._report():
            self._process.communicate()
            self.wait()
            raise OSError(failure, os.strerror(failure))

    def _report(self) -> int | None:
        """The supervisor's next line."""
        line = b""
        with suppress(OSError):
            while self._lifeline and not line.endswith(b"\n") and (byte := self._lifeline.recv(1)):
                line += byte
        return int(line) if line else None


def _check_start(argv: list[str], cwd: Path | str, env: Mapping[str, str]) -> None:
    if not argv or not argv[0]:
        raise PatchbayError("The command is empty. Name a program to run.")
    if any("\0" in text for text in (*argv, *env, *env.values())):
        raise PatchbayError(f"Cannot start {argv[0]!r}: an argument or variable holds a NUL character. Remove it.")
    if wrong := [name for name in env if not name or "=" in name[1:]]:
        raise PatchbayError(f"Cannot start {argv[0]!r}: {wrong[0]!r} is no name for a variable. Correct it.")
    if not os.path.isdir(cwd):
        raise PatchbayError(f"Cannot start {argv[0]!r}: the folder {cwd} does not exist.")


def _cannot_start(program: str, error: OSError) -> PatchbayError:
    if error.errno in (errno.ENOENT, errno.ENOTDIR):
        return ProgramNotFound(program)
    advice = {
        errno.EACCES: " Make it executable.",
        errno.ENOEXEC: " If it is a script, give it a #! line.",
        errno.E2BIG: " Pass long text in a file or on standard input.",
    }
    return PatchbayError(f"Cannot start {program!r}: {error.strerror}.{advice.get(error.errno or 0, '')}")
