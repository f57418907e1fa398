"""Everything that belongs to one connected editor, and what follows when its user saves a file."""

from __future__ import annotations

import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.errors import PatchbayError
from patchbay.lsp.buffers.documents import Document, Documents
from patchbay.lsp.buffers.editor import LspEditor
from patchbay.lsp.client import Client, Configuration
from patchbay.lsp.protocol import Protocol
from patchbay.lsp.showing.announcer import Announcer, QuestionAsker
from patchbay.lsp.showing.board import Board
from patchbay.lsp.showing.display import Display, HunkPlace
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import PageAddress, page_at
from patchbay.process.background import in_background
from patchbay.process.serving import loading
from patchbay.records import Record
from patchbay.runs.host import Host, project_of
from patchbay.service.doors.door import Door
from patchbay.service.readiness import warm_up
from patchbay.service.service import Service
from patchbay.store.store import Store

_BEFORE_WARM_UP = 1.0  # Seconds: the editor is still starting.


class Connection:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        self._protocol = cast(Protocol, server.protocol)
        self.client = Client(server, params)
        self.documents = Documents(self.client.convention, self.project)
        self.configuration = Configuration(self.client, params.initialization_options)
        store = Store()
        self.board = Board(store)
        self.display = Display(self.client, self.documents, self.board, self._run_changed, self._warn)
        host = Host(LspEditor(self.client, self.documents), self.display, self.configuration.resolve, store)
        self.service: Service = Service(host, on_run_end=self._run_ended)
        self.pages: PageOpener = PageOpener(self.client, self.service, self.documents)
        self.announcer: Announcer = Announcer(self.client, self.service, self.pages)
        self.questions: QuestionAsker = QuestionAsker(self.client, self.service, self.pages)
        self._loading: dict[Path, Future[None]] = {}
        self._door = self._open_door()

    def project(self, path: Path) -> Path:
        if (page := self.page_at(path)) and (record := self.service.host.store.get(page.run)):
            return Path(record.project)
        return project_of(path, self.client.folders())

    def page_at(self, path: Path) -> PageAddress | None:
        return page_at(self.service.host.store, path)

    def projects(self) -> list[Path]:
        """The projects of the workspace folders, then those of the files that have been opened."""
        return list(dict.fromkeys([*map(self.project, self.client.folders()), *list(self._loading)]))

    def loading(self, root: Path) -> Future[None]:
        """Done once the board has the project's earlier runs."""
        if root not in self._loading:
            self._loading[root] = in_background(lambda: self.board.load(root))
        return self._loading[root]

    def enter(self, root: Path) -> Future[None]:
        """The user works in that project, with a file open or without. Returns the future of `loading`."""
        if root not in self._loading:
            in_background(lambda: self._warm_up(root))
        return self.loading(root)

    def opened(self, document: Document) -> None:
        if not self.service.host.store.holds(document.path):
            self.enter(document.root).add_done_callback(lambda _: self.display.mark_soon(document.path))

    def saved(self, document: Document) -> None:
        """Called on the reading thread, which it does not hold up. Saving a proposed page amends the proposal."""
        if (page := self.page_at(document.path)) is None:
            self.closed(document)
        elif file := page.file:
            in_background(lambda: self._amend(page.run, file, document.path), finish_before_exit=True)

    def closed(self, document: Document) -> None:
        """Closing counts as saving: either way, the file has no unsaved text any more."""

        def follow() -> None:
            for record in self.service.file_saved(root, document.path.relative_to(root).as_posix()):
                self.announcer.outcome(record)

        if (root := document.root) in document.path.parents and not self.service.host.store.holds(document.path):
            in_background(follow, finish_before_exit=True)

    def places(self, uri: str) -> list[HunkPlace]:
        if document := self.documents.get(uri):
            self.loading(document.root).result()
        return self.display.places(uri)

    def close(self) -> None:
        """The editor has left, so no landing is to wait for its answer."""
        self._protocol.fail_open_requests()
        if self._door:
            self._door.close()
        self.service.close()

    def _open_door(self) -> Door | None:
        with suppress(OSError, PatchbayError):  # On a full disk, the editor still works by itself.
            return Door(self.service.host, self.projects, self.announcer.run_ended)
        return None

    def _amend(self, run: str, file: str, page: Path) -> None:
        try:
            # Not the buffer's text, in which some editors hide the line ends.
            text = page.read_bytes().decode()
            if text != self.service.sides(run, file).after:
                record, revision = self.service.find("amend", run, ()), self.pages.revision_on(page)
                self.announcer.amended(self.service.amend(record, file, text, revision), file)
        except (PatchbayError, OSError, UnicodeDecodeError) as error:
            self.client.say(f"Cannot amend {file}: {error} Your text is kept in {page}.", types.MessageType.Error)

    def _run_changed(self, record: Record) -> None:
        self.questions.changed(record)
        self.announcer.changed(record)

    def _warn(self, run: str, text: str) -> None:
        self.pages.tell(run, text, types.MessageType.Warning)

    def _run_ended(self, record: Record) -> None:
        self.announcer.run_ended(record)
        in_background(lambda: self.service.prepare(Path(record.project)))

    def _warm_up(self, root: Path) -> None:
        self.service.watch(root)
        time.sleep(_BEFORE_WARM_UP)
        with loading():
            self._protocol.warm_up()
            warm_up(self.service.host, root)
