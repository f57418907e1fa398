"""A run's changes become its proposal, which takes the place of the one that it went on from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path

from patchbay.errors import Problem
from patchbay.landing.intent import damage_in, intended
from patchbay.landing.proposal import Proposal
from patchbay.records import FileChange, Hunk
from patchbay.runs.deciding.clashes import tell_of_clashes
from patchbay.runs.deciding.commit_message import refined_message
from patchbay.runs.deciding.journal import exclusive
from patchbay.runs.deciding.proposals import add_revision, hand_on, rebased, with_decisions
from patchbay.runs.run import Run
from patchbay.text.notebooks.notebook import changes_more_than_text, drops_outputs
from patchbay.text.printable import printable
from patchbay.text.subjects import subject_from, subject_of_follow_up
from patchbay.workspace.copy import Copy


def propose(run: Run, raw: Sequence[FileChange], copy: Copy | None = None) -> bool:
    """Returns whether the run now proposes those changes of its copy. Once the user has decided, none replace them."""
    record, inheritance, host = run.record, run.inheritance, run.host
    if record.kind == "ask" or list(raw) == run.proposed:
        return bool(record.hunks)
    if not (record.hunks or inheritance.is_changed_by(raw)):
        return False
    if copy:
        run.note_warnings_of(copy)
    replaced = inheritance.replaces if run.parent is None and run.proposed is None else []
    # No decision may fall between the look at what has been decided and the new revision.
    about = host.store.get(replaced[0]) if replaced else record if record.hunks else None
    with exclusive(host, Path(record.project), about=about) if about else nullcontext():
        if run.is_decided():
            return False
        _revise(run, raw)
        host.store.save(record)
        for earlier in replaced:
            if still_open := hand_on(host, earlier, inheritance.left_out.get(earlier, ())):
                run.warn(still_open)
    tell_of_clashes(host, record)
    return bool(record.hunks)


def keep_unfinished(run: Run, raw: Sequence[FileChange]) -> None:
    """Store the work of a run that broke off. Unlike a proposal, it supersedes no earlier run."""
    if run.record.kind != "ask" and not run.record.hunks and raw and list(raw) != run.inheritance.changes:
        _revise(run, raw)


def _revise(run: Run, raw: Sequence[FileChange]) -> None:
    record, inheritance, store = run.record, run.inheritance, run.host.store
    warnings: list[str | Problem] = []
    changes = [*raw, *inheritance.taken_back_by(raw)]
    if (earlier := inheritance.earlier) and inheritance.changes:
        changes, is_overtaken = with_decisions(store, earlier, changes)
        message = f"It goes on from run {earlier.id}, which you have rejected or amended since. Review it first."
        warnings += [Problem("needs_review", message)] if is_overtaken else []
    record.carries, record.seen_landing = inheritance.carries, inheritance.seen_landing
    changes = intended(rebased(store, record, changes), warnings.append, run.encoding_of)
    if changes or record.hunks:
        add_revision(run.host, record, Proposal.of(changes))
    record.verification = record.feedback = None
    warnings += _hidden_harm(changes)
    if secrets := ", ".join(dict.fromkeys(_files_with_new_secrets(run, record.hunks))):
        message = f"The change adds what looks like a key or a password to {secrets}. Look at it before you commit."
        warnings.append(Problem("possible_secret", message))
    if changes and run.proposed is None:
        record.message = _message(run, changes)
    run.note_proposed(raw, warnings)


def _message(run: Run, changes: Sequence[FileChange]) -> str:
    """The commit message. It is masked, because unlike the rest of the record it leaves this machine."""
    record, earlier = run.record, run.inheritance.earlier
    if earlier and earlier.message and run.inheritance.changes and not run.has_committed:
        message = refined_message(earlier.message, record.message)
    else:
        prompt, output = run.redact(record.prompt), run.redact(record.output)
        subject = subject_of_follow_up(prompt, output) if run.earlier_turns else subject_from(prompt)
        message = record.message or subject or f"Update {changes[0].path}"
    return run.redact(printable(message))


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
