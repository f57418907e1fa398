"""A record in words, for messages, terminals and the head of a diff."""

from __future__ import annotations

from collections.abc import Iterator

from patchbay.records import Record
from patchbay.runs.proposals import hunk_ids


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def headline(record: Record) -> str:
    files = (
        ", ".join(record.files_changed) if len(record.files_changed) <= 3 else count(len(record.files_changed), "file")
    )
    more = "more " if hunk_ids(record, "applied") else ""
    said = {
        "running": "is working",
        "proposed": f"proposes {count(len(hunk_ids(record, 'pending')), f'{more}hunk')} in {files}",
        "applied": f"changed {files}",
        "no_change": "changed nothing",
        "answered": "answered",
        "failed": "failed",
    }
    cost = f" ({money(record.cost)})" if record.cost else ""
    if record.status in said:
        return f"{record.backend} {said[record.status]}{cost}."
    return f"Run {record.id} of {record.backend} {'has a' if record.status == 'conflict' else 'is'} {record.status}."


def findings(record: Record) -> Iterator[str]:
    """What a user should know before accepting, besides the warnings."""
    if check := record.verification:
        tries = f" after {check.attempts} attempts" if check.attempts > 1 else ""
        yield f"The check {'passed' if check.passed else 'FAILED'}{tries}."
    if (feedback := record.feedback) and feedback.validity != "unknown":
        score = "" if feedback.score is None else f" (score {feedback.score:g})"
        yield f"The reviewer {'accepts' if feedback.stop else 'does not accept'} it{score}. {feedback.feedback}".strip()
