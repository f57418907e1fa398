"""The code actions and lenses that there are. Each carries a command, and does no work itself."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lsprotocol import types

from patchbay.errors import Problem, Remedy
from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.showing.announcer import on_one_line
from patchbay.lsp.showing.board import BoardEntry, is_up_for_review
from patchbay.lsp.showing.display import SOURCE
from patchbay.lsp.showing.pages import PageKind
from patchbay.records import BROKEN_OFF, Hunk, Question, Record
from patchbay.service.actions import ABOUT_THE_PROJECT, EXPLAIN, FIX, all_actions, title_of
from patchbay.service.report import count, ranks_of
from patchbay.settings.model import Settings
from patchbay.text.comments import PromptComment, find_prompt, prompt_around
from patchbay.text.merge import conflicts_in
from patchbay.text.printable import brief
from patchbay.text.selection import block_around

# Starting a run.

_WORDS_OF_A_BRANCH = 5
_MOST_FIXES = 8
_CONFLICT_REACH = 400  # Lines each way: editors ask for actions at every move of the cursor.
_MARKDOWN = (".md", ".markdown", ".mdx")


def action(title: str, command: str, argument: dict[str, Any], **more: Any) -> types.CodeAction:
    # Helix sorts by kind, and would put actions that have none below "Refactor", out of sight.
    more.setdefault("kind", types.CodeActionKind.RefactorRewrite)
    call = types.Command(title=title, command=f"patchbay.{command}", arguments=[argument])
    return types.CodeAction(title=f"Patchbay: {title}", command=call, **more)


def comments_in(document: Document, lines: Iterable[int]) -> list[tuple[int, PromptComment]]:
    text = document.text.lines
    return [(n, found) for n in lines if n < len(text) and "AI" in text[n] and (found := find_prompt(text[n]))]


def whole_comments_in(document: Document, lines: Iterable[int]) -> list[tuple[int, PromptComment]]:
    """The prompt comments there, each with all its lines. In Markdown, `#` and `*` open headings and lists instead."""
    text, is_markdown = document.text.lines, document.path.suffix.lower() in _MARKDOWN
    marked = (line for line, _ in comments_in(document, lines) if not is_markdown or "<!--" in text[line])
    return [(line, found) for line in marked if (found := prompt_around(text, line))]


def comment_place(document: Document, line: int) -> dict[str, Any]:
    where = document.text.range_of(block_around(document.text.lines, line))
    return {"uri": document.uri, "range": where, "comment": line}


def comment_action(document: Document, line: int, comment: PromptComment, **more: object) -> types.CodeAction:
    argument = comment_place(document, line) | {"prompt": comment.prompt, **more}
    verb, command = ("Ask", "ask") if comment.asks else ("Do", "edit")
    return action(f'{verb} "{brief(comment.prompt)}"', command, argument)


def lenses(document: Document) -> list[types.CodeLens]:
    if "AI" not in str(document.text):
        return []
    found = []
    for line, comment in whole_comments_in(document, range(len(document.text.lines))):
        if command := comment_action(document, line, comment, once=True).command:
            # A lens's title can draw icons and links, so it does not quote the comment.
            command.title = "Patchbay: Ask this" if comment.asks else "Patchbay: Do this"
        found.append(types.CodeLens(range=document.text.range_of(range(line, line)), command=command))
    return found


def fixes(document: Document, diagnostics: Sequence[types.Diagnostic]) -> Iterator[types.CodeAction]:
    for diagnostic in [found for found in diagnostics if found.source != SOURCE][:_MOST_FIXES]:
        argument = {"uri": document.uri, "range": diagnostic.range, "action": FIX.name, "diagnostics": [diagnostic]}
        title = f'Fix "{brief(diagnostic.message)}"'
        yield action(title, "edit", argument, kind=types.CodeActionKind.QuickFix, diagnostics=[diagnostic])


def ready_made(document: Document, where: types.Range, settings: Settings) -> Iterator[types.CodeAction]:
    for offered in all_actions(settings).values():
        if offered.name != FIX.name:
            argument = {"uri": document.uri, "range": where, "action": offered.name}
            command = "ask" if offered is EXPLAIN else "edit"
            yield action(offered.title, command, argument)


def conflict_actions(document: Document, line: int) -> Iterator[types.CodeAction]:
    first = max(0, line - _CONFLICT_REACH)
    if any(line - first in conflict for conflict in conflicts_in(document.text.lines[first : line + _CONFLICT_REACH])):
        argument = {"uri": document.uri, "range": document.text.range_of(range(line, line + 1)), "action": "resolve"}
        yield action(title_of("resolve"), "edit", argument)


def project_jobs(document: Document) -> Iterator[types.CodeAction]:
    for job in ABOUT_THE_PROJECT:
        argument = {"uri": document.root.as_uri(), "action": job}
        yield action(title_of(job), "ask", argument)


# Deciding on runs that are under way, open for review, or landed.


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
        if not record.tried:
            yield action(f"Try {name} in your files", "try", run)
    if record.tried:
        yield action(f"Lift the tried lines of {name}", "try", {**run, "off": True})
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
        # An action cannot ask for a name.
        words = re.findall(r"\w+", (record.message or "").partition("\n")[0].lower())[:_WORDS_OF_A_BRANCH]
        if branch := not record.onto and "-".join(words):
            yield action(f"Commit it on the branch {branch}", "accept", {**run, "branch": branch})
    else:
        for remedy in (remedy for remedy in _remedies(record) if remedy.argument.get("keep_both")):
            yield action(f"Keep both: your lines and those of {name}", "accept", remedy.argument | run)
        yield action(f"Do {name} again on the present text", "refine", {"id": record.id})
        yield action(f"Overwrite your lines with those of {name}", "accept", {**run, "overwrite": True})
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
    """Undo, reopen, redo, finish and show, each for the newest run that it fits."""
    records = [entry.record for entry in entries]
    if sum(map(is_up_for_review, records)) > 1:
        yield action("Accept all proposals that pass together", "accept", {"uri": uri, "all": True})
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
    """The remedies of the `last` command and of the runs. A conflict and unfinished work have their own actions."""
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


# Talking with an agent: answering it, steering it and going on with its conversation.

_FITS_A_MENU = 64  # Characters. Editors cut longer titles off.
_CONSENTS = ("allow", "allow_always", "allow_prefix", "allow_project", "approve")
_NOUNS = {"permission": "request", "plan": "plan", "choice": "question", "text": "question"}


def answer_actions(record: Record, question: Question, is_shown: bool) -> Iterator[types.CodeAction]:
    """Unless the question's page `is_shown`, the user can consent only to what fits into a title."""
    if not is_shown:
        yield show_action(f"Read the {_NOUNS[question.kind]} of {record.backend}", record.id, "question")
    for option in question.options:
        title = f'Answer "{brief(option["label"])}"' if question.kind == "choice" else on_one_line(option["label"])
        if option["id"] in _CONSENTS and not is_shown:
            title += "" if option["id"].startswith("allow_") else f": {on_one_line(question.text)}"
            if len(title) > _FITS_A_MENU:
                continue
        yield action(title, "answer", {"id": record.id, "question": question.id, "option": option["id"]})


def words_to_running(record: Record, comment: PromptComment, source: dict[str, Any]) -> types.CodeAction:
    """`source` says where the comment stands, so that it can be taken out."""
    argument, words = {"id": record.id, "text": comment.prompt, **source}, brief(comment.prompt, 40)
    if record.question is None:
        return action(f'Steer {record.backend}: "{words}"', "steer", argument)
    argument["question"] = record.question.id
    if record.question.kind == "plan":
        return action(f'Ask for another plan: "{words}"', "answer", argument | {"option": "reject"})
    verb = "Deny, and say" if record.question.kind == "permission" else "Answer"
    return action(f'{verb} "{words}"', "answer", argument)


def follow_up(conversation: str, comment: PromptComment, place: dict[str, Any]) -> types.CodeAction:
    verb, command = ("ask", "ask") if comment.asks else ("do", "edit")
    argument = {**place, "prompt": comment.prompt, "conversation": conversation}
    return action(f'Follow up: {verb} "{brief(comment.prompt, 48)}"', command, argument)


def show_action(title: str, run: str, page: str) -> types.CodeAction:
    return action(title, "show", {"id": run, "what": page})
