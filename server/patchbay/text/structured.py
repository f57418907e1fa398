"""The JSON object with which an agent closes its reply, in a form that can be stored and sent on."""

import json
import re
import sys
from itertools import islice
from typing import Any

from patchbay.text.debris import without_reasoning

_OBJECT_START = re.compile(r'\{\s*["}]')
_SEARCHED = 1_000_000  # Characters, from the end.
_TRIES = 500
_DEEPEST = 32  # Some editors refuse a message that is nested 128 deep.
_REPORT_KEY = "code_changes_summary"


def closing_json(reply: str) -> dict[str, Any] | None:
    """The object that ends the reply, fenced or bare. Failing that, a report or one in a `json` fence before words."""
    text = without_reasoning(reply)[-_SEARCHED:].rstrip()
    decoder = json.JSONDecoder(strict=False)  # Models put raw line ends inside strings.
    starts = [found.start() for found in _OBJECT_START.finditer(text)]
    # Inner objects, which may be many, are tried only after those that open a line.
    starts.sort(key=lambda start: (start > 0 and text[start - 1] != "\n", -start))
    earlier = None
    for start in islice(starts, _TRIES):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        before, rest = text[max(start - 40, 0) : start].rstrip(), text[end:].strip()
        if before.endswith('":'):  # A part of another object, which may have been cut off.
            continue
        if not rest.strip("`~ \n"):
            return dict(sendable_json(value))
        is_fenced = before.lower().endswith("```json") and rest.startswith("```") and rest.count("```") == 1
        if earlier is None and (is_fenced or _REPORT_KEY in value):
            earlier = dict(sendable_json(value))
    return earlier


def sendable_json(value: Any, depth: int = 0) -> Any:
    """Null in place of what is nested too deeply, and of numbers that JSON or an editor has no way to hold."""
    if isinstance(value, dict | list | tuple) and depth == _DEEPEST:
        return None
    if isinstance(value, dict):
        return {str(key): sendable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sendable_json(item, depth + 1) for item in value]
    if isinstance(value, int | float):
        return value if abs(value) <= sys.float_info.max else None
    return value if value is None else str(value)
