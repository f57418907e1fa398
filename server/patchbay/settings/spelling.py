"""The spellings that mean the same name."""

import re

_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|-")


def snake_case(key: str) -> str:
    """`debugModel`, `debug-model` and `debug_model` alike."""
    return _WORD_BREAK.sub("_", key.strip()).lower()


def backend_key(name: str) -> str:
    """The key under `backends` for a backend's name. `pkg.module:Class` is Python's to spell."""
    return name if ":" in name else snake_case(name)
