"""The work of an ordinary run: one backend tries, is judged, and tries again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import Cancelled, PatchbayError
from patchbay.records import FileChange
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.verdict import Judge
from patchbay.runs.prompt import compose
from patchbay.runs.refine import Continuation
from patchbay.runs.run import Run
from patchbay.text.comments import without_prompt
from patchbay.text.lines import split_lines
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy


def solve(run: Run) -> list[FileChange]:
    request, record = run.request, run.record
    author = Assignment.of(run, request.backend, request.model)
    record.backend, record.model = author.name, author.backend.model_for(request.debug) or None
    record.auth = author.check_ready().auth
    judge = Judge(run)
    if author.backend.needs_folder:
        check_can_be_copied(request.root, record.backend)
    with (
        run.host.conversations.held(record.conversation) as conversation,
        run.copy([*author.backend.held_back, *judge.held_back], conversation.copy) as copy,
    ):
        earlier = Continuation(run, copy)
        run.stage(f"{record.backend} is working")
        with conversation.continued_by(
            run, author, copy, replace(author.first_turn(copy), selection=earlier.selection)
        ):
            changes = author.work(compose(request, copy, earlier.notes), earlier.changes, request.debug)
            # If it changed nothing, the proposal that it was to refine stands.
            changes = [] if changes == earlier.changes and earlier.is_open else _tidied(run, copy, earlier, changes)
            changes = repair(run, author, judge, copy, changes, earlier)
        earlier.conclude(changes)
    return changes


def check_can_be_copied(root: Path, who: str) -> None:
    if root in (Path.home().resolve(), Path(root.anchor)):
        raise PatchbayError(
            f"{who} needs a copy of the project, and here that is all of {root}. "
            "Move the file to a folder of its own, or use an API backend."
        )


def repair(
    run: Run, author: Assignment, judge: Judge, copy: Copy, changes: list[FileChange], earlier: Continuation
) -> list[FileChange]:
    """Judge the change and have it mended, up to `verify.attempts`. If mending breaks off, the last attempt stands."""
    attempts = run.settings.verify.attempts
    for attempt in range(1, attempts + 1):
        objection = judge.objection(copy, changes, attempt) if changes else None
        if objection is None or attempt == attempts:
            break
        run.stage(f"{author.name} is repairing it (attempt {attempt + 1} of {attempts})")
        try:
            mended = author.work(compose(run.request, copy, [objection]), changes, debug=True, is_repair=True)
        except Cancelled:
            raise
        except PatchbayError as error:
            run.warn(f"The repair broke off, so this is the attempt before it. {error}")
            break
        changes = _tidied(run, copy, earlier, mended)
    judge.add_warnings(changes)
    return changes


def _tidied(run: Run, copy: Copy, earlier: Continuation, changes: Sequence[FileChange]) -> list[FileChange]:
    """The changes without the comments that asked for them, and without undoing what the user typed."""
    touched = earlier.keep_typing(changes)
    # If the backend did nothing, the comment stays for another try.
    for path, line, prompt in run.request.comments if changes else ():
        state = copy.read(path)
        start = next((change.before for change in changes if change.path == path), state)
        if state and (decoded := text_in(copy, path, state)):
            original = start and text_in(copy, path, start)
            text = "".join(
                without_prompt(split_lines(decoded.text), prompt, line, split_lines(original.text) if original else [])
            )
            copy.write(path, replace(state, data=decoded.encoding.encode(text, path)))
            touched = True
    return copy.changes() if touched else list(changes)
