"""A tool as a model sees it: the check of what the model passes to it, and the limits on what it returns."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from patchbay.errors import PatchbayError, unknown
from patchbay.text.lines import split_lines

_TYPES: Mapping[str, type | tuple[type, ...]] = {
    "string": str, "integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict,
}  # fmt: skip


@dataclass(frozen=True)
class Tool:
    """`call` raises PatchbayError to tell the model no."""

    name: str
    description: str
    parameters: Mapping[str, Any]  # JSON Schema
    call: Callable[..., str]
    checks_arguments: bool = True  # False if `call` checks them itself, and takes any object.

    def run(self, arguments: object) -> str:
        """Call it with a model's arguments: an object, or its JSON."""
        try:
            return self.call(**self._checked(arguments))
        except OSError as error:  # Its own text would give away the path of the copy.
            raise PatchbayError(f"{self.name} failed: {error.strerror or error}.") from None

    def _checked(self, arguments: object) -> dict[str, Any]:
        if isinstance(arguments, str):
            try:
                arguments = json.loads(arguments or "{}", strict=False)
            except (ValueError, RecursionError) as error:
                raise PatchbayError(f"The arguments of {self.name} are not valid JSON: {error}.") from None
        if not isinstance(arguments, dict):
            raise PatchbayError(f"The arguments of {self.name} must be a JSON object.")
        if not self.checks_arguments:
            return arguments
        known = self.parameters.get("properties", {})
        given = {name: value for name, value in arguments.items() if value is not None}
        for name, value in given.items():
            if name not in known:
                raise PatchbayError(unknown(f"argument of {self.name}:", name, known))
            given[name] = _typed(name, value, str(known[name].get("type")))
        if missing := [name for name in self.parameters.get("required", ()) if name not in given]:
            raise PatchbayError(f"{self.name} needs {' and '.join(missing)}.")
        return given


def parameters(**properties: tuple[str, str] | str) -> dict[str, Any]:
    """The schema for arguments given as "type" or ("type", "description"). A type that ends in ? is optional."""
    schema: dict[str, Any] = {"type": "object", "properties": {}, "required": []}
    for name, about in properties.items():
        kind, description = (about, "") if isinstance(about, str) else about
        schema["properties"][name] = {"type": kind.rstrip("?")} | ({"description": description} if description else {})
        if not kind.endswith("?"):
            schema["required"].append(name)
    return schema


def _typed(name: str, value: Any, kind: str) -> Any:
    # Gemini sends every number as a float, and small models quote them.
    if kind == "integer" and (whole := str(value).removesuffix(".0")).isdecimal() and len(whole) < 20:
        return int(whole)
    if not isinstance(value, _TYPES.get(kind, object)) or (isinstance(value, bool) and kind in ("integer", "number")):
        raise PatchbayError(f"{name} must be of type {kind}, not {type(value).__name__}.")
    return value


# --- Keeping what a tool returns to a size that a model can use.


@dataclass(frozen=True)
class OutputLimits:
    lines: int = 2000
    bytes: int = 50_000
    shortens_data: bool = True  # Whether embedded data is shown as a mark, which edits then have to keep.

    def fitting(self, lines: Iterable[str]) -> list[str]:
        """The first lines, as many as fit whole."""
        kept, room = [], self.bytes
        for line in islice(lines, self.lines):
            room -= len(_encoded(line))
            if room < 0:
                break
            kept.append(line)
        return kept

    def head(self, text: str, advice: str = "") -> str:
        lines = split_lines(text)
        kept = self.fitting(lines)
        if len(kept) == len(lines):
            return text
        shown = "".join(kept) or _encoded(text)[: self.bytes].decode(errors="ignore") + "\n"
        return f"{shown}[Output truncated: {len(kept)} of {len(lines)} lines shown. {advice}".rstrip() + "]"

    def tail(self, text: str) -> str:
        """The end, where a command says how it went."""
        lines = split_lines(text)
        kept = self.fitting(reversed(lines))
        if len(kept) == len(lines):
            return text
        shown = "".join(reversed(kept)) or _encoded(text)[-self.bytes :].decode(errors="ignore")
        return f"[Output truncated: the last {len(kept) or 1} of {len(lines)} lines follow.]\n{shown}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
