"""Taking back the later runs of a conversation: their code and their words."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.combine import Conflict, compose, merge_change, reversed_despite_formatting
from patchbay.landing.present import Present
from patchbay.records import FileState, Record
from patchbay.runs.deciding import trying
from patchbay.runs.deciding.proposals import load_proposal, show_revision
from patchbay.runs.deciding.review import change_run, landings_to_undo, undo
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.runs.talking.turns import effective_run, turns_of


def rewind(host: Host, run: str) -> Record:
    """The proposal that stood after that run is open again. What is in the way ends up in the reply's `error`."""
    record = find_run(host, run)
    turns = turns_of(host.store, record.conversation)
    if record.rewound:
        return record.refusing(f"Run {record.id} has itself been rewound. Name a run that its conversation still has.")
    if running := next((turn for turn in turns if turn.status == "running"), None):
        return record.refusing(f"Run {running.id} is still running. Wait for it, or cancel it, then rewind.")
    later = [turn for turn in turns[: [turn.id for turn in turns].index(record.id) : -1] if not turn.rewound]
    if not later:
        return record.refusing(f"Run {record.id} is the last of its conversation. To take it back, undo or reject it.")
    try:
        _check_all_can_be_undone(host, later)
    except PatchbayError as error:
        return record.refusing(error.problem)
    for turn in later:
        if turn.hunk_ids("applied") and (undone := undo(host, turn.id)).hunk_ids("applied"):
            return record.refusing(Problem("failed", f"The rewind stopped at run {turn.id}. {undone.error}"))
        if not (marked := change_run(host, turn.id, lambda run: _mark_rewound(host, run))).rewound:
            return record.refusing(Problem("failed", f"The rewind stopped at run {turn.id}. {marked.error}"))
    effective = effective_run(host.store, record, despite_superseding=True)
    if (effective.superseded or effective.handed_on) and effective.parent is None:
        change_run(host, effective.id, lambda run: _reopen(host, run))
    return find_run(host, run)


def _check_all_can_be_undone(host: Host, newest_first: Sequence[Record]) -> None:
    """Try the undos in memory first, so that a conflict does not leave the conversation half rewound."""
    present, undone = Present(Path(newest_first[0].project), host.editor), dict[str, FileState | None]()
    for record in (record for record in newest_first if record.hunk_ids("applied")):
        try:
            for change in compose(map(host.store.landings.changes, landings_to_undo(host, record))):
                now = undone[change.path] if change.path in undone else present.file(change.path).state
                undoing = reversed_despite_formatting(change, now)
                undone |= {change.path: None, undoing.path: merge_change(undoing, now)}
        except Conflict as conflict:
            advice = "Take your change back first, or rewind less far."
            raise PatchbayError(f"Cannot rewind run {record.id}. {conflict} {advice}", "conflict") from None


def _mark_rewound(host: Host, record: Record) -> None:
    if record.tried:
        trying.lift(host, record)
    host.store.landings.drop_plan(record.id)
    record.rewound = True
    record.superseded |= bool(record.hunk_ids("pending", "conflict"))


def _reopen(host: Host, record: Record) -> None:
    record.superseded, record.handed_on = False, []
    show_revision(host, record, load_proposal(host.store, record.id))
