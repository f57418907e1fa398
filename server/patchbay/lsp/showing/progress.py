"""Progress in the editor for each run under way, with a Cancel button."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from typing import Any

from lsprotocol import types

from patchbay.lsp.client import Client
from patchbay.text.printable import printable

_PREFIX = "patchbay-"


class Progress:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._messages: dict[str, str] = {}
        self._notes: dict[str, str | None] = {}
        self._begun: set[str] = set()

    def begin(self, run: str, message: str) -> None:
        with self._lock:
            if run in self._messages:
                return
            self._messages[run] = message
        if not self._client.has_progress:
            return
        params = types.WorkDoneProgressCreateParams(token=_PREFIX + run)
        reply = self._client.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
        reply.add_done_callback(lambda done: self._created(run, done))

    def note(self, run: str, state: str | None) -> None:
        """Report a state that comes with every change of the record, but only when it is new."""
        before, self._notes[run] = self._notes.get(run), state
        if state != before:
            self.report(run, state or "Working")

    def report(self, run: str, message: str) -> None:
        message = " ".join(printable(message).split())[:100].replace("](", "] (")
        with self._lock:
            if run in self._messages:
                self._messages[run] = message
                if self._client.hides_progress:
                    self._client.say(message)
            if run in self._begun:
                self._send(run, types.WorkDoneProgressReport(message=message, cancellable=True))

    def end(self, run: str, message: str) -> None:
        with self._lock:
            self._messages.pop(run, None)
            self._notes.pop(run, None)
            if run in self._begun:
                self._begun.remove(run)
                self._send(run, types.WorkDoneProgressEnd(message=message))

    def _created(self, run: str, reply: Future[Any]) -> None:
        if reply.exception():
            return
        with self._lock:
            message = self._messages.get(run)
            self._send(run, types.WorkDoneProgressBegin(title="Patchbay", message=message, cancellable=True))
            if message is None:  # It was over before the editor was ready.
                self._send(run, types.WorkDoneProgressEnd())
            else:
                self._begun.add(run)

    def _send(self, run: str, value: object) -> None:
        self._client.notify(types.PROGRESS, types.ProgressParams(token=_PREFIX + run, value=value))


def run_of_token(token: int | str) -> str:
    return str(token).removeprefix(_PREFIX)
