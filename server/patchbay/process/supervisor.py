"""The small program that stands between Patchbay and each child, and ends all that the child started.

It is run by its path with `python -I -S`. Its argument is a socket, the lifeline: the order comes down it, two lines
go back up it (the errno of the start, then the exit status), and its closing, whether on purpose or because Patchbay
died, ends the child.
"""

# Only modules that load in no time: `signal` and `contextlib` would double the cost of every start.
import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import select
import sys
import time

assert sys.platform != "win32"

GRACE_SECONDS = 1.0
_PR_SET_CHILD_SUBREAPER = 36


def main(lifeline: int) -> None:
    os.set_inheritable(lifeline, False)
    with open(lifeline, "rb", closefd=False) as orders:
        argv, env, sweep, in_terminal = marshal.loads(orders.read(int(orders.readline())))
    if not sweep:
        _adopt_orphans()
    # Ctrl+C, Ctrl+\ and Ctrl+Z reach all of the user's job, and are meant for the child, from its first instant.
    harmless = {signal.SIGCHLD, *((signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP) if in_terminal else ())}
    signals = _signal_pipe({signal.SIGTERM, signal.SIGINT, signal.SIGHUP, *harmless})
    child, errno = _start(argv, env, in_terminal)
    reach = child if in_terminal else -child
    # The streams are the child's alone, so that each side sees the other close them.
    for stream in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    _report(lifeline, errno)
    status = _wait(child, reach, signals, harmless, lifeline)
    _kill(-child, signal.SIGKILL)
    if sweep:
        _sweep(child, *sweep)
    else:
        _end_children()
    _report(lifeline, status)


def _adopt_orphans() -> None:
    """Have Linux hand us every descendant that loses its parent, so that none can slip away."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _signal_pipe(numbers: set[int]) -> int:
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return reader


def _start(argv: list[str], env: dict[str, str], in_terminal: bool) -> tuple[int, int]:
    """The child's id, and the errno if it could not start."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        return child, int(os.read(reader, 16) or 0)
    try:
        if not in_terminal:
            os.setsid()
        for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(argv[0], argv, env)
    except OSError as error:
        os.write(writer, b"%d" % (error.errno or 1))
    finally:
        os._exit(127)


def _wait(child: int, reach: int, signals: int, harmless: set[int], lifeline: int) -> int:
    """The child's exit status. Once we are told to stop, it has a moment to end by itself.

    `reach` is what gets our signals: its process group, if it has one of its own.
    """
    deadline = None
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return os.waitstatus_to_exitcode(status)
        if pid:
            continue
        if deadline is None:
            ready = _readable([signals, lifeline], None)
            if lifeline in ready or set(os.read(signals, 512)) - harmless:
                _kill(reach, signal.SIGTERM)
                deadline = time.monotonic() + GRACE_SECONDS
        elif time.monotonic() > deadline:
            _kill(reach, signal.SIGKILL)
            return int(-signal.SIGKILL)
        elif _readable([signals], 50):
            os.read(signals, 512)


def _readable(descriptors: list[int], milliseconds: int | None) -> list[int]:
    # Not select(): the lifeline keeps its number from a busy server, which may be above 1023.
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(milliseconds)]


def _end_children() -> None:
    """Kill generation after generation: the children of each one that dies become ours."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                killed = [pid for pid in _children() if _kill(pid, signal.SIGKILL)]
                if not killed:
                    return
                for pid in killed:
                    os.waitpid(pid, 0)
    except ChildProcessError:
        pass


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb") as status:
                if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        except (OSError, IndexError):
            continue
    return children


def _sweep(session: int, mark: str, import_path: list[str]) -> None:
    sys.path[:] = import_path
    from patchbay.process.sweep import kill_marked

    kill_marked(mark, session)


def _kill(pid: int, number: int) -> bool:
    try:
        os.kill(pid, number)
    except OSError:
        return False
    return True


def _report(lifeline: int, number: int) -> None:
    try:  # noqa: SIM105
        os.write(lifeline, b"%d\n" % number)
    except OSError:
        pass  # Patchbay is gone; the clearing up goes on.


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
