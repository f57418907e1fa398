"""Code actions on runs that are under way, open for review, or landed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from lsprotocol import types

from patchbay.errors import Remedy
from patchbay.lsp.actions import task_actions
from patchbay.lsp.showing.board import BoardEntry
from patchbay.lsp.showing.pages import PageKind
from patchbay.records import Hunk, Record
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN
from patchbay.service.report import count, ranks_of
from patchbay.text.comments import PromptComment
from patchbay.text.printable import brief

# Helix sorts by kind, and would put actions that have none below "Refactor", out of sight.
action = partial(task_actions.action, kind=types.CodeActionKind.RefactorRewrite)


def review_actions(
    entry: BoardEntry, hunks: Iterable[Hunk], page: PageKind | None = None, file: str | None = None
) -> Iterator[types.CodeAction]:
    """`hunks` are those at the cursor, and `file` is the proposal's file there."""
    record = entry.record
    run, name = {"id": record.id}, _name(record)
    if record.status == "running":
        yield action(f"Cancel {name}", "cancel", run)
        yield action(f"Show the log of {name}", "show", run | {"what": "log"})
        return
    if record.status in BROKEN_OFF:
        yield action(f"Accept the unfinished work of {name}", "accept", {**run, "force": True})
        yield action(f"Show the unfinished work of {name}", "show", run)
        yield action(f"Reject the unfinished work of {name}", "reject", run)
    if record.status in OPEN:
        yield from _decisions(record, hunks)
        if record.verification and record.verification.stale:
            yield action(f"Check again: the verdict on {name} is stale", "check", run)
        if page != "diff":
            yield action(f"Show the diff of {name}", "show", run)
        if file:
            yield action(f"Amend the proposed {brief(file, 40)}", "show", run | {"what": "proposed", "path": file})
        yield from _candidate_actions(record)


def _decisions(record: Record, hunks: Iterable[Hunk]) -> Iterator[types.CodeAction]:
    run, name, pending = {"id": record.id}, _name(record), sorted(record.hunk_ids("pending"))
    for hunk in hunks if len(record.hunks) > 1 else ():
        rank = ranks_of(record)[hunk.id]
        if hunk.state == "pending":
            yield action(f"Accept this hunk ({rank})", "accept", {**run, "hunks": [hunk.id]})
        if hunk.state in ("pending", "conflict"):
            yield action(f"Reject this hunk ({rank})", "reject", {**run, "hunks": [hunk.id]})
    if not record.hunk_ids("conflict"):
        yield action(f"Accept all of {name}", "accept", run)
    else:
        for remedy in (remedy for remedy in _remedies(record) if remedy.argument.get("keep_both")):
            yield action(f"Keep both: your lines and those of {name}", "accept", remedy.argument)
        yield action(f"Do {name} again on the present text", "refine", run)
        if pending:
            yield action(
                f"Accept the {count(len(pending), 'clean hunk')} of {name}", "accept", {**run, "hunks": pending}
            )
    yield action(f"Reject all of {name}", "reject", run)


def _candidate_actions(record: Record) -> Iterator[types.CodeAction]:
    for row in record.candidates if record.kind != "team" else ():
        if row["files_changed"] and not row["chosen"]:
            yield action(f"Show the change by {row['backend']} ({row['id']})", "show", {"id": row["id"]})
            yield action(f"Choose the change by {row['backend']} ({row['id']})", "choose", {"id": row["id"]})


def later_actions(entries: Sequence[BoardEntry], uri: str) -> Iterator[types.CodeAction]:
    """For the newest run of each kind that is over."""
    records = [entry.record for entry in entries]
    if landed := next((record for record in records if record.hunk_ids("applied")), None):
        yield action(f"Undo {_name(landed)}", "undo", {"id": landed.id})
    if rejected := next((record for record in records if record.reopenable), None):
        hunks = count(len(rejected.reopenable), "rejected hunk")
        yield action(f"Reopen the {hunks} of {_name(rejected)}", "reopen", {"id": rejected.id})
    if undone := next((record for record in records if record.undone), None):
        yield action(f"Redo {_name(undone)}", "redo", {"id": undone.id})
    if any(record and record.commit and not record.branch_commit for record in (landed, undone)):
        yield action("Finish the session: commit on your branch", "finishSession", {"uri": uri})
        yield action("Preview what finishing would commit", "finishSession", {"uri": uri, "preview": True})
    for record in records:
        for remedy in (remedy for remedy in _remedies(record) if remedy.command == "patchbay.finishSession"):
            yield action(f"{remedy.title.capitalize()}: {_name(record)}", "finishSession", remedy.argument)
    if answered := next((record for record in records if record.status == "answered"), None):
        yield action(f"Show the answer to {_name(answered)}", "show", {"id": answered.id})


def review_elsewhere(record: Record) -> types.CodeAction:
    reason = f"Accept or reject it in a file of {record.project}"
    return types.CodeAction(title=f"Patchbay: {reason}", disabled=types.CodeActionDisabled(reason=reason))


def feedback_action(entry: BoardEntry, uri: str, line: int, comment: PromptComment) -> types.CodeAction:
    argument = {"id": entry.record.id, "feedback": comment.prompt, "uri": uri, "comment": line}
    return action(f'Refine the proposal: "{brief(comment.prompt)}"', "refine", argument)


def _remedies(record: Record) -> tuple[Remedy, ...]:
    return record.failure.remedies if record.failure else ()


def _name(record: Record) -> str:
    return f'"{brief(record.prompt, 32)}"'
