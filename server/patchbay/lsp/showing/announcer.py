"""Telling the user how a command ended and what an agent asks: one message, and in plain editors a page."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lsprotocol import types

from patchbay.errors import Problem, UsageError
from patchbay.landing.finishing.report import FinishOptions, FinishReport
from patchbay.lsp.client import Client
from patchbay.lsp.showing.board import is_up_for_review
from patchbay.lsp.showing.page_opener import PageOpener
from patchbay.lsp.showing.pages import plan_path, write_preview
from patchbay.process.background import in_background
from patchbay.records import CheckVerdict, Question, Record, files_of
from patchbay.service.report import findings, finish_summary, headline, opening_words, summary_of_several
from patchbay.text.lines import to_lf
from patchbay.text.printable import brief, with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_WORDS_IN_A_MESSAGE = 200  # Characters.


class Announcer:
    def __init__(self, client: Client, service: Service, pages: PageOpener) -> None:
        self._client, self._service, self._pages = client, service, pages
        self.last_problems: Sequence[Problem] = ()  # Of the last command. They may belong to no record.
        self._offered: dict[str, int] = {}  # By run: the revision.
        self._verdicts: dict[str, CheckVerdict | None] = {}
        self._offering = threading.Lock()

    def changed(self, record: Record) -> None:
        """The diff does not wait for the check, and a verdict that was told is taken back once it is stale."""
        if self._client.is_ours or not is_up_for_review(record):
            return
        before, self._verdicts[record.id] = self._verdicts.get(record.id), record.verification
        if record.status == "running" and record.review == "preview" and self._is_new(record):
            in_background(lambda: self._offer(record))
        elif (verdict := record.verification) and before and verdict.in_words() != before.in_words():
            in_background(lambda: self._renew(record))
            if verdict.stale and before.passed and not before.stale and not record.amended_from:
                self._client.say("The verdict is stale. Code actions check again.")

    def run_ended(self, record: Record) -> None:
        if self._client.is_ours:
            self.outcome(record, record.warnings)
        elif record.error:
            self._pages.tell(record.id, " ".join([record.error, *record.warnings]), types.MessageType.Error)
        elif record.status == "proposed":
            in_background(lambda: self._offer(record))
        else:
            words = "" if record.status == "answered" else brief(record.output, _WORDS_IN_A_MESSAGE)
            kind = types.MessageType.Warning if record.warnings else types.MessageType.Info
            self._pages.tell(record.id, f"{_summary(record, record.warnings)} {words}".strip(), kind)
            is_a_reply = record.refines or len(record.output) > _WORDS_IN_A_MESSAGE
            if record.status == "answered" or (record.status == "no_change" and record.output and is_a_reply):
                in_background(lambda: self._show_answer(record))

    def outcome(self, record: Record, warnings: list[str] | None = None) -> Record:
        self.last_problems = record.problems[:1] if record.error else ()
        if record.error:
            self._client.say(" ".join([record.error, *(warnings or ())]), types.MessageType.Error, record.problems)
        elif not self._client.is_ours:  # Ours has the record, and shows it in its own way.
            self._client.say(_summary(record, warnings))
        if record.onto and record.branch_commit and not record.error:
            self._client.say(" ".join(one.message for one in record.cautions if one.code == "not_pushed"))
        if not self._client.is_ours and any(problem.code == "revision_replaced" for problem in record.problems):
            self._pages.show(replace(record, failure=None), "diff")
        return record

    def amended(self, record: Record, file: str) -> Record:
        return self._done(record, f"The proposal now has your {file}.")

    def checking(self) -> None:
        if not self._client.is_ours:
            self._client.say("Checking…")

    def checked(self, record: Record) -> Record:
        """A failed check's output is at the head of the diff."""
        has_failed = not record.error and record.verification and record.verification.state == "failed"
        if has_failed and not self._client.is_ours:
            self._pages.offer(record, "diff")
        return self._done(record, "")

    def together(self, records: list[Record], accepts: bool) -> list[Record]:
        self.last_problems = [record.problems[0] for record in records if record.error]
        said = [summary_of_several(records, accepts), *(one.message.partition("\n")[0] for one in self.last_problems)]
        kind = types.MessageType.Error if self.last_problems else types.MessageType.Info
        self._client.say(" ".join(said), kind, self.last_problems)
        return records

    def tried(self, record: Record, edited: Collection[Path]) -> Record:
        """Our own clients save the files that were not `edited` before."""
        if record.error:
            return self.outcome(record)
        codes = ["install_needed"] + ["unsaved"] * bool(not self._client.is_ours or files_of(record) & set(edited))
        to_do = (one.message for one in record.cautions if one.code in codes)
        self._client.say(" ".join(["It is in your files." if record.tried else "It is lifted.", *to_do]))
        return record

    def chosen(self, record: Record) -> Record:
        if not (record.error or self._client.is_ours):
            self._pages.show(record, "diff", take_focus=False)
        return self.outcome(record)

    def rewound(self, record: Record) -> Record:
        return self._done(record, f'The conversation is back at "{brief(opening_words(record), 32)}".')

    def steered(self, record: Record) -> None:
        if not record.question:  # Otherwise the words were its answer.
            self._client.say(f"{record.backend[:16]} will get that before its next step.")

    def finished(self, done: FinishReport, options: FinishOptions, root: Path) -> None:
        self.last_problems = done.problems
        if not options.preview:
            kind = types.MessageType.Error if done.error else types.MessageType.Info
            has_remedies = not self._client.is_ours and any(problem.remedies for problem in done.problems)
            said = [*finish_summary(done), done.error, "See code actions." if has_remedies else None]
            self._client.say(" ".join(filter(None, said)), kind, done.problems)
        elif not self._client.is_ours:
            self._pages.open(write_preview(self._pages.shelf.store, root, done), take_focus=True)

    def _done(self, record: Record, sentence: str) -> Record:
        """Announce a command whose success the run's status does not show."""
        if record.error:
            self.outcome(record)
        elif not self._client.is_ours:
            self._client.say(" ".join([sentence, *findings(record)]).strip())
        return record

    def _show_answer(self, record: Record) -> None:
        self._pages.await_pause()
        self._pages.offer(record)
        if not self._client.shows_documents:
            self._pages.unread = record
            self._client.say(f"{headline(record)} Use code actions to show the answer.")

    def _is_new(self, record: Record) -> bool:
        """Whether the agent has made a revision that was not yet offered."""
        revision = record.amended_from or record.revision
        before, self._offered[record.id] = self._offered.get(record.id), revision
        return before != revision

    def _renew(self, run: Record) -> None:
        with self._offering:
            self._pages.renew_diff(self._service.find("show", run.id, [Path(run.project)]))

    def _offer(self, run: Record) -> None:
        self._pages.await_pause()
        with self._offering:
            if not is_up_for_review(record := self._service.find("show", run.id, [Path(run.project)])):
                return
            has_passed = record.verification and record.verification.passed
            is_shown = self._pages.revision_on(self._pages.latest_diff(run.id)) == record.revision
            if not (self._pages.renew_diff(record) or (is_shown and has_passed)):
                self._pages.offer(record, "diff")
            if not self._client.stops_at_long_messages:
                self._client.say(f"{_summary(record, record.warnings)} See code actions.")
            elif not is_shown:  # The rest is atop the diff.
                self._client.say(f"{record.backend[:16]} proposes a change.")
            elif record.verification:
                self._client.say(brief(record.verification.in_words(), 56))


def _summary(record: Record, warnings: list[str] | None) -> str:
    return " ".join([headline(record), *findings(record), *(warnings or ())])


# An agent's question in a plain editor is never a prompt, which would take the keyboard.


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
        path = plan_path(self._pages.shelf.store, record, plan)
        buffer = self._pages.shelf.buffers().get(path.resolve())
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
    """The text on one line with nothing left out, because the user is asked to allow it."""
    return with_controls_shown(text.strip()).replace("\n", " ⏎ ").replace("\t", "\\t")
