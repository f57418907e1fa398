"""A run's proposal in the store, what its record shows of it, and how it passes from one turn to the next."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import Problem, Remedy
from patchbay.landing.combine import Conflict, merge_change
from patchbay.landing.intent import intended
from patchbay.landing.present import Present
from patchbay.landing.proposal import Part, Proposal
from patchbay.records import BROKEN_OFF, FileChange, Record
from patchbay.runs.host import Host
from patchbay.store.store import Store
from patchbay.text.patches import git_patch
from patchbay.workspace.exclusions import Exclusions


def load_proposal(store: Store, run: str, revision: int | None = None) -> Proposal:
    changes, parts = store.proposal(run, revision)
    return Proposal(changes, [Part(*part) for part in parts])


def pending_changes(store: Store, record: Record) -> list[FileChange]:
    """What accepting it would do."""
    return load_proposal(store, record.id).select(record.hunk_ids("pending", "conflict"), record.hunk_ids("applied"))


def proposal_to_show(host: Host, record: Record) -> Proposal:
    proposal = load_proposal(host.store, record.id, record.revision or None)
    return _legible(host, record, proposal.without(record.handed_on))


def _legible(host: Host, record: Record, proposal: Proposal) -> Proposal:
    return Proposal(Present(Path(record.project), host.editor, {}).legible(proposal.changes), proposal.parts)


def add_revision(host: Host, record: Record, proposal: Proposal, kept: Collection[int] = ()) -> None:
    """Make it the run's proposal. Every hunk is pending, but for those whose state is `kept`."""
    record.revision = host.store.add_revision(record.id, proposal.changes, proposal.parts)
    record.hunks = [hunk for hunk in record.hunks if hunk.id in kept]
    show_revision(host, record, proposal)


def show_revision(host: Host, record: Record, proposal: Proposal) -> None:
    """Fill in what the record shows of its proposal. Its hunks keep their states."""
    proposal, states = proposal.without(record.handed_on), {hunk.id: hunk.state for hunk in record.hunks}
    changes, rules = proposal.changes, Exclusions(record.project)
    record.files_changed = sorted({path for change in changes for path in (change.source, change.path)})
    record.ignored = [c.path for c in changes if (c.before is None or c.renamed_from) and rules.excludes(c.path)]
    record.patch, hunks = git_patch(changes), _legible(host, record, proposal).hunks()
    record.hunks = [replace(hunk, state=states.get(hunk.id, "pending")) for hunk in hunks]


def needs_force(record: Record) -> Problem:
    message = f"Run {record.id} broke off, so its change may be incomplete. It is kept, and you can accept it anyway."
    remedies = (
        Remedy("Show Its Change", "patchbay.show", {"id": record.id, "what": "diff"}),
        Remedy("Accept Anyway", "patchbay.accept", {"id": record.id, "force": True}),
    )
    return Problem("needs_force", message, remedies)


# --- A turn carries the undecided hunks of the one before it, and the user may decide those at any time.
#
# Its change is always measured from the text with all that has landed of them, so that nothing lands twice:
#
#     start   turn 1     turn 2, which moved the line   the user accepts turn 1   so turn 2 proposes
#     a       a          a, charge()                    a                         + charge()
#     b       b          b                              b
#             charge()                                  charge()                  - charge()


def rebased(store: Store, record: Record, changes: Sequence[FileChange]) -> list[FileChange]:
    """The run's changes, from the text that has the landings since `seen_landing` of the runs that it `carries`."""
    files = {change.path: change for change in without_renames(changes)}
    landings = (one for run in record.carries for one in store.landings.of_run(run) if one.id > record.seen_landing)
    for landing in sorted(landings, key=lambda landing: landing.id):
        for landed in without_renames(store.landings.changes(landing)):
            if own := files.get(landed.path):
                with suppress(Conflict):  # It was not carried, or the agent has changed what was undone.
                    files[own.path] = own = replace(own, before=merge_change(landed, own.before))
                    if landing.kind != "accept":
                        files[own.path] = replace(own, after=merge_change(landed, own.after))
        record.seen_landing = landing.id
    return [change for change in files.values() if change.before != change.after]


def with_decisions(store: Store, then: Record, changes: Sequence[FileChange]) -> tuple[list[FileChange], bool]:
    """The changes, with what the user has rejected or amended since the record `then`, and whether there was any."""
    now, files = store.get(then.id) or then, {change.path: change for change in changes}
    rejected = now.hunk_ids("rejected").difference(then.hunk_ids("rejected"), now.undone)
    decided = differences(store, then.id, then.revision, now.revision) if now.revision != then.revision else []
    decided += [change.reversed() for change in load_proposal(store, then.id).select(rejected)] if rejected else []
    for decision in without_renames(decided):
        if own := files.get(decision.path):
            with suppress(Conflict):  # The agent has changed those lines again.
                files[own.path] = replace(own, after=merge_change(decision, own.after))
    return list(files.values()), bool(decided) or now.hunk_ids("rejected") != then.hunk_ids("rejected")


def differences(store: Store, run: str, old: int, new: int) -> list[FileChange]:
    """The changes that lead from the files of revision `old` to those of revision `new`."""
    later = {change.path: change.after for change in load_proposal(store, run, new).changes}
    pairs = (FileChange(c.path, c.after, later.get(c.path, c.before)) for c in load_proposal(store, run, old).changes)
    return [change for change in pairs if change.before != change.after]


def follow_landings(host: Host, record: Record) -> None:
    """Give the proposal a new revision if hunks that it carries have landed from their own runs."""
    if record.hunk_ids("applied"):
        return
    seen, changes = record.seen_landing, load_proposal(host.store, record.id).changes
    changes = rebased(host.store, record, changes)
    if record.seen_landing != seen:
        add_revision(host, record, Proposal.of(intended(changes, record.warn)))
        record.amended_from = None


def rebase_unfinished_work(host: Host, landed: Record) -> None:
    """Update the runs that broke off while carrying hunks of `landed`. The caller holds the project's lock.

    Such a run has the proposal that it went on from, yet leaves that proposal open.
    """
    for record in filter(None, map(host.store.get, host.store.turns(landed.conversation, BROKEN_OFF))):
        if landed.id in record.carries and record.undecided_ids():
            follow_landings(host, record)
            host.publish(record)


def hand_on(host: Host, run: str, left_out: Collection[int] = ()) -> Problem | None:
    """Let a later turn replace the run, under the project's lock. Hunks `left_out` stay open, with a warning."""
    if (record := host.store.get(run)) is None or not (undecided := record.undecided_ids()):
        return None
    host.store.landings.drop_plan(run)
    host.checks.drop(run)
    if not (kept := undecided.intersection(left_out)):
        record.superseded, record.failure = True, record.failure if record.status in BROKEN_OFF else None
        host.publish(record)
        return None
    record.handed_on = sorted({*record.handed_on, *undecided - kept})
    record.decide(kept, "conflict")
    show_revision(host, record, load_proposal(host.store, run))
    host.publish(record)
    paths = ", ".join(dict.fromkeys(hunk.path for hunk in record.hunks if hunk.id in kept))
    message = f"Run {run} stays open with its change to {paths}, as you have changed the same lines."
    return Problem("conflict", message, (Remedy("Show That Change", "patchbay.show", {"id": run, "what": "diff"}),))


def without_renames(changes: Iterable[FileChange]) -> Iterator[FileChange]:
    for change in changes:
        if change.renamed_from:
            yield FileChange(change.renamed_from, change.before, None)
        yield FileChange(change.path, None if change.renamed_from else change.before, change.after)
