"""Line diffs in near-linear time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from patchbay.text.lines import to_lf

# A shortest diff needs a bit for every pair of lines. Larger regions are first cut at lines that occur once.
_SHORTEST_UP_TO = 4_000_000
_LINE_END = 250  # Characters.


class Edit(NamedTuple):
    """`a[a1:a2]` becomes `b[b1:b2]`."""

    a1: int
    a2: int
    b1: int
    b2: int

    def removed(self, a: Sequence[str]) -> Sequence[str]:
        return a[self.a1 : self.a2]

    def added(self, b: Sequence[str]) -> Sequence[str]:
        return b[self.b1 : self.b2]


def diff_lines(a: Sequence[str], b: Sequence[str], *, exact: bool = False) -> list[Edit]:
    """The edits from `a` to `b`, in order and never touching. Unless `exact`, one kind of line end equals another."""
    if not exact:
        a, b = _with_lf(a), _with_lf(b)
    region = trimmed(a, b, Edit(0, len(a), 0, len(b)))
    regions = _between_anchors(a, b, region) if _is_large(region) else [region]
    return _tidied(a, b, [edit for part in regions for edit in _aligned(a, b, trimmed(a, b, part))])


def matching_lines(a: Sequence[str], b: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The index in `a` and in `b` of each line that the diff keeps."""
    i = j = 0
    for edit in diff_lines(a, b):
        yield from zip(range(i, edit.a1), range(j, edit.b1), strict=True)
        i, j = edit.a2, edit.b2
    yield from zip(range(i, len(a)), range(j, len(b)), strict=True)


def distance(a: Sequence[str], b: Sequence[str]) -> int:
    """The fewest insertions and deletions of items. The cost grows with the length times the result."""
    from rapidfuzz.distance import Indel

    bound = 64
    while (found := Indel.distance(a, b, score_cutoff=bound)) > bound:
        bound *= 8
    return found


def likeness(a: str, b: str) -> float:
    """How alike two lines are, from 0 to 1. Of long lines only the two ends are compared, as the cost is quadratic."""
    from rapidfuzz.distance import Indel

    a, b = (line if len(line) <= 2 * _LINE_END else line[:_LINE_END] + line[-_LINE_END:] for line in (a, b))
    return Indel.normalized_similarity(a, b)


def _with_lf(lines: Sequence[str]) -> Sequence[str]:
    return [to_lf(line) for line in lines] if "\r" in "".join(lines) else lines


def _is_large(region: Edit) -> bool:
    return (region.a2 - region.a1) * (region.b2 - region.b1) > _SHORTEST_UP_TO


def trimmed(a: Sequence[str], b: Sequence[str], region: Edit) -> Edit:
    """The region without the lines at its two ends that are the same on both sides."""
    a1, a2, b1, b2 = region
    while a1 < a2 and b1 < b2 and a[a1] == b[b1]:
        a1, b1 = a1 + 1, b1 + 1
    while a1 < a2 and b1 < b2 and a[a2 - 1] == b[b2 - 1]:
        a2, b2 = a2 - 1, b2 - 1
    return Edit(a1, a2, b1, b2)


def _between_anchors(a: Sequence[str], b: Sequence[str], region: Edit) -> Iterator[Edit]:
    """Patience diff: the regions between the lines that occur once on each side, in the same order."""
    a1, a2, b1, b2 = region
    in_a, in_b = Counter(a[a1:a2]), Counter(b[b1:b2])
    place = {b[j]: j for j in range(b1, b2) if in_b[b[j]] == 1}
    pairs = [(i, place[a[i]]) for i in range(a1, a2) if in_a[a[i]] == 1 and a[i] in place]
    for i, j in [*_longest_rising(pairs), (a2, b2)]:
        if a1 < i or b1 < j:
            yield Edit(a1, i, b1, j)
        a1, b1 = i + 1, j + 1


def _longest_rising(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    tops: list[int] = []
    depths = []
    for _, j in pairs:
        depth = bisect_left(tops, j)
        tops[depth : depth + 1] = [j]
        depths.append(depth)
    chain: list[tuple[int, int]] = []
    for pair, depth in zip(reversed(pairs), reversed(depths), strict=True):
        if depth == len(tops) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _aligned(a: Sequence[str], b: Sequence[str], region: Edit) -> list[Edit]:
    a1, a2, b1, b2 = region
    if set(a[a1:a2]).isdisjoint(b[b1:b2]):
        return [region] if a1 < a2 or b1 < b2 else []
    from rapidfuzz.distance import Indel, Levenshtein

    numbers: dict[str, int] = {}
    left, right = ([numbers.setdefault(line, len(numbers)) for line in part] for part in (a[a1:a2], b[b1:b2]))
    # With a hint, Levenshtein searches a band that widens with the number of changes, in linear memory.
    steps = Levenshtein.opcodes(left, right, score_hint=32) if _is_large(region) else Indel.opcodes(left, right)
    return [Edit(a1 + i1, a1 + i2, b1 + j1, b1 + j2) for tag, i1, i2, j1, j2 in steps.as_list() if tag != "equal"]


def _tidied(a: Sequence[str], b: Sequence[str], edits: list[Edit]) -> list[Edit]:
    """Among repeated lines an insertion or deletion fits in several places. Always take the same one.

    Diffs of two versions against one base then agree. Edits that can touch are joined; the others go last.
    """
    tidy: list[Edit] = []
    for index, edit in enumerate(edits):
        while tidy and (raised := slid(a, b, edit, tidy[-1].a2)).a1 == tidy[-1].a2:
            previous = tidy.pop()
            edit = Edit(previous.a1, raised.a2, previous.b1, raised.b2)
        limit = edits[index + 1].a1 if index + 1 < len(edits) else len(a)
        tidy.append(slid(a, b, edit, limit - (edit.a2 - edit.a1)))
    shortest = (trimmed(a, b, edit) for edit in tidy)
    return [edit for edit in shortest if edit.a1 < edit.a2 or edit.b1 < edit.b2]


def slid(a: Sequence[str], b: Sequence[str], edit: Edit, goal: int) -> Edit:
    """A pure insertion or deletion, moved as near to starting at `goal` as it can go."""
    if edit.a1 < edit.a2 and edit.b1 < edit.b2:
        return edit
    lines, start, end = (a, edit.a1, edit.a2) if edit.a1 < edit.a2 else (b, edit.b1, edit.b2)
    shift = 0
    while edit.a1 + shift > goal and lines[start + shift - 1] == lines[end + shift - 1]:
        shift -= 1
    while edit.a1 + shift < goal and lines[start + shift] == lines[end + shift]:
        shift += 1
    return Edit(*(bound + shift for bound in edit))
