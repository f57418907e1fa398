"""The chat's side of a conversation: what a typed line does, and what there is to show of the turns under way."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from dataclasses import replace
from pathlib import Path

from patchbay.cli.chat.transcript import (
    DrawnHunks,
    StreamedWords,
    print_earlier_turn,
    print_ending,
    print_note,
    print_prompt,
    print_tool_line,
)
from patchbay.cli.following import answer_with, print_question
from patchbay.cli.output import errors, print_warning
from patchbay.cli.progress import Spinner, service_with
from patchbay.cli.runs import unless_refused
from patchbay.errors import PatchbayError, UsageError
from patchbay.process.secrets import Redactor
from patchbay.records import OutputKind, Question, Record, RunKind
from patchbay.runs.listener import StartedRun
from patchbay.runs.request import Request, folder_in
from patchbay.service.report import count, money, opening_words, todo_list
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved, resolve_settings

_DIFF_LINES_UNASKED = 150
_EARLIER_TURNS_SHOWN = 10


class _News(Spinner):
    """Keeps what runs say on their own threads for the one thread that writes to the terminal."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs: defaultdict[str, deque[tuple[OutputKind, str]]] = defaultdict(deque)
        self.stages: dict[str, str] = {}
        self.notices: deque[str] = deque()  # They may come long after their turn, as of a commit that fails.

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if kind == "check":
            super().output(run, kind, text)
        else:
            self.outputs[run].append((kind, text))

    def notice(self, run: str, text: str) -> None:
        if text not in self.noticed:
            self.noticed.add(text)
            self.notices.append(text)

    def stage(self, run: str, text: str) -> None:
        super().stage(run, text)
        self.stages[run] = text


class Chat:
    def __init__(self, root: Path, backend: str | None, model: str | None, is_attended: bool) -> None:
        self.root, self.backend, self.model, self.is_attended = root, backend, model, is_attended
        self.news = _News()
        self.service = service_with(self.news, stays_open=is_attended)
        self.conversation: str | None = None
        self.turns: list[Record] = []  # Without those that were rewound.
        self.runs: deque[StartedRun] = deque()  # Their end has not been shown yet. The first is being followed.
        self.words = StreamedWords()
        self.question: Question | None = None  # The open one, once the user has seen it.
        self.has_failed = False
        self.stopping: set[str] = set()  # The runs that the user has cancelled.
        self._warned: set[str] = set()
        self._shown: dict[str, int] = {}  # The revision of each run.

    @property
    def folder(self) -> str:
        return folder_in(self.root, Path.cwd())

    @property
    def proposal(self) -> Record | None:
        """The newest turn that has undecided hunks."""
        return next((turn for turn in reversed(self.turns) if turn.undecided_ids()), None)

    @property
    def agents_commands(self) -> list[str]:
        return self.turns[-1].slash_commands if self.turns else []

    @property
    def is_only_checking(self) -> bool:
        """Whether the turn under way has shown its change, which can then be decided."""
        return len(self.runs) == 1 and self.runs[0].record.id in self._shown and not self.question

    def show_change(self, record: Record, most_lines: int | None = _DIFF_LINES_UNASKED) -> None:
        if record.id in self._shown and self.is_unseen(record):
            errors.print("\nThere is a new version of the change:", style="bold yellow")
        self._shown[record.id] = record.revision
        ids = record.hunk_ids("pending", "conflict", "applied") if most_lines else [hunk.id for hunk in record.hunks]
        DrawnHunks(self.service, record).print_all(ids, most_lines)

    def is_unseen(self, record: Record) -> bool:
        """The user's own amendments are no news."""
        return self._shown.get(record.id, 0) < (record.amended_from or record.revision)

    def revision_shown(self, record: Record) -> int:
        return self._shown.get(record.id, record.revision)

    def decided(self, before: Record, after: Record) -> Record:
        """Raises the refusal. If a repair has replaced what the user saw, the new version is shown first."""
        if after.failure and after.failure.code == "revision_replaced":
            self.show_change(after)
            raise PatchbayError(after.failure.message)
        if after.branch_commit not in (None, before.branch_commit) and not self.is_attended:  # Else it is watched.
            self.has_failed |= self.service.check_commit(self.root, after.id)
        return unless_refused(before, after)

    def proposal_to(self, verb: str) -> Record:
        self.refresh()
        if self.proposal is None:
            raise UsageError(f"There is no proposal to {verb}. Say what you want changed.")
        return self.proposal

    def refresh(self) -> None:
        self.turns = self.service.turns(self.root, self.conversation) if self.conversation else []

    def resume(self, name: str) -> None:
        found = self.service.conversation_named(name, [self.root])
        self.conversation, self.root = found["id"], Path(found["project"])
        self.refresh()
        if (hidden := len(self.turns) - _EARLIER_TURNS_SHOWN) > 0:
            print_note(f"… `patchbay log --conversation {self.conversation}` lists {hidden} more before these.")
        for turn in self.turns[-_EARLIER_TURNS_SHOWN:]:
            if turn.status == "running" and (run := self.service.follow(turn)):
                print_prompt(opening_words(turn))
                self.follow(run)
            else:
                print_earlier_turn(turn)
        facts = [self.backend or found["backend"], count(len(self.turns), "turn"), f"cost {money(found['cost'])}"]
        print_note(f"\nConversation {self.conversation} · {' · '.join(facts)}")

    def say(self, text: str) -> None:
        """An answer if the agent has asked, steering if it is at work, and otherwise the next turn."""
        if not self.runs or self.runs[-1].record.id in self.stopping:
            self.start(text)
        elif self.question:
            answer_with(self.service, self.runs[0].record, self.question, text)
            self.question = None
        else:
            self.follow(self.service.steer(self.runs[-1].record, text, is_attended=self.is_attended))

    def start(self, prompt: str, kind: RunKind = "edit") -> None:
        request = Request(
            self.root,
            prompt,
            kind,
            backend=self.backend,
            model=self.model,
            conversation=self.conversation,
            is_attended=self.is_attended,
        )
        self.follow(self.service.start(replace(request, folder=self.folder)))

    def follow(self, run: StartedRun | None) -> None:
        if run and run not in self.runs:
            self.runs.append(run)
            self.conversation = run.record.conversation

    def stop(self) -> None:
        for run in self.runs:
            self.stopping.add(run.record.id)
            self.service.cancel(run.record)

    def settings(self) -> Resolved:
        try:
            return resolve_settings(self.root)
        except PatchbayError:  # The turn reports it.
            return Resolved(Settings(), False, [])

    @property
    def has_news(self) -> bool:
        if self.news.notices or not self.runs:
            return bool(self.news.notices)
        run = self.runs[0]
        has_words = self.news.outputs[run.record.id] or run.record.question != self.question
        return bool(run.done.is_set() or has_words or self._new_revision(run))

    def print_news(self) -> None:
        while self.news.notices:
            self.words.end_line()
            print_warning(self.news.notices.popleft())
        if not self.runs:
            return
        run = self.runs[0]
        # These first: all that was said before a question, a change or the end is then sure to be in the news.
        is_done, question, proposed = run.done.is_set(), run.record.question, self._new_revision(run)
        outputs = self.news.outputs[run.record.id]
        for kind, text in [outputs.popleft() for _ in range(len(outputs))]:
            if kind == "text":
                self.words.add(text)
            else:
                self.words.end_line()
                print_tool_line(text)
        if is_done:
            self._conclude(run)
        elif proposed:
            self._print_last_words(run)
            self.show_change(proposed)
            self.refresh()
        elif question != self.question:
            self.words.end_line()
            if self.question:
                print_note("That question no longer needs an answer.")
            if question and question.kind == "plan" and (unsaid := self.words.unsaid(question.text)):
                self.words.add(f"\n{unsaid}\n")
            if question:
                print_question(question, with_text=question.kind != "plan")
                errors.bell()
            self.question = question

    def _new_revision(self, run: StartedRun) -> Record | None:
        """The record, if it has a revision that the user has not seen and could decide during the check."""
        record = self.news.saved.get(run.record.id)
        return record if self.is_attended and record and record.undecided_ids() and self.is_unseen(record) else None

    def _print_last_words(self, run: StartedRun) -> None:
        self.words.end_line()
        redact = Redactor(os.environ, *self.settings().settings.tables_of_secrets())
        unsaid = self.words.unsaid(redact(run.record.output)).strip()
        if unsaid and run.record.outcome in ("running", "completed"):
            self.words.add(f"{unsaid}\n")

    def _conclude(self, run: StartedRun) -> None:
        record = run.record
        self._print_last_words(run)
        self.runs.popleft()
        self.follow(run.follow_up)
        self.words, self.question = StreamedWords(), None
        self.news.saved.pop(record.id, None)
        del self.news.outputs[record.id]
        self.has_failed |= bool(record.error)
        if any(caution.code == "handed_over" for caution in record.cautions):
            self.backend = self.model = None  # The conversation stays with the one that took over.

        if record.todo:
            print_note(todo_list(record))
        if record.hunks and self.is_unseen(record):
            self.show_change(record)
        print_ending(record, self._new_warnings(run))
        if record.branch_commit and not self.is_attended:
            self.has_failed |= self.service.check_commit(self.root, record.id)
        self.refresh()

    def _new_warnings(self, run: StartedRun) -> list[str]:
        """Warnings about the settings come with every turn, and the prompt itself says when accepting needs force."""
        known = self._warned.intersection(self.settings().warnings) | self.news.noticed
        known |= {each.message for each in run.record.cautions if each.code == "needs_force" and self.is_attended}
        self._warned.update(run.record.warnings)
        return [warning for warning in run.record.warnings if warning not in known]
