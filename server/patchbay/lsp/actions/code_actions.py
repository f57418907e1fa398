"""Which code actions a place in a document gets."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.actions.page_actions import page_actions
from patchbay.lsp.actions.review_actions import action, feedback_action, later_actions, remedy_actions, review_actions
from patchbay.lsp.actions.talk_actions import answer_actions, follow_up, show_action, words_to_running
from patchbay.lsp.actions.task_actions import (
    comment_action,
    comment_place,
    conflict_actions,
    fixes,
    project_jobs,
    ready_made,
    whole_comments_in,
)
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.board import BoardEntry, is_up_for_review
from patchbay.runs.deciding.proposals import OPEN
from patchbay.text.comments import PromptComment
from patchbay.text.selection import block_around

_FIRST_LOAD = 0.5  # Seconds, once a project: its earlier proposals are still being read.


def code_actions(connection: Connection, params: types.CodeActionParams) -> list[types.CodeAction]:
    if (document := connection.documents.get(params.text_document.uri)) is None:
        return []
    # An editor that asks unprompted would otherwise show a light bulb on every line.
    by_hand = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
    if page := connection.page_at(document.path):
        here = page_actions(connection, document, page, params.range.start.line)
    else:
        here = _in_source(connection, document, params, by_hand)
    offered = chain(_answers(connection, document.root) if by_hand else (), here)
    only = [_kind(kind) for kind in params.context.only or ()]
    return [a for a in offered if not only or any(f"{_kind(a.kind)}.".startswith(f"{kind}.") for kind in only)]


def _answers(connection: Connection, root: Path) -> Iterator[types.CodeAction]:
    if (unread := connection.pages.unread) and Path(unread.project) == root:
        yield action(f"Read the answer of {unread.backend}", "show", {"id": unread.id})
    for record in connection.board.asking(root):
        if question := record.question:
            yield from answer_actions(record, question, connection.questions.is_shown(record, question))


def _in_source(
    connection: Connection, document: Document, params: types.CodeActionParams, by_hand: bool
) -> Iterator[types.CodeAction]:
    start, end = params.range.start, params.range.end
    cursor = _is_cursor(document, params.range)
    lines = range(start.line, max(start.line + 1, end.line + bool(end.character)))
    block = block_around(document.text.lines, start.line) if cursor and by_hand else lines
    with contextlib.suppress(PatchbayError, TimeoutError):
        connection.loading(document.root).result(_FIRST_LOAD)
    entries = connection.board.in_reach(document.path, document.root)

    comments = whole_comments_in(document, lines) or whole_comments_in(document, block)
    # A comment stays until its proposal lands. Paying for it again must not be the first choice.
    taken = {entry.record.prompt for entry in entries if entry.record.status in ("running", *OPEN)}
    for line, comment in (found for found in comments if found[1].prompt not in taken):
        yield from _for_comment(connection, document, entries, line, comment)
    for entry in entries if by_hand else ():
        placed = entry.open_hunks(document.path, document.whole.text.lines)
        shown = ((hunk, document.own_lines(place)) for hunk, place in placed)
        here = [hunk for hunk, own in shown if own is not None and own.start < lines.stop and lines.start < own.stop]
        yield from review_actions(entry, here[:1], file=placed[0][0].path if placed else None)
    yield from (comment_action(document, line, comment) for line, comment in comments if comment.prompt in taken)
    yield from conflict_actions(document, start.line)
    yield from fixes(document, params.context.diagnostics)
    if by_hand or not cursor:
        where = document.text.range_of(block) if cursor else params.range
        settings = connection.configuration.for_menus(document.root, connection.service.is_busy)
        yield from ready_made(document, where, settings)
    if by_hand:
        yield from remedy_actions(entries, connection.announcer.last_problems)
        yield from later_actions(entries, document.uri)
        if latest := connection.board.latest(document.root):
            yield show_action("Show the conversation", latest.id, "conversation")
        if review := connection.display.findings.review_of(document.root):
            yield action("Dismiss the review's findings", "reject", {"id": review.id})
        yield from project_jobs(document)


def _for_comment(
    connection: Connection, document: Document, entries: Sequence[BoardEntry], line: int, comment: PromptComment
) -> Iterator[types.CodeAction]:
    running = next((entry.record for entry in entries if entry.record.status == "running"), None)
    proposal = None if comment.asks else next((entry for entry in entries if is_up_for_review(entry.record)), None)
    latest = connection.board.latest(document.root)
    if running:
        yield words_to_running(running, comment, {"uri": document.uri, "comment": line})
    yield comment_action(document, line, comment)
    if proposal:
        yield feedback_action(proposal, document.uri, line, comment)
    if latest and latest.status != "running" and not (proposal and proposal.record.conversation == latest.conversation):
        yield follow_up(latest.conversation, comment, comment_place(document, line))


def _is_cursor(document: Document, where: types.Range) -> bool:
    """Helix's cursor selects one character, which may be a line's end."""
    return where.end.line - where.start.line <= 1 and len(document.text.between(where).replace("\r\n", "\n")) <= 1


def _kind(kind: types.CodeActionKind | str | None) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind or ""
