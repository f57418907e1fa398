"""Everything that belongs to one connected editor."""

from __future__ import annotations

import time
from concurrent.futures import Future
from pathlib import Path
from typing import cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.lsp.buffers.documents import Document, Documents
from patchbay.lsp.buffers.editor import LspEditor
from patchbay.lsp.client import Client
from patchbay.lsp.configuration import Configuration
from patchbay.lsp.protocol import Protocol
from patchbay.lsp.showing.announcer import Announcer
from patchbay.lsp.showing.board import Board
from patchbay.lsp.showing.display import Display
from patchbay.lsp.showing.pages import run_of_diff
from patchbay.process import memory
from patchbay.process.background import in_background
from patchbay.runs.host import Host, project_of
from patchbay.service.service import Service
from patchbay.service.warm_up import warm_up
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
        self.display = Display(self.client, self.documents, self.board)
        host = Host(LspEditor(self.client, self.documents), self.display, self.configuration.resolve, store)
        self.service: Service = Service(host, on_run_end=lambda record: self.announcer.run_ended(record))
        self.announcer: Announcer = Announcer(self.client, self.documents, self.service)
        self._loading: dict[Path, Future[None]] = {}

    def project(self, path: Path) -> Path:
        if (run := run_of_diff(path)) and (entry := self.board.get(run)):
            return Path(entry.record.project)
        return project_of(path, self.client.folders())

    def projects(self) -> list[Path]:
        """Those of the workspace folders, then those of the files that have been opened."""
        return list(dict.fromkeys([*map(self.project, self.client.folders()), *list(self._loading)]))

    def loading(self, root: Path) -> Future[None]:
        """Done once the board has the project's earlier runs."""
        if root not in self._loading:
            self._loading[root] = in_background(lambda: self.board.load(root))
        return self._loading[root]

    def opened(self, document: Document) -> None:
        if self.service.host.store.holds(document.path):
            return
        root = document.root
        if root not in self._loading:
            in_background(lambda: self._warm_up(root))
        self.loading(root).add_done_callback(lambda _: self.display.mark_soon(document.path))

    def saved(self, document: Document) -> None:
        """Or closed: either way the file is now all that there is."""

        def follow() -> None:
            root = document.root
            if root in document.path.parents:
                for record in self.service.file_saved(root, document.path.relative_to(root).as_posix()):
                    self.announcer.outcome(record)

        in_background(follow, finish_before_exit=True)

    def close(self) -> None:
        """The editor has left, so no landing is to wait for its answer."""
        self._protocol.fail_open_requests()
        self.service.close()

    def _warm_up(self, root: Path) -> None:
        time.sleep(_BEFORE_WARM_UP)
        with memory.loading():
            self._protocol.warm_up()
            warm_up(self.service.host, root)
