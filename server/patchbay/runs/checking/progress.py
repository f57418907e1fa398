"""Letting the user watch a check: its steps and its output, in the front end and in its run's log."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from patchbay.process.background import after_delay
from patchbay.process.secrets import REDACTED
from patchbay.runs.log import Redact, RunLog
from patchbay.text.printable import printable

_GATHERED_FOR = 0.05  # Seconds. A message for each line would flood an editor.


class CheckProgress:
    """`doing` is what the next check is for, in words for the user."""

    def __init__(
        self, log: RunLog, redact: Redact, on_stage: Callable[[str], None], on_output: Callable[[str], None]
    ) -> None:
        self._log, self._redact, self._on_stage, self._on_output = log, redact, on_stage, on_output
        self.doing = "Running the check"
        self._lines: list[str] = []
        self._lock = threading.Lock()

    def stage(self, text: str) -> None:
        self._log.line(f"== {text}")
        self._on_stage(text)

    def waiting(self) -> None:
        self.stage("Waiting for another check")

    @contextmanager
    def running(self, secrets: Collection[str]) -> Iterator[tuple[Redact, Callable[[str], None]]]:
        """Gives what masks the check's secrets, and what takes each line of its output."""

        def mask(text: str) -> str:
            for secret in sorted(secrets, key=len, reverse=True):
                text = text.replace(secret, REDACTED)
            return self._redact(text)

        def show() -> None:
            with self._lock:
                lines, self._lines = self._lines, []
                if lines and (shown := self._log.line(printable(mask("".join(lines))))):
                    self._on_output(shown)

        def add(line: str) -> None:
            with self._lock:
                self._lines.append(line)
                if len(self._lines) == 1:
                    after_delay(_GATHERED_FOR, show)

        self.stage(self.doing)
        try:
            yield mask, add
        finally:
            show()
