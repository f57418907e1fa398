"""An item of an agent's to-do list, whichever way the agent spells its status."""

from patchbay.records import TodoItem


def todo_item(text: object, status: object) -> TodoItem:
    if status in ("in_progress", "inProgress"):
        return {"text": str(text), "status": "in_progress"}
    return {"text": str(text), "status": "completed" if status in ("completed", "cancelled") else "pending"}
