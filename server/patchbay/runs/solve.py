"""The work of an ordinary run: one backend tries, is judged, and tries again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from patchbay.errors import Cancelled, PatchbayError
from patchbay.landing.intent import restored
from patchbay.records import FileChange
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.formatting import formatted
from patchbay.runs.checking.verdict import Judge
from patchbay.runs.comments import without_comment
from patchbay.runs.jobs.daily import read_result
from patchbay.runs.jobs.resolve import select_conflict
from patchbay.runs.run import Run
from patchbay.runs.talking.continuation import Continuation
from patchbay.runs.talking.talk import Talk
from patchbay.text.lines import split_lines
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


class Mender(Protocol):
    @property
    def name(self) -> str: ...

    def mend(self, objection: str, so_far: Sequence[FileChange]) -> list[FileChange]:
        """The copy's changes after a turn that was told what is wrong with them."""


def solve(run: Run) -> list[FileChange]:
    request, author = run.request, Assignment.of(run, run.request.backend, run.request.model)
    run.record.backend = author.name
    author.take_charge()
    # In a race, the others are the fallback.
    stand_ins = [Assignment.of(run, name) for name in (() if run.whole else run.settings.fallback)]
    authors = [author, *(other for other in stand_ins if other.backend.config != author.backend.config)]
    judge = Judge(run)
    held_back = sorted({*judge.held_back, *(pattern for each in authors for pattern in each.backend.held_back)})
    bounds = replace(run.settings.live_agents, count=0) if run.whole else run.settings.live_agents
    with (
        run.host.conversations.held(
            run.record.conversation, request.root, bounds, run.cancel, author.backend.needs_folder
        ) as conversation,
        run.copy(held_back, conversation.copy) as copy,
    ):
        conversation.work_in(copy)
        if request.job == "resolve" and not request.is_refinement:
            select_conflict(run, copy)
        earlier = Continuation(run, copy)
        run.inherited_work = earlier.changes
        with Talk(run, conversation, copy, earlier, authors) as talk:
            changes = talk.work()
            changes = [] if run.record.kind == "ask" else _tidied(run, copy, earlier, changes)
            # If it changed nothing, the proposal that it went on from stands.
            changes = [] if changes == earlier.changes and earlier.is_open else changes
            changes = repair(run, talk, judge, copy, changes, earlier)
        earlier.conclude(changes)
        read_result(run, copy, changes)
    return changes


def repair(
    run: Run, author: Mender, judge: Judge, copy: Copy, changes: list[FileChange], earlier: Continuation
) -> list[FileChange]:
    """Judge the change and have it mended, up to `verify.attempts`. If mending breaks off, the last attempt stands."""
    attempts = run.settings.verify.attempts
    for attempt in range(1, attempts + 1):
        if mended := [new for new, old in zip(restored(changes), changes, strict=True) if new != old]:
            copy.apply(mended)  # The check is to see what would land.
            changes = copy.changes()
        changes = formatted(run, copy, changes)
        objection = judge.objection(copy, changes, attempt) if changes else None
        if objection is None or attempt == attempts:
            break
        run.stage(f"{author.name} is repairing it (attempt {attempt + 1} of {attempts})")
        try:
            mended = author.mend(objection, changes)
        except Cancelled:
            raise
        except PatchbayError as error:
            run.warn(f"The repair broke off, so this is the attempt before it. {error}")
            break
        changes = _tidied(run, copy, earlier, mended)
    judge.conclude(copy, changes)
    return changes


def _tidied(run: Run, copy: Copy, earlier: Continuation, changes: Sequence[FileChange]) -> list[FileChange]:
    """The changes without the comments that asked for them, and without undoing what the user typed."""
    if changes == earlier.changes and (earlier.is_open or not changes):  # The comment stays for another try.
        return list(changes)
    touched = earlier.keep_typing()
    for comment in run.request.comments:
        state = copy.read(path := comment.path)
        start = next((change.before for change in changes if change.path == path), state)
        if state and (decoded := text_in(copy, path, state)):
            original = start and text_in(copy, path, start)
            lines, first_lines = split_lines(decoded.text), split_lines(original.text) if original else []
            text = "".join(without_comment(copy.root, comment, lines, first_lines))
            copy.write(path, replace(state, data=decoded.encoding.encode(text, path)))
            touched = True
    return copy.changes() if touched else list(changes)
