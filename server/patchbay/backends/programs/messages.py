"""What passes alike between a turn and any live program: images, slash commands, questions and to-do lists."""

from __future__ import annotations

import base64
from collections.abc import Container, Mapping, Sequence
from typing import Any

from patchbay.backends.interface import AttachedImage
from patchbay.backends.programs.call import Call
from patchbay.process.cancel import Cancel
from patchbay.records import TodoItem


def base64_of(image: AttachedImage) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: AttachedImage) -> str:
    return f"data:{image.media_type};base64,{base64_of(image)}"


def keep_refused_images_out(call: Call) -> bool:
    """Whether the turn has to be forgotten. With those images in the session, the service would refuse each turn."""
    if not (call.error and call.images and not call.has_begun):
        return False
    call.has_begun = True  # Starting afresh would send them again.
    call.error += " The attached images were left out of the conversation."
    return True


def named_command(call: Call, offered: Container[str]) -> str | None:
    """The name of the user's slash command, if the agent has it."""
    name = (call.turn.slash_command or "/").split()[0][1:]
    return name if name in offered else None


def adds_to_command(call: Call) -> bool:
    """Whether the prompt holds more than the user's command: the history, or what the user has done since."""
    return call.prompt.strip() != (call.turn.slash_command or "").strip()


# --- An agent program's questions and forms, put to the user one at a time.

_YES_OR_NO = {"Yes": True, "No": False}
_TRIES = 3


def ask_to_choose(
    call: Call, question: str, options: Sequence[Mapping[str, Any]], withdrawn: Cancel, several: bool = False
) -> str | None:
    """Each option has a `label`, and may have a `description`. The user may answer in their own words instead."""
    meanings = [f"{each['label']}: {each['description']}" for each in options if each.get("description")]
    text = "\n".join([question, *meanings, *(["You may name several."] if several else [])])
    return call.turn.user.ask(text, [each["label"] for each in options], withdrawn, several)


def elicit(call: Call, request: Mapping[str, Any], withdrawn: Cancel) -> dict[str, Any]:
    """The reply to an elicitation, which MCP and ACP word alike: a form to fill in, or a page to visit."""
    message, schema = request["message"], request.get("requestedSchema") or {}
    if not (fields := schema.get("properties")):
        answer = call.turn.user.ask(f"{message}\n{request.get('url', '')}".strip(), list(_YES_OR_NO), withdrawn)
        return {"action": "accept", "content": {}} if answer == "Yes" else {"action": "decline"}
    content = {}
    for name, field in fields.items():
        label = field.get("description") or field.get("title") or name
        if (value := _fill_in(call, f"{message}\n{label}", field, withdrawn)) is not None:
            content[name] = value
        elif name in (schema.get("required") or ()):
            return {"action": "decline"}
    return {"action": "accept", "content": content} if content else {"action": "decline"}


def _fill_in(call: Call, question: str, field: Mapping[str, Any], withdrawn: Cancel) -> object:
    choices, kind, hint = _choices(field.get("items") or field), field.get("type"), ""
    for _ in range(_TRIES):
        if (answer := call.turn.user.ask(question + hint, list(choices), withdrawn, kind == "array")) is None:
            break
        try:
            if kind == "array":
                return [choices[each.strip()] for each in ([answer] if answer in choices else answer.split(","))]
            return choices[answer] if choices else {"integer": int, "number": float}.get(str(kind), str)(answer)
        except (KeyError, ValueError):
            hint = "\nTake one of the options." if choices else f"\nThe answer has to be of the type {kind}."
    return None


def _choices(field: Mapping[str, Any]) -> Mapping[str, object]:
    """The values that it may have, by their labels."""
    if field.get("type") == "boolean":
        return _YES_OR_NO
    titled = field.get("oneOf") or field.get("anyOf") or [{"const": value} for value in field.get("enum") or ()]
    return {str(each.get("title") or each["const"]): each["const"] for each in titled}


# --- An item of an agent's to-do list, whichever way the agent spells its status.


def todo_item(text: object, status: object) -> TodoItem:
    if status in ("in_progress", "inProgress"):
        return {"text": str(text), "status": "in_progress"}
    return {"text": str(text), "status": "completed" if status in ("completed", "cancelled") else "pending"}
