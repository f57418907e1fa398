"""Checking a proposal again, as it would land now."""

from __future__ import annotations

from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.combine import merge_change
from patchbay.landing.present import Present
from patchbay.process.cancel import Cancel
from patchbay.records import CheckVerdict, Record
from patchbay.runs.checking.check import check_result
from patchbay.runs.checking.obstacles import obstacles
from patchbay.runs.deciding import review
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.deciding.staleness import digest_of
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run


def check_again(host: Host, run: str, cancel: Cancel) -> Record:
    """The user may go on deciding and typing meanwhile: the verdict is then stale when it arrives."""
    record = find_run(host, run)
    try:
        verdict, digest, in_the_way = _judged(host, record, cancel)
    except PatchbayError as error:
        return record.refusing(error.problem)

    def note(now: Record) -> None:
        now.verification, now.checked_text = verdict, digest
        now.drop_warnings("no_check", "withheld", "check_cannot_run", "check_failed_before", "tests_prove_nothing")
        now.warn(*in_the_way)

    return review.change_run(host, record.id, note)


def _judged(host: Host, record: Record, cancel: Cancel) -> tuple[CheckVerdict, str, list[Problem]]:
    root = Path(record.project)
    settings = host.settings(root).settings
    if not settings.verify.command:
        raise PatchbayError("There is no check to run. Set verify.command.")
    if not record.hunks or record.superseded:
        raise PatchbayError(f"Run {record.id} is {record.status}, so it has no change to check.")
    proposal = load_proposal(host.store, record.id, record.revision)
    unsaved = Present(root, host.editor).unsaved(None, record.warn)
    with host.conversations.copy_for(record.conversation, root, settings, unsaved, cancel) as copy:
        for change in proposal.select(record.hunk_ids("pending", "conflict"), record.hunk_ids("applied")):
            merged = merge_change(change, copy.read(change.source))
            copy.write(change.source, None)
            copy.write(change.path, merged)
        digest = digest_of({change.path: copy.read(change.path) for change in proposal.changes})
        result = check_result(copy, settings.verify, cancel)
        in_the_way = obstacles(result, settings.verify, copy)
    attempts = record.verification.attempts if record.verification else 1
    return CheckVerdict(result.passed, attempts, result.output, revision=record.revision), digest, in_the_way
