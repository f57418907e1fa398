"""Check a value that a user wrote against a type annotation.

Not cattrs: version 26.2 takes the text "ab" for the list ["a", "b"], and a table for the list of its keys. It refuses
what people and editors write: `apiKey`, a null for "not set", Lua's empty list for a table, and YAML's bare `off`.
Every kind of value below would need a hook of its own, so only the few lines of `_convert` would go.

Not pydantic: its import and first validation of the settings take about 120 ms, against 2 ms for this module.
Every command that reads the settings would pay that.
"""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from patchbay.errors import PatchbayError, unknown

# No leading zero: "1.000" is a number, but "010" and "1,5" could be several.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", NoneType: "null"}
_LISTS = (list, tuple, Sequence)
_TABLES = (dict, Mapping)


@dataclass(frozen=True)
class AtLeast:
    """A number's lower bound, for `Annotated`."""

    bound: float
    exclusive: bool = False


Seconds = Annotated[float, AtLeast(0, exclusive=True)]
Dollars = Annotated[float, AtLeast(0)]
Count = Annotated[int, AtLeast(1)]


class _OtherKind(Exception):
    """The value is not of this kind at all, so another member of a union may take it."""


def check_value(name: str, value: Any, annotation: Any) -> Any:
    """`value` as that type, or a PatchbayError that names `name` and what it may be.

    It knows scalars, Literal, unions, lists, tuples, mappings, dataclasses and `Annotated[..., AtLeast]`.
    """
    for member in members(annotation):
        try:
            return _convert(name, value, member)
        except _OtherKind:
            continue
    raise PatchbayError(_mismatch(name, value, annotation))


def members(annotation: Any) -> tuple[Any, ...]:
    """The alternatives of a union, or else the annotation alone."""
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


@cache
def field_types(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, include_extras=True)


def as_table(name: str, value: Any) -> dict[str, Any]:
    """A table without its nulls, which mean "not set"."""
    return {key: item for key, item in check_value(name, value, Mapping[str, Any]).items() if item is not None}


def _convert(name: str, value: Any, annotation: Any) -> Any:
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Any or kind is object:
        return value
    if kind is Annotated:
        return _bounded(name, _convert(name, value, arguments[0]), arguments[1:])
    if kind is Literal:
        return _choice(name, value, arguments)
    if kind in _LISTS:
        items = _items(name, value, arguments[0] if arguments else Any)
        return tuple(items) if kind is tuple else items
    if kind in _TABLES:
        return _entries(name, value, arguments[1] if arguments else Any)
    if isinstance(kind, type) and is_dataclass(kind):
        return value if isinstance(value, kind) else _record(name, _entries(name, value, Any), kind)
    return _scalar(value, kind)


def _scalar(value: Any, kind: Any) -> Any:
    if kind in (int, float):
        return _number(value, whole=kind is int)
    if kind is bool and isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if not isinstance(value, NoneType if kind is None else kind):
        raise _OtherKind
    return value


def _number(value: Any, *, whole: bool) -> float:
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _OtherKind
    if abs(value) > 2**63 or math.isnan(value) or (whole and value != int(value)):
        raise _OtherKind
    return int(value) if whole else value


def _bounded(name: str, value: Any, notes: Sequence[Any]) -> Any:
    for note in notes:
        if isinstance(note, AtLeast) and (value <= note.bound if note.exclusive else value < note.bound):
            relation = "more than" if note.exclusive else "at least"
            raise PatchbayError(f"`{name}` must be {relation} {note.bound}, not {value}.")
    return value


def _choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    if value is False and "off" in choices:  # YAML reads a bare `off` as false.
        return "off"
    for choice in choices:
        if type(choice) is type(value) and snake_case(str(choice)) == snake_case(str(value)):
            return choice
    if isinstance(value, str):
        raise PatchbayError(unknown(f"`{name}` value", value, map(str, choices)))
    raise _OtherKind


def _items(name: str, value: Any, annotation: Any) -> list[Any]:
    if value == {}:  # Lua has one empty value for lists and tables.
        return []
    if not isinstance(value, list | tuple):
        raise _OtherKind
    return [_element(f"{name}[{index}]", item, annotation) for index, item in enumerate(value)]


def _entries(name: str, value: Any, annotation: Any) -> dict[str, Any]:
    if value == []:
        return {}
    if not isinstance(value, Mapping):
        raise _OtherKind
    return {str(key): _element(f"{name}.{key}", item, annotation) for key, item in value.items()}


def _element(name: str, value: Any, annotation: Any) -> Any:
    # People leave a whole number unquoted in `["--retries", 3]` and `PORT = 80`; its text is not in doubt.
    return check_value(name, str(value) if annotation is str and type(value) is int else value, annotation)


def _record(name: str, table: dict[str, Any], kind: type) -> Any:
    types, values = field_types(kind), {}
    for written, value in table.items():
        key = snake_case(written)
        if key not in types:
            raise PatchbayError(unknown(f"key in `{name}`:", written, types))
        if value is not None:
            values[key] = check_value(f"{name}.{key}", value, types[key])
    for part in fields(kind):
        if part.name not in values and part.default is MISSING and part.default_factory is MISSING:
            raise PatchbayError(f"`{name}` has no `{part.name}`. Add it.")
    return kind(**values)


def _mismatch(name: str, value: Any, annotation: Any) -> str:
    kinds = [member for member in members(annotation) if member is not NoneType]
    wanted = " or ".join(map(_describe, kinds))
    if isinstance(value, Mapping | list | tuple):
        found = "a table" if isinstance(value, Mapping) else "a list"
    elif isinstance(value, str):
        # Text where a table or list belongs may hold a key: `env = "TOKEN=..."`.
        holds_many = any((get_origin(kind) or kind) in _LISTS + _TABLES for kind in kinds)
        found = "text" if holds_many else reprlib.repr(value)
    else:
        found = "null" if value is None else str(value).lower()
    hint = " Put it in quotes." if str in kinds and isinstance(value, int | float) else ""
    return f"`{name}` must be {wanted}, not {found}.{hint}"


def _describe(annotation: Any) -> str:
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Annotated:
        return _describe(arguments[0])
    if kind is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if kind in _LISTS:
        return "a list in [brackets]"
    if kind in _TABLES or is_dataclass(kind):
        return "a table of keys and values"
    return _WORDS.get(kind, f"a {kind.__name__}")


# --- The spellings that mean the same name.

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|-")


def snake_case(key: str) -> str:
    """`debug_model` for `debugModel`, `debug-model` and `debug_model` alike."""
    return _WORD_BREAK.sub("_", key.strip()).lower()


def backend_key(name: str) -> str:
    """The key under `backends` for a backend's name. `pkg.module:Class` is Python's to spell."""
    return name if ":" in name else snake_case(name)
