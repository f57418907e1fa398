"""Putting an agent's question to the user of a plain editor. It is never a prompt, which would take the keyboard."""

from __future__ import annotations

from dataclasses import replace

from patchbay.errors import UsageError
from patchbay.lsp.client import Client
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import plan_path
from patchbay.process.background import in_background
from patchbay.records import Question, Record
from patchbay.service.service import Service
from patchbay.text.lines import to_lf
from patchbay.text.printable import with_controls_shown


class QuestionAsker:
    def __init__(self, client: Client, service: Service, pages: PageOpener) -> None:
        self._client, self._service, self._pages = client, service, pages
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
        return self._service.answer(record, option, text, question)

    def _edited(self, record: Record, plan: Question) -> str | None:
        path = plan_path(self._service.host.store, record, plan)
        buffer = self._service.host.editor.buffers().get(path.resolve())
        text = buffer.text if buffer else path.read_text("utf-8", "replace") if path.exists() else plan.text
        if not text.strip():
            raise UsageError("The plan's page is empty. Write the plan there, or reject it.")
        return None if to_lf(text).strip() == to_lf(plan.text).strip() else text

    def _ask(self, record: Record, question: Question) -> None:
        self._pages.await_pause()
        if self._asked.get(record.id) == question.id:
            self._pages.offer(record, "question")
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
