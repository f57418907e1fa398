"""The conflict markers that git leaves in a file."""

import re
from collections.abc import Sequence

_MARKER = re.compile(r"(<{7,}|>{7,}|\|{7,})(?:\s|$)|(={7})\s*$")


def has_marker(line: str) -> bool:
    return _MARKER.match(line) is not None


def conflicts_in(lines: Sequence[str]) -> list[range]:
    """The lines of each, with its markers."""
    conflicts, start, is_divided = [], None, False
    for number, line in enumerate(lines):
        if line.startswith("<<<<<<<") and has_marker(line):
            start, is_divided = number, False
        elif line.startswith("======="):
            is_divided = True
        elif start is not None and is_divided and line.startswith(">>>>>>>") and has_marker(line):
            conflicts.append(range(start, number + 1))
            start = None
    return conflicts
