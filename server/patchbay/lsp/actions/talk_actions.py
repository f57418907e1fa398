"""Code actions for talking with an agent: answering it, steering it and going on with its conversation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from lsprotocol import types

from patchbay.lsp.actions.review_actions import action
from patchbay.lsp.showing.questions import on_one_line
from patchbay.records import Question, Record
from patchbay.text.comments import PromptComment
from patchbay.text.printable import brief

_FITS_A_MENU = 64  # Characters. Editors cut longer titles off.
_CONSENTS = ("allow", "allow_always", "approve")
_NOUNS = {"permission": "request", "plan": "plan", "choice": "question", "text": "question"}


def answer_actions(record: Record, question: Question, is_shown: bool) -> Iterator[types.CodeAction]:
    """Unless the question's page `is_shown`, the user can consent only to what a title holds whole."""
    if not is_shown:
        yield show_action(f"Read the {_NOUNS[question.kind]} of {record.backend}", record.id, "question")
    for option in question.options:
        title = f'Answer "{brief(option["label"])}"' if question.kind == "choice" else on_one_line(option["label"])
        if option["id"] in _CONSENTS and not is_shown:
            title += "" if option["id"] == "allow_always" else f": {on_one_line(question.text)}"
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
