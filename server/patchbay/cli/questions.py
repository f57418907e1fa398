"""An agent's question on a terminal: how it is shown, and what a typed line means as its answer."""

from __future__ import annotations

from rich.text import Text

from patchbay.cli.output import errors
from patchbay.cli.text_editor import edit_and_send
from patchbay.errors import PatchbayError, UsageError
from patchbay.records import Question, Record
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown

_TITLES = {"permission": "Permission", "choice": "Question", "text": "Question", "plan": "Approve the plan?"}
_KEYS = {"allow": "y", "allow_always": "a", "deny": "n", "approve": "y", "reject": "n"}
_REFUSALS = {"permission": "deny", "plan": "reject"}  # They go with words, which must never count as consent.
_EDIT_PLAN = "e"
_SPELLED_OUT = {"yes": "y", "always": "a", "no": "n", "edit": _EDIT_PLAN}
_OWN_WORDS = {
    "permission": "Or refuse, and say what to do instead.",
    "choice": "Or answer in your own words.",
    "plan": "Or say what should be different.",
}


def print_question(question: Question, with_text: bool = True) -> None:
    errors.print(f"\n{_TITLES[question.kind]}", style="bold yellow")
    if with_text:
        # A line break of ours would change the look of a command.
        errors.print(with_controls_shown(question.text).rstrip(), soft_wrap=question.kind == "permission")
    labels = {key: option["label"] for key, option in zip(keys_of(question), question.options, strict=True)}
    if question.kind == "plan":
        labels[_EDIT_PLAN] = "Edit it, then carry it out"
    for key, label in labels.items():
        errors.print(Text.assemble((f"  {key}  ", "bold cyan"), with_controls_shown(label)))
    if hint := _OWN_WORDS.get(question.kind):
        errors.print(f"  {hint}", style="dim")


def keys_of(question: Question) -> list[str]:
    """What to type for each option."""
    if question.kind in ("permission", "plan"):
        return [_KEYS[option["id"]] for option in question.options]
    return [str(number) for number in range(1, len(question.options) + 1)]


def answer_with(service: Service, record: Record, question: Question, typed: str) -> None:
    """Raises if that is no answer, or if it came too late."""

    def send(option: str | None, text: str | None = None) -> Record:
        if (answered := service.answer(record, option, text, question=question.id)).error:
            raise PatchbayError(answered.error)
        return answered

    key, keys = _SPELLED_OUT.get(typed.lower(), typed.lower()), keys_of(question)
    if key in keys:
        send(question.options[keys.index(key)]["id"])
    elif question.kind == "plan" and key == _EDIT_PLAN:
        if edit_and_send(question.text, "plan.md", lambda plan: send(None, plan)) is None:
            raise UsageError("The plan is unchanged, and still waits for your answer.")
    elif not typed or (len(typed) == 1 and question.kind in _REFUSALS):
        raise UsageError(f"Answer with {', '.join(keys)} or in words." if keys else "Type your answer.")
    else:
        send(_REFUSALS.get(question.kind), typed)
