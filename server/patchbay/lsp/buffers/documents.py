"""The editor's open documents. The reading thread changes them; workers read and watch them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from patchbay.landing.editor import Buffer
from patchbay.lsp.buffers.positions import Change, Convention, Text
from patchbay.lsp.uris import cell_key, real_path, spelled_path


@dataclass(eq=False)
class Document:
    uri: str  # In the editor's own spelling.
    path: Path
    root: Path  # Of its project.
    text: Text
    version: int
    edited: bool = False
    since: float = field(default_factory=time.time)

    @property
    def address(self) -> Path:
        """What edits and watches know it by. Only a notebook's cell has another than its path."""
        return self.path

    @property
    def whole(self) -> Document:
        """The document of all of its file."""
        return self

    @property
    def parts(self) -> Sequence[Document]:
        """The documents in which the editor shows it."""
        return [self]

    def own_lines(self, lines: range) -> range | None:
        """Where it has those lines of the whole, if at all."""
        return lines

    def buffer(self) -> Buffer:
        return Buffer(str(self.text), self.version, self.edited, self.since)


class Documents:
    def __init__(self, convention: Convention, project_of: Callable[[Path], Path]) -> None:
        self.project_of = project_of
        self.convention = convention
        self.changed = threading.Condition()  # Hold it to read a document off the reading thread.
        self.last_change = 0.0
        self._open: dict[Path | None, Document] = {}
        self.notebooks: dict[str, Document] = {}  # By URI. `Notebooks` keeps these two in step.
        self.cells: dict[str, Document] = {}
        self._watches: list[tuple[Path, list[Sequence[Change]]]] = []

    def open(self, uri: str, text: str, version: int) -> Document | None:
        if (path := real_path(uri)) is None:
            return None
        document = Document(uri, path, self.project_of(path), Text(text, self.convention), version)
        with self.changed:
            self._open[spelled_path(uri)] = document
            self._tell(path, [(None, text)])
        return document

    def change(self, uri: str, version: int, changes: Sequence[Change]) -> Document | None:
        """VS Code can send a change after the document has closed; that is ignored."""
        with self.changed:
            if document := self.get(uri):
                for where, new in changes:
                    document.text.change(where, new)
                document.version, document.edited = version, True
                self.last_change = time.monotonic()
                self._tell(document.address, changes)
        return document

    def save(self, uri: str) -> Document | None:
        with self.changed:
            if document := self.get(uri):
                document.edited, document.since = False, 0.0
        return document

    def close(self, uri: str) -> Document | None:
        with self.changed:
            return self._open.pop(spelled_path(uri), None)

    def get(self, uri: str) -> Document | None:
        return self.cells.get(cell_key(uri)) or self._open.get(spelled_path(uri))

    def at(self, address: Path) -> Document | None:
        with self.changed:
            return self.by_path().get(address) or next((d for d in self.cells.values() if d.address == address), None)

    def by_path(self) -> dict[Path, Document]:
        """A file that is open under two names counts under the one with unsaved work, or as a notebook."""
        with self.changed:
            texts = sorted(self._open.values(), key=lambda d: d.edited)
            return {document.path: document for document in (*texts, *self.notebooks.values())}

    def buffers(self) -> dict[Path, Buffer]:
        with self.changed:
            return {path: document.buffer() for path, document in self.by_path().items()}

    @contextmanager
    def watch(self, path: Path) -> Iterator[list[Sequence[Change]]]:
        """A list that grows by the changes of each notification about that file."""
        watch: tuple[Path, list[Sequence[Change]]] = (path, [])
        with self.changed:
            self._watches.append(watch)
        try:
            yield watch[1]
        finally:
            with self.changed:
                self._watches = [other for other in self._watches if other is not watch]

    def _tell(self, path: Path, changes: Sequence[Change]) -> None:
        for watched, seen in self._watches:
            if watched == path:
                seen.append(changes)
        self.changed.notify_all()
