"""Telling the user how a command ended: one message, and in plain editors the review itself."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.landing.finish import FinishOptions
from patchbay.lsp.client import Client
from patchbay.lsp.showing.attention import Attention
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import write_preview
from patchbay.process.background import in_background
from patchbay.records import Record
from patchbay.runs.deciding.session import FinishReport
from patchbay.service.report import findings, finish_summary, headline, opening_words
from patchbay.service.service import Service
from patchbay.text.printable import brief

_ANSWERS: dict[str, Callable[[Service, Record], Record]] = {"Accept": Service.accept, "Reject": Service.reject}
_WORDS_IN_A_MESSAGE = 200  # Characters.


class Announcer:
    def __init__(self, client: Client, service: Service, pages: PageOpener, attention: Attention) -> None:
        self._client, self._service, self._pages, self._attention = client, service, pages, attention

    def run_ended(self, record: Record) -> None:
        if record.error or self._client.is_ours:
            self.outcome(record, record.warnings)
        elif record.status == "proposed":
            in_background(lambda: self._offer(record))
        else:
            words = "" if record.status == "answered" else brief(record.output, _WORDS_IN_A_MESSAGE)
            self.outcome(record, record.warnings, words)
            is_a_reply = record.refines or len(record.output) > _WORDS_IN_A_MESSAGE
            if record.status == "answered" or (record.status == "no_change" and record.output and is_a_reply):
                in_background(lambda: self._show_answer(record))

    def outcome(self, record: Record, warnings: list[str] | None = None, words: str = "") -> Record:
        if record.error:
            self._client.say(" ".join([record.error, *(warnings or ())]), types.MessageType.Error, record.problems)
        elif not self._client.is_ours:  # Ours has the record, and shows it in its own way.
            kind = types.MessageType.Warning if warnings else types.MessageType.Info
            self._client.say(f"{_summary(record, warnings)} {words}".strip(), kind)
        return record

    def amended(self, record: Record, file: str) -> Record:
        return self._done(record, f"The proposal now has your {file}.")

    def checking(self) -> None:
        if not self._client.is_ours:
            self._client.say("Checking…")

    def checked(self, record: Record) -> Record:
        """A failed check's output is at the head of the diff."""
        has_failed = not record.error and record.verification and not record.verification.passed
        if has_failed and self._client.shows_documents and not self._client.is_ours:
            self._pages.show(record, "diff", take_focus=False)
        return self._done(record, "")

    def rewound(self, record: Record) -> Record:
        return self._done(record, f'The conversation is back at "{brief(opening_words(record), 32)}".')

    def steered(self, record: Record) -> None:
        if not record.question:  # Otherwise the words were its answer.
            self._client.say(f"{record.backend[:16]} will get that before its next step.")

    def finished(self, done: FinishReport, options: FinishOptions, root: Path) -> FinishReport:
        if not options.preview:
            kind = types.MessageType.Error if done.error else types.MessageType.Info
            self._client.say(" ".join(filter(None, [*finish_summary(done), done.error])), kind, done.problems)
        elif not self._client.is_ours:
            self._pages.open(write_preview(self._service.host.store, root, done), take_focus=True)
        return done

    def _done(self, record: Record, sentence: str) -> Record:
        """For a command whose success the run's status does not show."""
        if record.error:
            self.outcome(record)
        elif not self._client.is_ours:
            self._client.say(" ".join([sentence, *findings(record)]).strip())
        return record

    def _show_answer(self, record: Record) -> None:
        self._attention.await_pause(record)
        if self._client.shows_documents:
            self._pages.show(record, take_focus=False)
        elif self._attention.is_waiting_for(record):  # Helix gives the focus to whatever it opens.
            self._pages.show(record)
        else:
            self._client.say("Use code actions to show the answer.")

    def _offer(self, record: Record) -> None:
        self._attention.await_pause(record)
        if self._service.find("accept", record.id, ()).status != "proposed":
            return
        is_waiting = self._attention.is_waiting_for(record)
        # Helix opens a diff only when asked, except in place of a question that has been answered.
        if self._client.shows_documents or (is_waiting and self._pages.last_shown == (record.id, "question")):
            self._pages.show(record, take_focus=False)
        if is_waiting:
            self._ask(record)
        elif self._client.is_neovim:  # After a message that wraps it swallows a key. The rest is atop the diff.
            self._client.say(f"{record.backend[:16]} proposes a change.")
        else:
            self._point_to(record)

    def _point_to(self, record: Record) -> None:
        self._client.say(f"{_summary(record, record.warnings)} See code actions.")

    def _ask(self, record: Record) -> None:
        def answered(title: str | None) -> None:
            if title is None:
                self._point_to(record)
            elif act := _ANSWERS.get(title):
                with contextlib.suppress(PatchbayError):
                    self.outcome(act(self._service, record))

        self._client.ask(_summary(record, record.warnings), list(_ANSWERS), answered)


def _summary(record: Record, warnings: list[str] | None) -> str:
    return " ".join([headline(record), *findings(record), *(warnings or ())])
