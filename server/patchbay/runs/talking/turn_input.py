"""All that a turn works from. It is put together once, when the turn starts, and never changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from patchbay.backends.interface import AttachedImage
from patchbay.records import Record, Selection
from patchbay.runs.jobs.daily import material_for
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.talking import news
from patchbay.runs.talking.attachments import Attachments
from patchbay.runs.talking.inheritance import Inheritance, inherit
from patchbay.runs.talking.joining import is_on_this_branch
from patchbay.settings.model import CheckSettings
from patchbay.store.tables import Memory
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.selection import select
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

_ON_ANOTHER_BRANCH = "The user has switched to another branch. Your earlier change is not in these files."
_READ_AGAIN = "The user may have edited the files since. Read them again, and keep what the user wrote."


@dataclass(frozen=True)
class TurnInput:
    request: Request
    verify: CheckSettings
    selection: Selection | None  # Where it stands in the copy.
    images: Sequence[AttachedImage]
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
    if earlier and not is_on_this_branch(earlier):
        inheritance = Inheritance(notes=[_ON_ANOTHER_BRANCH, _READ_AGAIN])
    elif earlier:
        changed_files = [turn for turn in turns if turn.hunks and turn.branch == earlier.branch]
        told = dict(news.of_turns(store, changed_files, copy, refined=earlier.id if request.is_refinement else None))
        # After a conflict, a refinement does the task again from the start.
        starts_again = earlier.status == "conflict" and request.is_refinement
        inheritance = inherit(store, earlier, copy, run.seen_landing, starts_again)
        inheritance = replace(inheritance, notes=[*inheritance.notes, _READ_AGAIN])
    told |= news.about_history(before)
    inheritance = replace(inheritance, seen_landing=run.seen_landing)
    memory = store.memories.get(request.conversation or "") if run.is_heard_up_to(before) else None
    return TurnInput(
        request=request,
        verify=run.settings.verify,
        selection=_found_again(request.selection, copy) if earlier else request.selection,
        images=Attachments.of(request, copy).images,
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
