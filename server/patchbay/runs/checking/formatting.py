"""Running the project's formatter on a change, and keeping only what it does to the lines of that change."""

from __future__ import annotations

from patchbay.errors import Cancelled, PatchbayError
from patchbay.landing.combine import comparable_lines, text_of, with_lines
from patchbay.records import FileChange, FileState
from patchbay.runs.checking.check import CheckCommands
from patchbay.runs.run import Run
from patchbay.text.notebooks.notebook import notebook_in
from patchbay.text.tracking.gate import formatted_within
from patchbay.workspace.copy import Copy

_OUTPUT_TOLD = 1000  # Characters.


def formatted(run: Run, copy: Copy, changes: list[FileChange]) -> list[FileChange]:
    """The copy's changes afterwards. A formatter that fails is a warning."""
    verify = run.settings.verify
    if not (verify.format and changes):
        return changes
    run.stage("Formatting the change")
    try:
        with copy.scratch_writes():
            ran = CheckCommands.in_copy(copy, verify, run.cancel).run(verify.format)
            results = [copy.read(change.path) for change in changes]
    except Cancelled:
        raise
    except PatchbayError as error:
        run.warn(f"verify.format broke off, so the change is not formatted. {error}")
        return changes
    # pre-commit, among others, exits with 1 whenever it has changed a file.
    if not ran.passed and results == [change.after for change in changes]:
        run.warn(f"verify.format failed, so the change is not formatted: {ran.output[-_OUTPUT_TOLD:].strip()}")
    for change, result in zip(changes, results, strict=True):
        if result != change.after and (state := _within_the_change(change, result)):
            copy.write(change.path, state)
    return copy.changes()


def _within_the_change(change: FileChange, result: FileState | None) -> FileState | None:
    """As for a commit, each place is taken whole: a sorted import moves, and a wrapped call keeps its bracket."""
    if change.after is None or not (text_of(change.after) and text_of(result)):
        return None
    if notebook_in(change.path, change.after):  # Parts of two layouts of its JSON do not fit together.
        return None
    lines = formatted_within(change.path, *map(comparable_lines, (change.before, change.after, result)))
    return with_lines(change.after, lines, change.path)
