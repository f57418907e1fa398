"""How often, and for how long, one request is tried again."""

from __future__ import annotations

from patchbay.backends.api.failure import Failure
from patchbay.backends.interface import Turn

_RETRIES = 3
_RETRIES_WHEN_BUSY = 8  # A minute and a half in all.
_LONGEST_WAIT = 300.0
_WAITS_BEFORE_FALLBACK = 10.0  # Seconds in all.


class Retries:
    def __init__(self, turn: Turn, most: int | None) -> None:
        self._turn, self._most = turn, most
        self._count, self._waited = 0, 0.0

    def next_delay(self, failure: Failure) -> float | None:
        """Seconds to wait before the next attempt, or None to give up."""
        usual = _RETRIES_WHEN_BUSY if failure.is_busy else _RETRIES
        delay = failure.delay(self._count)
        if delay is None or self._count >= (usual if self._most is None else self._most) or delay > self._patience():
            return None
        self._count, self._waited = self._count + 1, self._waited + delay
        return delay

    def _patience(self) -> float:
        """A run that timed out while it waited would hide the cause."""
        longest = _WAITS_BEFORE_FALLBACK - self._waited if self._turn.has_fallback else _LONGEST_WAIT
        return min(longest, self._turn.cancel.seconds_left or longest)
