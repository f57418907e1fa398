"""Landing with the record first, so that after a crash or a refusal the store can be made to tell the truth."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.commits import (
    LANDING_TRAILER,
    RUN_TRAILER,
    commit_landing,
    find_commit,
    latest_landing,
    present_name,
    session_ref,
)
from patchbay.git.repository import Repository
from patchbay.landing.deliver import deliver, remove_drafts
from patchbay.landing.evidence import find_landed, find_landed_hunks
from patchbay.landing.finishing.branch_files import files_after
from patchbay.landing.plan import plan
from patchbay.landing.present import Present
from patchbay.landing.tried import seen_without
from patchbay.records import BROKEN_OFF, OPEN, FileChange, Record
from patchbay.runs.deciding.base import trial_of, without_tried
from patchbay.runs.deciding.commit_message import message_of
from patchbay.runs.deciding.proposals import follow_landings, load_proposal
from patchbay.runs.host import Host
from patchbay.store.locks import Busy
from patchbay.store.tables import Landing, LandingKind

_LOOK_AGAIN = 0.02  # Seconds.


@contextlib.contextmanager
def exclusive(host: Host, root: Path, seconds: float = 120, about: Record | None = None) -> Iterator[None]:
    """Hold the project, once no other client's editor is taking a landing of the run or the files of `about`."""
    deadline = time.monotonic() + seconds
    while True:
        with host.store.locks.project(root, seconds):
            with_editors = _settle_abandoned(host, root)
            if not (about and any(_concerns(landing, about) for landing in with_editors)):
                yield
                return
        if time.monotonic() > deadline:
            raise Busy
        time.sleep(_LOOK_AGAIN)


def _concerns(landing: Landing, record: Record) -> bool:
    return landing.run == record.id or not set(landing.paths).isdisjoint(record.files_changed)


def _settle_abandoned(host: Host, root: Path) -> list[Landing]:
    """Settle the landings that nobody is working on. Returns the others, which wait for an editor."""
    with_editors = []
    for landing in host.store.landings.in_state(root, "planned", "landed", "tried"):
        try:
            if host.store.locks.is_with_editor(landing.id):
                with_editors.append(landing)
            elif landing.state == "tried":
                _settle_commits_by_hand(host, root, landing)
            elif (
                _has_news(host, root, landing)
                and (record := host.store.get(landing.run))
                and _settle(host, record, landing)
            ):
                host.publish(record)
        except PatchbayError as error:
            if error.problem.code != "damaged_record":  # One damaged run must not stop all others.
                raise
    return with_editors


def recover(host: Host, root: Path) -> None:
    """Before runs are read: settle the landings that broke off, unless another process holds the project."""
    follow_renamed_folder(host, root)
    if host.store.landings.in_state(root, "planned", "landed", "tried"):
        with contextlib.suppress(Busy), exclusive(host, root, seconds=0):
            pass


def land(
    host: Host,
    record: Record,
    kind: LandingKind,
    changes: Sequence[FileChange],
    hunks: Collection[int],
    branch: str | None,
) -> None:
    """Put the changes into the present text and commit them on `branch`'s session. The record follows what happens."""
    root = Path(record.project)
    steps = plan(root, host.editor, changes)
    paths = sorted({path for change in changes for path in (change.source, change.path)})
    holder = next((host.editor.holder_of(step.edit.buffer).name for step in steps if step.edit), None)
    landing = Landing(record.id, kind, sorted(hunks), paths, branch, holder or host.editors_name)
    for earlier in host.store.landings.in_state(root, "planned"):
        # It never landed, and what this one puts into its files must not be taken for it later.
        if not set(paths).isdisjoint(earlier.paths):
            if host.store.locks.is_with_editor(earlier.id):
                raise Busy
            host.store.landings.drop_plan(earlier.run)
    host.store.landings.add(root, landing, changes)
    needs_editor = any(step.edit or step.move for step in steps)
    try:
        with _while_the_editor_answers(host, record, landing) if needs_editor else contextlib.nullcontext():
            landed = deliver(root, host.editor, steps, message_of(record, kind).partition("\n")[0])
    except PatchbayError:
        _settle(host, record, landing)
        raise
    lifts = without_tried(host.store, root)
    landed = [seen_without(change, lifts) for change in landed]
    record.warn(*(step.warning for step in steps if step.warning))
    landing.unsaved = [step.change.path for step in steps if step.edit]
    _confirm(host, record, landing, landed)
    _commit(host, record, landing, landed)


def adopt(
    host: Host,
    record: Record,
    changes: Sequence[FileChange],
    hunks: Collection[int],
    branch: str | None,
    end_their_trial: Callable[[], None],
) -> None:
    """Accept tried hunks, which are in the files already."""
    root, paths = Path(record.project), sorted(files_after(changes))
    present = Present(root, host.editor)
    unsaved = {path: file.buffer for path in paths if (file := present.file(path)).unsaved}
    holder = next((host.editor.holder_of(buffer).name for buffer in unsaved.values()), None)
    landing = Landing(record.id, "accept", sorted(hunks), paths, branch, holder or host.editors_name, list(unsaved))
    with host.store.database.transaction():
        end_their_trial()
        lifts = without_tried(host.store, root, but=record.id)
        changes = [seen_without(change, lifts) for change in changes]
        host.store.landings.add(root, landing, changes)
        _confirm(host, record, landing, changes)
    _commit(host, record, landing, changes)


def drop_trial(host: Host, record: Record, trial: Landing) -> None:
    """`record` is any run of its conversation, and the caller publishes that one."""
    store, root = host.store, Path(record.project)
    with store.database.transaction():
        store.landings.remove(trial)
        if tried := record if trial.run == record.id else store.get(trial.run):
            tried.tried = any(other.run == trial.run for other in store.landings.in_state(root, "tried"))
            store.save(tried)
    if tried and tried is not record:
        host.publish(tried)


def _settle_commits_by_hand(host: Host, root: Path, landing: Landing) -> None:
    """Tried hunks that the user has committed count as accepted."""
    repository = Repository.at(root)
    if repository is None or (head := repository.head()) == landing.branch_commit:
        return
    trial, store = trial_of(host.store, root, landing), host.store
    if (record := store.get(landing.run)) is None:
        return
    rest = sorted(set(landing.hunks) - trial.committed)
    with store.database.transaction():
        store.landings.update(replace(landing, hunks=rest, branch_commit=head), trial.changes)
        if not trial.committed:
            return
        changes = load_proposal(store, record.id).select(trial.committed, record.hunk_ids("applied"))
        accepted = replace(landing, kind="accept", hunks=sorted(trial.committed), state="finished", branch_commit=head)
        store.landings.add(root, replace(accepted, branch=repository.branch(), time=time.time()), changes)
        record.decide(trial.committed, "applied")
        record.branch_commit = head
        if not rest:
            drop_trial(host, record, landing)
        store.save(record)
    host.publish(record)
    for later in filter(None, map(store.get, store.turns(record.conversation, (*OPEN, *BROKEN_OFF)))):
        if record.id in later.carries and later.undecided_ids():
            follow_landings(host, later)
            host.publish(later)


@contextlib.contextmanager
def _while_the_editor_answers(host: Host, record: Record, landing: Landing) -> Iterator[None]:
    try:
        with host.store.locks.waiting_for_editor(Path(record.project), landing.id):
            yield
    finally:
        if record.commits and (stored := host.store.get(record.id)):  # Its earlier landings may have been finished.
            record.branch_commit = stored.branch_commit


def _has_news(host: Host, root: Path, landing: Landing) -> bool:
    """An edit that the editor declined may stay planned for days. It is looked for only when its files have changed."""
    stamp = Present(root, host.editor).stamp(landing.paths)
    is_known = landing.state == "planned" and host.plans_looked_for.get(landing.run) == (landing.id, stamp)
    host.plans_looked_for[landing.run] = (landing.id, stamp)
    return not is_known


def _settle(host: Host, record: Record, landing: Landing) -> bool:
    """Bring the record in line with a landing that broke off. False if there was nothing to learn."""
    root, changes = Path(record.project), host.store.landings.changes(landing)
    if landing.state == "planned":
        remove_drafts(root, landing.paths)
        present = Present(root, host.editor)
        found = find_landed(present, changes)
        if found is None and landing.kind == "accept":
            proposal = load_proposal(host.store, record.id)
            landing.hunks = find_landed_hunks(present, proposal, landing.hunks)
            found = find_landed(present, proposal.select(landing.hunks))
        if not found:  # The plan is kept: an editor may yet report the edit, or restore a buffer that has it.
            return False
        changes, record.failure = found, None
        landing.unsaved = [change.path for change in changes if present.file(change.path).unsaved]
        _confirm(host, record, landing, changes)
    _commit(host, record, landing, changes, again=True)
    return True


def _confirm(host: Host, record: Record, landing: Landing, changes: Sequence[FileChange]) -> None:
    hunks = set(landing.hunks)
    record.decide(hunks, "rejected" if landing.kind == "undo" else "applied")
    record.undone = sorted({*record.undone, *hunks} if landing.kind == "undo" else set(record.undone) - hunks)
    landing.state = "landed" if landing.branch else "finished"
    record.branch_commit = None  # An earlier one no longer holds the run as it stands.
    with host.store.database.transaction():
        host.store.landings.update(landing, changes)
        host.store.save(record)


def _commit(host: Host, record: Record, landing: Landing, changes: Sequence[FileChange], again: bool = False) -> None:
    if landing.branch is None:
        return
    repository, branch, name = Repository(Path(record.project)), landing.branch, f"{record.id}-{landing.id}"
    try:
        made = find_commit(repository, branch, LANDING_TRAILER, name) if again else None
        trailers = [f"{RUN_TRAILER}: {record.id}", f"Patchbay-Backend: {record.backend}", f"{LANDING_TRAILER}: {name}"]
        message = message_of(record, landing.kind)
        record.commits.append(made or commit_landing(repository, branch, changes, message, trailers))
        record.ref = session_ref(branch)
    except PatchbayError as error:
        message = f"The edit is in place, but has no commit on {session_ref(branch)}. {error}"
        record.failure = replace(error.problem, message=message)
    landing.state = "session"
    with host.store.database.transaction():
        host.store.landings.update(landing)
        host.store.save(record)


# --- Runs are stored by their folder and their branch, and the user may rename either.


def follow_renamed_folder(host: Host, root: Path) -> None:
    """The session's ref moves with the folder, and names a run. If that run's folder has lost it, the run is ours."""
    if root in host.known_projects or (repository := Repository.at(root)) is None:
        return
    with contextlib.suppress(PatchbayError):
        projects = host.store.projects()
        # Git takes 3 MB to load, and has nothing to tell while this project is known and all others are in place.
        if any(root not in projects or Repository.at(other) is None for other in projects):
            _take_over_runs(host, repository)
    host.known_projects.add(root)


def _take_over_runs(host: Host, repository: Repository) -> None:
    root, branch = repository.root, repository.branch()
    for name in (branch, *(rename.old_name for rename in repository.renames() if rename.present_name == branch)):
        if (latest := latest_landing(repository, name)) is None:
            continue
        if (record := host.store.get(latest[1])) is None or (old := Path(record.project)) == root:
            continue
        if (other := Repository.at(old)) is None:
            host.store.move_project(old, root, started_by=math.inf)
        elif other.objects([latest[0]]) == [None]:  # Another project has taken the old name, and has later runs.
            host.store.move_project(old, root, started_by=record.started)


def is_on_branch(repository: Repository, branch: str, since: float) -> bool:
    """Whether the branch that had this name at that time is the one that is checked out."""
    current = repository.branch()
    return branch == current or present_name(branch, since, repository.renames()) == current


def belongs_here(record: Record) -> bool:
    """Whether the run was made on the files that the user has checked out."""
    repository = Repository.at(Path(record.project))
    return not (repository and record.branch) or is_on_branch(repository, record.branch, record.started)
