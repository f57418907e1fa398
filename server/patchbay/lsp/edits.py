"""What follows from the user's typing and saving."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.client import Client
from patchbay.lsp.showing.announcer import Announcer
from patchbay.lsp.showing.board import Board
from patchbay.lsp.showing.pages import page_at
from patchbay.process.background import after_delay, in_background
from patchbay.service.service import Service

_AFTER_TYPING = 0.5  # Seconds.


class UserEdits:
    """Called on the reading thread, which it does not hold up."""

    def __init__(self, client: Client, service: Service, board: Board, announcer: Announcer) -> None:
        self._client, self._service, self._board, self._announcer = client, service, board, announcer
        self._ways_to_call_off: dict[Path, Callable[[], None]] = {}

    def changed(self, document: Document) -> None:
        """Once the typing pauses, see whether the verdicts on that file's proposals still hold."""
        if call_off := self._ways_to_call_off.pop(document.path, None):
            call_off()
        checked = (e for e in self._board.concerning(document.path) if e.bases and e.record.verification)
        if entry := next(checked, None):
            root = Path(entry.record.project)
            path = document.path.relative_to(root).as_posix()
            self._ways_to_call_off[document.path] = after_delay(
                _AFTER_TYPING, lambda: self._service.file_edited(root, path)
            )

    def saved(self, document: Document) -> None:
        if (page := page_at(self._service.host.store, document.path)) is None:
            self.closed(document)
        elif file := page.file:
            in_background(lambda: self._amend(page.run, file, document.path), finish_before_exit=True)

    def closed(self, document: Document) -> None:
        """As after saving, the file is now all that there is."""

        def follow() -> None:
            for record in self._service.file_saved(root, document.path.relative_to(root).as_posix()):
                self._announcer.outcome(record)

        self.changed(document)
        if (root := document.root) in document.path.parents and not self._service.host.store.holds(document.path):
            in_background(follow, finish_before_exit=True)

    def _amend(self, run: str, file: str, page: Path) -> None:
        try:
            # Not the buffer's text, in which some editors hide the line ends.
            text = page.read_bytes().decode()
            if text != self._service.sides(run, file).after:
                self._announcer.amended(self._service.amend(self._service.find("amend", run, ()), file, text), file)
        except (PatchbayError, OSError, UnicodeDecodeError) as error:
            self._client.say(f"Cannot amend {file}: {error} Your text is kept in {page}.", types.MessageType.Error)
