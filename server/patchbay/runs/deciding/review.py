"""What the user can do with a run's proposal: accept, reject, reopen, amend, try, undo and redo."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from patchbay.errors import NotNow, PatchbayError, Problem, Remedy, UsageError, unknown
from patchbay.git.repository import Repository
from patchbay.landing.combine import Conflict, compose, fits, keeping_both, overwriting, reversed_despite_formatting
from patchbay.landing.evidence import find_landed, find_missing_hunks
from patchbay.landing.present import Present
from patchbay.landing.proposal import amended
from patchbay.records import BROKEN_OFF, FINDINGS_SOURCE, FileChange, Record
from patchbay.runs.checking.verdict import renew_verdicts
from patchbay.runs.deciding import trying
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.clashes import about_other_changes, runs_in_the_way, tell_of_clashes
from patchbay.runs.deciding.installing import what_to_install
from patchbay.runs.deciding.journal import exclusive, is_on_branch, land
from patchbay.runs.deciding.proposals import (
    add_revision,
    follow_landings,
    hand_on,
    load_proposal,
    needs_force,
    pending_changes,
    rebase_unfinished_work,
)
from patchbay.runs.deciding.session import finish_if_decided, unsaved_elsewhere
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.store.tables import Landing, LandingKind
from patchbay.workspace.disk import check_size

OnConflict = Literal["refuse", "keep_both", "overwrite"]


def accept(
    host: Host,
    run: str,
    hunks: Collection[int] | None = None,
    force: bool = False,
    on_conflict: OnConflict = "refuse",
    revision: int | None = None,
) -> Record:
    def act(record: Record) -> None:
        check_revision(record, revision)
        if not record.undecided_ids().intersection(hunks or record.undecided_ids()):
            record.decide(lost_hunks(host, record, hunks), "pending")
        chosen = open_hunks(record, hunks, "accept")
        if not force:
            check_needs_no_force(record, hunks)
        elif record.status in BROKEN_OFF:
            take_up(host, record)
        changes = load_proposal(host.store, record.id).select(chosen, record.hunk_ids("applied"))
        record.accepted_failing = record.verification is not None and record.verification.state == "failed"
        tried = [trial.landing for trial in trying.trials_of(host, record)]
        try:
            if len(tried) == 1 and tried[0].run == record.id and chosen.issubset(tried[0].hunks):
                return _after_landing(host, record, "accept", trying.keep(host, record, chosen, _session(host, record)))
            trying.lift(host, record)
            present = Present(Path(record.project), host.editor)
            fit = {"keep_both": keeping_both, "overwrite": overwriting}.get(on_conflict)
            fitted = [fit(change, present.file(change.source).state) for change in changes] if fit else changes
            return _land(host, record, "accept", fitted, chosen)
        except Conflict as conflict:
            return _mark_conflicts(host, record, chosen, [one for one in changes if one.path in conflict.paths])

    return change_run(host, run, act)


def lost_hunks(host: Host, record: Record, hunks: Collection[int] | None = None) -> set[int]:
    """The hunks that landed and are no longer in the files, as after "Don't save" or `git restore`."""
    applied, root = record.hunk_ids("applied"), Path(record.project)
    if (
        record.superseded
        or branch_of(record)
        or not (chosen := applied if hunks is None else applied.intersection(hunks))
    ):
        return set()
    elsewhere = unsaved_elsewhere(host, root, host.store.landings.of_run(record.id))
    chosen -= {hunk.id for hunk in record.hunks if hunk.path in elsewhere}
    missing = find_missing_hunks(Present(root, host.editor), load_proposal(host.store, record.id), chosen)
    return applied & record.with_edits_of_renamed(missing)


def reject(host: Host, run: str, hunks: Collection[int] | None = None, revision: int | None = None) -> Record:
    """To reject a review is to dismiss its findings."""

    def act(record: Record) -> None:
        check_revision(record, revision)
        if record.findings:
            record.findings = []
            return
        chosen = open_hunks(record, hunks, "reject")
        if chosen == record.undecided_ids():
            trying.lift(host, record)
        elif record.tried:
            trying.lay(host, record, record.undecided_ids() - chosen)
        record.decide(chosen, "rejected")
        if not record.undecided_ids():
            record.drop_warnings("needs_force")
        host.store.landings.drop_plan(record.id)
        finish_if_decided(host, record)

    return change_run(host, run, act)


def reopen(host: Host, run: str, hunks: Collection[int] | None = None) -> Record:
    """Rejected hunks are pending again. A proposal that was rewound comes back, with its turn."""

    def act(record: Record) -> None:
        check_hunks(record, hunks)
        if record.superseded and not record.rewound:
            raise NotNow(f"A later run has taken the place of run {record.id}. Ask that one for the change.")
        closed = set(record.reopenable)
        if not (chosen := closed if hunks is None else closed & record.with_renames(hunks)):
            advice = " To have back what you undid, redo it." if record.undone else ""
            raise NotNow(f"Run {record.id} is {record.status}, and has no such rejected hunk to reopen.{advice}")
        if record.with_renames(chosen).intersection(record.undone):
            raise NotNow(f"The rename that this hunk rests on was undone. Redo run {record.id} first.")
        if not record.superseded or hunks is not None:
            record.decide(chosen, "pending")
        if record.rewound:
            record.rewound = record.superseded = False
            _take_the_place_of_carried(host, record)

    return change_run(host, run, act)


def amend(host: Host, run: str, path: str, text: str, revision: int | None = None) -> Record:
    def act(record: Record) -> None:
        check_revision(record, revision)
        open_hunks(record, None, "amend")
        proposal = load_proposal(host.store, record.id)
        paths = [change.path for change in proposal.changes]
        if path not in paths:
            raise UsageError(unknown("`path`", path, paths))
        try:
            check_size(path, len(text))
            wanted = Present(Path(record.project), host.editor).as_proposed(proposal.changes[paths.index(path)], text)
            revised = amended(proposal, paths.index(path), wanted, record.hunk_ids("applied", "rejected"))
        except PatchbayError as error:
            raise NotNow(str(error)) from None
        if revised.changes == proposal.changes:
            return
        if record.tried:
            trying.lay(host, record, revised.numbered.keys() - record.hunk_ids("applied", "rejected"), proposal=revised)
        record.amended_from = record.amended_from or record.revision
        kept = {hunk.id for hunk in record.hunks if hunk.state != "conflict" or hunk.path != path}
        with host.store.database.transaction():
            host.store.landings.drop_plan(record.id)
            add_revision(host, record, revised, kept)
            host.store.save(record)

    return change_run(host, run, act)


def try_out(host: Host, run: str, follow: bool = False) -> Record:
    """With `follow`, each later turn of its conversation takes its place in the files."""

    def act(record: Record) -> None:
        chosen = open_hunks(record, None, "try")
        if record.status in BROKEN_OFF:
            raise NotNow(f"Run {record.id} broke off, so its change may be incomplete. Refine it, then try that.")
        try:
            trying.lay(host, record, chosen, follow)
        except Conflict as conflict:
            said = _cause_of(host, record, [c for c in pending_changes(host.store, record) if c.path in conflict.paths])
            again = Remedy("Do It Again on the Present Text", "patchbay.refine", {"id": record.id})
            raise NotNow(f"It cannot be tried. {said}", "conflict", [again]) from None

    return change_run(host, run, act)


def lift(host: Host, run: str, force: bool = False) -> Record:
    """Lift what its conversation has tried."""

    def act(record: Record) -> None:
        if not trying.trials_of(host, record):
            raise NotNow(f"Run {record.id} is not being tried, so there is nothing to lift.")
        trying.lift(host, record, force)

    return change_run(host, run, act)


def reword(host: Host, run: str, message: str) -> None:
    """Replace the commit message of a run that is still to be committed."""
    if (record := host.store.get(run)) and record.hunks and not record.branch_commit:
        host.publish(replace(record, message=message))


def landings_to_undo(host: Host, record: Record) -> list[Landing]:
    """The run's landings since the last moment at which none of its hunks was applied."""
    landings: list[Landing] = []
    hunks: set[int] = set()
    for landing in host.store.landings.of_run(record.id):
        hunks = hunks.difference(landing.hunks) if landing.kind == "undo" else hunks.union(landing.hunks)
        landings = [*landings, landing] if hunks else []
    return landings


def undo(host: Host, run: str, hunks: Collection[int] | None = None) -> Record:
    def act(record: Record) -> None:
        check_hunks(record, hunks)
        applied = record.hunk_ids("applied")
        if not (chosen := applied if hunks is None else applied & record.with_edits_of_renamed(hunks)):
            which = "none of those hunks" if applied else "nothing of it"
            raise NotNow(f"Run {record.id} is {record.status}: {which} has landed, so there is nothing to undo.")
        part = None if chosen == applied else load_proposal(host.store, record.id).select(chosen, applied - chosen)
        _reverse(host, record, "undo", landings_to_undo(host, record), chosen, part)
        record.decide(record.with_edits_of_renamed(chosen) & record.undecided_ids(), "rejected")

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
            record.failure = record.failure if record.outcome not in ("completed", "running") else None
            to_land = _what_is_to_land(record)
            try:
                act(record)
            except (UsageError, NotNow):
                raise
            except PatchbayError as error:
                record.failure = error.problem
            host.store.catch_up(record)
            renew_verdicts(host, [record])
            to_save = [caution for caution in record.cautions if caution.code == "unsaved"]
            record.retract(*to_save)  # That is only for the reply, as it is untrue a moment later.
            host.publish(record)
            if _what_is_to_land(record) != to_land:
                host.checks.drop(record.id)
            tell_of_clashes(host, record)
            return replace(record, cautions=[*record.cautions, *to_save]) if to_save else record
    except UsageError:
        raise
    except PatchbayError as error:
        return record.refusing(error.problem)


def _what_is_to_land(record: Record) -> object:
    return record.revision, record.superseded, record.hunk_ids("rejected")


def check_revision(record: Record, shown: int | None) -> None:
    """Refuse if the proposal has changed since it was `shown`, other than by the user's own amendments."""
    if shown is not None and shown > record.revision:
        raise UsageError(f"Run {record.id} has no `revision` {shown}. Its latest is {record.revision}.")
    if shown is not None and shown < (record.amended_from or record.revision):
        message = f"Run {record.id} has a new version since you looked, so nothing was done. Review that one."
        show = Remedy("Show the New Version", "patchbay.show", {"id": record.id, "what": "diff"})
        raise NotNow(message, "revision_replaced", [show])


def open_hunks(record: Record, hunks: Collection[int] | None, verb: str) -> set[int]:
    check_hunks(record, hunks)
    undecided, widened = (
        record.undecided_ids(),
        record.with_edits_of_renamed if verb == "reject" else record.with_renames,
    )
    if not (chosen := undecided if hunks is None else undecided & widened(undecided.intersection(hunks))):
        which = "none of those hunks is" if undecided else "no hunk is"
        if record.rewound and record.reopenable:
            back = Remedy("Bring It Back", "patchbay.reopen", {"id": record.id})
            raise NotNow(f"Run {record.id} was rewound. To {verb} it, reopen it first.", remedies=[back])
        raise NotNow(f"Run {record.id} is {record.status}, and {which} left to {verb}.")
    return chosen


def check_needs_no_force(record: Record, hunks: Collection[int] | None) -> None:
    if record.status in BROKEN_OFF:
        problem = needs_force(record)
        raise NotNow(problem.message, problem.code, problem.remedies)
    repository = Repository.at(Path(record.project))
    if (
        repository
        and record.branch
        and not (branch_of(record) or is_on_branch(repository, record.branch, record.started))
    ):
        argument = {"id": record.id, "force": True} | ({} if hunks is None else {"hunks": sorted(hunks)})
        raise PatchbayError(
            f"This run was made on branch {record.branch}, and you are on {repository.branch()} now. "
            "Switch back, or accept it anyway.",
            "other_branch",
            [Remedy("Accept Anyway", "patchbay.accept", argument)],
        )


def take_up(host: Host, record: Record) -> None:
    """Turn the work of a run that broke off into an ordinary proposal."""
    record.drop_warnings("needs_force")
    record.warn(f"The run broke off, so its change may be incomplete. {record.error or 'It was cancelled.'}")
    record.outcome, record.failure = "completed", None
    _take_the_place_of_carried(host, record)


def _take_the_place_of_carried(host: Host, record: Record) -> None:
    follow_landings(host, record)
    for run in record.carries:
        if carried := host.store.get(run):
            hand_on(host, run, carried.hunk_ids("conflict"))


def blame_hunks(host: Host, record: Record, hunks: set[int], paths: Collection[str] | None = None) -> bool:
    """Mark those that conflict with the present text. Returns whether keeping both insertions would mend all."""
    proposal, present = load_proposal(host.store, record.id), Present(Path(record.project), host.editor)
    can_keep_both = True
    record.decide(hunks, "pending")
    for change in proposal.select(hunks, record.hunk_ids("applied")):
        now = present.file(change.source).state
        if change.path in paths if paths is not None else not fits([change], now):
            record.decide(proposal.conflicting(hunks, change.path, now), "conflict")
            can_keep_both &= not proposal.conflicting(hunks, change.path, now, keep_both=True)
    return can_keep_both


def hunks_in_conflict(host: Host, record: Record, path: str) -> list[int]:
    """Those of that file that would conflict if they were accepted now."""
    if record.tried or branch_of(record):
        return []
    proposal, present = load_proposal(host.store, record.id), Present(Path(record.project), host.editor)
    hunks = record.undecided_ids().intersection(hunk.id for hunk in record.hunks if hunk.path == path)
    for change in proposal.select(hunks, record.hunk_ids("applied")):
        if not fits([change], now := present.file(change.source).state):
            return sorted(proposal.conflicting(hunks, path, now))
    return []


def _cause_of(host: Host, record: Record, conflicting: Sequence[FileChange]) -> str:
    paths = [change.path for change in conflicting]
    if not (runs := runs_in_the_way(host, record, conflicting)):
        return f"{Conflict(*paths)} Your text was kept."
    record.setback = "\n\n".join(about_other_changes(host, runs))
    return f"Run {', '.join(runs)} has since changed the same lines of {', '.join(paths)}."


def _mark_conflicts(host: Host, record: Record, chosen: set[int], changes: Sequence[FileChange]) -> None:
    """Find the hunks that are to blame for the conflicts in those files, and offer the ways on."""
    left = chosen - record.hunk_ids("applied")
    can_keep_both = blame_hunks(host, record, left, [change.path for change in changes])
    run, clean = {"id": record.id}, sorted(record.hunk_ids("pending"))
    ways = {
        "keep both insertions": can_keep_both
        and Remedy("Keep Both", "patchbay.accept", {**run, "hunks": sorted(left), "keep_both": True}),
        "accept the other hunks": bool(clean)
        and Remedy("Accept the Other Hunks", "patchbay.accept", {**run, "hunks": clean}),
        "refine to do the task again on the present text": Remedy(
            "Do It Again on the Present Text", "patchbay.refine", run
        ),
        "overwrite your lines": Remedy(
            "Overwrite My Lines", "patchbay.accept", {**run, "hunks": sorted(left), "overwrite": True}
        ),
    }
    offered = {words: remedy for words, remedy in ways.items() if remedy}
    advice = ", or ".join(offered).capitalize()
    record.failure = Problem("conflict", f"{_cause_of(host, record, changes)} {advice}.", tuple(offered.values()))


def _reverse(
    host: Host,
    record: Record,
    kind: LandingKind,
    landings: Sequence[Landing],
    hunks: Collection[int],
    part: Sequence[FileChange] | None = None,
) -> None:
    """Land the opposite of those landings, or of that part of them."""
    root = Path(record.project)
    if onto := branch_of(record):
        raise NotNow(f"Run {record.id} is on branch {onto}. To {kind} it, switch there first.", "other_branch")
    if elsewhere := unsaved_elsewhere(host, root, host.store.landings.of_run(record.id)):
        raise NotNow(f"Another editor has not yet saved {', '.join(sorted(elsewhere))}. Save it, or {kind} there.")
    present, repository, branch = Present(root, host.editor), Repository.at(root), landings[-1].branch or record.branch
    try:
        landed = part or compose(host.store.landings.changes(landing) for landing in landings)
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


def _session(host: Host, record: Record) -> str | None:
    """The branch whose session gets the commit of a landing."""
    root = Path(record.project)
    repository = Repository.at(root) if host.settings(root).settings.git.mode != "off" else None
    return repository.branch() if repository else None


def _land(host: Host, record: Record, kind: LandingKind, changes: Sequence[FileChange], hunks: Collection[int]) -> None:
    land(host, record, kind, changes, hunks, _session(host, record))
    _after_landing(host, record, kind, changes)


def _after_landing(host: Host, record: Record, kind: LandingKind, changes: Sequence[FileChange]) -> None:
    rebase_unfinished_work(host, record)
    record.drop_warnings("unsaved")  # Finishing asks for that.
    if kind == "undo":
        record.drop_warnings("install_needed")
    else:
        record.warn(*what_to_install(Path(record.project), changes))
        _close_findings(host, record)
    finish_if_decided(host, record)


def _close_findings(host: Host, fix: Record) -> None:
    """Those that it was asked to mend. Their own lines may be just as they were."""
    asked = host.store.request(fix.id)
    if mended := [each for each in asked["diagnostics"] if each.endswith(f"({FINDINGS_SOURCE})")]:
        answers = host.store.newest([Path(fix.project)], ["answered"])
        if review := next((each for each in answers if each.job == "review"), None):
            review.findings = [
                found
                for found in review.findings
                if found["path"] != asked["path"] or not any(f": {found['message']} (" in each for each in mended)
            ]
            host.publish(review)
