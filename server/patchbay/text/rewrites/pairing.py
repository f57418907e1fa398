"""Which lines of a rewrite stand for which lines of the file. No line here is blank or has its line end."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from patchbay.text.lookalikes import plain
from patchbay.text.rewrites.outline import defined_name, subject_of

_TOKEN = re.compile(r"\w+|\S")
_ALIKE, _NEARLY_EQUAL = 0.55, 0.85
_ALIKE_UNSELECTED = 0.7  # Beside a selection, the model was asked to leave things alone.
_STATEMENTS = ("for", "while", "if", "return")
_SKIPPED = 0.02  # The cost of a line of the file between two pairs. It keeps the pairs together.
_SELECTED = 1.2  # What a pair in the selection counts for, so that it wins against a twin.
_MANY = 100  # Lines. In a longer rewrite, a line that the file has is compared with no other.
_COMPARED = 400  # Characters of a line.


class Pair(NamedTuple):
    old: int
    new: int
    likeness: float


class _ComparedLine(NamedTuple):
    text: str
    tokens: list[str]
    indent: str
    subject: str | None
    is_definition: bool
    keyword: str
    has_words: bool

    @classmethod
    def of(cls, line: str) -> _ComparedLine:
        text = plain(line.strip())[:_COMPARED]
        tokens, has_words = _TOKEN.findall(text), bool(re.search(r"\w", text))
        keyword = next((token for token in tokens[:1] if token in _STATEMENTS), "")
        return cls(text, tokens, indent_of(line), subject_of(line), bool(defined_name(line)), keyword, has_words)


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def paired(
    old: Sequence[str], new: Sequence[str], selected: Collection[int], *, is_indented: bool, keeps_names: bool
) -> list[Pair]:
    """The best chain of alike lines, in order. It may start and end anywhere in `old`.

    Until `new` is indented as the file is, its closing brackets tell nothing. With `keeps_names`, a line about
    another name is a new line, however alike.
    """
    olds, news = [_ComparedLine.of(line) for line in old], [_ComparedLine.of(line) for line in new]
    # For each line of the file, the best chain that ends at or above it: its score, and its pairs as a linked list.
    best: list[tuple[float, _Chain]] = [(0.0, None)] * (len(olds) + 1)
    winner, known = best[0], {line.text for line in olds} if len(news) > _MANY else ()
    for number, line in enumerate(news):
        above, is_copied = best[0], line.text in known
        for index, other in enumerate(olds):
            candidate = (best[index][0] - (0 if index in selected else _SKIPPED), best[index][1])
            likeness = (not is_copied or other.text == line.text) and _likeness(other, line, is_indented, keeps_names)
            if likeness and (not selected or index in selected or _may_stand_for(other, line, likeness)):
                worth = likeness * min(len(line.text) + 10, 40) / 40 * (_SELECTED if index in selected else 1)
                if above[0] + worth > candidate[0]:
                    candidate = (above[0] + worth, (Pair(index, number, likeness), above[1]))
                    winner = candidate if candidate[0] > winner[0] else winner
            above = best[index + 1]
            if candidate[0] > above[0]:
                best[index + 1] = candidate
    pairs, chain = [], winner[1]
    while chain:
        pair, chain = chain
        pairs.append(pair)
    return pairs[::-1]


_Chain = tuple[Pair, "_Chain"] | None


def _likeness(old: _ComparedLine, new: _ComparedLine, is_indented: bool, keeps_names: bool) -> float:
    """Zero unless one could be a version of the other."""
    from rapidfuzz.distance import Indel

    if not (old.has_words and new.has_words):
        return float(is_indented and (old.indent, old.text.rstrip(",;")) == (new.indent, new.text.rstrip(",;")))
    if keeps_names and old.subject != new.subject:
        return 0.0
    # Another kind of statement is another line, and a bare expression is only a piece of one.
    if not new.subject and (old.keyword != new.keyword if old.keyword else old.subject and not new.keyword):
        return 0.0
    likeness = (
        Indel.normalized_similarity(old.text, new.text) + Indel.normalized_similarity(old.tokens, new.tokens)
    ) / 2
    if old.subject and old.subject == new.subject:
        likeness = (likeness + 1) / 2
    elif old.is_definition and new.is_definition:
        likeness = (3 * likeness + 1) / 4
    return likeness if likeness >= (_NEARLY_EQUAL if is_indented and old.indent != new.indent else _ALIKE) else 0.0


def _may_stand_for(unselected: _ComparedLine, new: _ComparedLine, likeness: float) -> bool:
    return likeness >= _ALIKE_UNSELECTED and (unselected.subject == new.subject or likeness >= _NEARLY_EQUAL)


def indented_like(old: Sequence[str], new: Sequence[str], pairs: Sequence[Pair]) -> list[str]:
    """Models write a method at the margin, strip only its first line, or use spaces where the file has tabs."""
    reals, theirs = [indent_of(old[pair.old]) for pair in pairs], [indent_of(new[pair.new]) for pair in pairs]
    if reals == theirs:
        return list(new)
    if pairs[0].new == 0 and not theirs[0] and len(pairs) > 1 and reals[1:] == theirs[1:]:
        return [reals[0] + new[0], *new[1:]]
    widths = sorted({len(indent_of(line)) for line in new})
    # Lines above the first pair may wrap it, as `try:` does, or be the head of its class.
    is_wrapped = pairs[0].new and not any(map(subject_of, new[: pairs[0].new]))
    their_margin = widths[0] if is_wrapped else min(map(len, theirs))
    margin, around = min(reals, key=len), [indent_of(line) for line in old[pairs[0].old : pairs[-1].old + 2]]
    deeper = sorted({len(indent) for indent in around if len(indent) >= len(margin)})
    their_step = next((width - their_margin for width in widths if width > their_margin), 1)
    step = "\t" if "\t" in "".join(around) else " " * (deeper[1] - deeper[0] if deeper[1:] else their_step)
    lines = []
    for line in new:
        levels, rest = divmod(len(indent_of(line)) - their_margin, their_step)
        indent = margin + step * levels if levels >= 0 else margin[: max(0, len(margin) + levels * len(step))]
        lines.append(indent + " " * rest + line.lstrip(" \t"))
    return lines
