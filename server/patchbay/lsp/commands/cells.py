"""A command that is given in a notebook's cell, as one about that place in the notebook."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from patchbay.lsp.arguments import Argument, Position, Range, RefineArgument, SpokenArgument, TaskArgument
from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.buffers.notebooks import CellDocument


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
