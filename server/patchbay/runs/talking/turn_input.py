"""What a turn starts from: its place in the conversation, and an input that is put together once and never changes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.records import Record, Selection
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.journal import belongs_here, exclusive
from patchbay.runs.jobs import material_for
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.talking.attachments import Attachments
from patchbay.runs.talking.inheritance import Inheritance, about_history, inherit, news_of_turns
from patchbay.runs.talking.turns import backend_that_held, effective_run, stored_request
from patchbay.settings.model import CheckSettings
from patchbay.store.locks import Busy
from patchbay.store.tables import Memory
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.selection import select
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

_LOOK_AGAIN = 0.05  # Seconds.
_WAIT_FOR_A_LANDING = 5


def join_conversation(run: Run, live_run: Callable[[str], Run | None]) -> None:
    """Give the run its earlier turns and the present text, the run that it goes on from, and that one's backend."""
    host, store, request = run.host, run.host.store, run.request
    if run.parent or request.conversation is None:
        return
    ids = store.turns(request.conversation)
    ids = ids[: ids.index(run.record.id)] if run.record.id in ids else ids
    has_waited = _wait_for(run, set(ids), live_run)
    with ExitStack() as stack:
        # So that the turns and the text agree on a landing that is under way, as after Accept and a quick prompt.
        with suppress(Busy):
            stack.enter_context(exclusive(host, request.root, _WAIT_FOR_A_LANDING))
        turns = [record for turn in ids if (record := store.get(turn))]
        run.go_on_from(turns, host.editor.buffers(), store.landings.latest(request.root))
    if not (kept := [turn for turn in turns if not turn.rewound]):
        return
    if request.folder is None:
        with suppress(PatchbayError):
            request = request.started_in(request.root / (stored_request(store, kept[-1]).folder or ""))
    if not request.is_refinement or has_waited:
        request = replace(request, branch=request.branch or branch_of(kept[-1]))
        last = next((turn for turn in reversed(kept) if has_these_files(turn, request.branch)), kept[-1])
        request = replace(request, refines=effective_run(store, last).id)
    if not (request.is_refinement or request.backend) and run.turn_before:
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            before = stored_request(store, run.turn_before)
            backend = backend_that_held(store, run.turn_before, before)
            # The `model` setting is another backend's by now, so this one keeps the model that it had.
            is_left = not before.backend and run.settings.backend.partition(":")[0] not in (backend, "auto")
            had = run.turn_before.model if backend and is_left else None
            request = replace(request, backend=backend, model=request.model or before.model or had)
    run.request, run.record.refines = request, request.refines


def has_these_files(turn: Record, branch: str | None) -> bool:
    """Whether it was made on that branch's files, or else the user's. If not, it stays open on its own."""
    repository = Repository.at(Path(turn.project))
    return turn.onto == branch if repository and branch not in (None, repository.branch()) else belongs_here(turn)


def _wait_for(run: Run, earlier: set[str], live_run: Callable[[str], Run | None]) -> bool:
    """The store knows the order of arrival, also of the turns that other processes have started."""
    store = run.host.store

    def under_way() -> list[Record]:
        """A run of this process may have its result stored, and still be landing it."""
        own = [live.record for live in map(live_run, earlier) if live]
        stored = map(store.get, earlier.intersection(store.turns(run.record.conversation, ["running"])))
        return own or [record for record in stored if record and record.outcome == "running"]

    if not (waited_for := under_way()):
        return False
    run.stage("Waiting for the turn before it")
    for record in (record for record in waited_for if record.question):
        if live := live_run(record.id):
            live.dialogue.make_way()
        else:
            run.host.tell_elsewhere(record, {"halt": "new prompt"})
    while under_way():
        run.cancel.sleep(_LOOK_AGAIN)
    return True


# The input.

_ON_ANOTHER_BRANCH = "The user has switched to another branch. Your earlier change is not in these files."
_READ_AGAIN = "The user may have edited the files since. Read them again, and keep what the user wrote."


@dataclass(frozen=True)
class TurnInput:
    request: Request
    verify: CheckSettings
    selection: Selection | None  # Where it stands in the copy.
    attached: Attachments
    attached_earlier: Attachments  # In those turns, but for what this one attaches again.
    may_go_on: bool  # Whether the user may reply to it.
    material: Mapping[str, str]  # Of a daily job, by subject.
    earlier_turns: Sequence[Record]  # Oldest first, without those that were rewound.
    follows: str | None  # The latest of those that an agent has heard.
    memory: Memory | None  # Of the agent that has heard just those turns.
    inheritance: Inheritance
    news: Mapping[str, str]  # By subject. An agent that has been told one need not hear it again.
    plan: str | None  # As the user approved it.


def input_for(run: Run, copy: Copy) -> TurnInput:
    """It writes the pending hunks into the copy. A wrong attachment, or a job with no material, fails here."""
    store, request, before = run.host.store, run.request, run.turn_before
    turns = [turn for turn in run.earlier_turns if not turn.rewound]
    earlier = next((turn for turn in turns if turn.id == request.refines), None) or store.get(request.refines or "")
    inheritance, told = Inheritance(), dict[str, str]()
    is_taken_along = request.is_refinement and request.branch
    if earlier and not (is_taken_along or has_these_files(earlier, run.record.onto)):
        inheritance = Inheritance(notes=[_ON_ANOTHER_BRANCH, _READ_AGAIN])
    elif earlier:
        changed_files = [turn for turn in turns if turn.hunks and turn.branch == earlier.branch]
        told = dict(news_of_turns(store, changed_files, copy, refined=earlier.id if request.is_refinement else None))
        # After a conflict, a refinement does the task again from the start.
        conflicts_there = bool(is_taken_along and earlier.failure and earlier.failure.code == "conflict")
        starts_again = request.is_refinement and (earlier.status == "conflict" or conflicts_there)
        inheritance = inherit(store, earlier, copy, run.seen_landing, starts_again)
        inheritance = replace(inheritance, notes=[*inheritance.notes, _READ_AGAIN])
    told |= about_history(before)
    if onto := run.record.onto:
        told["branch"] = f"These are the files of branch {onto}. Git here shows its commits as uncommitted changes."
    inheritance = replace(inheritance, seen_landing=run.seen_landing)
    memory = store.memories.get(request.conversation or "") if run.is_heard_up_to(before) else None
    has_other_text = earlier or run.record.onto or store.landings.in_state(request.root, "tried")
    kept, words = Attachments.kept(store, turns, copy), "\n".join([request.prompt, *request.feedback])
    attached = Attachments.of(words, request.attachments, copy, request.folder or "", kept)
    for keeper in filter(None, [run, run.parent]):
        attached.keep(store, keeper.record.id)
    return TurnInput(
        request=request,
        verify=run.settings.verify,
        selection=_found_again(request.selection, copy) if has_other_text else request.selection,
        attached=attached,
        attached_earlier=kept.without(attached.names),
        may_go_on=not (run.parent or request.job),
        material=material_for(run, copy),
        earlier_turns=turns,
        follows=before.id if before else None,
        memory=memory if memory and before and memory.run == before.id else None,
        inheritance=inheritance,
        news=told,
        plan=next((turn.plan for turn in reversed(turns) if turn.plan), None),
    )


def _found_again(selection: Selection | None, copy: Copy) -> Selection | None:
    """The selection where it stands now: at its own place, or else at the only one that has its text."""
    if selection is None or not selection.text:
        return selection
    decoded = text_in(copy, selection.path)
    text, wanted = to_lf(decoded.text) if decoded else "", to_lf(selection.text)
    if text.startswith(wanted, len("".join(split_lines(text)[: selection.start[0]])) + selection.start[1]):
        return selection
    if text.count(wanted) != 1:
        return None
    return select(selection.path, text, text.index(wanted), text.index(wanted) + len(wanted))
