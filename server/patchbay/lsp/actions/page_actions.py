"""Which code actions a place in one of our own pages gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from lsprotocol import types

from patchbay.lsp.actions.review_actions import action, later_actions, remedy_actions, review_actions, review_elsewhere
from patchbay.lsp.actions.talk_actions import follow_up, show_action, words_to_running
from patchbay.lsp.actions.task_actions import comments_in
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.page_texts import backend_at, next_turn_in, run_at
from patchbay.lsp.showing.pages import PageAddress, hunk_in_diff, proposed_line
from patchbay.records import Record
from patchbay.runs.request import LineComment
from patchbay.service.report import count, opening_words
from patchbay.text.comments import PromptComment
from patchbay.text.printable import brief


def page_actions(
    connection: Connection, document: Document, page: PageAddress, line: int
) -> Iterator[types.CodeAction]:
    entry = connection.board.get(page.run)
    if (record := entry.record if entry else connection.service.host.store.get(page.run)) is None:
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
    elif page.kind == "runs" and (run := run_at(lines, line)):
        yield action("Show this run", "show", {"id": run})
    elif page.kind == "conversation":
        yield from _for_turn(connection, record, run_at(lines, line))
        yield show_action("Hand over to another backend…", record.id, "backends")
        yield show_action("List the conversations", record.id, "conversations")
        yield show_action("List the runs", record.id, "runs")
        yield show_action("Show the status and the backends", record.id, "status")
    elif page.kind not in ("backends", "conversations", "runs", "proposed"):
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
    turn = connection.service.host.store.get(run) if run else None
    if turn is None or turn.conversation != last.conversation:
        return
    name = f'"{brief(opening_words(turn), 32)}"'
    if turn.patch:
        yield show_action(f"Show the diff of {name}", turn.id, "diff")
    if turn.id != last.id:
        yield action(f"Rewind: take back all after {name}", "rewind", {"id": turn.id})
