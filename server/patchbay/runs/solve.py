"""The work of an ordinary run: input, agent, proposal, verdict, and again while a repair may help."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.backends.auth import PAYERS
from patchbay.errors import PatchbayError, Problem, Remedy, UsageError
from patchbay.records import FileChange, Record
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.judge import Judge
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.jobs import read_result, select_conflict
from patchbay.runs.prompt_comments import remove_comment
from patchbay.runs.request import Request
from patchbay.runs.rescue import keeping_work
from patchbay.runs.run import SET_ASIDE_FILE, Run, TurnResult, Work
from patchbay.runs.talking.attachments import Attachments
from patchbay.runs.talking.dialogue import Answer
from patchbay.runs.talking.inheritance import Inheritance, keep_users_lines
from patchbay.runs.talking.live import Conversation
from patchbay.runs.talking.talk import FollowUp, Talk
from patchbay.runs.talking.turn_input import TurnInput, input_for
from patchbay.store.database import reading, unpack_changes
from patchbay.workspace.copy import Copy

_PLAN = re.compile(r"^<proposed_plan>[ \t]*\r?\n(.*?)^</proposed_plan>[ \t]*\r?$", re.DOTALL | re.MULTILINE)


def solve(run: Run) -> list[FileChange]:
    request, author = run.request, Assignment.of(run, run.request.backend, run.request.model)
    run.record.backend = author.name
    run.credit(author.name, *author.as_author())
    # In a race, the others are the fallback.
    stand_ins = [Assignment.of(run, name) for name in (() if run.parent else run.settings.fallback)]
    authors = [author, *(other for other in stand_ins if other.backend.config != author.backend.config)]
    judge = Judge(run)
    held_back = sorted({*judge.held_back, *(pattern for each in authors for pattern in each.backend.held_back)})
    bounds = replace(run.settings.live_agents, count=0) if run.parent else run.settings.live_agents
    with (
        run.host.conversations.held(
            run.record.conversation, request.root, bounds, run.cancel, author.backend.needs_folder
        ) as conversation,
        run.copy(held_back, conversation.copy) as copy,
    ):
        conversation.work_in(copy)
        if request.job == "resolve" and not request.is_refinement:
            select_conflict(run, copy)
        given = input_for(run, copy)
        run.inheritance = given.inheritance
        turns = _Turns(run, given, conversation, copy, authors)
        changes = turns.work()
        changes = [] if run.record.kind == "ask" else judge.judged(copy, changes, turns.mend)
        read_result(run, copy, changes)
    return changes


class _Turns:
    """The turns of one run: the prompt, a plan's approval, a hand-over and repairs."""

    def __init__(
        self, run: Run, given: TurnInput, conversation: Conversation, copy: Copy, authors: Sequence[Assignment]
    ) -> None:
        """`authors` are the backend that was asked for, then those of `fallback`."""
        self._run, self._given, self._conversation, self._copy = run, given, conversation, copy
        author, *self._stand_ins = authors
        if given.attached.images and not author.backend.takes_images:
            raise PatchbayError(f"{author.name} cannot take images. Leave the image out, or name another backend.")
        self._talk = self._engage(author)
        run.dialogue.note("user", given.request.opening_words)

    def work(self) -> list[FileChange]:
        """The copy's changes once the agent has done as it was asked, and has carried out any approved plan."""
        run, record = self._run, self._run.record
        result = self._turn(None, self._given.inheritance.changes, self._given.request.debug)
        while plan := self._proposed_plan(result):
            # The user asked for a change, so with nobody there the agent's own plan for it is no reason to stop.
            unasked = Answer("approve" if record.kind == "edit" and record.plan is None else "reject")
            answer = run.dialogue.review_plan(plan) or unasked
            if answer.option == "reject" and not answer.text:
                break
            run.dialogue.note("agent", record.output)
            if answer.option == "reject":
                run.dialogue.note("user", answer.text or "")
                words = f"The user does not approve that plan yet. Propose another. The user says:\n{answer.text}"
                result = self._turn(words, result.changes)
            else:
                result = self._turn(self._approve(answer.text or plan), self._copy.changes())
        return [] if record.kind == "ask" else self._tidied(result.changes)

    def mend(self, objection: str, so_far: Sequence[FileChange]) -> list[FileChange]:
        if words := self._run.record.output:  # They explain the change, and the next will only explain its repair.
            self._run.dialogue.note("agent", words)
        return self._tidied(self._turn(objection, so_far, debug=True).changes)

    def _turn(self, words: str | None, so_far: Sequence[FileChange], debug: bool = False) -> TurnResult:
        run = self._run
        while True:
            try:
                follow_up = FollowUp(words, run.record) if words else None
                with keeping_work(run, self._copy), run.dialogue.reading_attachments(self._attached):
                    result = self._talk.turn(self._given, follow_up, so_far, debug, bool(self._stand_ins))
            finally:
                run.host.store.memories.set(run.record.conversation, self._talk.memory)
            run.take(result)
            if result.error is None:
                return result
            if result.error.code not in ("usage_limit", "outage") or not self._hand_over(result.error):
                raise PatchbayError(result.error.message, result.error.code)
            so_far = self._copy.changes()
            words = "\n\n".join(filter(None, [words, _about_unfinished_work(so_far)]))

    def _attached(self, words: str, files: Sequence[str]) -> Attachments:
        """Those of steering."""
        attached = Attachments.of(words, files, self._copy, self._given.request.folder or "", Attachments())
        attached.keep(self._run.host.store, self._run.record.id)
        return attached

    def _engage(self, author: Assignment) -> Talk:
        run = self._run
        if run.settings.mcp_servers and not author.backend.takes_mcp_servers:
            run.warn(f"{author.name} takes no MCP servers, so it works without those of `mcp_servers`.")
        if not author.backend.takes_images and (self._given.attached.images or self._given.attached_earlier.images):
            run.warn(f"{author.name} cannot take images, so it works without them.")
        run.stage(f"{author.name} is working")
        return Talk(run.record.id, self._given, self._conversation, self._copy, author)

    def _hand_over(self, cause: Problem) -> bool:
        """Whether another backend has taken over."""
        run, former = self._run, self._talk.author.name
        while self._stand_ins:
            stand_in = self._stand_ins.pop(0)
            try:
                run.credit(stand_in.name, *stand_in.as_author())
            except PatchbayError as error:
                run.warn(f"The fallback {stand_in.name} could not take over. {error}")
                continue
            run.remember(replace(run.request, backend=stand_in.asked_for, model=None))
            message = f"{stand_in.name} took over from {former}, and {PAYERS[stand_in.auth]} pays from now on."
            run.announce(Problem("handed_over", f"{message} {cause.message}"))
            run.host.publish(run.record)
            self._conversation.drop_agent()
            self._given = replace(self._given, memory=None)
            self._talk = self._engage(stand_in)
            return True
        return False

    def _proposed_plan(self, result: TurnResult) -> str | None:
        """The plan that the turn proposes. Any backend can write one in its answer, and some have a mode for it."""
        record, own = self._run.record, result.outcome.plan
        written = _PLAN.search(record.output) if record.kind == "ask" or own else None
        if written:
            record.output = f"{record.output[: written.start()]}{written[1]}{record.output[written.end() :]}".strip()
        plan = (own or (written[1] if written else "")).strip()
        if plan not in record.output:
            record.output = f"{record.output}\n\n{plan}".strip()
        return plan or None

    def _approve(self, plan: str) -> str:
        """From here on the run is an edit. Returns the words for the agent."""
        run, copy = self._run, self._copy
        if run.record.kind == "ask":  # What a question has written is thrown away.
            copy.apply([change.reversed() for change in copy.changes()])
            copy.apply(self._given.inheritance.changes)
            run.remember(replace(run.request, kind="edit", expected_output=None))
        run.record.kind, run.record.plan = "edit", plan
        self._given = replace(self._given, request=run.request, plan=plan)
        run.dialogue.note("user", "I approve the plan. Carry it out.")
        run.stage(f"{self._talk.author.name} is carrying out the plan")
        return "The planning is over. The user approved the plan as it stands under Context: carry it out now."

    def _tidied(self, changes: list[FileChange]) -> list[FileChange]:
        """The changes without the comments that asked for them, and without undoing what the user wrote."""
        run, given, copy = self._run, self._given, self._copy
        if not given.inheritance.is_changed_by(changes):  # The comment stays for another try.
            return changes
        # A run that was refined by name counts, even if it has since been rewound or is part of a race.
        turns = {turn.id: turn for turn in (*given.earlier_turns, *filter(None, [given.inheritance.earlier]))}
        guarded = [turn for turn in turns.values() if turn.branch == run.record.branch]
        guarded = [] if given.request.overwrites_typing else guarded
        kept = keep_users_lines(run.host.store, guarded, given.inheritance, copy, changes)
        for path in kept:
            again = Remedy("Let It Change My Lines", "patchbay.refine", {"id": run.record.id, "force": True})
            message = f"The backend undid lines that you typed in {path}; yours were kept."
            run.warn(Problem("typing_kept", f"{message} If you asked for that, let it change them.", (again,)))
        for comment in given.request.comments:
            remove_comment(copy, comment, changes)
        return copy.changes() if kept or given.request.comments else changes


def _about_unfinished_work(changes: Sequence[FileChange]) -> str:
    paths = ", ".join(change.path for change in changes)[:2000]
    work = f" The work so far is in the files ({paths}): read them, and finish it." if paths else ""
    return f"Another agent began this turn, and was cut off.{work}"


# Proposing after all what an agent's git did in its copy, such as a rebase. No agent works in such a run.


def proposing_set_aside(earlier: Record) -> tuple[Request, Work]:
    if (seen_landing := earlier.set_aside_at) is None:
        raise UsageError(f"Run {earlier.id} has set nothing aside. Name the run whose warning says so.")

    def work(run: Run) -> list[FileChange]:
        store = run.host.store
        with reading(earlier.id, "change"):
            changes = unpack_changes((store.folder_of(earlier.id) / SET_ASIDE_FILE).read_bytes())
        run.credit(earlier.backend, None, None)
        run.record.branch, run.record.message, run.has_committed = earlier.branch, earlier.message, True
        own = list(load_proposal(store, earlier.id).changes)
        run.inheritance = Inheritance(earlier, own, [earlier.id, *earlier.carries], {}, seen_landing)
        Judge(run).propose_and_check(None, changes)
        return changes

    request = Request(Path(earlier.project), earlier.prompt, review="preview", conversation=earlier.conversation)
    return replace(request, branch=earlier.onto), work
