"""Working on a proposal from a terminal."""

from __future__ import annotations

from pathlib import Path

from patchbay.cli.text_editor import edit_and_send
from patchbay.errors import PatchbayError, UsageError
from patchbay.process.platform.names import true_path
from patchbay.records import Record
from patchbay.runs.deciding.proposals import BROKEN_OFF
from patchbay.service.report import remedies_of
from patchbay.service.service import Service


def unless_refused(before: Record, after: Record) -> Record:
    """Raises the error of the command that led from one to the other. A run that broke off has one all along."""
    if after.error and (after.error != before.error or after.status not in BROKEN_OFF):
        raise PatchbayError(after.error, after.problems[0].code, remedies_of(after, after.problems[0]))
    return after


def path_in(record: Record, given: str) -> str:
    """A file may be named from the present folder, or as the diff names it."""
    file = true_path(given)
    from_here = file.relative_to(record.project).as_posix() if file.is_relative_to(record.project) else None
    return from_here if from_here is not None and from_here in record.files_changed else given


def amend_in_editor(service: Service, record: Record, path: str, line: int = 1) -> Record | None:
    """None if the user changed nothing."""
    if (proposed := service.sides(record.id, path).after) is None:
        raise UsageError(
            f"The proposal deletes {path}, so there is no text to edit. Reject that hunk to keep the file."
        )

    def send(text: str) -> Record:
        return unless_refused(record, service.amend(record, path, text, record.revision))

    return edit_and_send(proposed, Path(path).name, send, line)
