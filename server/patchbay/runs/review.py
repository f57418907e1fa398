"""What the user can do with a run's proposal: accept, reject, undo and redo."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.git.repository import Repository
from patchbay.landing.combine import Conflict, compose
from patchbay.landing.present import Present
from patchbay.records import FileChange, Record
from patchbay.runs import session
from patchbay.runs.host import Host
from patchbay.runs.journal import exclusive, land
from patchbay.runs.lookup import find_run
from patchbay.runs.proposals import OPEN, hunk_ids, load_proposal, set_hunks
from patchbay.store.landings import Landing, LandingKind


class _NotNow(PatchbayError):
    """The command does not fit the run. That is said in the reply, and is no part of the run's record."""


def accept(host: Host, run: str, hunks: Collection[int] | None = None, force: bool = False) -> Record:
    def act(record: Record) -> None:
        chosen = _open_hunks(record, hunks, "accept")
        repository = Repository.at(Path(record.project))
        if repository and record.branch not in (None, branch := repository.branch()) and not force:
            raise PatchbayError(
                f"This run was made on branch {record.branch}, and you are on {branch} now. "
                "Switch back, or accept it with force."
            )
        proposal = load_proposal(host.store, record.id)
        changes = proposal.select(chosen, hunk_ids(record, "applied"))
        try:
            _land(host, record, "accept", changes, chosen)
        except Conflict as conflict:
            present, left = Present(Path(record.project), host.editor), chosen - hunk_ids(record, "applied")
            set_hunks(record, left, "pending")
            for change in (change for change in changes if change.path in conflict.paths):
                set_hunks(
                    record, proposal.conflicting(left, change.path, present.file(change.source).state), "conflict"
                )
            record.status = "conflict"
            advice = "Accept the other hunks, or refine" if hunk_ids(record, "pending") else "Refine"
            record.error = f"{conflict} Your text was kept. {advice} to do the task again on the present text."

    return _change(host, run, act)


def reject(host: Host, run: str, hunks: Collection[int] | None = None) -> Record:
    def act(record: Record) -> None:
        set_hunks(record, _open_hunks(record, hunks, "reject"), "rejected")
        host.store.landings.drop_plan(record.id)

    return _change(host, run, act)


def undo(host: Host, run: str) -> Record:
    def act(record: Record) -> None:
        if not (applied := hunk_ids(record, "applied")):
            raise _NotNow(f"Run {record.id} is {record.status}: nothing of it has landed, so there is nothing to undo.")
        _replay(host, record, "undo", host.store.landings.of_run(record.id), applied)

    return _change(host, run, act)


def redo(host: Host, run: str) -> Record:
    def act(record: Record) -> None:
        if record.status != "undone":
            raise _NotNow(f"Run {record.id} is {record.status}. Only a run that was undone can be redone.")
        *earlier, undone = host.store.landings.of_run(record.id)
        _replay(host, record, "redo", earlier, undone.hunks)

    return _change(host, run, act)


def supersede(host: Host, run: str) -> None:
    if (record := host.store.get(run)) is None or record.status not in OPEN:
        return
    with exclusive(host, Path(record.project)):
        if (record := find_run(host, run)).status in OPEN:
            host.store.landings.drop_plan(run)
            host.publish(replace(record, status="superseded", error=None))


def check_hunks(record: Record, hunks: Collection[int] | None) -> None:
    valid = range(1, len(record.hunks) + 1)
    if wrong := [hunk for hunk in hunks or () if hunk not in valid]:
        raise UsageError(unknown("id in `hunks`:", wrong[0], map(str, valid)))


def _change(host: Host, run: str, act: Callable[[Record], None]) -> Record:
    """Do something to a run with its project held. What goes wrong ends up in the record's `error`."""
    record = find_run(host, run)
    try:
        with exclusive(host, Path(record.project)):
            record = find_run(host, run)
            record.error = None
            try:
                act(record)
            except (UsageError, _NotNow):
                raise
            except PatchbayError as error:
                record.error = str(error)
            return host.publish(record)
    except UsageError:
        raise
    except PatchbayError as error:
        return replace(record, error=str(error))


def _open_hunks(record: Record, hunks: Collection[int] | None, verb: str) -> set[int]:
    check_hunks(record, hunks)
    undecided = hunk_ids(record, "pending", "conflict") if record.status != "superseded" else set()
    if not (chosen := undecided if hunks is None else undecided.intersection(hunks)):
        which = "none of those hunks is" if undecided else "no hunk is"
        raise _NotNow(f"Run {record.id} is {record.status}, and {which} left to {verb}.")
    return chosen


def _replay(host: Host, record: Record, kind: LandingKind, landings: Sequence[Landing], hunks: Collection[int]) -> None:
    """Land again, or in reverse, all that has landed since the last undo among `landings`."""
    if elsewhere := session.unsaved_elsewhere(host, Path(record.project), host.store.landings.of_run(record.id)):
        raise _NotNow(f"Another editor has not yet saved {', '.join(sorted(elsewhere))}. Save it, or {kind} there.")
    first = max((index + 1 for index, landing in enumerate(landings) if landing.kind == "undo"), default=0)
    try:
        changes = compose(host.store.landings.changes(landing) for landing in landings[first:])
        _land(host, record, kind, [change.reversed() if kind == "undo" else change for change in changes], hunks)
    except Conflict as conflict:
        raise PatchbayError(f"Cannot {kind}. {conflict} Take your change back first, or edit by hand.") from None


def _land(host: Host, record: Record, kind: LandingKind, changes: Sequence[FileChange], hunks: Collection[int]) -> None:
    root = Path(record.project)
    git = host.settings(root).settings.git
    repository = Repository.at(root) if git.mode != "off" else None
    land(host, record, kind, changes, hunks, repository.branch() if repository else None)
    if repository and git.mode == "current":
        session.finish_saved(host, repository, git.hooks, record)
