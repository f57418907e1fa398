"""Code actions on runs that are under way, open for review, or landed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from lsprotocol import types

from patchbay.errors import Problem, Remedy
from patchbay.lsp.actions import task_actions
from patchbay.lsp.showing.board import BoardEntry, is_up_for_review
from patchbay.lsp.showing.pages import PageKind
from patchbay.records import Hunk, Record
from patchbay.runs.deciding.proposals import BROKEN_OFF
from patchbay.service.report import count, ranks_of
from patchbay.text.comments import PromptComment
from patchbay.text.printable import brief

# Helix sorts by kind, and would put actions that have none below "Refactor", out of sight.
action = partial(task_actions.action, kind=types.CodeActionKind.RefactorRewrite)


def review_actions(
    entry: BoardEntry,
    hunks: Sequence[Hunk],
    page: PageKind | None = None,
    file: str | None = None,
    revision: int | None = None,
) -> Iterator[types.CodeAction]:
    """`hunks` are those at the cursor, `file` is the proposal's file there, and `revision` that of the page."""
    record = entry.record
    run, name = {"id": record.id}, _name(record)
    if record.status in BROKEN_OFF:
        yield action(f"Accept the unfinished work of {name}", "accept", {**run, "force": True})
        yield action(f"Show the unfinished work of {name}", "show", run)
        yield action(f"Reject the unfinished work of {name}", "reject", run)
    verdict = record.verification
    if is_up_for_review(record):
        yield from _decisions(record, hunks, revision or record.revision)
        if verdict and verdict.stale:
            yield action(f"Check again: the verdict on {name} is stale", "check", run)
        elif verdict and (verdict.state == "not_checked" or verdict.flaky):
            yield action(f"Check again: {name} is {'flaky' if verdict.flaky else 'not checked'}", "check", run)
        if page != "diff":
            yield action(f"Show the diff of {name}", "show", run)
        if file:
            yield action(f"Amend the proposed {brief(file, 40)}", "show", run | {"what": "proposed", "path": file})
        yield from _candidate_actions(record)
    for hunk in (hunk for hunk in hunks if hunk.state == "applied" and len(record.hunks) > 1):
        yield action(f"Undo this hunk ({entry.ranks[hunk.id]})", "undo", {**run, "hunks": [hunk.id]})
    if record.status == "running" or (verdict and verdict.state == "running"):
        yield action(f"Cancel {name}", "cancel", run)
        yield action(f"Show the log of {name}", "show", run | {"what": "log"})


def _decisions(record: Record, hunks: Iterable[Hunk], revision: int) -> Iterator[types.CodeAction]:
    run, name, pending = {"id": record.id, "revision": revision}, _name(record), sorted(record.hunk_ids("pending"))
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
            yield action(f"Keep both: your lines and those of {name}", "accept", remedy.argument | run)
        yield action(f"Do {name} again on the present text", "refine", {"id": record.id})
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
        hunks = count(len(rejected.reopenable), "rewound hunk" if rejected.rewound else "rejected hunk")
        yield action(f"Reopen the {hunks} of {_name(rejected)}", "reopen", {"id": rejected.id})
    if undone := next((record for record in records if record.undone), None):
        yield action(f"Redo {_name(undone)}", "redo", {"id": undone.id})
    if any(record and record.commit and not record.branch_commit for record in (landed, undone)):
        yield action("Finish the session: commit on your branch", "finishSession", {"uri": uri})
        yield action("Preview what finishing would commit", "finishSession", {"uri": uri, "preview": True})
        yield action("Finish by amending the last commit", "finishSession", {"uri": uri, "amend": True})
    if answered := next((record for record in records if record.status == "answered"), None):
        yield action(f"Show the answer to {_name(answered)}", "show", {"id": answered.id})


def remedy_actions(entries: Sequence[BoardEntry], last: Sequence[Problem]) -> Iterator[types.CodeAction]:
    """Those of the `last` command, and those of the runs. A conflict and unfinished work have actions of their own."""
    records = [entry.record for entry in entries]
    current = (one for one in records if one is records[0] or one.failure or is_up_for_review(one))
    named = [*((f": {_name(one)}", problem) for one in current for problem in one.problems), *(("", p) for p in last)]
    offered: list[Remedy] = []
    for name, problem in (pair for pair in named if pair[1].code not in ("conflict", "needs_force")):
        for remedy in (remedy for remedy in problem.remedies if remedy not in offered):
            offered.append(remedy)
            yield action(remedy.title + name, remedy.command.removeprefix("patchbay."), remedy.argument)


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
