"""Everything that belongs to one connected editor, and what follows when its user saves a file."""

from __future__ import annotations

import time
from concurrent.futures import Future
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.engine.client import Engines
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
from patchbay.settings.project import project_of
from patchbay.store.store import Store

if TYPE_CHECKING:
    from patchbay.service.service import Service

_BEFORE_WARM_UP = 1.0  # Seconds: the editor is still starting.

_FINDINGS_LAST = 24 * 3600  # Seconds for which an editor that opens gets those of the latest review.


class Connection:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        self._protocol = cast(Protocol, server.protocol)
        self.client = Client(server, params)
        self.documents = Documents(self.client.convention, self.project)
        self.configuration = Configuration(self.client, params.initialization_options)
        self.store, self.editor = Store(), LspEditor(self.client, self.documents)
        with suppress(PatchbayError):  # On a full disk. A run says so.
            self.editor.name = self.store.locks.owner()
        self.board = Board(self.store)
        self.display = Display(self.client, self.documents, self.board, self._run_changed, self._warn, self._run_ended)
        self.engines: Engines = Engines(
            self.display, self.editor, self.configuration.layers, shows_all=True, stays_open=True
        )
        self.service: Service = self.engines.service
        self.display.client_name = self.engines.name
        self.pages: PageOpener = PageOpener(self.client, self.service, self.store, self.documents, self.configuration)
        self.announcer: Announcer = Announcer(self.client, self.service, self.pages)
        self.questions: QuestionAsker = QuestionAsker(self.client, self.service, self.pages)
        self._loading: dict[Path, Future[None]] = {}
        self._warmed: set[Path] = set()

    def record(self, run: str) -> Record:
        """As it is stored: its verdict may be out of date."""
        return self.store.get(run) or self.service.find("show", run, self.projects())

    def attend_folders(self) -> None:
        for root in self.projects():
            self.engines.attend(root)

    def project(self, path: Path) -> Path:
        if (page := self.page_at(path)) and (record := self.store.get(page.run)):
            return Path(record.project)
        return project_of(path, self.client.folders())

    def page_at(self, path: Path) -> PageAddress | None:
        return page_at(self.store, path)

    def projects(self) -> list[Path]:
        """The projects of the workspace folders, then those of the files that have been opened."""
        return list(dict.fromkeys([*map(self.project, self.client.folders()), *list(self._loading)]))

    def loading(self, root: Path) -> Future[None]:
        """Done once the board has the project's earlier runs."""
        if root not in self._loading:
            self._loading[root] = in_background(lambda: self._load(root))
            self.engines.attend(root)
        return self._loading[root]

    def _load(self, root: Path) -> None:
        self.board.load(root)
        today = takewhile(
            lambda run: run.started > time.time() - _FINDINGS_LAST, self.store.newest([root], ["answered"])
        )
        if review := next((record for record in today if record.job == "review"), None):
            for path in self.display.findings.update(review):
                self.display.mark(path)

    def enter(self, root: Path) -> Future[None]:
        """The user works in that project, with a file open or without. Returns the future of `loading`."""
        if root not in self._warmed:
            self._warmed.add(root)
            in_background(lambda: self._warm_up(root))
        return self.loading(root)

    def opened(self, document: Document) -> None:
        """A file outside the workspace, such as a library's, is no reason to start an engine."""
        if not self.store.holds(document.path):
            root, folders = document.root, self.client.folders()
            is_at_home = any(root.is_relative_to(folder) or folder.is_relative_to(root) for folder in folders)
            loading = self.enter(root) if is_at_home else self.loading(root)
            loading.add_done_callback(lambda _: self.display.mark_soon(document.path))

    def saved(self, document: Document) -> None:
        """Called on the reading thread, which it does not hold up. Saving a proposed page amends the proposal."""
        if (page := self.page_at(document.path)) is None:
            self.closed(document)
        elif file := page.file:
            in_background(lambda: self._amend(page.run, file, document.path), finish_before_exit=True)

    def closed(self, document: Document) -> None:
        """Closing counts as saving: either way, the file has no unsaved text any more."""

        def follow() -> None:
            path = document.path.relative_to(root).as_posix()
            for record in self.service.file_saved(root, path) if self.store.landings.awaiting(root, path) else ():
                self.announcer.outcome(record)

        if (root := document.root) in document.path.parents and not self.store.holds(document.path):
            in_background(follow, finish_before_exit=True)

    def places(self, uri: str) -> list[HunkPlace]:
        if document := self.documents.get(uri):
            self.loading(document.root).result()
        return self.display.places(uri)

    def close(self) -> None:
        """The editor has left, so no landing is to wait for its answer."""
        self._protocol.fail_open_requests()
        self.service.close()

    def _amend(self, run: str, file: str, page: Path) -> None:
        try:
            # Not the buffer's text, in which some editors hide the line ends.
            text = page.read_bytes().decode()
            if text != self.service.sides(record := self.record(run), file).after:
                self.announcer.amended(self.service.amend(record, file, text, self.pages.revision_on(page)), file)
        except (PatchbayError, OSError, UnicodeDecodeError) as error:
            self.client.say(f"Cannot amend {file}: {error} Your text is kept in {page}.", types.MessageType.Error)

    def _run_changed(self, record: Record) -> None:
        if not self.display.is_elsewhere(record):
            self.questions.changed(record)
            self.announcer.changed(record)

    def _warn(self, run: str, text: str) -> None:
        self.pages.tell(run or "engine", text, types.MessageType.Warning)

    def _run_ended(self, record: Record) -> None:
        if not (record.parent or self.display.is_elsewhere(record)):
            self.announcer.run_ended(record)

    def _warm_up(self, root: Path) -> None:
        self.engines.start_for(root)
        if not self.engines.closed.wait(_BEFORE_WARM_UP):
            with loading():
                self._protocol.warm_up()
            self.service.warm_up(root)
