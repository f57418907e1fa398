"""Selections from offsets into a text."""

from patchbay.records import Selection
from patchbay.text.cells import unquoted
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.notebooks import Notebook


def select(path: str, text: str, start: int, end: int) -> Selection:
    return Selection(path, _point(text, start), _point(text, end), text[start:end])


def in_cells_of(notebook: Notebook, selection: Selection) -> Selection | None:
    """A selection in a notebook's JSON, as the lines of cells that it touches."""
    text, (last, column) = notebook.text, selection.end
    lines, stored = split_lines(text), list(unquoted(split_lines(notebook.stored.text)))
    same = list(range(len(stored))), list(range(len(lines)))
    for edit in reversed(diff_lines(stored, lines)):
        del same[0][edit.a1 : edit.a2], same[1][edit.b1 : edit.b2]
    wanted = range(selection.start[0], max(selection.start[0] + 1, last + bool(column)))
    if not (found := [shown for number, shown in zip(*same, strict=True) if number in wanted]):
        return None
    return select(selection.path, text, len("".join(lines[: found[0]])), len("".join(lines[: found[-1] + 1])))


def _point(text: str, offset: int) -> tuple[int, int]:
    before = to_lf(text[:offset])
    return before.count("\n"), len(before) - before.rfind("\n") - 1
