"""One run's turns with the agent of its conversation: the prompt, a plan's approval, a hand-over, and repairs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

from patchbay.backends.auth import PAYERS
from patchbay.errors import PatchbayError, Problem, Stopped
from patchbay.records import FileChange
from patchbay.runs.assignment import Assignment
from patchbay.runs.run import Run
from patchbay.runs.talking.briefing import Briefing, opening_words
from patchbay.runs.talking.continuation import Continuation
from patchbay.runs.talking.dialogue import Answer
from patchbay.runs.talking.live import Conversation
from patchbay.runs.talking.turns import has_reached_an_agent, stored_request
from patchbay.workspace.copy import Copy

_PLAN = re.compile(r"^<proposed_plan>[ \t]*\r?\n(.*?)^</proposed_plan>[ \t]*\r?$", re.DOTALL | re.MULTILINE)


class Talk:
    """A context manager: however the block ends, the next turn can go on from what the agent remembers."""

    def __init__(
        self, run: Run, conversation: Conversation, copy: Copy, earlier: Continuation, authors: Sequence[Assignment]
    ) -> None:
        """`authors` are the backend that was asked for, then those of `fallback`."""
        self._run, self._conversation, self._copy, self._earlier = run, conversation, copy, earlier
        self._author, *self._stand_ins = authors
        self._briefing = Briefing(run, copy, earlier)
        self._seen: dict[str, str] = {}
        if self._briefing.has_images and not self._author.backend.takes_images:
            raise PatchbayError(f"{self.name} cannot take images. Leave the image out, or name another backend.")

    @property
    def name(self) -> str:
        return self._author.name

    def __enter__(self) -> Self:
        run, session = self._run, None
        heard = [turn for turn in run.earlier_turns if has_reached_an_agent(turn)]
        # An agent that has heard a turn which was then rewound cannot forget it.
        if (before := run.turn_before) and before is heard[-1] and before.backend == self.name:
            with suppress(PatchbayError):
                request = stored_request(run.host.store, before)
                session, self._seen = request.session, request.seen if request.session else {}
        self._engage(session)
        run.dialogue.note("user", opening_words(run.request))
        return self

    def __exit__(self, *_: object) -> None:
        self._run.remember(replace(self._run.request, session=self._author.remembered, seen=self._seen))

    def work(self) -> list[FileChange]:
        """The copy's changes once the agent has done as it was asked, and has carried out any approved plan."""
        run, record = self._run, self._run.record
        changes = self._turn(None, self._earlier.changes, run.request.debug)
        while plan := self._proposed_plan():
            # The user asked for a change, so with nobody there the agent's own plan for it is no reason to stop.
            unasked = Answer("approve" if record.kind == "edit" and record.plan is None else "reject")
            answer = run.dialogue.review_plan(plan) or unasked
            if answer.option == "reject" and not answer.text:
                break
            run.dialogue.note("agent", record.output)
            if answer.option == "reject":
                words = f"The user does not approve that plan yet. Propose another. The user says:\n{answer.text}"
                run.dialogue.note("user", answer.text or "")
            else:
                words, changes = self._approve(answer.text or plan), self._copy.changes()
            changes = self._turn(words, changes)
        return changes

    def mend(self, objection: str, so_far: Sequence[FileChange]) -> list[FileChange]:
        if words := self._run.record.output:  # They explain the change, and the next will only explain its repair.
            self._run.dialogue.note("agent", words)
        return self._turn(objection, so_far, debug=True, is_repair=True)

    def _turn(
        self, words: str | None, so_far: Sequence[FileChange], debug: bool = False, is_repair: bool = False
    ) -> list[FileChange]:
        while True:
            author = self._author
            brief = self._briefing.brief(author, self._seen if author.next_turn.resume else {}, words)
            author.next_turn = replace(
                author.next_turn,
                retold=brief.retold,
                lasting=brief.lasting,
                task=brief.task,
                background=brief.background,
                images=brief.images,
                slash_command=brief.slash_command,
                has_fallback=bool(self._stand_ins),
            )
            try:
                changes = author.work(brief.prompt, so_far, debug, is_repair)
            except Stopped:
                raise
            except PatchbayError as error:
                if error.problem.code not in ("usage_limit", "outage") or not self._hand_over(error):
                    raise
                so_far = self._copy.changes()
                words = "\n\n".join(filter(None, [words, _about_unfinished_work(so_far)]))
            else:
                self._seen = brief.seen
                return changes

    def _engage(self, session: str | None) -> None:
        run, author, before = self._run, self._author, self._run.turn_before
        if run.settings.mcp_servers and not author.backend.takes_mcp_servers:
            run.warn(f"{self.name} takes no MCP servers, so it works without those of `mcp_servers`.")
        follows = before.id if before else None
        agent = self._conversation.agent_for(author.backend, author.workplace(self._copy), follows)
        self._conversation.last_run = run.record.id
        turn = replace(author.first_turn(self._copy), selection=self._earlier.selection, resume=session)
        author.begin(self._copy, agent, turn)
        run.stage(f"{self.name} is working")

    def _hand_over(self, cause: PatchbayError) -> bool:
        """Whether another backend has taken over."""
        run, former = self._run, self.name
        while self._stand_ins:
            stand_in = self._stand_ins.pop(0)
            try:
                stand_in.take_charge()
            except PatchbayError as error:
                run.warn(f"The fallback {stand_in.name} could not take over. {error}")
                continue
            self._author, self._seen = stand_in, {}
            run.request = replace(run.request, backend=stand_in.asked_for, model=None)
            message = f"{stand_in.name} took over from {former}, and {PAYERS[stand_in.auth]} pays from now on."
            run.announce(Problem("handed_over", f"{message} {cause}"))
            if self._briefing.has_images and not stand_in.backend.takes_images:
                self._briefing.drop_images()
                run.warn(f"{stand_in.name} cannot take images, so it works without them.")
            run.host.publish(run.record)
            self._conversation.drop_agent()
            self._engage(None)
            return True
        return False

    def _proposed_plan(self) -> str | None:
        """Any backend can write one in its answer. Some have a way of their own."""
        record, own = self._run.record, self._author.proposed_plan
        written = _PLAN.search(record.output) if record.kind == "ask" or own else None
        if written:
            record.output = f"{record.output[: written.start()]}{written[1]}{record.output[written.end() :]}".strip()
        plan = (own or (written[1] if written else "")).strip()
        if plan not in record.output:
            record.output = f"{record.output}\n\n{plan}".strip()
        return plan or None

    def _approve(self, plan: str) -> str:
        """From here on the run is an edit. Returns the words for the agent."""
        run, author = self._run, self._author
        if run.record.kind == "ask":  # What a question has written is thrown away.
            self._copy.apply([change.reversed() for change in self._copy.changes()])
            self._copy.apply(self._earlier.changes)
            run.request = replace(run.request, kind="edit", expected_output=None)
        run.record.kind, run.record.plan = "edit", plan
        author.next_turn = replace(author.next_turn, read_only=False)
        run.dialogue.note("user", "I approve the plan. Carry it out.")
        run.stage(f"{self.name} is carrying out the plan")
        return "The planning is over. The user approved the plan as it stands under Context: carry it out now."


def _about_unfinished_work(changes: Sequence[FileChange]) -> str:
    paths = ", ".join(change.path for change in changes)[:2000]
    work = f" The work so far is in the files ({paths}): read them, and finish it." if paths else ""
    return f"Another agent began this turn, and was cut off.{work}"
