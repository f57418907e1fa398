"""Progress in the editor for each run under way, with a Cancel button."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from itertools import count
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
        self._numbers = count()  # A token serves only once, and a run can be checked again.
        self._tokens: dict[str, str] = {}
        self._begun: set[str] = set()
        self._borrowed: set[str] | None = None

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """The check at finishing reports under the name of a run that is over."""
        self._borrowed = runs = set[str]()
        try:
            yield
        finally:
            self._borrowed = None
            for run in runs:
                self.end(run, "checked")

    def begin(self, run: str, message: str) -> None:
        with self._lock:
            if run in self._messages:
                return
            self._messages[run] = message
            token = self._tokens[run] = f"{_PREFIX}{run}-{next(self._numbers)}"
        if not self._client.has_progress:
            return
        params = types.WorkDoneProgressCreateParams(token=token)
        reply = self._client.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
        reply.add_done_callback(lambda done: self._created(run, token, done))

    def note(self, run: str, state: str | None) -> None:
        """Report a state that comes with every change of the record, but only when it is new."""
        before, self._notes[run] = self._notes.get(run), state
        if state != before:
            self.report(run, state or "Working")

    def report(self, run: str, message: str) -> None:
        message = " ".join(printable(message).split())[:100].replace("](", "] (")
        if (runs := self._borrowed) is not None and run not in self._messages:
            runs.add(run)
            self.begin(run, message)
        with self._lock:
            if run in self._messages:
                self._messages[run] = message
                if self._client.hides_progress:
                    self._client.say(message)
            if run in self._begun:
                self._send(self._tokens[run], types.WorkDoneProgressReport(message=message, cancellable=True))

    def end(self, run: str, message: str) -> None:
        with self._lock:
            self._messages.pop(run, None)
            self._notes.pop(run, None)
            if (token := self._tokens.pop(run, None)) and run in self._begun:
                self._begun.remove(run)
                self._send(token, types.WorkDoneProgressEnd(message=message))

    def _created(self, run: str, token: str, reply: Future[Any]) -> None:
        if reply.exception():
            return
        with self._lock:
            message = self._messages[run] if self._tokens.get(run) == token else None
            self._send(token, types.WorkDoneProgressBegin(title="Patchbay", message=message, cancellable=True))
            if message is None:  # It was over before the editor was ready.
                self._send(token, types.WorkDoneProgressEnd())
            else:
                self._begun.add(run)

    def _send(self, token: str, value: object) -> None:
        self._client.notify(types.PROGRESS, types.ProgressParams(token=token, value=value))


def run_of_token(token: int | str) -> str:
    return str(token).removeprefix(_PREFIX).partition("-")[0]
