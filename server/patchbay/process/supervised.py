"""One running child, held so that neither it nor anything that it starts can outlive Patchbay."""

from __future__ import annotations

import errno
import marshal
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

from patchbay.errors import PatchbayError
from patchbay.process.platform import ADOPTS_ORPHANS, CAN_SUPERVISE

if TYPE_CHECKING:
    import psutil

    from patchbay.process.platform.windows_job import JobObject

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
        _check(argv, cwd, env)
        self._mark = f"PATCHBAY_CHILD_{os.urandom(8).hex().upper()}"
        self._lifeline: socket.socket | None = None
        self._job: JobObject | None = None
        self._status: int | None = None
        self._line: list[psutil.Process] = []  # From the supervisor's child down to the program, as far as seen.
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

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Neither the child nor a descendant runs during the block."""
        import psutil

        def thaw(process: psutil.Process) -> None:
            with suppress(psutil.Error):
                process.resume()

        with self._freezing, ExitStack() as thawing:
            with suppress(psutil.Error):
                own = psutil.Process(self._process.pid)
                for process in [*([own] if self._job else []), *own.children(recursive=True)]:
                    with suppress(psutil.Error):
                        process.suspend()
                        thawing.callback(thaw, process)
            yield

    def is_stopped(self, wrappers: int) -> bool:
        """Whether the program, or one of so many wrappers above it, is suspended, other than by `frozen`."""
        import psutil

        with self._freezing, suppress(psutil.Error):
            if len(self._line) <= wrappers:
                self._line += (self._line[-1] if self._line else psutil.Process(self._process.pid)).children()[:1]
            return any(process.status() == psutil.STATUS_STOPPED for process in self._line)
        return False

    def _start_in_job(self, argv: list[str], env: dict[str, str], options: dict[str, Any]) -> None:
        from patchbay.process.platform.windows_job import JobObject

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


def _check(argv: list[str], cwd: Path | str, env: Mapping[str, str]) -> None:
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
