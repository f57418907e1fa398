"""The block of code around a line, judged by indentation so that it works in any language."""

import re
from collections.abc import Sequence

_CLOSES = re.compile(r"\s*(?:[)\]}]|</|(?:end|fi|done|esac)\b|\{\s*$)")
_CONTAINER = re.compile(r"\s*(?:\w+\s+)*(?:class|impl|namespace|module|interface|trait|object|mod)\b")
_REACH = 400  # Lines each way: this runs whenever an editor asks for actions.


def block_around(lines: Sequence[str], number: int) -> range:
    """The function, method or paragraph that holds that line, or follows it if the line is blank."""
    low, high = max(0, number - _REACH), min(len(lines), number + _REACH)
    filled = [n for n in range(low, high) if lines[n].strip()]
    here = next((n for n in filled if n >= number), filled[-1] if filled else None)
    if here is None:
        return range(number, number)
    start = _outermost(lines, [n for n in filled if n <= here])
    depth = _indent(lines[start])
    while start > low and lines[start - 1].strip() and _is_preamble(lines[start - 1], depth):
        start -= 1
    end, entered = start, False
    for n in (n for n in filled if n > start):
        inside = _indent(lines[n]) > depth
        goes_on = _indent(lines[n]) == depth and (_CLOSES.match(lines[n]) or (n == end + 1 and not entered))
        if n > here and not (inside or goes_on):
            break
        end, entered = n, entered or inside
    return range(start, end + 1)


def _outermost(lines: Sequence[str], above: Sequence[int]) -> int:
    """The least indented line that the last of `above` hangs from, short of a class or the like."""
    start = above[-1]
    for n in reversed(above):
        if _CLOSES.match(lines[n]):
            continue
        if _indent(lines[n]) < _indent(lines[start]) + bool(_CLOSES.match(lines[start])):
            if _CONTAINER.match(lines[n]) and not _CLOSES.match(lines[start]):
                break
            start = n
    return start


def _is_preamble(line: str, depth: int) -> bool:
    return _indent(line) == depth and not _CLOSES.match(line)


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
