"""Work off the reading thread."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from typing import TypeVar

from patchbay.errors import PatchbayError

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> Future[T]:
    """A thread of its own, not a pool's: a command may wait for minutes, and must not hold up its own cancel."""
    future: Future[T] = Future()

    def run() -> None:
        with contextlib.suppress(InvalidStateError):  # Whoever asked has given up.
            try:
                result = work()
            except Exception as error:
                if not isinstance(error, PatchbayError):
                    logging.getLogger(__name__).exception("Background work failed")
                future.set_exception(error)
            else:
                future.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return future
