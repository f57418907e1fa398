"""What a client hears of runs, and what it holds of one that is under way."""

from __future__ import annotations

import threading

from patchbay.records import OutputKind, Record


class Listener:
    """Called from other threads, which it must not keep waiting for the service. This one ignores everything."""

    def changed(self, record: Record) -> None:
        """A record was saved."""

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        """The backend said or did something, or a check printed some lines."""

    def stage(self, run: str, text: str) -> None:
        """The run has gone on to another step."""

    def notice(self, run: str, text: str) -> None:
        """One of the run's warnings, which the user should see at once."""

    def ended(self, record: Record, follow_up: str | None) -> None:
        """A run is over. `follow_up` is the turn that was started for steering which came too late."""


class StartedRun:
    """The run itself or, in a client of the engine, a mirror of it."""

    def __init__(self, record: Record) -> None:
        self.record, self.done = record, threading.Event()
        self.follow_up: StartedRun | None = None
        self.changed = threading.Condition()  # It tells of a question, and of the end.

    def end(self) -> None:
        with self.changed:
            self.done.set()
            self.changed.notify_all()

    def wait_until_idle(self) -> StartedRun:
        """Wait for its end or its next question. Returns the run that got there: this one, or its follow-up."""
        with self.changed:
            self.changed.wait_for(lambda: self.record.question is not None or self.done.is_set())
        return self.follow_up.wait_until_idle() if self.follow_up and self.done.is_set() else self
