"""Resolving the merge conflict at the cursor."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from patchbay.errors import PatchbayError, Problem
from patchbay.git.repository import Repository
from patchbay.landing.combine import lines_of
from patchbay.records import FileChange, FileState
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.text.lines import split_lines
from patchbay.text.merge import conflicts_in, has_marker
from patchbay.text.patches import git_patch
from patchbay.text.selection import select
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

_DIFF_SHOWN = 16_000  # Characters.
_THEIRS = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")


def select_conflict(run: Run, copy: Copy) -> None:
    """The one at the cursor or, failing that, the file's only one. Without a cursor, all of the file's are meant."""
    request = run.request
    decoded = text_in(copy, request.path) if request.path else None
    lines = split_lines(decoded.text) if decoded else []
    if request.path is None or not (conflicts := conflicts_in(lines)):
        raise PatchbayError(f"{request.path or 'The project'} shows no merge conflict. Name a file that has one.")
    if at := request.selection:
        meant = [place for place in conflicts if place.start <= at.end[0] and at.start[0] < place.stop]
        if not meant and len(conflicts) > 1:
            starts = ", ".join(str(place.start + 1) for place in conflicts[:20])
            raise PatchbayError(f"The cursor is in no merge conflict. Put it in one: they start at lines {starts}.")
        conflicts = meant or conflicts
    start, end = (len("".join(lines[:line])) for line in (conflicts[0].start, conflicts[-1].stop))
    run.remember(replace(request, selection=select(request.path, "".join(lines), start, end)))


def material(run: Run, copy: Copy) -> Iterator[tuple[str, str]]:
    """What each side did to the file, and why. The markers alone show neither."""
    repository, path = Repository.at(copy.root), run.request.path
    if repository is None or path is None:
        return
    with suppress(PatchbayError):  # Markers can outlast the merge that made them.
        base, ours, theirs = (_at_stage(repository, path, stage) for stage in (1, 2, 3))
        other = next((name for name, found in zip(_THEIRS, repository.objects(_THEIRS), strict=True) if found), None)
        for side, state, commit in (("upper", ours, "HEAD"), ("lower", theirs, other)):
            patch = fenced(git_patch([FileChange(path, base, state)])[:_DIFF_SHOWN], "diff")
            why = _last_subject(repository, commit, path) if commit and run.settings.history != "off" else ""
            yield f"{side} side of the conflict", f"What the {side} side did to the file{why}:\n{patch}"


def read_result(run: Run, copy: Copy, changes: Sequence[FileChange]) -> None:
    selection = run.request.selection
    for change in (change for change in changes if selection and change.path == selection.path):
        before, after = (sum(map(has_marker, lines_of(side) or [])) for side in (change.before, change.after))
        if after > before - sum(map(has_marker, split_lines(selection.text if selection else ""))):
            run.warn(Problem("needs_review", f"Conflict markers are left in {change.path}. Read it before you accept."))


def _at_stage(repository: Repository, path: str, stage: int) -> FileState | None:
    """None where that side has no such file. Raises PatchbayError if git has no conflict there."""
    listed = repository.git.fields("ls-files", "-z", "--unmerged", "--", path)
    if not listed:
        raise PatchbayError(f"git has no conflict in {path}.")
    if not any(re.match(rf"\d+ \w+ {stage}\t", entry) for entry in listed):
        return None
    return FileState(repository.git.run("cat-file", "--filters", f":{stage}:{path}"))


def _last_subject(repository: Repository, commit: str, path: str) -> str:
    subject = repository.git.run("log", "-1", "--no-show-signature", "--format=%s", commit, "--", path)
    return f" (its last commit: {subject.decode(errors='replace').strip()[:200]})"
