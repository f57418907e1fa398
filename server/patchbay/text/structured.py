"""The JSON object with which an agent closes its reply."""

import json
import re
from itertools import islice
from typing import Any

from patchbay.text.debris import without_reasoning

_OBJECT_START = re.compile(r'\{\s*["}]')
_SEARCHED = 1_000_000  # Characters, from the end.
_TRIES = 500
_REPORT_KEY = "code_changes_summary"


def closing_json(reply: str) -> dict[str, Any] | None:
    """The object that ends the reply, fenced or bare. Failing that, a report or one in a `json` fence before words."""
    text = without_reasoning(reply)[-_SEARCHED:].rstrip()
    # Models put raw line ends inside strings; NaN and Infinity could not be sent on to an editor.
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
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
            return dict(value)
        is_fenced = before.lower().endswith("```json") and rest.startswith("```") and rest.count("```") == 1
        if earlier is None and (is_fenced or _REPORT_KEY in value):
            earlier = dict(value)
    return earlier
