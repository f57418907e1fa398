"""Having the editor open a page."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from patchbay.errors import UsageError
from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.client import Client, Configuration
from patchbay.lsp.showing.board import is_up_for_review
from patchbay.lsp.showing.pages import (
    Page,
    Shelf,
    backends_page,
    conversation_page,
    conversations_page,
    inbox_page,
    question_page,
    rewrite_diff,
    runs_page,
    status_page,
    write_message,
    write_page,
    write_plan,
    write_proposed,
    write_to_read,
)
from patchbay.records import Record
from patchbay.store.store import Store
from patchbay.text.printable import brief

if TYPE_CHECKING:
    from patchbay.service.service import Service

_MOST_LISTED = 50
_PAUSE = 1.5  # Seconds without typing before a window or a message may distract.
_FITS_A_LINE = 56  # Characters, besides our name and Neovim's ruler.


class PageOpener:
    def __init__(
        self, client: Client, service: Service, store: Store, documents: Documents, configuration: Configuration
    ) -> None:
        self._client, self._service, self._documents, self._configuration = client, service, documents, configuration
        self.shelf = Shelf(store, documents.buffers, service.drawn)
        self.questions_shown: dict[str, str] = {}  # By run: the open question, once its page has been opened.
        self.unread: Record | None = None  # The latest answer, if it could not be opened unasked.
        self._revisions: dict[Path, int] = {}  # Of each page that shows a proposal.
        self._diffs: dict[str, Path] = {}  # The latest of each run.
        self._conversation_pages: dict[str, Path] = {}  # The latest of each.

    def revision_on(self, page: Path | None) -> int | None:
        return self._revisions.get(page.resolve()) if page else None

    def latest_diff(self, run: str) -> Path | None:
        return self._diffs.get(run)

    def await_pause(self) -> None:
        while (left := _PAUSE - (time.monotonic() - self._documents.last_change)) > 0:
            time.sleep(left)

    def offer(self, record: Record, page: Page | None = None) -> None:
        """Show a page unasked, but only where that leaves the keyboard alone. Helix focuses whatever it opens."""
        if self._client.shows_documents:
            self.show(record, page, take_focus=False)

    def tell(self, run: str, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        """A message that the user has not asked for. Where a long one would take a key, it is a page."""
        if self._client.stops_at_long_messages and (start := brief(text, _FITS_A_LINE)) != text:
            self.open(write_message(self.shelf.store, run, text), take_focus=False)
            text = start
        self._client.say(text, kind)

    def renew_diff(self, record: Record) -> bool:
        """Put the present verdict on the diff that is open. Returns whether the editor can follow that."""
        page = self._diffs.get(record.id)
        if not (page and self._client.rereads_pages and self.revision_on(page) == record.revision):
            return False
        rewrite_diff(self.shelf, record, page)
        self._client.notify("patchbay/reread", {"uri": page.as_uri()})
        return True

    def show(self, record: Record, page: Page | None = None, take_focus: bool = True) -> None:
        if page is None and record.question:
            page = "question"
        elif page is None and not (record.patch or record.error) and self._is_reading(record.conversation):
            page = "conversation"
        path = self._write(record, page)
        if self.unread and self.unread.id == record.id:
            self.unread = None
        if path.suffix == ".diff":
            self._diffs[record.id], self._revisions[path.resolve()] = path, record.revision
        if page == "conversation":
            self._conversation_pages[record.conversation] = path
        # The news of a log, such as an error, is in its last line, and so is that of a conversation.
        has_news_at_end = str(path) == record.log or page == "conversation"
        last_line = path.read_bytes().count(b"\n") - 1 if has_news_at_end and path.exists() else None
        self.open(path, take_focus, last_line)

    def show_proposed(self, record: Record, file: str | None) -> None:
        """One file as it is proposed, by default the first that is undecided. Saving that page amends it."""
        hunks = [hunk for hunk in record.hunks if hunk.state in ("pending", "conflict") and file in (None, hunk.path)]
        hunk = next((hunk for hunk in hunks if hunk.kind != "delete"), None)
        if hunk is None or not is_up_for_review(record):
            raise UsageError(f"Run {record.id} proposes no text{f' for {file}' if file else ''} that is left to amend.")
        text = self._service.sides(record, hunk.path).after or ""
        page = write_proposed(self.shelf.store, record, hunk.path, text)
        self._revisions[page.resolve()] = record.revision
        self.open(page, True, hunk.line - 1)

    def open(self, path: Path, take_focus: bool, line: int | None = None) -> None:
        # Helix takes the focus either way, and for "no" it would halve the window once more with each page.
        take_focus = take_focus or not self._client.shows_documents
        # To eglot any value means yes; to Neovim, so does none.
        focus = None if self._client.is_eglot and not take_focus else take_focus
        params = types.ShowDocumentParams(uri=path.as_uri(), take_focus=focus)
        if line is not None:
            start = types.Position(line=max(0, line), character=0)
            params.selection = types.Range(start=start, end=start)
        # Asked even where it is not advertised: Helix can do it.
        reply = self._client.request(types.WINDOW_SHOW_DOCUMENT, params)

        def replied(_: object) -> None:
            if reply.exception() or not (reply.result() or {}).get("success"):
                self._client.say(f"Open {path} to read it.")

        reply.add_done_callback(replied)

    def _is_reading(self, conversation: str) -> bool:
        """While its page is open, an answer is shown there, where the user can go on."""
        page = self._conversation_pages.get(conversation)
        return page is not None and page.resolve() in self._documents.buffers()

    def _write(self, record: Record, page: Page | None) -> Path:
        service, root = self._service, Path(record.project)
        match page:
            case "question":
                if record.question is None:
                    raise UsageError(f"Run {record.id} has no open question.")
                self.questions_shown[record.id] = record.question.id
                if record.question.kind == "plan":
                    return write_plan(self.shelf.store, record, record.question)
                text = question_page(record, record.question)
            case "conversation":
                turns = service.turns(root, record.conversation)
                record, text = turns[-1], conversation_page(turns)
            case "conversations":
                text = conversations_page(service.conversations([root], _MOST_LISTED))
            case "inbox":
                text = inbox_page(service.inbox(root))
            case "runs":
                text = runs_page(run for run in service.recent([root], _MOST_LISTED) if not run.parent)
            case "status":
                from patchbay.service.doctor import diagnose

                diagnosis = diagnose(root, self._configuration.resolve(root)).to_markdown()
                text = status_page(service.status(root), diagnosis)
            case "backends":
                text = backends_page(service.backends(root))
            case _:
                return write_page(self.shelf, record, page)
        return write_to_read(self.shelf, record, f"{page}.md", text)
