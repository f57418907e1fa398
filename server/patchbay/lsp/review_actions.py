"""Code actions on runs that are under way, open for review, or landed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from lsprotocol import types

from patchbay.lsp import task_actions
from patchbay.lsp.board import Entry
from patchbay.lsp.task_actions import brief
from patchbay.records import Hunk, Record
from patchbay.runs.proposals import OPEN, hunk_ids
from patchbay.runs.report import count
from patchbay.text.comments import PromptComment

# Helix sorts by kind, and would put actions that have none below "Refactor", out of sight.
action = partial(task_actions.action, kind=types.CodeActionKind.RefactorRewrite)


def review_actions(entry: Entry, hunks: Iterable[Hunk], in_diff: bool = False) -> Iterator[types.CodeAction]:
    """`hunks` are those at the cursor."""
    record = entry.record
    run, name = {"id": record.id}, _name(record)
    if record.status == "running":
        yield action(f"Cancel {name}", "cancel", run)
        yield action(f"Show the log of {name}", "show", run | {"what": "log"})
        return
    if record.status not in OPEN:
        return
    pending = sorted(hunk_ids(record, "pending"))
    for hunk in hunks:
        if len(record.hunks) > 1 and hunk.state == "pending":
            yield action(f"Accept this hunk ({hunk.id} of {len(record.hunks)})", "accept", {**run, "hunks": [hunk.id]})
        if len(record.hunks) > 1 and hunk.state in ("pending", "conflict"):
            yield action(f"Reject this hunk ({hunk.id} of {len(record.hunks)})", "reject", {**run, "hunks": [hunk.id]})
    if not hunk_ids(record, "conflict"):
        yield action(f"Accept all of {name}", "accept", run)
    else:
        yield action(f"Do {name} again on the present text", "refine", run)
        if pending:
            yield action(
                f"Accept the {count(len(pending), 'clean hunk')} of {name}", "accept", {**run, "hunks": pending}
            )
    yield action(f"Reject all of {name}", "reject", run)
    if not in_diff:
        yield action(f"Show the diff of {name}", "show", run)
    for row in record.candidates if record.kind != "team" else ():
        if row["files_changed"] and not row["chosen"]:
            yield action(f"Show the change by {row['backend']} ({row['id']})", "show", {"id": row["id"]})
            yield action(f"Choose the change by {row['backend']} ({row['id']})", "choose", {"id": row["id"]})


def later_actions(entries: Sequence[Entry], uri: str) -> Iterator[types.CodeAction]:
    """For the newest run of each kind that is over."""
    records = [entry.record for entry in entries]
    if landed := next((record for record in records if hunk_ids(record, "applied")), None):
        yield action(f"Undo {_name(landed)}", "undo", {"id": landed.id})
    if undone := next((record for record in records if record.status == "undone"), None):
        yield action(f"Redo {_name(undone)}", "redo", {"id": undone.id})
    if any(record and record.commit and not record.branch_commit for record in (landed, undone)):
        yield action("Finish the session: commit on your branch", "finishSession", {"uri": uri})
    if answered := next((record for record in records if record.status == "answered"), None):
        yield action(f"Show the answer to {_name(answered)}", "show", {"id": answered.id})


def review_elsewhere(record: Record) -> types.CodeAction:
    reason = f"Accept or reject it in a file of {record.project}"
    return types.CodeAction(title=f"Patchbay: {reason}", disabled=types.CodeActionDisabled(reason=reason))


def feedback_action(entry: Entry, uri: str, line: int, comment: PromptComment) -> types.CodeAction:
    argument = {"id": entry.record.id, "feedback": comment.prompt, "uri": uri, "comment": line}
    return action(f'Refine the proposal: "{brief(comment.prompt)}"', "refine", argument)


def _name(record: Record) -> str:
    return f'"{brief(record.prompt, 32)}"'
