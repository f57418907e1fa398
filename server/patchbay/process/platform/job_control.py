"""Ctrl+Z for a program that shares Patchbay's terminal. The shell watches only Patchbay, which stands in for it."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from patchbay.process.background import in_background

_LOOK_SECONDS = 0.03


@contextmanager
def stopping_with_program() -> Iterator[Callable[[Callable[[], bool]], object]]:
    """In the block, Patchbay stops once the program has, and not at the key. Only for the main thread.

    A program may ignore the key, tidy the screen first, or stop itself alone. Until it has stopped, it reads keys.
    Start it in the block, and pass the yielded function a way to ask whether it has stopped.
    """
    if sys.platform == "win32":
        yield lambda _: None
    else:
        is_over = threading.Event()

        def follow(is_program_stopped: Callable[[], bool]) -> None:
            while not is_over.wait(_LOOK_SECONDS):
                if is_program_stopped():
                    os.kill(os.getpid(), signal.SIGSTOP)

        before = signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        try:
            yield lambda is_program_stopped: in_background(partial(follow, is_program_stopped))
        finally:
            is_over.set()
            signal.signal(signal.SIGTSTP, before)
