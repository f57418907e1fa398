"""The editor's open documents. The reading thread changes them; workers read and watch them."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types

from patchbay.landing.editor import Buffer
from patchbay.lsp.buffers.positions import Change, Convention, Text
from patchbay.lsp.uris import cell_key, real_path, spelled_path
from patchbay.text.notebooks.cells import Cell, text_of_cells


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
        """The document that holds its entire file: itself, or a cell's notebook."""
        return self

    @property
    def parts(self) -> Sequence[Document]:
        """The documents in which the editor shows it."""
        return [self]

    def own_lines(self, lines: range) -> range | None:
        """Where this document shows those lines of its file, if at all."""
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


# Open notebooks. Each cell is a document, and the notebook is one more, whose text is that of all its cells.


@dataclass(eq=False, kw_only=True)
class CellDocument(Document):
    """Its `path` is the notebook's."""

    notebook: NotebookDocument = field(repr=False)
    language: str
    is_markup: bool = False
    execution_order: int | None = None

    @property
    def address(self) -> Path:
        return self.path / str(id(self))

    @property
    def cell(self) -> Cell:
        return Cell.of("raw" if self.language == "raw" else "markdown" if self.is_markup else "code", str(self.text))

    @property
    def whole(self) -> Document:
        return self.notebook

    def own_lines(self, lines: range) -> range | None:
        span = self.span
        if not (lines.start < span.stop and span.start - 1 < lines.stop):  # Its heading counts as its first line.
            return None
        first = max(lines.start - span.start, 0)
        return range(first, max(first + 1, min(lines.stop, span.stop) - span.start))

    @property
    def span(self) -> range:
        """Its lines in the notebook's text."""
        return self.notebook.spans.get(self, range(0))


@dataclass(eq=False)
class NotebookDocument(Document):
    cells: list[CellDocument] = field(default_factory=list)
    spans: dict[CellDocument, range] = field(default_factory=dict)
    has_new_outputs: bool = False

    @property
    def parts(self) -> Sequence[Document]:
        return self.cells

    def buffer(self) -> Buffer:
        return Buffer(str(self.text), self.version, self.edited, self.since, True, self.has_new_outputs)

    def follow_cells(self) -> None:
        cells, spans, heading = [document.cell for document in self.cells], {}, 0
        for document, cell in zip(self.cells, cells, strict=True):
            spans[document] = range(heading + 1, heading := heading + cell.source.count("\n") + 2)
        self.text.change(None, text_of_cells(cells))
        self.spans, self.version = spans, self.version + 1


class Notebooks:
    """Called on the reading thread. A notebook that has no file, such as an untitled one, is not followed."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    def open(self, params: types.DidOpenNotebookDocumentParams) -> Document | None:
        documents, uri = self._documents, params.notebook_document.uri
        if (path := real_path(uri)) is None:
            return None
        notebook = NotebookDocument(uri, path, documents.project_of(path), Text("", documents.convention), 0)
        with documents.changed:
            self.close(uri)
            documents.notebooks[uri] = notebook
            self._add(notebook, params.cell_text_documents)
            notebook.cells = self._described(params.notebook_document.cells)
            notebook.follow_cells()
        return notebook

    def change(self, params: types.DidChangeNotebookDocumentParams) -> Document | None:
        documents, change = self._documents, params.change.cells
        with documents.changed:
            if (notebook := self._get(params.notebook_document.uri)) is None or change is None:
                return None
            before, orders = str(notebook.text), {cell: cell.execution_order for cell in notebook.cells}
            if structure := change.structure:
                self._forget(item.uri for item in structure.did_close or ())
                self._add(notebook, structure.did_open or ())
                array = structure.array
                notebook.cells[array.start : array.start + array.delete_count] = self._described(array.cells or ())
            for cell in self._described(change.data or ()):
                notebook.has_new_outputs |= cell.execution_order not in (None, orders.get(cell))
            for content in change.text_content or ():
                changes = [(getattr(each, "range", None), each.text) for each in content.changes]
                documents.change(content.document.uri, content.document.version, changes)
            notebook.follow_cells()
            if str(notebook.text) != before:
                notebook.edited, documents.last_change = True, time.monotonic()
        return notebook

    def save(self, uri: str) -> Document | None:
        with self._documents.changed:
            if notebook := self._get(uri):
                notebook.edited, notebook.has_new_outputs, notebook.since = False, False, 0.0
        return notebook

    def close(self, uri: str) -> Document | None:
        with self._documents.changed:
            if notebook := self._get(uri):
                self._forget(cell.uri for cell in notebook.cells)
                del self._documents.notebooks[uri]
        return notebook

    def _get(self, uri: str) -> NotebookDocument | None:
        found = self._documents.notebooks.get(uri)
        return found if isinstance(found, NotebookDocument) else None

    def _add(self, notebook: NotebookDocument, items: Iterable[types.TextDocumentItem]) -> None:
        for item in items:
            text = Text(item.text, self._documents.convention)
            self._documents.cells[cell_key(item.uri)] = CellDocument(
                item.uri, notebook.path, notebook.root, text, item.version, notebook=notebook, language=item.language_id
            )

    def _forget(self, uris: Iterable[str]) -> None:
        for uri in uris:
            self._documents.cells.pop(cell_key(uri), None)

    def _described(self, cells: Iterable[types.NotebookCell]) -> list[CellDocument]:
        """The cells' documents, brought up to date with what the editor says of them."""
        found = []
        for cell in cells:
            if isinstance(document := self._documents.get(cell.document), CellDocument):
                document.is_markup = cell.kind == types.NotebookCellKind.Markup
                document.execution_order = cell.execution_summary.execution_order if cell.execution_summary else None
                found.append(document)
        return found
