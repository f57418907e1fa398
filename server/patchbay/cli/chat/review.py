"""Going through a proposal hunk by hunk."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from patchbay.cli.chat.state import Chat
from patchbay.cli.chat.transcript import DrawnHunks, print_note
from patchbay.cli.runs import amend_in_editor, print_problem
from patchbay.errors import PatchbayError
from patchbay.records import BROKEN_OFF, Hunk, Record
from patchbay.runs.request import LineComment
from patchbay.service.report import count, doubt_about

if TYPE_CHECKING:
    from patchbay.cli.chat.keyboard import Keyboard

_STATES = {"applied": "accepted", "rejected": "rejected"}
_CHOICES = {
    "y": "accept",
    "n": "reject",
    "c": "comment",
    "e": "edit",
    "l": "later",
    "a": "accept the rest",
    "q": "quit",
}


class HunkReview:
    """Each decision is carried out at once. Comments are sent together at the end, as the next turn."""

    def __init__(self, chat: Chat, keyboard: Keyboard) -> None:
        self._chat, self._service, self._keyboard = chat, chat.service, keyboard
        self._record = chat.proposal_to("review")
        self._passed_over: set[int] = set()
        self._comments: dict[int, str] = {}  # By hunk, as an amendment may move its lines.

    def go_through(self) -> None:
        if self._record.status in BROKEN_OFF:
            print_note("This turn broke off, so its change may be incomplete.")
        if self._chat.runs and self._chat.is_unseen(self._record):
            self._chat.show_change(self._record)
        shown: Hunk | None = None
        while hunks := self._left():
            drawn = DrawnHunks(self._service, self._record)
            if hunks[0] != shown:  # Printing it again could push an error off the screen.
                drawn.print_hunk(shown := hunks[0])
            if (key := self._keyboard.choose(f"{len(hunks)} left", _CHOICES, cancel="q")) == "q":
                break
            try:
                self._decide(key, hunks[0], drawn)
            except PatchbayError as error:
                print_problem(error.problem)
        self._sum_up()

    def _left(self) -> list[Hunk]:
        ids = self._record.hunk_ids("pending", "conflict") - self._passed_over
        return [hunk for hunk in self._record.hunks if hunk.id in ids and not self._record.superseded]

    def _decide(self, key: str, hunk: Hunk, drawn: DrawnHunks) -> None:
        service, record = self._service, self._record
        if key in "ya":
            ids = [hunk.id] if key == "y" else [each.id for each in self._left()]
            is_broken = record.status in BROKEN_OFF  # The user has been told so, and has seen the hunk.
            self._take(service.accept(record, ids, force=is_broken, revision=record.revision), "Accepted.")
        elif key == "n":
            self._take(service.reject(record, [hunk.id], record.revision), "Rejected.")
        elif key == "e" and not drawn.has_text(hunk):
            print_note("This hunk has no text to edit.")
        elif key == "e" and (amended := amend_in_editor(service, record, hunk.path, drawn.line_of(hunk))):
            self._take(amended, "Amended.")
        elif key == "c" and (comment := self._keyboard.read_comment()):
            self._comments[hunk.id] = comment
            self._passed_over.add(hunk.id)
            print_note(f"Comment: {comment}")
        elif key == "l":
            self._passed_over.add(hunk.id)
            print_note("Left for later.")

    def _take(self, record: Record, done: str) -> None:
        before, self._record = self._record, record
        if record.failure and record.failure.code == "revision_replaced":
            self._passed_over.clear()
        self._chat.decided(before, record)
        print_note(done)

    def _sum_up(self) -> None:
        record, chat = self._record, self._chat
        hunks = Counter(_STATES.get(hunk.state, "undecided") for hunk in record.hunks)
        tally = [f"{number} {state}" for state, number in sorted(hunks.items())]
        print_note(f"\n{', '.join(tally)}.")
        if self._comments:
            print_note(f"Sending {count(len(self._comments), 'comment')}.")
            chat.follow(
                self._service.refine(
                    record, None, backend=chat.backend, line_comments=self._line_comments(), is_attended=True
                )
            )
        elif doubt := doubt_about(record):
            print_note(doubt)

    def _line_comments(self) -> tuple[LineComment, ...]:
        drawn, hunks = DrawnHunks(self._service, self._record), {hunk.id: hunk for hunk in self._record.hunks}
        return tuple(
            LineComment(hunks[number].path, drawn.line_of(hunks[number]), text)
            for number, text in self._comments.items()
            if number in hunks
        )
