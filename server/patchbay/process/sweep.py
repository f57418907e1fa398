"""Finding a child's descendants by a variable that they inherit, where the system does not hand them over."""

from contextlib import suppress

import psutil

from patchbay.process.platform import session_of


def kill_marked(mark: str, session: int | None = None) -> None:
    """Kill every process that has the variable `mark` or is in that session, and their descendants.

    macOS hides the variables of its own programs, such as `sleep`, so those are found by their session alone.
    """
    killed: set[psutil.Process] = set()
    while found := _marked(mark, session) - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def _marked(mark: str, session: int | None) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if session_of(process.pid) == session or mark in process.environ():
                found |= {process, *process.children(recursive=True)}
    return found
