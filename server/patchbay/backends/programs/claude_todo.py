"""Claude Code's to-do list, pieced together from its tool calls."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from patchbay.records import TodoItem


class ClaudeTodoList:
    def __init__(self) -> None:
        self._items: dict[str, TodoItem] = {}

    @property
    def items(self) -> list[TodoItem]:
        return list(self._items.values())

    def follow(self, tool: str, arguments: Mapping[str, Any], result: object) -> bool:
        """Take in a finished tool call, and say whether the list has changed."""
        before = self.items
        match tool, result:
            case "TodoWrite", {"newTodos": list(todos)}:
                self._items = {str(place): _item(todo["content"], todo["status"]) for place, todo in enumerate(todos)}
            case "TaskList", {"tasks": list(tasks)}:
                self._items = {task["id"]: _item(task["subject"], task["status"]) for task in tasks}
            case "TaskCreate", {"task": {"id": str(number), "subject": str(subject)}}:
                self._items[number] = _item(subject, "pending")
            case "TaskUpdate", {"success": True, "taskId": str(number)} if arguments.get("status") == "deleted":
                self._items.pop(number, None)
            case "TaskUpdate", {"success": True, "taskId": str(number)} if old := self._items.get(number):
                self._items[number] = _item(
                    arguments.get("subject") or old["text"], arguments.get("status") or old["status"]
                )
        return self.items != before


def _item(text: object, status: Any) -> TodoItem:
    return {"text": str(text), "status": status if status in ("in_progress", "completed") else "pending"}
