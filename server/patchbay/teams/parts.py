"""The runs that a race or a team is made of, listed in its record as they start and end."""

from __future__ import annotations

import threading
from typing import Any, Self

from patchbay.records import Record
from patchbay.runs.request import Request
from patchbay.runs.run import Run, Work
from patchbay.runs.runner import Runner

_TEXT_KEPT = 2000  # The parent's record is sent on every change. A part's own record has the rest.


class Parts:
    """A context manager: leaving the block cancels the parts, and waits for them."""

    def __init__(self, runner: Runner, parent: Run) -> None:
        self._runner, self._parent = runner, parent
        self._labels: dict[Run, dict[str, Any]] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for part in self._labels:
            part.cancel.stop()
        self.wait()

    def start(self, request: Request, work: Work, **labels: Any) -> Run:
        """`labels` are added to its entry in `candidates`."""
        part = self._runner.start(request, work, parent=self._parent, on_end=lambda _: self._publish())
        with self._lock:
            self._labels[part] = labels
        self._publish()
        return part

    def wait(self) -> None:
        for part in self._labels:
            part.done.wait()

    def _publish(self) -> None:
        with self._lock:
            self._parent.record.candidates = [_in_brief(part.record) | labels for part, labels in self._labels.items()]
            self._parent.host.publish(self._parent.record)


def succeeded(record: Record) -> bool:
    """A part that made a change ends as superseded, because only its parent is up for review."""
    return record.status in ("superseded", "no_change")


def _in_brief(record: Record) -> dict[str, Any]:
    texts = {"prompt": record.prompt[:_TEXT_KEPT], "output": record.output[-_TEXT_KEPT:], "patch": "", "hunks": []}
    outcome = "Submitted" if succeeded(record) or record.status == "proposed" else record.status.capitalize()
    return record.to_json() | texts | {"outcome": outcome}
