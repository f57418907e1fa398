"""Code actions and lenses that start a run. They carry a command and do no work."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lsprotocol import types

from patchbay.lsp.buffers.documents import Document
from patchbay.lsp.showing.display import SOURCE
from patchbay.service.actions import ABOUT_THE_PROJECT, EXPLAIN, FIX, all_actions, title_of
from patchbay.settings.model import Settings
from patchbay.text.comments import PromptComment, find_prompt, prompt_around
from patchbay.text.merge import conflicts_in
from patchbay.text.printable import brief
from patchbay.text.selection import block_around

_MOST_FIXES = 8
_CONFLICT_REACH = 400  # Lines each way: editors ask for actions at every move of the cursor.
_MARKDOWN = (".md", ".markdown", ".mdx")


def action(title: str, command: str, argument: dict[str, Any], **more: Any) -> types.CodeAction:
    call = types.Command(title=title, command=f"patchbay.{command}", arguments=[argument])
    return types.CodeAction(title=f"Patchbay: {title}", command=call, **more)


def comments_in(document: Document, lines: Iterable[int]) -> list[tuple[int, PromptComment]]:
    text = document.text.lines
    return [(n, found) for n in lines if n < len(text) and "AI" in text[n] and (found := find_prompt(text[n]))]


def whole_comments_in(document: Document, lines: Iterable[int]) -> list[tuple[int, PromptComment]]:
    """Each with all its lines. In Markdown, what opens a comment elsewhere opens a heading or an item of a list."""
    text, is_markdown = document.text.lines, document.path.suffix.lower() in _MARKDOWN
    marked = (line for line, _ in comments_in(document, lines) if not is_markdown or "<!--" in text[line])
    return [(line, found) for line in marked if (found := prompt_around(text, line))]


def comment_place(document: Document, line: int) -> dict[str, Any]:
    where = document.text.range_of(block_around(document.text.lines, line))
    return {"uri": document.uri, "range": where, "comment": line}


def comment_action(document: Document, line: int, comment: PromptComment, **more: object) -> types.CodeAction:
    argument = comment_place(document, line) | {"prompt": comment.prompt, **more}
    verb, command = ("Ask", "ask") if comment.asks else ("Do", "edit")
    return action(f'{verb} "{brief(comment.prompt)}"', command, argument, kind=types.CodeActionKind.RefactorRewrite)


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
            yield action(offered.title, command, argument, kind=types.CodeActionKind.RefactorRewrite)


def conflict_actions(document: Document, line: int) -> Iterator[types.CodeAction]:
    first = max(0, line - _CONFLICT_REACH)
    if any(line - first in conflict for conflict in conflicts_in(document.text.lines[first : line + _CONFLICT_REACH])):
        argument = {"uri": document.uri, "range": document.text.range_of(range(line, line + 1)), "action": "resolve"}
        yield action(title_of("resolve"), "edit", argument, kind=types.CodeActionKind.RefactorRewrite)


def project_jobs(document: Document) -> Iterator[types.CodeAction]:
    for job in ABOUT_THE_PROJECT:
        argument = {"uri": document.root.as_uri(), "action": job}
        yield action(title_of(job), "ask", argument, kind=types.CodeActionKind.RefactorRewrite)
