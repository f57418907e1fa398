"""Having the editor open a page."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types

from patchbay.errors import UsageError
from patchbay.lsp.client import Client
from patchbay.lsp.showing import page_texts
from patchbay.lsp.showing.pages import Page, write_page, write_plan, write_proposed, write_to_read
from patchbay.records import Record
from patchbay.runs.deciding.proposals import OPEN
from patchbay.service.service import Service

_MOST_LISTED = 50


class PageOpener:
    def __init__(self, client: Client, service: Service) -> None:
        self._client, self._service = client, service
        self.questions_shown: dict[str, str] = {}  # By run: the open question, once its page has been opened.
        self.last_shown: tuple[str, Page | None] | None = None  # The run, and which of its pages.
        self._conversation_pages: dict[str, Path] = {}  # The latest of each.

    def show(self, record: Record, page: Page | None = None, take_focus: bool = True) -> None:
        if page is None and record.question:
            page = "question"
        elif page is None and not (record.patch or record.error) and self._is_reading(record.conversation):
            page = "conversation"
        path, self.last_shown = self._write(record, page), (record.id, page)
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
        if hunk is None or record.status not in OPEN:
            raise UsageError(f"Run {record.id} proposes no text{f' for {file}' if file else ''} that is left to amend.")
        text = self._service.sides(record.id, hunk.path).after or ""
        self.open(write_proposed(self._service.host.store, record, hunk.path, text), True, hunk.line - 1)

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
        return page is not None and page.resolve() in self._service.host.editor.buffers()

    def _write(self, record: Record, page: Page | None) -> Path:
        service, root = self._service, Path(record.project)
        match page:
            case "question":
                if record.question is None:
                    raise UsageError(f"Run {record.id} has no open question.")
                self.questions_shown[record.id] = record.question.id
                if record.question.kind == "plan":
                    return write_plan(service.host.store, record, record.question)
                text = page_texts.question_page(record, record.question)
            case "conversation":
                turns = [turn for turn in service.turns(record.conversation) if not turn.rewound]
                record, text = turns[-1], page_texts.conversation_page(turns)
            case "conversations":
                text = page_texts.conversations_page(service.conversations([root], _MOST_LISTED))
            case "runs":
                text = page_texts.runs_page(run for run in service.recent([root], _MOST_LISTED) if not run.parent)
            case "status":
                from patchbay.service.doctor import diagnose

                diagnosis = diagnose(root, service.host.settings(root)).to_markdown()
                text = page_texts.status_page(service.status(root), diagnosis)
            case "backends":
                text = page_texts.backends_page(service.backends(root))
            case _:
                return write_page(service.host, record, page)
        return write_to_read(service.host, record, f"{page}.md", text)
