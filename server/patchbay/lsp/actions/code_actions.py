"""Which code actions a place in a document gets."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.actions.review_actions import feedback_action, later_actions, review_actions, review_elsewhere
from patchbay.lsp.actions.task_actions import comment_action, comments_in, fixes, ready_made
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.pages import hunk_in_diff, run_of_diff
from patchbay.runs.deciding.proposals import OPEN
from patchbay.text.blocks import block_around

_FIRST_LOAD = 0.5  # Seconds, once a project: its earlier proposals are still being read.


def code_actions(connection: Connection, params: types.CodeActionParams) -> list[types.CodeAction]:
    if (document := connection.documents.get(params.text_document.uri)) is None:
        return []
    run = run_of_diff(document.path)
    offered = _in_diff(connection, document, run, params.range) if run else _in_source(connection, document, params)
    only = [_kind(kind) for kind in params.context.only or ()]
    return [a for a in offered if not only or any(f"{_kind(a.kind)}.".startswith(f"{kind}.") for kind in only)]


def _in_diff(connection: Connection, document: Document, run: str, where: types.Range) -> Iterator[types.CodeAction]:
    if connection.board.get(run) is None and (record := connection.service.host.store.get(run)):
        # A server that the editor started for the diff alone would write behind the backs of its buffers.
        if Path(record.project) not in connection.projects():
            yield review_elsewhere(record)
            return
        connection.board.update(record)
    if entry := connection.board.get(run):
        hunk = hunk_in_diff(entry.record, document.text.lines, where.start.line)
        yield from review_actions(entry, [hunk] if hunk else [], in_diff=True)
        yield from later_actions([entry], document.uri)


def _in_source(
    connection: Connection, document: Document, params: types.CodeActionParams
) -> Iterator[types.CodeAction]:
    start, end = params.range.start, params.range.end
    by_hand = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
    cursor = _is_cursor(document, params.range)
    lines = range(start.line, max(start.line + 1, end.line + bool(end.character)))
    block = block_around(document.text.lines, start.line) if cursor and by_hand else lines
    with contextlib.suppress(PatchbayError, TimeoutError):
        connection.loading(document.root).result(_FIRST_LOAD)
    entries = connection.board.concerning(document.path)

    proposal = next((entry for entry in entries if entry.record.status in OPEN), None)
    comments = comments_in(document, lines) or comments_in(document, block)
    # A comment stays until its proposal lands. Paying for it again must not be the first choice.
    taken = {entry.record.prompt for entry in entries if entry.record.status in ("running", *OPEN)}
    for line, comment in (found for found in comments if found[1].prompt not in taken):
        yield comment_action(document, line, comment)
        if proposal and not comment.asks:
            yield feedback_action(proposal, document.uri, line, comment)
    # An editor that asks unprompted would otherwise show a light bulb on every line.
    for entry in entries if by_hand else ():
        placed = entry.open_hunks(document.path, document.text.lines)
        here = [hunk for hunk, place in placed if place.start < lines.stop and lines.start < place.stop]
        yield from review_actions(entry, here[:1])
    yield from (comment_action(document, line, comment) for line, comment in comments if comment.prompt in taken)
    yield from fixes(document, params.context.diagnostics)
    if by_hand or not cursor:
        where = document.text.range_of(block) if cursor else params.range
        settings = connection.configuration.for_menus(document.root, connection.service.is_busy)
        yield from ready_made(document, where, settings)
    if by_hand:
        yield from later_actions(entries, document.uri)


def _is_cursor(document: Document, where: types.Range) -> bool:
    """Helix's cursor selects one character, which may be a line's end."""
    return where.end.line - where.start.line <= 1 and len(document.text.between(where).replace("\r\n", "\n")) <= 1


def _kind(kind: types.CodeActionKind | str | None) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind or ""
