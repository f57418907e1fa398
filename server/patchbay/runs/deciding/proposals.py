"""A run's proposal: made from its changes, and kept in the store."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from patchbay.errors import Problem, Remedy
from patchbay.landing.intent import damage_in, intended
from patchbay.landing.present import Present
from patchbay.landing.proposal import Part, Proposal
from patchbay.records import FileChange, Hunk, Record, Status
from patchbay.runs.deciding.commit_message import subject_from, subject_of_follow_up
from patchbay.runs.host import Host
from patchbay.runs.run import Run
from patchbay.store.store import Store
from patchbay.text.notebook_changes import changes_more_than_text, drops_outputs
from patchbay.text.printable import printable
from patchbay.text.unified import git_patch

OPEN: tuple[Status, ...] = ("proposed", "conflict")
BROKEN_OFF: tuple[Status, ...] = ("failed", "cancelled")


def load_proposal(store: Store, run: str, revision: int | None = None) -> Proposal:
    changes, parts = store.proposal(run, revision)
    return Proposal(changes, [Part(*part) for part in parts])


def proposal_to_show(host: Host, record: Record) -> Proposal:
    return _legible(host, record, load_proposal(host.store, record.id))


def _legible(host: Host, record: Record, proposal: Proposal) -> Proposal:
    return Proposal(Present(Path(record.project), host.editor, {}).legible(proposal.changes), proposal.parts)


def add_revision(host: Host, record: Record, proposal: Proposal) -> None:
    """Make it the run's proposal, with every hunk pending."""
    changes = proposal.changes
    record.revision = host.store.add_revision(record.id, changes, proposal.parts)
    record.files_changed = sorted({path for change in changes for path in (change.source, change.path)})
    record.patch, record.hunks = git_patch(changes), _legible(host, record, proposal).hunks()


def propose(run: Run, raw: Sequence[FileChange]) -> None:
    record = run.record
    if record.kind == "ask" or not (changes := intended(raw, run.warn)):
        return
    add_revision(run.host, record, Proposal.of(changes))
    for problem in _hidden_harm(changes):
        run.warn(problem)
    # Unlike the rest of the record, the message leaves this machine.
    prompt = run.redact(record.prompt)
    subject = subject_of_follow_up(prompt, run.redact(record.output)) if run.earlier_turns else subject_from(prompt)
    message = record.message or subject or f"Update {changes[0].path}"
    record.message = run.redact(printable(message))
    if secrets := ", ".join(dict.fromkeys(_files_with_new_secrets(run, record.hunks))):
        message = f"The change adds what looks like a key or a password to {secrets}. Look at it before you commit."
        run.warn(Problem("possible_secret", message))


def needs_force(record: Record) -> Problem:
    message = (
        f"Run {record.id} broke off, so its change may be incomplete. It is kept: to take it, accept it with force."
    )
    remedies = (
        Remedy("Show Its Change", "patchbay.show", {"id": record.id, "what": "diff"}),
        Remedy("Accept Anyway", "patchbay.accept", {"id": record.id, "force": True}),
    )
    return Problem("needs_force", message, remedies)


def _hidden_harm(changes: Sequence[FileChange]) -> Iterator[Problem | str]:
    if damage := damage_in(changes):
        yield Problem("needs_review", f"{damage} Refine the change, or reject it.")
    for change in changes:
        if drops_outputs(change):
            yield Problem(
                "needs_review", f"The change removes saved outputs from {change.path}, so it waits for review."
            )
        elif changes_more_than_text(change):
            yield f"The change to {change.path} also alters outputs or metadata, which only its diff shows."


def _files_with_new_secrets(run: Run, hunks: Sequence[Hunk]) -> Iterator[str]:
    for hunk in hunks:
        old = set(hunk.old_text.splitlines())
        added = "\n".join(line for line in hunk.new_text.splitlines() if line not in old)
        if run.redact(added) != added:
            yield hunk.path
