"""Which code actions a place gets, in a source file or in one of our own pages."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.actions import (
    action,
    answer_actions,
    comment_action,
    comment_place,
    comments_in,
    conflict_actions,
    feedback_action,
    fixes,
    follow_up,
    later_actions,
    project_jobs,
    ready_made,
    remedy_actions,
    review_actions,
    review_elsewhere,
    show_action,
    whole_comments_in,
    words_to_running,
)
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.board import BoardEntry, is_up_for_review
from patchbay.lsp.showing.pages import PageAddress, backend_at, hunk_in_diff, next_turn_in, proposed_line, run_at
from patchbay.records import OPEN, Record
from patchbay.runs.request import LineComment
from patchbay.service.report import count, opening_words
from patchbay.text.comments import PromptComment
from patchbay.text.printable import brief
from patchbay.text.selection import block_around

_FIRST_LOAD = 0.5  # Seconds, once a project: its earlier proposals are still being read.


def code_actions(connection: Connection, params: types.CodeActionParams) -> list[types.CodeAction]:
    if (document := connection.documents.get(params.text_document.uri)) is None:
        return []
    # An editor that asks unprompted would otherwise show a light bulb on every line.
    by_hand = params.context.trigger_kind != types.CodeActionTriggerKind.Automatic
    if page := connection.page_at(document.path):
        here = _page_actions(connection, document, page, params.range.start.line)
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
        settings = connection.configuration.leniently(document.root, wait=False)
        yield from ready_made(document, where, settings)
    if by_hand:
        yield from remedy_actions(entries, connection.announcer.last_problems)
        yield from later_actions(entries, document.uri)
        if latest := connection.board.latest(document.root):
            yield show_action("Show the conversation", latest.id, "conversation")
            yield show_action("Show the inbox", latest.id, "inbox")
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


# In our own pages.


def _page_actions(
    connection: Connection, document: Document, page: PageAddress, line: int
) -> Iterator[types.CodeAction]:
    entry = connection.board.get(page.run)
    if (record := entry.record if entry else connection.store.get(page.run)) is None:
        return
    if entry is None:
        # A server that the editor started for the page alone would write behind the backs of its buffers.
        if Path(record.project) not in connection.projects():
            yield review_elsewhere(record)
            return
        connection.board.update(record)
        entry = connection.board.get(page.run)
    lines = document.text.lines
    yield from _for_typed_prompts(connection, document, page, record, line)
    if entry and page.kind in ("diff", "proposed"):
        hunk = hunk_in_diff(record, lines, line) if page.kind == "diff" else None
        revision = connection.pages.revision_on(document.path)
        yield from review_actions(entry, [hunk] if hunk else [], page.kind, hunk.path if hunk else None, revision)
        yield from remedy_actions([entry], connection.announcer.last_problems)
        yield from later_actions([entry], document.uri)
    else:
        yield from (found for turn in connection.board.turns(record.conversation) for found in review_actions(turn, []))
    yield from _for_kind_of_page(connection, page, record, lines, line)


def _for_kind_of_page(
    connection: Connection, page: PageAddress, record: Record, lines: Sequence[str], line: int
) -> Iterator[types.CodeAction]:
    if page.kind == "backends" and line < len(lines) and (backend := backend_at(lines[line])):
        yield action(f"Hand over to {backend}", "refine", {"id": record.id, "backend": backend})
    elif page.kind == "conversations" and (run := run_at(lines, line)):
        yield show_action("Read this conversation", run, "conversation")
    elif page.kind in ("runs", "inbox") and (run := run_at(lines, line)):
        yield action("Show this run", "show", {"id": run})
    elif page.kind == "conversation":
        yield from _for_turn(connection, record, run_at(lines, line))
        yield show_action("Hand over to another backend…", record.id, "backends")
        yield show_action("List the conversations", record.id, "conversations")
        yield show_action("List the runs", record.id, "runs")
        yield show_action("Show the status and the backends", record.id, "status")
    elif page.kind not in ("backends", "conversations", "runs", "inbox", "proposed"):
        yield show_action("Show the conversation", record.id, "conversation")


def _for_typed_prompts(
    connection: Connection, document: Document, page: PageAddress, record: Record, line: int
) -> Iterator[types.CodeAction]:
    lines = document.text.lines
    turns = (turn.record for turn in connection.board.turns(record.conversation))
    project = {"uri": Path(record.project).as_uri()}
    here = [comment for _, comment in comments_in(document, [line])]
    if not here and page.kind == "conversation" and (written := next_turn_in(lines)):
        here = [PromptComment(written, asks, "") for asks in (False, True)]
    if running := next((turn for turn in turns if turn.status == "running" and not turn.hunks), None):
        yield from (words_to_running(running, comment, {}) for comment in here[:1])
        return
    # A diff also shows the comments that its proposal removes.
    typed = [found for found in comments_in(document, range(len(lines))) if found[1].prompt not in record.patch]
    places = ((proposed_line(record, page, lines, number), comment) for number, comment in typed if not comment.asks)
    if comments := [asdict(LineComment(*place, comment.prompt)) for place, comment in places if place]:
        title = f"Refine the proposal with your {count(len(comments), 'line comment')}"
        yield action(title, "refine", {"id": record.id, "comments": comments})
    yield from (
        follow_up(record.conversation, said, project)
        for said in here
        if said.prompt not in record.patch or page.kind != "diff"
    )


def _for_turn(connection: Connection, last: Record, run: str | None) -> Iterator[types.CodeAction]:
    turn = connection.store.get(run) if run else None
    if turn is None or turn.conversation != last.conversation:
        return
    name = f'"{brief(opening_words(turn), 32)}"'
    if turn.patch:
        yield show_action(f"Show the diff of {name}", turn.id, "diff")
    if turn.id != last.id:
        yield action(f"Rewind: take back all after {name}", "rewind", {"id": turn.id})
