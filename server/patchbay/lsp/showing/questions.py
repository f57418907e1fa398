"""Putting an agent's question to the user of a plain editor. It stays open, whatever becomes of the prompt."""

from __future__ import annotations

from dataclasses import replace

from lsprotocol import types

from patchbay.errors import PatchbayError, UsageError
from patchbay.lsp.client import Client
from patchbay.lsp.showing.attention import Attention
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import plan_path
from patchbay.process.background import in_background
from patchbay.records import Question, Record
from patchbay.service.service import Service
from patchbay.text.lines import to_lf
from patchbay.text.printable import with_controls_shown

_FITS_A_PROMPT = 300  # Characters.


class QuestionAsker:
    def __init__(self, client: Client, service: Service, pages: PageOpener, attention: Attention) -> None:
        self._client, self._service, self._pages, self._attention = client, service, pages, attention
        self._asked: dict[str, str] = {}  # The open question of each run.

    def changed(self, record: Record) -> None:
        if (question := record.question) is None:
            self._asked.pop(record.id, None)
            self._pages.questions_shown.pop(record.id, None)
        elif self._asked.get(record.id) != question.id and not self._client.is_ours:
            self._asked[record.id] = question.id
            as_asked = replace(record)  # The run goes on changing its record.
            in_background(lambda: self._ask(as_asked, question))

    def is_shown(self, record: Record, question: Question) -> bool:
        return self._pages.questions_shown.get(record.id) == question.id

    def answer(self, record: Record, question: str | None, option: str | None, text: str | None) -> Record:
        """To approve a plan is to approve its page, as the user has edited it."""
        if (plan := record.question) and plan.kind == "plan" and option == "approve" and text is None:
            text = self._edited(record, plan)
            option = None if text else option
        answered = self._service.answer(record, option, text, question)
        self._attention.spoke_to_agent()
        return answered

    def _edited(self, record: Record, plan: Question) -> str | None:
        path = plan_path(self._service.host.store, record, plan)
        buffer = self._service.host.editor.buffers().get(path.resolve())
        text = buffer.text if buffer else path.read_text("utf-8", "replace") if path.exists() else plan.text
        if not text.strip():
            raise UsageError("The plan's page is empty. Write the plan there, or reject it.")
        return None if to_lf(text).strip() == to_lf(plan.text).strip() else text

    def _ask(self, record: Record, question: Question) -> None:
        self._attention.await_pause(record)
        if self._asked.get(record.id) != question.id:
            return
        is_waiting = self._attention.is_waiting_for(record)
        if self._client.shows_documents or is_waiting:  # Helix gives the focus to whatever it opens.
            self._pages.show(record, "question", take_focus=False)
        if not (is_waiting and question.options):
            self._point_to(record, question)
            return
        buttons = {on_one_line(option["label"]): option["id"] for option in question.options}

        def answered(title: str | None) -> None:
            if title not in buttons:
                self._point_to(record, question)
                return
            try:
                self.answer(record, question.id, buttons[title], None)
            except PatchbayError as error:
                self._client.say(str(error), types.MessageType.Error)

        self._client.ask(_whole(record, question), list(buttons), answered)

    def _point_to(self, record: Record, question: Question) -> None:
        if self._asked.get(record.id) == question.id:
            self._client.say(f"{record.backend[:16]} {_WANTS[question.kind]}. See code actions.")


_WANTS = {
    "permission": "needs a permission",
    "choice": "has a question",
    "text": "has a question",
    "plan": "has a plan",
}


def on_one_line(text: str) -> str:
    """With nothing left out, for what the user is to allow."""
    return with_controls_shown(text.strip()).replace("\n", " ⏎ ").replace("\t", "\\t")


def _whole(record: Record, question: Question) -> str:
    """Never the start of a text alone: the user might allow what follows unread."""
    if question.kind == "plan" or len(question.text) > _FITS_A_PROMPT:
        return f"{record.backend} {_WANTS[question.kind]}. Read it in the page that has opened."
    return f"{record.backend} asks: {on_one_line(question.text)}"
