"""Reading a service's error: what it says at its core, and how long it asks us to wait."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_WAIT = re.compile(
    rf"(?:(?:try again|retry|resets?|available) (?:in|after)|wait(?: for)?|retrydelay)\W+(?:about )?((?:{_AMOUNT} ?)+)"
)


def innermost_message(body: Any) -> str:
    """A gateway wraps the error of the service behind it, often as JSON in a string."""
    if isinstance(body, list) and body:
        return "; ".join(map(innermost_message, body))
    if isinstance(body, dict):
        raw = body["metadata"].get("raw") if isinstance(body.get("metadata"), dict) else None
        # Some servers have only the status's name under `error`.
        wrapped = body.get("error") if isinstance(body.get("error"), dict) else None
        if inner := raw or wrapped or body.get("message") or body.get("error") or body.get("detail"):
            return innermost_message(inner)
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return innermost_message(json.loads(body))
    return str(body or "")


def asked_wait(headers: Mapping[str, str], words: str) -> float | None:
    """In seconds."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    if not (found := _WAIT.search(words.lower())):
        return None
    return sum(float(number) * _UNITS[unit[:3]] for number, unit in re.findall(_AMOUNT, found[1]))
