"""Selections from offsets into a text."""

from patchbay.records import Selection
from patchbay.text.lines import to_lf


def select(path: str, text: str, start: int, end: int) -> Selection:
    return Selection(path, _point(text, start), _point(text, end), text[start:end])


def _point(text: str, offset: int) -> tuple[int, int]:
    before = to_lf(text[:offset])
    return before.count("\n"), len(before) - before.rfind("\n") - 1
