"""What each job adds to a run: material for its prompt, and a reading of its result."""

from __future__ import annotations

from collections.abc import Sequence

from patchbay.records import FileChange
from patchbay.runs.jobs import commit_message, resolve, review
from patchbay.runs.run import Run
from patchbay.workspace.copy import Copy

_JOBS = {"review": review, "commit_message": commit_message, "resolve": resolve}


def material_for(run: Run, copy: Copy) -> dict[str, str]:
    """By subject. Raises PatchbayError if there is nothing to work on."""
    return dict(_JOBS[run.request.job].material(run, copy)) if run.request.job else {}


def read_result(run: Run, copy: Copy, changes: Sequence[FileChange]) -> None:
    if run.request.job:
        _JOBS[run.request.job].read_result(run, copy, changes)
