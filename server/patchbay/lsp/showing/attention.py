"""Whether the user may be disturbed."""

from __future__ import annotations

import time

from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.client import Client
from patchbay.records import Record

_PAUSE = 1.5  # Seconds without typing before a window or a message may distract.


class Attention:
    def __init__(self, client: Client, documents: Documents) -> None:
        self._client, self._documents = client, documents
        self._last_spoken_to = 0.0

    def spoke_to_agent(self) -> None:
        """The user has answered or steered, so what was typed until now was for the agent."""
        self._last_spoken_to = time.time()

    def is_waiting_for(self, record: Record) -> bool:
        """Only a user who has not typed since giving the run its words may have the keyboard taken."""
        return not self._client.is_eglot and self._idle() > time.time() - max(record.started, self._last_spoken_to)

    def await_pause(self, record: Record) -> None:
        while not self.is_waiting_for(record) and (left := _PAUSE - self._idle()) > 0:
            time.sleep(left)

    def _idle(self) -> float:
        return time.monotonic() - self._documents.last_change
