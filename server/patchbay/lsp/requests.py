"""From a command's argument to a request for the run path."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, UsageError
from patchbay.landing.combine import text_of
from patchbay.landing.editor import Buffer
from patchbay.lsp import arguments
from patchbay.lsp.buffers.positions import Text
from patchbay.lsp.connection import Connection
from patchbay.lsp.uris import looks_like_a_cell, real_path
from patchbay.records import RunKind, Selection
from patchbay.runs.request import Comment, Request
from patchbay.service.actions import ABOUT_THE_PROJECT, with_action
from patchbay.settings.model import Settings
from patchbay.text.notebooks.cells import is_notebook
from patchbay.text.notebooks.notebook import Notebook
from patchbay.text.selection import in_cells_of, select
from patchbay.workspace.disk import read_file


def path_of(uri: str | None, name: str = "uri") -> Path:
    if uri is None:
        raise UsageError("`uri` is missing. Give the URI of the file to work on.")
    if looks_like_a_cell(uri):  # One that the editor has reported was turned into its notebook's URI.
        raise UsageError(
            f"`{name}` names a notebook's cell, {uri!r}, and the editor has not synchronised that notebook with "
            "Patchbay. Only .ipynb files on disk are. Give the notebook's own file: URI instead."
        )
    if (path := real_path(uri)) is None:
        raise UsageError(f"`{name}` must be a file: URI, not {uri!r}. Save the document first.")
    return path


def build_request(
    connection: Connection, task: arguments.TaskArgument, kind: RunKind, root: Path, buffers: Mapping[Path, Buffer]
) -> Request:
    file = _existing("uri", task.uri, buffers) if task.uri else root
    path = None if file.is_dir() else file.relative_to(root).as_posix()
    if task.uri is None and (task.range or task.action not in (None, *ABOUT_THE_PROJECT)):
        raise UsageError("`uri` is missing. Give the URI of the file that the `range` or the `action` is about.")
    if not (task.action or (task.prompt or "").strip()):
        raise UsageError("Give a `prompt`, or an `action`.")
    request = Request(
        root=root,
        prompt=task.prompt or "",
        kind=kind,
        path=path,
        selection=_selection(connection, task.range, root, path, buffers) if task.range and path else None,
        diagnostics=tuple(map(_describe, task.diagnostics)),
        comments=(Comment(path, task.comment, task.prompt),)
        if path and task.prompt and task.comment is not None
        else (),
        backend=task.backend,
        model=task.model,
        review=task.review,
        expected_output=task.expected_output,
        debug=task.debug,
        attachments=tuple(str(_existing("attach", uri, buffers)) for uri in task.attach),
        is_attended=not task.wait,
    )
    return with_action(request, task.action, _settings(connection, root)) if task.action else request


def _existing(name: str, uri: str, buffers: Mapping[Path, Buffer]) -> Path:
    if (file := path_of(uri, name)) not in buffers and not file.exists():
        raise UsageError(f"`{name}` names {file}, which is neither open nor on disk.")
    return file


def _settings(connection: Connection, root: Path) -> Settings:
    try:
        return connection.service.host.settings(root).settings
    except PatchbayError:  # The run reports it.
        return Settings()


def _selection(
    connection: Connection, where: arguments.Range, root: Path, path: str, buffers: Mapping[Path, Buffer]
) -> Selection | None:
    if where.end < where.start:
        raise UsageError("`range` ends before it starts.")
    try:
        source = buffers.get(root / path) or text_of(read_file(root, path))
    except PatchbayError:  # The run reports it.
        return None
    if source is None:
        return None
    text = Text(source.text, connection.documents.convention)
    selection = select(path, source.text, text.offset(where.start.to_lsp()), text.offset(where.end.to_lsp()))
    as_json = Notebook.read(source.text.encode(errors="replace")) if is_notebook(path) else None
    return in_cells_of(as_json, selection) if as_json else selection


def _describe(diagnostic: Mapping[str, Any]) -> str:
    try:
        line, message = int(diagnostic["range"]["start"]["line"]) + 1, diagnostic["message"]
    except (KeyError, TypeError, ValueError):
        raise UsageError("Each of `diagnostics` needs a `range` and a `message`, as in LSP.") from None
    origin = " ".join(str(diagnostic[key]) for key in ("source", "code") if diagnostic.get(key))
    return f"line {line}: {message}" + (f" ({origin})" if origin else "")
