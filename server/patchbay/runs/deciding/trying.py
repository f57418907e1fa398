"""Trying a proposal in the user's files, and lifting it off again. The caller holds the project.

A conversation has at most one run tried. That is a landing which is not decided: it gets no commit, and its hunks stay
pending.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import NotNow, PatchbayError, Problem, Remedy
from patchbay.git.repository import Repository
from patchbay.landing.combine import Conflict, change_onto
from patchbay.landing.deliver import deliver
from patchbay.landing.evidence import find_landed
from patchbay.landing.plan import Step, plan
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.landing.tried import as_before, lifting, typed_in
from patchbay.records import FileChange, FileState, Record
from patchbay.runs.deciding.base import TriedHunks, trials_in
from patchbay.runs.deciding.installing import what_to_install
from patchbay.runs.deciding.journal import adopt, drop_trial
from patchbay.runs.deciding.proposals import load_proposal, without_renames
from patchbay.runs.host import Host
from patchbay.store.tables import Landing
from patchbay.workspace.copy import pin_in_open_copies


def trials_of(host: Host, record: Record) -> list[TriedHunks]:
    """Those of its conversation. There are two only after a crash, while one was replacing the other."""
    trials = trials_in(host.store, Path(record.project))
    turns = host.store.turns(record.conversation) if trials else []
    return [trial for trial in trials if trial.landing.run in turns]


def is_followed(host: Host, record: Record) -> bool:
    return any(trial.landing.kind == "follow" for trial in trials_of(host, record))


def lay(
    host: Host, record: Record, hunks: Collection[int], follow: bool | None = None, proposal: Proposal | None = None
) -> None:
    """Have those hunks tried in place of whatever its conversation has. Raises Conflict, and then changes nothing."""
    root, earlier = Path(record.project), trials_of(host, record)
    present, lifted = Present(root, host.editor), _lifted_whole(host, root, earlier)
    wanted = (proposal or load_proposal(host.store, record.id)).select(hunks, record.hunk_ids("applied"))
    laid = [one for one in without_renames(_merged(wanted, lifted)) if one.before != one.after]
    files = {path: lifted.file(path).state for path in lifted.instead} | {one.path: one.after for one in laid}
    steps = _steps(host, present, files)
    follow = is_followed(host, record) if follow is None else follow
    repository, paths = Repository.at(root), sorted({one.path for one in without_renames(wanted)})
    trial = Landing(record.id, "follow" if follow else "try", sorted(hunks), paths, None, host.editors_name)
    trial.state, trial.branch_commit, record.tried = "tried", repository.head() if repository else None, True
    pin_in_open_copies(root, paths)
    with host.store.database.transaction():
        host.store.landings.add(root, trial, laid)
        host.store.save(record)
    try:
        _replace(host, record, steps, earlier, trial)
    except PatchbayError:
        if not any(find_landed(Present(root, host.editor), [change]) for change in laid):
            drop_trial(host, record, trial)
        raise
    record.warn(*what_to_install(root, laid))


def lift(host: Host, record: Record, force: bool = False) -> None:
    """With `force`, the tried lines that the user has rewritten stay, as the user's own."""
    if trials := trials_of(host, record):
        present = Present(Path(record.project), host.editor)
        lifted = (_lifted if force else _lifted_whole)(host, present.root, trials)
        files = {path: lifted.file(path).state for path in lifted.instead}
        _replace(host, record, _steps(host, present, files), trials)


def check_can_be_lifted(host: Host, record: Record) -> None:
    _lifted_whole(host, Path(record.project), trials_of(host, record))


def _lifted_whole(host: Host, root: Path, trials: Sequence[TriedHunks]) -> Present:
    """The files as they would be without those trials. Raises NotNow if that would cost typed text."""
    lifted, changes = _lifted(host, root, trials), [one for trial in trials for one in trial.changes]
    if paths := ", ".join(sorted(set(typed_in(changes, lambda path: lifted.file(path).state)))):
        run = {"id": trials[-1].landing.run}
        message = (
            f"You have typed in the tried lines of {paths}, and lifting those would cost your text. Nothing was "
            "changed. Take your edit back, accept the run, or lift only the rest."
        )
        rest = Remedy("Lift the Rest, Keep My Text", "patchbay.try", {**run, "off": True, "force": True})
        raise NotNow(message, "typed_in_tried", [rest])
    return lifted


def keep(host: Host, record: Record, hunks: Collection[int], branch: str | None) -> list[FileChange]:
    """Accept tried hunks where they lie, with any touch-ups. Returns their changes."""
    root, proposal, trials = Path(record.project), load_proposal(host.store, record.id), trials_of(host, record)
    present, applied, trial = Present(root, host.editor), record.hunk_ids("applied"), trials[-1]
    files = {path: present.file(path).state for path in trial.landing.paths}
    for change in trial.changes:
        files[change.path] = as_before(change, files[change.path])
    kept = _merged(proposal.select(hunks, applied), files)
    files |= {change.path: change.after for change in without_renames(kept)}
    rest = sorted(set(trial.landing.hunks).difference(hunks))
    left = list(without_renames(_merged(proposal.select(rest, {*applied, *hunks}), files)))
    for change in kept:  # It may have gone again, as by `git restore`.
        with suppress(Conflict):
            _deliver(host, record, plan(root, host.editor, [change], directly=True))

    def end_their_trial() -> None:
        if rest:
            host.store.landings.update(replace(trial.landing, hunks=rest), left)
        else:
            drop_trial(host, record, trial.landing)

    adopt(host, record, kept, hunks, branch, end_their_trial)
    return kept


def _lifted(host: Host, root: Path, trials: Sequence[TriedHunks]) -> Present:
    return Present(root, host.editor, instead=lifting(change for trial in trials for change in trial.changes))


def _merged(changes: Sequence[FileChange], files: Present | dict[str, FileState | None]) -> list[FileChange]:
    """The changes as they apply to those files. Raises Conflict."""
    read = files.get if isinstance(files, dict) else lambda path: files.file(path).state
    return [change_onto(one, read) for one in changes]


def _steps(host: Host, present: Present, files: dict[str, FileState | None]) -> list[Step]:
    """A closed file is written directly: in a buffer that the editor opens for it, no running app would see it."""
    changes = (FileChange(path, present.file(path).state, state) for path, state in files.items())
    return plan(present.root, host.editor, [one for one in changes if one.before != one.after], directly=True)


def _replace(
    host: Host, record: Record, steps: Sequence[Step], earlier: Sequence[TriedHunks], new: Landing | None = None
) -> None:
    root, waiting = Path(record.project), new or (earlier[-1].landing if earlier else None)
    needs_editor = any(step.edit or step.move for step in steps)
    with host.store.locks.waiting_for_editor(root, waiting.id) if waiting and needs_editor else nullcontext():
        _deliver(host, record, steps)
    for trial in earlier:
        drop_trial(host, record, trial.landing)
    record.drop_warnings("install_needed")
    if unsaved := ", ".join(step.change.path for step in steps if step.edit):
        what = "what runs does not have the tried lines" if new else "the tried lines are still on disk"
        record.warn(Problem("unsaved", f"Save {unsaved}. Until then, {what}."))


def _deliver(host: Host, record: Record, steps: Sequence[Step]) -> None:
    deliver(Path(record.project), host.editor, steps, f"Try run {record.id}")
    record.warn(*(step.warning for step in steps if step.warning and not step.edit))
