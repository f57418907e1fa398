"""Finding a child's descendants by a variable that they inherit, where the system does not hand them over."""

from contextlib import suppress

import psutil


def kill_marked(mark: str) -> None:
    """Kill every process that has the variable `mark`, and their descendants, which may have dropped it."""
    killed: set[psutil.Process] = set()
    while found := _marked(mark) - killed:
        for process in found:
            with suppress(psutil.Error):
                process.kill()
        killed |= found


def _marked(mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if mark in process.environ():
                found |= {process, *process.children(recursive=True)}
    return found
