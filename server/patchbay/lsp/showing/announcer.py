"""Telling the user how a command ended: one message, and in plain editors the review itself."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.landing.finish import FinishOptions
from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.client import Client, as_message
from patchbay.lsp.showing.pages import Page, write_page, write_preview
from patchbay.process.background import in_background
from patchbay.records import Record
from patchbay.runs.deciding.session import FinishReport
from patchbay.service.report import findings, finish_summary, headline
from patchbay.service.service import Service

_PAUSE = 1.5  # Seconds without typing before a window or a message may distract.
_ANSWERS: dict[str, Callable[[Service, Record], Record]] = {"Accept": Service.accept, "Reject": Service.reject}


class Announcer:
    def __init__(self, client: Client, documents: Documents, service: Service) -> None:
        self._client, self._documents, self._service = client, documents, service

    def run_ended(self, record: Record) -> None:
        if record.error or self._client.is_ours:
            self.outcome(record, record.warnings)
        elif record.status == "proposed":
            in_background(lambda: self._offer(record))
        else:
            self.outcome(record, record.warnings)
            if record.status == "answered":
                in_background(lambda: self._show_answer(record))

    def outcome(self, record: Record, warnings: list[str] | None = None) -> Record:
        if record.error:
            self._client.say(" ".join([record.error, *(warnings or ())]), types.MessageType.Error, record.problems)
        elif not self._client.is_ours:  # Ours has the record, and shows it in its own way.
            self._client.say(
                _summary(record, warnings), types.MessageType.Warning if warnings else types.MessageType.Info
            )
        return record

    def finished(self, done: FinishReport, options: FinishOptions, root: Path) -> FinishReport:
        if not options.preview:
            kind = types.MessageType.Error if done.error else types.MessageType.Info
            self._client.say(" ".join(filter(None, [*finish_summary(done), done.error])), kind, done.problems)
        elif not self._client.is_ours:
            self._open(write_preview(self._service.host.store, root, done), take_focus=True)
        return done

    def show(self, record: Record, page: Page | None = None, take_focus: bool = True) -> None:
        path = write_page(self._service.host, record, page)
        self._open(path, take_focus, at_end=str(path) == record.log)

    def _open(self, path: Path, take_focus: bool, at_end: bool = False) -> None:
        # To eglot any value means yes; to Neovim, so does none.
        focus = None if self._client.is_eglot and not take_focus else take_focus
        params = types.ShowDocumentParams(uri=path.as_uri(), take_focus=focus)
        if at_end and path.exists():  # A log's news, such as an error, is in its last line.
            last = types.Position(line=max(0, path.read_bytes().count(b"\n") - 1), character=0)
            params.selection = types.Range(start=last, end=last)
        # Asked even where it is not advertised: Helix can do it.
        reply = self._client.request(types.WINDOW_SHOW_DOCUMENT, params)

        def replied(_: object) -> None:
            if reply.exception() or not (reply.result() or {}).get("success"):
                self._client.say(f"Open {path} to read it.")

        reply.add_done_callback(replied)

    def _show_answer(self, record: Record) -> None:
        self._await_pause(record)
        if self._client.shows_documents:
            self.show(record, take_focus=False)
        elif self._is_waiting(record):  # Helix gives the focus to whatever it opens.
            self.show(record)
        else:
            self._client.say("Use code actions to show the answer.")

    def _offer(self, record: Record) -> None:
        self._await_pause(record)
        if self._service.find("accept", record.id, ()).status != "proposed":
            return
        if self._client.shows_documents:
            self.show(record, take_focus=False)
        if self._is_waiting(record):
            self._ask(record)
        elif self._client.is_neovim:  # After a message that wraps it swallows a key. The rest is atop the diff.
            self._client.say(f"{record.backend[:16]} proposes a change.")
        else:
            self._point_to(record)

    def _point_to(self, record: Record) -> None:
        self._client.say(f"{_summary(record, record.warnings)} See code actions.")

    def _ask(self, record: Record) -> None:
        params = types.ShowMessageRequestParams(
            type=types.MessageType.Info,
            message=as_message(_summary(record, record.warnings)),
            actions=[types.MessageActionItem(title=title) for title in _ANSWERS],
        )
        reply = self._client.request(types.WINDOW_SHOW_MESSAGE_REQUEST, params)

        def answered() -> None:
            if reply.exception():
                self._point_to(record)
            elif act := _ANSWERS.get((reply.result() or {}).get("title", "")):
                with contextlib.suppress(PatchbayError):
                    self.outcome(act(self._service, record))

        reply.add_done_callback(lambda _: in_background(answered, finish_before_exit=True))

    def _is_waiting(self, record: Record) -> bool:
        """Only a user who has not typed since the run began may have the keyboard taken. Others only paused."""
        return not self._client.is_eglot and self._idle() > time.time() - record.started

    def _await_pause(self, record: Record) -> None:
        while not self._is_waiting(record) and (left := _PAUSE - self._idle()) > 0:
            time.sleep(left)

    def _idle(self) -> float:
        return time.monotonic() - self._documents.last_change


def _summary(record: Record, warnings: list[str] | None) -> str:
    said = record.output.strip()[:300] if record.status == "no_change" else ""
    return " ".join(filter(None, [headline(record), said, *findings(record), *(warnings or ())]))
