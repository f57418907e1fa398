"""Finding the text that a model wants replaced: exactly or nearly, but only ever in one place.

All text here has LF line ends.
"""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, islice, pairwise
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.text.diff import diff_lines
from patchbay.text.lines import split_lines
from patchbay.text.models.debris import unescaped

_MOST_MATCHES = 100_000
_SHOWN_LINES = 40
_COMPARED = 200  # Characters of a line.
_LIKENESS, _PART_LIKENESS = 50, 70  # Of 100. Less alike text is not worth showing.


class Span(NamedTuple):
    start: int
    end: int


class Replacement(NamedTuple):
    span: Span
    text: str


def find_replacement(
    text: str, old: str, new: str, selection: Span | None = None, *, whole_lines: bool = False, line: int | None = None
) -> Replacement:
    """Where `old` stands in `text`, and what to put there. Raises PatchbayError with what a model needs to retry.

    Of several matches, the one that starts on `line` (from one) is taken, else the one in `selection`.
    """
    found = _as_quoted(text, old, new, selection, whole_lines, line)
    if not found and not (text.isascii() and old.isascii()):
        found = _among_lookalikes(text, old, new, selection, whole_lines, line)
    if not found and "\n" not in old and (real := unescaped(old)) != old:
        found = _as_quoted(text, real, new if "\n" in new else unescaped(new), selection, whole_lines, line)
    if not found:
        raise PatchbayError(f"The text to replace was not found. {_nearest(split_lines(text), old)}")
    return found


def line_starts(lines: Sequence[str]) -> list[int]:
    """The offset of each line, then that of the text's end."""
    return [0, *accumulate(map(len, lines))]


def _as_quoted(
    text: str, old: str, new: str, selection: Span | None, whole_lines: bool, line: int | None
) -> Replacement | None:
    if spans := list(islice(_exact(text, old, whole_lines), _MOST_MATCHES)):
        span = _only(text, spans, selection, line)
        return _reindented(text, span, old, new) or Replacement(span, new)
    if spans := list(islice(_near(split_lines(text), old), _MOST_MATCHES)):
        span = _only(text, spans, selection, line)
        real = text[span.start : span.end]
        # The quote may start after its first line's indentation, and have that of the others.
        skipped = real[: len(real) - len(real.lstrip())] if old[0].strip() and new[:1].strip() else ""
        for indent in ("", skipped):
            if (fitted := refit(real, indent + old, indent + new)) is not None:
                return Replacement(span, fitted)
    return None


def _among_lookalikes(
    text: str, old: str, new: str, selection: Span | None, whole_lines: bool, line: int | None
) -> Replacement | None:
    """The place is found in the plain forms of both. What the edit leaves as it was keeps its real characters."""
    plain_text, plain_old = plain(text), plain(old)
    plain_selection = selection and Span(*(len(plain(text[:offset])) for offset in selection))
    if not plain_old or not (found := _as_quoted(plain_text, plain_old, new, plain_selection, whole_lines, line)):
        return None
    span = Span(*(real_offset(text, offset) for offset in found.span))
    real, read = text[span.start : span.end], plain_text[found.span.start : found.span.end]
    if plain(real) != read or unicodedata.combining(text[span.end : span.end + 1] or " "):
        return None  # The quote starts or ends inside a character.
    return Replacement(span, with_real_characters(real, old if read == plain_old else read, found.text))


def _exact(text: str, old: str, whole_lines: bool) -> Iterator[Span]:
    start = text.find(old)
    while start >= 0:
        end = start + len(old)
        starts_line = start == 0 or text[start - 1] == "\n"
        ends_line = old.endswith("\n") or text[end : end + 1] in ("", "\n")
        if not whole_lines or (starts_line and ends_line):
            yield Span(start, end)
        start = text.find(old, start + 1)  # Matches may overlap.


def _reindented(text: str, span: Span, old: str, new: str) -> Replacement | None:
    """A line that is quoted with too little indentation matches all the same, but further lines would be misplaced."""
    start = text.rfind("\n", 0, span.start) + 1
    end = text.find("\n", span.end - 1) + 1 or len(text)
    if not text[start : span.start].isspace() or text[span.end : end].strip() or "\n" in old.rstrip("\n"):
        return None
    if old.isspace() or old[0] not in " \t":  # With none, it is an exact quote that starts after the indentation.
        return None
    fitted = refit(text[start:end], old, new)
    return None if fitted is None else Replacement(Span(start, end), fitted)


def _near(lines: Sequence[str], old: str) -> Iterator[Span]:
    """The runs of lines that differ from `old` only in blank lines and in the space around each line."""
    wanted = [line.strip() for line in old.split("\n") if line.strip()]
    if not wanted:
        return
    numbers = [number for number, line in enumerate(lines) if not line.isspace()]
    keys = [lines[number].strip() for number in numbers]
    starts = line_starts(lines)
    for index, key in enumerate(keys):
        if key == wanted[0] and keys[index : index + len(wanted)] == wanted:
            yield Span(starts[numbers[index]], starts[numbers[index + len(wanted) - 1] + 1])


def _only(text: str, spans: Sequence[Span], selection: Span | None, line: int | None) -> Span:
    if len(spans) == 1:
        return spans[0]
    if line is not None:
        start = sum(map(len, split_lines(text)[: line - 1]))
        if stated := [span for span in spans if span.start == start]:
            return stated[0]
    if selection and len(chosen := _selected(text, spans, selection)) == 1:
        return chosen[0]
    numbers = ", ".join(str(text.count("\n", 0, span.start) + 1) for span in spans[:8])
    raise PatchbayError(
        f"The text to replace matches {len(spans)} places (lines {numbers}{', ...' if len(spans) > 8 else ''}). "
        "Include neighbouring lines, so that it matches only one."
    )


def _selected(text: str, spans: Sequence[Span], selection: Span) -> list[Span]:
    """The matches inside the selection or, failing any, those that hold all of it. Space at the edges is ignored."""
    if not text[selection.start : selection.end].strip():
        return []
    inside = [span for span in spans if _holds(selection, _stripped(text, span))]
    core = _stripped(text, selection)
    return inside or [span for span in spans if _holds(span, core)]


def _holds(outer: Span, inner: Span) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _stripped(text: str, span: Span) -> Span:
    part = text[span.start : span.end]
    return Span(span.end - len(part.lstrip()), span.start + len(part.rstrip())) if part.strip() else span


def _nearest(lines: Sequence[str], old: str) -> str:
    wanted = [line.strip()[:_COMPARED] for line in old.strip().split("\n")][:_SHOWN_LINES]
    start = _most_alike([line.strip()[:_COMPARED] for line in lines], wanted)
    if start is None:
        return "Nothing like it is in the file. Read the file, and copy the text exactly."
    first = max(start - 1, 0)
    shown = lines[first : start + len(wanted) + 1]
    unusual = unquoted_characters("".join(shown), old)
    where = f"lines {first + 1}-{first + len(shown)}{unusual and f', and holds {unusual}'}"
    return f"The nearest text is at {where}; copy from it exactly:\n{''.join(shown)}"


def _most_alike(keys: Sequence[str], wanted: Sequence[str]) -> int | None:
    """The line at which something like `wanted` starts."""
    from rapidfuzz import fuzz, process

    # The longest lines say most about where the text belongs.
    anchors = sorted(range(len(wanted)), key=lambda index: -len(wanted[index]))[:4]
    starts = {
        max(number - anchor, 0)
        for anchor in anchors
        for _, _, number in process.extract(wanted[anchor], keys, scorer=fuzz.ratio, limit=5)
    }
    windows = {start: "\n".join(keys[start : start + len(wanted)]) for start in sorted(starts)}
    if best := process.extractOne("\n".join(wanted), windows, scorer=fuzz.ratio, score_cutoff=_LIKENESS):
        return best[2]
    # The quote may be only a part of a long line.
    longer = {number: key for number, key in enumerate(keys) if len(key) >= len(wanted[anchors[0]])}
    best = process.extractOne(wanted[anchors[0]], longer, scorer=fuzz.partial_ratio, score_cutoff=_PART_LIKENESS)
    return max(best[2] - anchors[0], 0) if best else None


# --- Carrying an edit over to text that the model quoted with other indentation or blank lines.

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


# --- Characters that a model reads as plainer ones, such as a no-break space or a curly quote.

_PLAINER = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_NAMED = 5


def plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKD", text).translate(_PLAINER)


def real_offset(text: str, plain_offset: int) -> int:
    """The place in `text` of that place in its plain form."""
    return bisect_left(range(len(text)), plain_offset, key=lambda end: len(plain(text[:end])))


def with_real_characters(real: str, old: str, new: str) -> str:
    """`new`, with the characters of `real` wherever it repeats `old`, which is `real` as the model read it."""
    from rapidfuzz.distance import Indel

    parts = []
    for step in Indel.opcodes(old, new):
        if step.tag == "equal":
            first, last = (real_offset(real, len(plain(old[:offset]))) for offset in (step.src_start, step.src_end))
            parts.append(real[first:last])
        else:
            parts.append(new[step.dest_start : step.dest_end])
    fitted = "".join(parts)
    return fitted if plain(fitted) == plain(new) else new  # An edit may cut through one character's plain form.


def unquoted_characters(real: str, quote: str) -> str:
    """The names of the unusual characters in `real` that the quote lacks."""
    missed = [character for character in dict.fromkeys(_NOT_ASCII.findall(real)) if character not in quote]
    return ", ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in missed[:_NAMED])
