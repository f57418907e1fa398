"""Selections: from offsets into a text, from a notebook's JSON, or from the block of code around a line."""

from __future__ import annotations

import re
from collections.abc import Sequence

from patchbay.records import Selection
from patchbay.text.diff import matching_lines
from patchbay.text.lines import indent_width, split_lines, to_lf
from patchbay.text.notebooks.cells import unquoted
from patchbay.text.notebooks.notebook import Notebook


def select(path: str, text: str, start: int, end: int) -> Selection:
    return Selection(path, _point(text, start), _point(text, end), text[start:end])


def in_cells_of(notebook: Notebook, selection: Selection) -> Selection | None:
    """A selection in a notebook's JSON, as the lines of cells that it touches."""
    text, (last, column) = notebook.text, selection.end
    lines, stored = split_lines(text), list(unquoted(split_lines(notebook.stored.text)))
    wanted = range(selection.start[0], max(selection.start[0] + 1, last + bool(column)))
    if not (found := [shown for number, shown in matching_lines(stored, lines) if number in wanted]):
        return None
    return select(selection.path, text, len("".join(lines[: found[0]])), len("".join(lines[: found[-1] + 1])))


def _point(text: str, offset: int) -> tuple[int, int]:
    before = to_lf(text[:offset])
    return before.count("\n"), len(before) - before.rfind("\n") - 1


# --- The block of code around a line, judged by indentation so that it works in any language.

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
    depth = indent_width(lines[start])
    while start > low and lines[start - 1].strip() and _is_preamble(lines[start - 1], depth):
        start -= 1
    end, entered = start, False
    for n in (n for n in filled if n > start):
        inside = indent_width(lines[n]) > depth
        goes_on = indent_width(lines[n]) == depth and (_CLOSES.match(lines[n]) or (n == end + 1 and not entered))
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
        if indent_width(lines[n]) < indent_width(lines[start]) + bool(_CLOSES.match(lines[start])):
            if _CONTAINER.match(lines[n]) and not _CLOSES.match(lines[start]):
                break
            start = n
    return start


def _is_preamble(line: str, depth: int) -> bool:
    return indent_width(line) == depth and not _CLOSES.match(line)
