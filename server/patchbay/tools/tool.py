"""A tool as a model sees it, and the check of what the model passes to it."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from patchbay.errors import PatchbayError, unknown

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
