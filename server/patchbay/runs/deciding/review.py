"""What the user can do with a run's proposal: accept, reject, reopen, amend, undo and redo."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, Problem, Remedy, UsageError, unknown
from patchbay.git.repository import Repository
from patchbay.landing.amendment import amended
from patchbay.landing.combine import Conflict, compose
from patchbay.landing.evidence import find_landed
from patchbay.landing.fitting import keeping_both, reversed_despite_formatting
from patchbay.landing.present import Present
from patchbay.records import FileChange, Record
from patchbay.runs.deciding import session
from patchbay.runs.deciding.installing import what_to_install
from patchbay.runs.deciding.journal import exclusive, land
from patchbay.runs.deciding.proposals import BROKEN_OFF, add_revision, load_proposal, needs_force
from patchbay.runs.deciding.renames import is_on_branch
from patchbay.runs.deciding.staleness import renew_staleness
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.store.landings import Landing, LandingKind
from patchbay.store.locks import Busy
from patchbay.workspace.disk import check_size


class NotNow(PatchbayError):
    """The command does not fit the run. That is said in the reply, and is no part of the run's record."""


def accept(
    host: Host, run: str, hunks: Collection[int] | None = None, force: bool = False, keep_both: bool = False
) -> Record:
    def act(record: Record) -> None:
        chosen = _open_hunks(record, hunks, "accept")
        if not force:
            _check_needs_no_force(record, hunks)
        elif record.status in BROKEN_OFF:
            _take_up(record)
        proposal, present = load_proposal(host.store, record.id), Present(Path(record.project), host.editor)
        changes = proposal.select(chosen, record.hunk_ids("applied"))
        try:
            fitted = [keeping_both(c, present.file(c.source).state) for c in changes] if keep_both else changes
            _land(host, record, "accept", fitted, chosen)
        except Conflict as conflict:
            _mark_conflicts(host, record, chosen, [change for change in changes if change.path in conflict.paths])

    return change_run(host, run, act)


def reject(host: Host, run: str, hunks: Collection[int] | None = None) -> Record:
    """To reject a review is to dismiss its findings."""

    def act(record: Record) -> None:
        if record.findings:
            record.findings = []
            return
        record.decide(_open_hunks(record, hunks, "reject"), "rejected")
        host.store.landings.drop_plan(record.id)

    return change_run(host, run, act)


def reopen(host: Host, run: str, hunks: Collection[int] | None = None) -> Record:
    """Rejected hunks are pending again."""

    def act(record: Record) -> None:
        check_hunks(record, hunks)
        if record.superseded:
            raise NotNow(f"A later run has taken the place of run {record.id}. Ask that one for the change.")
        rejected = set(record.reopenable)
        if not (chosen := rejected if hunks is None else rejected.intersection(hunks)):
            advice = " To have back what you undid, redo it." if record.undone else ""
            raise NotNow(f"Run {record.id} is {record.status}, and has no such rejected hunk to reopen.{advice}")
        record.decide(chosen, "pending")

    return change_run(host, run, act)


def amend(host: Host, run: str, path: str, text: str) -> Record:
    def act(record: Record) -> None:
        _open_hunks(record, None, "amend")
        proposal = load_proposal(host.store, record.id)
        paths = [change.path for change in proposal.changes]
        if path not in paths:
            raise UsageError(unknown("`path`", path, paths))
        states = {hunk.id: hunk.state for hunk in record.hunks if hunk.state != "conflict" or hunk.path != path}
        try:
            check_size(path, len(text))
            revised = amended(proposal, paths.index(path), text, record.hunk_ids("applied", "rejected"))
        except PatchbayError as error:
            raise NotNow(str(error)) from None
        if revised.changes == proposal.changes:
            return
        record.amended_from = record.amended_from or record.revision
        with host.store.database.transaction():
            host.store.landings.drop_plan(record.id)
            add_revision(host, record, revised)
            for hunk in record.hunks:
                hunk.state = states.get(hunk.id, "pending")
            host.store.save(record)

    return change_run(host, run, act)


def landings_to_undo(host: Host, record: Record) -> list[Landing]:
    landings = host.store.landings.of_run(record.id)
    return landings[max((index + 1 for index, landing in enumerate(landings) if landing.kind == "undo"), default=0) :]


def undo(host: Host, run: str) -> Record:
    def act(record: Record) -> None:
        if not (applied := record.hunk_ids("applied")):
            raise NotNow(f"Run {record.id} is {record.status}: nothing of it has landed, so there is nothing to undo.")
        _reverse(host, record, "undo", landings_to_undo(host, record), applied)

    return change_run(host, run, act)


def redo(host: Host, run: str) -> Record:
    def act(record: Record) -> None:
        undone = set(record.undone)
        undos = [one for one in host.store.landings.of_run(record.id) if one.kind == "undo" and undone >= {*one.hunks}]
        if not undos:
            raise NotNow(f"Run {record.id} is {record.status}. Only a run that was undone can be redone.")
        _reverse(host, record, "redo", undos[-1:], undos[-1].hunks)
        if len(undos) == 1:
            record.undone = []

    return change_run(host, run, act)


def supersede(host: Host, run: str) -> None:
    def is_open(record: Record | None) -> bool:
        return record is not None and bool(record.undecided_ids())

    if (record := host.store.get(run)) is None or not is_open(record):
        return
    with exclusive(host, Path(record.project), about=record):
        if is_open(record := find_run(host, run)):
            host.store.landings.drop_plan(run)
            host.publish(
                replace(record, superseded=True, failure=record.failure if record.status in BROKEN_OFF else None)
            )


def note_staleness(host: Host, record: Record) -> None:
    """Whoever is deciding on the run just now will see to it."""
    with suppress(Busy), exclusive(host, Path(record.project), seconds=0, about=record):
        if renew_staleness(host, record := find_run(host, record.id)):
            host.publish(record)


def check_hunks(record: Record, hunks: Collection[int] | None) -> None:
    valid = dict.fromkeys(hunk.id for hunk in record.hunks)
    if wrong := [hunk for hunk in hunks or () if hunk not in valid]:
        raise UsageError(unknown("id in `hunks`:", wrong[0], map(str, valid)))


def change_run(host: Host, run: str, act: Callable[[Record], None]) -> Record:
    """Do something to a run with its project held. What goes wrong ends up in the record's `error`."""
    record = find_run(host, run)
    try:
        with exclusive(host, Path(record.project), about=record):
            record = find_run(host, run)
            record.failure = record.failure if record.outcome != "completed" else None
            try:
                act(record)
            except (UsageError, NotNow):
                raise
            except PatchbayError as error:
                record.failure = error.problem
            renew_staleness(host, record)
            return host.publish(record)
    except UsageError:
        raise
    except PatchbayError as error:
        return record.refusing(error.problem)


def _open_hunks(record: Record, hunks: Collection[int] | None, verb: str) -> set[int]:
    check_hunks(record, hunks)
    undecided = record.undecided_ids()
    if not (chosen := undecided if hunks is None else undecided.intersection(hunks)):
        which = "none of those hunks is" if undecided else "no hunk is"
        raise NotNow(f"Run {record.id} is {record.status}, and {which} left to {verb}.")
    return chosen


def _check_needs_no_force(record: Record, hunks: Collection[int] | None) -> None:
    if record.status in BROKEN_OFF:
        problem = needs_force(record)
        raise NotNow(problem.message, problem.code, problem.remedies)
    repository = Repository.at(Path(record.project))
    if repository and record.branch and not is_on_branch(repository, record.branch, record.started):
        argument = {"id": record.id, "force": True} | ({} if hunks is None else {"hunks": sorted(hunks)})
        raise PatchbayError(
            f"This run was made on branch {record.branch}, and you are on {repository.branch()} now. "
            "Switch back, or accept it with force.",
            "other_branch",
            [Remedy("Accept Anyway", "patchbay.accept", argument)],
        )


def _take_up(record: Record) -> None:
    """The user takes the work of a run that broke off for a proposal."""
    record.drop_warnings("needs_force")
    record.warn(f"The run broke off, so its change may be incomplete. {record.error or 'It was cancelled.'}")
    record.outcome, record.failure = "completed", None


def _mark_conflicts(host: Host, record: Record, chosen: set[int], changes: Sequence[FileChange]) -> None:
    """Find the hunks that are to blame for the conflicts in those files, and offer the ways on."""
    proposal, present = load_proposal(host.store, record.id), Present(Path(record.project), host.editor)
    left, can_keep_both = chosen - record.hunk_ids("applied"), True
    record.decide(left, "pending")
    for change in changes:
        now = present.file(change.source).state
        record.decide(proposal.conflicting(left, change.path, now), "conflict")
        can_keep_both &= not proposal.conflicting(left, change.path, now, keep_both=True)
    run, clean = {"id": record.id}, sorted(record.hunk_ids("pending"))
    ways = {
        "keep both insertions": can_keep_both
        and Remedy("Keep Both", "patchbay.accept", {**run, "hunks": sorted(left), "keep_both": True}),
        "accept the other hunks": bool(clean)
        and Remedy("Accept the Other Hunks", "patchbay.accept", {**run, "hunks": clean}),
        "refine to do the task again on the present text": Remedy(
            "Do It Again on the Present Text", "patchbay.refine", run
        ),
    }
    offered = {words: remedy for words, remedy in ways.items() if remedy}
    advice = ", or ".join(offered).capitalize()
    message = f"{Conflict(*(change.path for change in changes))} Your text was kept. {advice}."
    record.failure = Problem("conflict", message, tuple(offered.values()))


def _reverse(
    host: Host, record: Record, kind: LandingKind, landings: Sequence[Landing], hunks: Collection[int]
) -> None:
    """Land the opposite of those landings."""
    root = Path(record.project)
    if elsewhere := session.unsaved_elsewhere(host, root, host.store.landings.of_run(record.id)):
        raise NotNow(f"Another editor has not yet saved {', '.join(sorted(elsewhere))}. Save it, or {kind} there.")
    present, repository, branch = Present(root, host.editor), Repository.at(root), landings[-1].branch or record.branch
    try:
        landed = compose(host.store.landings.changes(landing) for landing in landings)
        changes = [reversed_despite_formatting(change, present.file(change.path).state) for change in landed]
        is_elsewhere = repository and branch and not is_on_branch(repository, branch, landings[-1].time)
        # There the files may look undone only because that branch never had the change.
        if is_elsewhere and any(find_landed(present, [change]) for change in changes):
            message = (
                f"Run {record.id} belongs to branch {branch}, and this one has nothing to {kind}. Switch back first."
            )
            raise NotNow(message, "other_branch")
        _land(host, record, kind, changes, hunks)
    except Conflict as conflict:
        advice = "Take your change back first, or edit by hand."
        raise PatchbayError(f"Cannot {kind}. {conflict} {advice}", "conflict") from None


def _land(host: Host, record: Record, kind: LandingKind, changes: Sequence[FileChange], hunks: Collection[int]) -> None:
    root = Path(record.project)
    git = host.settings(root).settings.git
    repository = Repository.at(root) if git.mode != "off" else None
    land(host, record, kind, changes, hunks, repository.branch() if repository else None)
    if kind == "undo":
        record.drop_warnings("install_needed")
    else:
        record.warn(*what_to_install(root, changes))
    if repository and git.mode == "current":
        session.finish_saved(host, repository, git, record)
