"""Carrying an edit over to text that the model quoted with other indentation or blank lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from patchbay.text.diff import diff_lines

_TAB_WIDTH = 4  # Assumed only when the lines themselves do not tell.


class _Line(NamedTuple):
    gap: str  # The blank lines above it.
    indent: str
    rest: str


def refit(real: str, old: str, new: str) -> str | None:
    """What replaces the whole lines `real`, which were quoted as `old`. None if their indentation does not correspond.

    Whatever the edit does not change stays as it is in `real`.
    """
    (reals, _), (olds, old_tail), (news, new_tail) = _parse(real), _parse(old), _parse(new)
    indents = _indents(reals, olds, news)
    if indents is None:
        return None
    pairs = _pairs(olds, news)
    result = []
    for number, line in enumerate(news):
        gap, text = line.gap, indents[line.indent] + line.rest
        if (twin := pairs.get(number)) is not None:
            gap = reals[twin].gap if gap == olds[twin].gap else gap
            if line[1:] == olds[twin][1:]:
                text = reals[twin].indent + reals[twin].rest
        if number == 0:  # The file's own blank lines at the edges lie outside `real`.
            gap = _surplus(line.gap, olds[0].gap)
        result.append(f"{gap}{text}\n")
    fitted = "".join(result) + _surplus(new_tail, old_tail)
    return fitted if real.endswith("\n") else fitted.removesuffix("\n")


def _parse(text: str) -> tuple[list[_Line], str]:
    """The lines that are not blank, and the blank ones after the last of them."""
    lines, gap = [], ""
    for line in text.removesuffix("\n").split("\n") if text else []:
        if line.strip():
            rest = line.lstrip(" \t")
            lines.append(_Line(gap, line[: len(line) - len(rest)], rest))
            gap = ""
        else:
            gap += line + "\n"
    return lines, gap


def _surplus(new_gap: str, old_gap: str) -> str:
    return "\n" * (new_gap.count("\n") - old_gap.count("\n"))


def _pairs(olds: Sequence[_Line], news: Sequence[_Line]) -> dict[int, int]:
    """For each new line, the old one that it keeps or takes the place of."""
    pairs: dict[int, int] = {}
    a = b = 0
    for edit in diff_lines([line.rest for line in olds], [line.rest for line in news]):
        pairs.update(zip(range(b, edit.b2), range(a, edit.a2), strict=False))
        a, b = edit.a2, edit.b2
    return pairs | dict(zip(range(b, len(news)), range(a, len(olds)), strict=True))


def _indents(reals: Sequence[_Line], olds: Sequence[_Line], news: Sequence[_Line]) -> dict[str, str] | None:
    """The file's indentation for each one that the new lines use."""
    seen = {(old.indent, real.indent) for old, real in zip(olds, reals, strict=True)}
    known = dict(seen)
    widths = sorted((len(quoted), len(actual)) for quoted, actual in seen)
    if len(known) < len(seen) or any(low[0] == high[0] or low[1] >= high[1] for low, high in pairwise(widths)):
        return None  # The quote nests its lines otherwise than the file does.
    used = {line.indent for line in news}
    is_right_already = news and news[0].indent == reals[0].indent and news[0].indent not in known
    if is_right_already or all(quoted == actual for quoted, actual in seen):
        return {indent: indent for indent in used}
    for indent in used - known.keys():
        if (derived := _derived(indent, dict(seen), used)) is None:
            return None
        known[indent] = derived
    return known


def _derived(indent: str, known: Mapping[str, str], used: set[str]) -> str | None:
    """An indentation that the quote did not have: as many levels from the nearest that it had."""
    near = min(known, key=lambda quoted: (abs(len(quoted) - len(indent)), len(quoted)))
    theirs, ours = max([*known, *used], key=len)[:1], max(known.values(), key=len)[:1]
    low, high = min(known, key=len), max(known, key=len)
    if low != high:
        scale = Fraction(len(known[high]) - len(known[low]), len(high) - len(low))
    elif (theirs, ours) == (" ", "\t"):
        steps = [b - a for a, b in pairwise(sorted({len(each) for each in (*known, *used)}))]
        scale = Fraction(1, min(steps, default=_TAB_WIDTH))
    elif (theirs, ours) == ("\t", " "):
        scale = Fraction(len(known[near]), len(near)) if near else Fraction(_TAB_WIDTH)
    else:
        scale = Fraction(1)
    width = len(known[near]) + (len(indent) - len(near)) * scale
    return (ours or theirs) * int(width) if width >= 0 and width.denominator == 1 else None
