"""The signal that ends a run, shared by every thread and process that works for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from patchbay.errors import Cancelled, Stopped
from patchbay.process.background import in_background

_STEP = 0.5  # Seconds.


class Cancel:
    def __init__(self) -> None:
        self.reason: Stopped | None = None
        self._lock = threading.Lock()
        self._callbacks: list[Callable[[], object]] = []
        self._countdowns: list[_Countdown] = []
        self._pauses = 0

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
        """Wait, but raise the reason as soon as the work is stopped."""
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

    def after(self, seconds: float, reason: Stopped) -> AbstractContextManager[None]:
        """Stop the work if the block lasts longer than `seconds`."""
        return self.countdown(seconds, lambda: self.stop(reason))

    @contextmanager
    def countdown(self, seconds: float, at_zero: Callable[[], object]) -> Iterator[None]:
        """Call `at_zero` if the block lasts longer than `seconds`, not counting the time that is `paused`."""
        countdown = _Countdown(seconds, at_zero)
        with self._lock:
            self._countdowns.append(countdown)
            countdown.set_running(not self._pauses)
        try:
            yield
        finally:
            with self._lock:
                self._countdowns.remove(countdown)
                countdown.set_running(False)

    @property
    def seconds_left(self) -> float | None:
        """The time until the nearest countdown ends."""
        with self._lock:
            return min((countdown.left for countdown in self._countdowns), default=None)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """All countdowns stand still during the block."""
        self._add_pause(1)
        try:
            yield
        finally:
            self._add_pause(-1)

    def _add_pause(self, change: int) -> None:
        with self._lock:
            self._pauses += change
            for countdown in self._countdowns:
                countdown.set_running(not self._pauses)


class _Countdown:
    """It counts in steps, so that a machine's sleep costs one step, whichever clock the system waits by."""

    def __init__(self, seconds: float, at_zero: Callable[[], object]) -> None:
        self._left, self._at_zero, self._since = seconds, at_zero, 0.0
        self._halt: threading.Event | None = None

    @property
    def left(self) -> float:
        return self._left - (min(time.monotonic() - self._since, _STEP) if self._halt else 0)

    def set_running(self, is_running: bool) -> None:
        if is_running and self._halt is None:
            self._since, self._halt = time.monotonic(), threading.Event()
            in_background(partial(self._count, self._halt))
        elif not is_running and self._halt:
            self._halt.set()
            self._left, self._halt = self.left, None

    def _count(self, halt: threading.Event) -> None:
        while not halt.wait(step := min(self._left, _STEP)):
            self._left, self._since = self._left - step, time.monotonic()
            if self._left <= 0:
                self._at_zero()
                return
