"""The one place where threads are started. It keeps their handles, reports their failures and waits for them.

Each thread works for the caller of the one that started it.
"""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from patchbay.errors import PatchbayError

T = TypeVar("T")

_awaited_at_exit: set[threading.Thread] = set()


def in_background(work: Callable[[], T], finish_before_exit: bool = False) -> Future[T]:
    """A thread of its own, not a pool's: a command may wait for minutes, and must not hold up its own cancel."""
    future: Future[T] = Future()
    thread = threading.Thread(target=copy_context().run, args=(_carry_out, work, future), daemon=True)
    if finish_before_exit:
        _awaited_at_exit.add(thread)
    thread.start()
    return future


def after_delay(seconds: float, work: Callable[[], object]) -> Callable[[], None]:
    """Do the work after a delay. Returns the way to call it off."""
    timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), copy_context().run, (_carry_out, work, Future()))
    timer.daemon = True
    timer.start()
    return timer.cancel


def thread_pool(size: int) -> ThreadPoolExecutor:
    """For work that begins and ends inside one `with` block."""
    variables = list(copy_context().items())
    return ThreadPoolExecutor(size, initializer=lambda: [variable.set(value) for variable, value in variables])


def has_work_to_finish() -> bool:
    return bool(_awaited_at_exit)


def wait_before_exit(seconds: float) -> None:
    """Wait for the work that is to `finish_before_exit`, and for such work that it starts meanwhile."""
    deadline = time.monotonic() + seconds
    while (threads := list(_awaited_at_exit)) and (left := deadline - time.monotonic()) > 0:
        with contextlib.suppress(RuntimeError):  # It is only just being started.
            threads[0].join(left)


def _carry_out(work: Callable[[], T], future: Future[T]) -> None:
    try:
        with contextlib.suppress(InvalidStateError):  # Whoever asked has given up.
            try:
                result = work()
            except Exception as error:
                if not isinstance(error, PatchbayError):
                    logging.getLogger(__name__).exception("Background work failed")
                future.set_exception(error)
            else:
                future.set_result(result)
    finally:
        _awaited_at_exit.discard(threading.current_thread())
