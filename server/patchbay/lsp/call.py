"""One call of a command: which run, project and place it means, and the request that it makes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, UsageError
from patchbay.landing.combine import text_of
from patchbay.landing.editor import Buffer
from patchbay.lsp import arguments
from patchbay.lsp.arguments import Argument, Position, Range, RefineArgument, SpokenArgument, TaskArgument
from patchbay.lsp.buffers.documents import CellDocument, Documents
from patchbay.lsp.buffers.positions import Text
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.pages import PageAddress
from patchbay.lsp.uris import looks_like_a_cell, real_path
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Record, RunKind, Selection
from patchbay.runs.listener import StartedRun
from patchbay.runs.request import Comment, Request, words_for
from patchbay.service.actions import ABOUT_THE_PROJECT, with_action
from patchbay.text.notebooks.cells import is_notebook
from patchbay.text.notebooks.notebook import Notebook
from patchbay.text.selection import in_cells_of, select
from patchbay.workspace.disk import read_file

_FOR_THE_RUNNING = ("answer", "cancel", "steer")
_FOR_WORDS, _PAGES_OF_A_CHANGE = ("show", "refine"), ("diff", "proposed", "log")


class CommandCall:
    """`buffers` are the editor's at the moment of the call."""

    def __init__(self, connection: Connection, buffers: Mapping[Path, Buffer]) -> None:
        self.connection, self.buffers = connection, buffers
        self.service, self.announcer = connection.service, connection.announcer
        self.abandoned = Cancel()  # The editor has cancelled its request.

    def follow(self, run: StartedRun, argument: arguments.Argument) -> Record:
        if argument.wait:
            with self.abandoned.on_stop(lambda: self.service.cancel(run.record)):
                run.done.wait()
        return run.record

    def decide(
        self,
        record: Record,
        argument: arguments.Argument,
        decide: Callable[[Record], Record],
        announce: Callable[[Record], Record] | None = None,
    ) -> Record:
        done = in_background(lambda: (announce or self.announcer.outcome)(decide(record)), finish_before_exit=True)
        return done.result() if argument.wait else record

    def page(self, where: arguments.Argument) -> PageAddress | None:
        return self.connection.page_at(path_of(where.uri)) if where.uri else None

    def find(self, command: str, run: arguments.RunArgument) -> Record:
        """The run that the command means. On a page it is that page's, if the command is about what the page shows."""
        page = None if run.id is not None or command in _FOR_THE_RUNNING else self.page(run)
        named = page.run if page and (page.kind in _PAGES_OF_A_CHANGE or command in _FOR_WORDS) else run.id
        stored = self.connection.store.get(named) if named else None
        roots = [Path(stored.project)] if stored else self.roots(run)
        record = self.service.find(command, named, roots, self._place(run))
        if Path(record.project) not in roots[:1]:  # Its own engine knows that project's other editors.
            record = self.service.find(command, record.id, [Path(record.project)])
        return record

    def revision(self, record: Record, given: arguments.DecisionArgument | arguments.AmendArgument) -> int | None:
        return self.revision_in_sight(record, given) if given.revision is None else given.revision

    def revision_in_sight(self, record: Record, given: arguments.Argument) -> int | None:
        """A plain editor's command cannot say which revision its user saw, but the page that it has open does."""
        pages, here = self.connection.pages, self.page(given)
        if here and here.run == record.id and (revision := pages.revision_on(self._place(given))):
            return revision
        diff = pages.latest_diff(record.id)
        return pages.revision_on(diff) if diff and diff.resolve() in self.buffers else None

    def roots(self, where: arguments.Argument) -> list[Path]:
        return [self.project(where)] if self._place(where) else self.connection.projects() or [self.project(where)]

    def project(self, where: arguments.Argument) -> Path:
        """The project of `uri`. Without one: that of this editor's newest run, else of its first folder."""
        if place := self._place(where):
            return self.connection.project(place)
        engines = self.connection.engines
        newest = next(self.connection.store.newest_of(engines.name, engines.since), None)
        return Path(newest.project) if newest else next(iter(self.connection.projects()), Path.cwd())

    def _place(self, where: arguments.Argument) -> Path | None:
        """A file of ours that is no run's page, such as a preview, says nothing of where the user is."""
        path = path_of(where.uri) if where.uri else None
        return path if path and (self.page(where) or not self.connection.store.holds(path)) else None


# From a command's argument to a request for a run.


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
    if path and task.at_hand and not task.range:
        from patchbay.workspace.exclusions import Exclusions  # It loads git.

        settings = connection.configuration.leniently(root, wait=True)
        path = None if Exclusions(root, settings.exclude, settings.include).excludes(path) else path
    if task.uri is None and (task.range or task.action not in (None, *ABOUT_THE_PROJECT)):
        raise UsageError("`uri` is missing. Give the URI of the file that the `range` or the `action` is about.")
    if not (task.action or task.attach or (task.prompt or "").strip()):
        raise UsageError("Give a `prompt`, or an `action`.")
    request = Request(
        root=root,
        prompt=task.prompt or ("" if task.action else words_for("", task.attach)),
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
        attachments=attachments_of(task.attach, buffers),
        is_attended=not task.wait,
        branch=task.branch,
    )
    return (
        with_action(request, task.action, connection.configuration.leniently(root, wait=True))
        if task.action
        else request
    )


def attachments_of(uris: Sequence[str], buffers: Mapping[Path, Buffer]) -> tuple[str, ...]:
    return tuple(str(_existing("attach", uri, buffers)) for uri in uris)


def _existing(name: str, uri: str, buffers: Mapping[Path, Buffer]) -> Path:
    if (file := path_of(uri, name)) not in buffers and not file.exists():
        raise UsageError(f"`{name}` names {file}, which is neither open nor on disk.")
    return file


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


# A command that is given in a notebook's cell, as one about that place in the notebook.


def in_notebook(documents: Documents, given: object) -> object:
    if isinstance(given, TaskArgument) and given.attach:
        attached = (found.whole.uri if (found := documents.get(uri)) else uri for uri in given.attach)
        given = replace(given, attach=tuple(attached))
    if not (isinstance(given, Argument) and isinstance(cell := documents.get(given.uri or ""), CellDocument)):
        return given
    span, moved = cell.span, replace(given, uri=cell.notebook.uri)
    if isinstance(moved, TaskArgument | RefineArgument | SpokenArgument) and moved.comment is not None:
        moved = replace(moved, comment=span.start + moved.comment)
    if isinstance(moved, TaskArgument):
        end = Position(span.stop - 1, cell.text.range_of(range(len(span), len(span))).end.character)
        where = Range(Position(span.start, 0), end)  # Without a selection, the prompt is about the cell.
        if chosen := moved.range:
            where = Range(*(min(replace(at, line=span.start + at.line), end) for at in (chosen.start, chosen.end)))
        moved = replace(moved, range=where, diagnostics=tuple(_lower(each, span.start) for each in moved.diagnostics))
    return moved


def _lower(diagnostic: Mapping[str, Any], lines: int) -> Mapping[str, Any]:
    match diagnostic:
        case {"range": {"start": {"line": int(line)}}}:
            return {**diagnostic, "range": {"start": {"line": line + lines}}}
    return diagnostic
