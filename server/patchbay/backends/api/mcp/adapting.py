"""Giving an MCP tool a name and a schema that every model service takes.

The schema only guides the model, and the server checks the arguments, so a constraint may safely be lost here.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Container, Mapping
from typing import Any
from urllib.parse import unquote

from patchbay.errors import PatchbayError

Schema = dict[str, Any]

_LONGEST_NAME = 64
_MOST_PARTS = 5000  # References can make a small schema unfold into a huge one.
_DEEPEST = 32
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_PLAIN_KEYWORDS: Mapping[str, type | tuple[type, ...]] = {
    "description": str, "enum": list, "default": (str, int, float), "minimum": (int, float), "maximum": (int, float),
}  # fmt: skip


def portable_name(server: str, tool: str, taken: Container[str]) -> str:
    """The prefix keeps it apart from our own tools. It is the same in every turn, as the history refers to it."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")
    if len(name) <= _LONGEST_NAME and name not in taken:
        return name
    mark = hashlib.sha256(repr((server, tool)).encode()).hexdigest()[:8]
    return f"{name[: _LONGEST_NAME - len(mark) - 1]}_{mark}"


def portable_schema(schema: Schema) -> Schema:
    """A plain object without references. Raises PatchbayError if that would be too large."""
    plain = _Simplifier(schema).simplified(schema, ())
    # No service takes alternatives at the top. Their arguments are offered side by side, and only the shared required.
    alternatives = plain.get("anyOf", [])
    properties = {name: each for part in (*alternatives, plain) for name, each in part.get("properties", {}).items()}
    required = [
        name
        for name in properties
        if name in plain.get("required", ())
        or (alternatives and all(name in part.get("required", ()) for part in alternatives))
    ]
    return {"type": "object", "properties": properties, "required": required}


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root, self._parts = root, 0

    def simplified(self, schema: object, within: tuple[object, ...]) -> Schema:
        """`within` holds the schemas around this one. One that holds itself is cut off there."""
        self._parts += 1
        if self._parts > _MOST_PARTS or len(within) > _DEEPEST:
            raise PatchbayError("its schema is too large")
        if not isinstance(schema, dict):
            return {}
        if any(schema is outer for outer in within):
            return _own_keywords(schema)
        within, plain = (*within, schema), dict[str, Any]()
        for part in [*self._referred_to(schema.get("$ref")), *_listed(schema.get("allOf"))]:
            plain = _merged(plain, self.simplified(part, within))
        plain = _merged(plain, _own_keywords(schema) | self._inner_schemas(schema, within))
        # Gemini refuses a required name that is not defined beside it.
        wanted = [*plain.get("required", ()), *_listed(schema.get("required"))]
        required = [name for name in plain.get("properties", ()) if name in wanted]
        return plain | ({"required": required} if required else {})

    def _inner_schemas(self, schema: Schema, within: tuple[object, ...]) -> Schema:
        inner: Schema = {}
        if isinstance(properties := schema.get("properties"), dict):
            inner["properties"] = {name: self.simplified(each, within) for name, each in properties.items()}
        if alternatives := _listed(schema.get("anyOf")) + _listed(schema.get("oneOf")):
            inner["anyOf"] = [self.simplified(each, within) for each in alternatives]
        for keyword in ("items", "additionalProperties"):
            if isinstance(schema.get(keyword), dict):
                inner[keyword] = self.simplified(schema[keyword], within)
        return inner

    def _referred_to(self, reference: object) -> list[object]:
        """Nothing is fetched: a reference that leads elsewhere, or nowhere, stands for any value."""
        if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
            return []
        target: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return []
        return [target]


def _own_keywords(schema: Schema) -> Schema:
    plain = {name: schema[name] for name, kind in _PLAIN_KEYWORDS.items() if isinstance(schema.get(name), kind)}
    if "const" in schema:
        plain["enum"] = [schema["const"]]
    given = schema.get("type")
    if types := [each for each in _TYPES if each == given or each in _listed(given)]:
        plain["type"] = types if len(types) > 1 else types[0]
    return plain | ({"items": {}} if "array" in types else {})  # OpenAI and Gemini refuse an array without.


def _merged(first: Schema, second: Schema) -> Schema:
    both = first | second
    if "properties" in both:
        both["properties"] = first.get("properties", {}) | second.get("properties", {})
    if "required" in both:
        both["required"] = [*first.get("required", ()), *second.get("required", ())]
    return both


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
