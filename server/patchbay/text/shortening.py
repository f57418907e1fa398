"""Embedded data is shown to models as a mark, and a mark in what they write becomes that data again."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping

from patchbay.text.lines import split_lines, to_lf

ABOUT_MARKS = "Each <<omitted ...>> mark stands for data in the file. Repeat a mark exactly to keep its data."

_WRAPPED_LINE = r"""[ \t]*b?["']?[A-Za-z0-9+/]{60,120}={0,2}(?:\\n)?["']?[ ,+\\]*"""
_SUSPECT = re.compile(rf"^(?P<wrapped>{_WRAPPED_LINE}(?:\n{_WRAPPED_LINE}$){{15,}})|^.{{256,}}", re.MULTILINE)
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])(?=[+/]{0,8}[A-Za-z0-9])[A-Za-z0-9+/]{256,}={0,2}")
# Characters. No paragraph of prose is as long as this, and of a line that is, the two ends are shown.
_LONGEST_LINE, _HEAD, _TAIL = 5000, 600, 200
_MARK = re.compile(r"<<omitted \d+ characters #[0-9a-f]{8}>>")
_LIKE_A_MARK = re.compile(r"omitted [\d,]+ characters #\w+")
_REST_OF_A_MARK = re.compile(r"<<omitted\b[^<>\n]{0,40}>>")


def shortened(text: str) -> str:
    return "".join(shortened_lines(text).values())


def shortened_lines(text: str) -> dict[int, str]:
    """By their numbers in the text, from zero. Data that is wrapped over many lines takes only the first."""
    text = to_lf(text)
    parts, folded, position, line = [], {}, 0, 0
    for start, end in _spans(text):
        parts += [text[position:start], _mark_for(text[start:end])]
        line += text.count("\n", position, start)
        folded[line], position = text.count("\n", start, end), end
    lines, skipped = {}, 0
    for number, shown in enumerate(split_lines("".join([*parts, text[position:]]))):
        lines[number + skipped] = shown
        skipped += folded.get(number, 0)
    return lines


def embedded_data(text: str) -> dict[str, str]:
    """By its marks."""
    text = to_lf(text)
    return {_mark_for(text[start:end]): text[start:end] for start, end in _spans(text)}


def has_marks(text: str) -> bool:
    return _MARK.search(text) is not None


def expanded(text: str, data: Mapping[str, str]) -> str:
    return _MARK.sub(lambda mark: data.get(mark[0], mark[0]), text)


def stray_mark(before: str, after: str) -> str | None:
    """A mark, or what is left of one, that is new in an expanded text."""
    if "omitted" not in after:
        return None
    found = [*_LIKE_A_MARK.findall(after), *(_REST_OF_A_MARK.findall(after) if any(_spans(before)) else ())]
    return next((mark for mark in found if mark not in before), None)


def _mark_for(data: str) -> str:
    return f"<<omitted {len(data)} characters #{hashlib.sha256(data.encode(errors='replace')).hexdigest()[:8]}>>"


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for line in _SUSPECT.finditer(text):
        start, end = line.span()
        if line["wrapped"]:
            if not (line[0].islower() or line[0].isupper()):  # Else it is a list of checksums.
                yield start, end
            continue
        runs = [run.span() for run in _BASE64.finditer(text, start, end)]
        is_short_enough = end - start - sum(last - first for first, last in runs) <= _LONGEST_LINE
        yield from runs if is_short_enough else [(start + _HEAD, end - _TAIL)]
