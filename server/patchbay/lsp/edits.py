"""What follows from the user's saving."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.client import Client
from patchbay.lsp.showing.announcer import Announcer
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import page_at
from patchbay.process.background import in_background
from patchbay.service.service import Service


class UserEdits:
    """Called on the reading thread, which it does not hold up."""

    def __init__(self, client: Client, service: Service, announcer: Announcer, pages: PageOpener) -> None:
        self._client, self._service, self._announcer, self._pages = client, service, announcer, pages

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

        if (root := document.root) in document.path.parents and not self._service.host.store.holds(document.path):
            in_background(follow, finish_before_exit=True)

    def _amend(self, run: str, file: str, page: Path) -> None:
        try:
            # Not the buffer's text, in which some editors hide the line ends.
            text = page.read_bytes().decode()
            if text != self._service.sides(run, file).after:
                record, revision = self._service.find("amend", run, ()), self._pages.revision_on(page)
                self._announcer.amended(self._service.amend(record, file, text, revision), file)
        except (PatchbayError, OSError, UnicodeDecodeError) as error:
            self._client.say(f"Cannot amend {file}: {error} Your text is kept in {page}.", types.MessageType.Error)
