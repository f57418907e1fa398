"""Whether a text is well formed and what it says, for the languages that Python itself can read."""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Callable
from pathlib import PurePosixPath

from patchbay.limits import MIB
from patchbay.text.layout import Lines, left_open

_LARGEST_PARSED = 2 * MIB  # A syntax tree takes a hundred times the memory of its text.


def _python(text: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
    for node in ast.walk(tree):
        # Formatters indent docstrings, and drop the prefix of u"text".
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            node.value.value = "".join(node.value.value.split())
        if isinstance(node, ast.Constant):
            node.kind = None
    return ast.dump(tree)


def _json(text: str) -> str:
    return json.dumps(json.loads(text))


_READERS: dict[str, Callable[[str], str]] = {".py": _python, ".pyi": _python, ".json": _json, ".ipynb": _json}


def meaning(path: str, lines: Lines) -> str | None:
    """The same for two texts that differ only in layout and comments. None if the text cannot be read."""
    reader, text = _READERS.get(PurePosixPath(path).suffix), "".join(lines)
    try:
        return reader(text) if reader and len(text) <= _LARGEST_PARSED else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_torn(path: str, mixture: Lines, one: Lines, other: Lines) -> bool:
    """Whether a text that was put together from parts of two others has a fault that neither of them has."""
    if mixture in (one, other) or meaning(path, mixture) is not None:
        return False
    if meaning(path, other) is not None and (not one or meaning(path, one) is not None):
        return True
    return left_open(one) == left_open(other) != left_open(mixture)
