"""The signal that ends a run, shared by every thread and process that works for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from patchbay.errors import Cancelled, Stopped
from patchbay.process.background import after_delay


class Cancel:
    def __init__(self) -> None:
        self.reason: Stopped | None = None
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []

    def stop(self, reason: Stopped | None = None) -> None:
        """Stop the work, from any thread. The first reason stands; without one, the user cancelled."""
        with self._lock:
            if self.reason is not None:
                return
            self.reason = reason or Cancelled("Cancelled.")
            callbacks = list(self._callbacks)
        for callback in callbacks:
            callback()

    def check(self) -> None:
        if self.reason is not None:
            raise self.reason

    def sleep(self, seconds: float) -> None:
        """Raises the reason as soon as the work is stopped."""
        stopped = threading.Event()
        with self.on_stop(stopped.set):
            stopped.wait(seconds)
        self.check()

    @contextmanager
    def on_stop(self, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the work is stopped during the block, or already was. It must not block."""
        with self._lock:
            stopped = self.reason is not None
            self._callbacks.append(callback)
        try:
            if stopped:
                callback()
            yield
        finally:
            with self._lock:
                self._callbacks.remove(callback)

    @contextmanager
    def after(self, seconds: float, reason: Stopped) -> Iterator[None]:
        """Stop the work if the block lasts longer than `seconds`."""
        call_off = after_delay(seconds, lambda: self.stop(reason))
        try:
            yield
        finally:
            call_off()
