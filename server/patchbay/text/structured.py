"""The JSON object with which an agent closes its reply."""

import json
import re
from itertools import islice
from typing import Any

from patchbay.text.debris import without_reasoning

_OBJECT_START = re.compile(r'\{\s*["}]')
_SEARCHED = 1_000_000  # Characters, from the end.
_TRIES = 500


def closing_json(reply: str) -> dict[str, Any] | None:
    """The object that ends the reply, fenced or bare. One in a `json` fence may be followed by a few words."""
    text = without_reasoning(reply)[-_SEARCHED:].rstrip()
    # Models put raw line ends inside strings; NaN and Infinity could not be sent on to an editor.
    decoder = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
    starts = [found.start() for found in _OBJECT_START.finditer(text)]
    # Inner objects, which may be many, are tried only after those that open a line.
    starts.sort(key=lambda start: (start > 0 and text[start - 1] != "\n", -start))
    fenced = None
    for start in islice(starts, _TRIES):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        rest = text[end:].strip()
        if not rest.strip("`~ \n"):
            return dict(value)
        is_fenced = text[max(start - 40, 0) : start].rstrip().lower().endswith("```json") and rest.startswith("```")
        if fenced is None and is_fenced and rest.count("```") == 1:
            fenced = dict(value)
    return fenced
