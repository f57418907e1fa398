"""Write src/generated.ts from the server's own types. `make types` runs this, and a test compares."""

from __future__ import annotations

from dataclasses import is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from patchbay.lsp.commands import COMMANDS
from patchbay.lsp.showing.display import HunkPlace, StageEvent
from patchbay.records import HIDDEN_FIELDS, CheckVerdict, OutputEvent, Record
from patchbay.service.replies import FileSides

TARGET = Path(__file__).with_name("src") / "generated.ts"
_PLAIN = {str: "string", int: "number", float: "number", bool: "boolean", NoneType: "null", Any: "unknown"}
_RENAMED = {"Record": "Run", "Problem": "ServerProblem"}  # TypeScript and the extension have their own.


class TypeScript:
    def __init__(self) -> None:
        self.interfaces: dict[str, str] = {}

    def spelling_of(self, kind: Any) -> str:
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Literal:
            return " | ".join(f'"{value}"' for value in parts)
        if origin in (Union, UnionType):
            return " | ".join(map(self.spelling_of, parts))
        if origin in (list, tuple):
            return f"Array<{self.spelling_of(parts[0])}>"
        if origin is dict:
            return f"Record<string, {self.spelling_of(parts[1])}>"
        if is_dataclass(kind) or is_typeddict(kind):
            return self.declare(_RENAMED.get(kind.__name__, kind.__name__), _members_of(kind))
        return _PLAIN[kind]

    def declare(self, name: str, members: dict[str, Any]) -> str:
        if name not in self.interfaces:
            self.interfaces[name] = ""  # It may refer to itself.
            lines = (f"  {member}: {self.spelling_of(kind)};\n" for member, kind in members.items())
            self.interfaces[name] = f"export interface {name} {{\n{''.join(lines)}}}\n"
        return name


def _members_of(kind: Any) -> dict[str, Any]:
    """A client gets a type's fields and its properties."""
    derived = {name: member for name, member in vars(kind).items() if isinstance(member, property)}
    members = get_type_hints(kind) | {name: get_type_hints(member.fget)["return"] for name, member in derived.items()}
    if kind in (Record, CheckVerdict):
        members = {name: members[name] for name in members if name not in HIDDEN_FIELDS}
    # Each candidate is a record too, with labels. Only a notification says whether another client has the run.
    return members | {"candidates": list[Record], "elsewhere?": bool} if kind is Record else members


def generate() -> str:
    script = TypeScript()
    replies = {name.partition(".")[2]: get_type_hints(method)["return"] for name, (_, method) in COMMANDS.items()}
    script.declare("Replies", replies)
    for kind in (OutputEvent, StageEvent, FileSides, HunkPlace):
        script.spelling_of(kind)
    return "\n".join(["// Generated from the server's types by `make types`.\n", *script.interfaces.values()])


if __name__ == "__main__":
    TARGET.write_text(generate(), encoding="utf-8")
