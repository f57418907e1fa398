"""A user's or a formatter's changes to a file, cut into the smallest edits that stand on their own.

A line diff joins neighbouring changes that have nothing to do with each other, and parts changes that only work
together. Here the first two lines are two edits, while the last three are one, as words pass from line to line:

    limit = 5             limit = 50
    name = 'a'            name = "a"
    run(limit, name)      run(
                              limit, name
                          )
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, takewhile

from patchbay.text.diff import Edit, diff_lines, distance, likeness, matching_lines, trimmed
from patchbay.text.layout import Lines, indentation, is_fence, left_open, line_key, words

Pair = tuple[int, int]

# These bounds keep the cost linear.
_PARTNER_DISTANCE = 20  # Lines from the diagonal.
_LINES_AT_A_CUT = 40
_EDITS_TRIED_APART = 8
_ALIKE = 0.5


def separate_edits(old: Lines, new: Lines) -> list[Edit]:
    """The edits from `old` to `new`, in order. Unlike those of a diff, they may touch."""
    changed = trimmed(old, new, Edit(0, len(old), 0, len(new)))
    edits: list[Edit] = []
    for region in _cut_at(changed, _same_lines(old, new, changed), old, new):
        for part in _cut_at(region, _reworded_lines(old, new, region), old, new):
            edits += (edit for lump in _plain_edits(old, new, part) for edit in _cut_between_wraps(old, new, lump))
    return list(_joined_where_words_pass(old, new, edits))


def edits_that_need_each_other(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Pair]:
    """Pairs of indexes into `edits`. A text that had only one of a pair would be broken, or would lose lines."""
    yield from _opening_and_closing(old, new, edits)
    yield from _ends_of_moves(old, new, edits)
    yield from _corrected_and_moved(old, new, edits)


def _same_lines(old: Lines, new: Lines, region: Edit) -> Iterator[Pair]:
    """The lines that are the same but for their layout. Blank lines and brackets would match by chance."""
    old_keys = {index: key for index in range(region.a1, region.a2) if (key := line_key(old[index]))}
    new_keys = {index: key for index in range(region.b1, region.b2) if (key := line_key(new[index]))}
    old_lines, new_lines = list(old_keys), list(new_keys)
    return ((old_lines[a], new_lines[b]) for a, b in matching_lines(list(old_keys.values()), list(new_keys.values())))


def _reworded_lines(old: Lines, new: Lines, region: Edit) -> list[Pair]:
    """The lines that resemble each other in the same position in the code. The best matches are taken first."""
    a1, a2, b1, b2 = region
    if a1 == a2 or b1 == b2 or a2 - a1 == b2 - b1 == 1:
        return []
    old_shapes, new_shapes = _shapes(old, range(a1, a2)), _shapes(new, range(b1, b2))
    candidates = []
    for a, shape in old_shapes.items():
        diagonal = b1 + (a - a1) * (b2 - b1) // (a2 - a1)
        for b in range(diagonal - _PARTNER_DISTANCE, diagonal + _PARTNER_DISTANCE + 1):
            if new_shapes.get(b) == shape and (alike := likeness(old[a].strip(), new[b].strip())) >= _ALIKE:
                candidates.append((-alike, abs(b - diagonal), a, b))
    pairs = [(a1 - 1, b1 - 1), (a2, b2)]
    for _, _, a, b in sorted(candidates):
        index = bisect_left(pairs, (a, -1))
        if pairs[index][0] > a and pairs[index - 1][1] < b < pairs[index][1]:
            pairs.insert(index, (a, b))
    return pairs[1:-1]


def _shapes(lines: Lines, indexes: range) -> dict[int, object]:
    return {i: (indentation([lines[i]]), left_open([lines[i]])) for i in indexes if line_key(lines[i])}


def _cut_at(region: Edit, pairs: Iterable[Pair], old: Lines, new: Lines) -> Iterator[Edit]:
    """Each pair and each gap between two, where it holds a change."""
    a, b, parts = region.a1, region.b1, []
    for next_a, next_b in pairs:
        if (a, b) != (next_a, next_b) or old[next_a] != new[next_b]:
            parts += [Edit(a, next_a, b, next_b), Edit(next_a, next_a + 1, next_b, next_b + 1)]
        a, b = next_a + 1, next_b + 1
    for part in (trimmed(old, new, part) for part in (*parts, Edit(a, region.a2, b, region.b2))):
        if part.a1 < part.a2 or part.b1 < part.b2:
            yield part


def _plain_edits(old: Lines, new: Lines, region: Edit) -> Iterator[Edit]:
    for edit in diff_lines(region.removed(old), region.added(new)):
        yield Edit(region.a1 + edit.a1, region.a1 + edit.a2, region.b1 + edit.b1, region.b1 + edit.b2)


def _cut_between_wraps(old: Lines, new: Lines, lump: Edit) -> Iterator[Edit]:
    """Wrapped or joined lines have no partner. They are cut where a statement starts or ends on both sides."""
    a, b = lump.a1, lump.b1
    cuts = (*_shared_line_breaks(old, new, lump), *_ends_of_blocks(old, new, lump), (lump.a2, lump.b2))
    for cut_a, cut_b in cuts:
        is_last = (cut_a, cut_b) == (lump.a2, lump.b2)
        if cut_a >= a and cut_b >= b and (cut_a, cut_b) != (a, b):
            near = old[max(a, cut_a - _LINES_AT_A_CUT) : cut_a], new[max(b, cut_b - _LINES_AT_A_CUT) : cut_b]
            if is_last or left_open(near[0]) == left_open(near[1]):
                yield Edit(a, cut_a, b, cut_b)
                a, b = cut_a, cut_b


def _shared_line_breaks(old: Lines, new: Lines, lump: Edit) -> Iterator[Pair]:
    """Where a kept word, in a line that was mostly kept, is the first or the last of its line on both sides."""
    if lump.a1 == lump.a2 or lump.b1 == lump.b2 or lump.a2 - lump.a1 == lump.b2 - lump.b1 == 1:
        return
    old_words = [(line, word) for line in range(lump.a1, lump.a2) for word in words([old[line]])]
    new_words = [(line, word) for line in range(lump.b1, lump.b2) for word in words([new[line]])]
    matches = list(matching_lines([word for _, word in old_words], [word for _, word in new_words]))
    kept, total = Counter(old_words[i][0] for i, _ in matches), Counter(line for line, _ in old_words)

    def is_at_edge(found: Sequence[tuple[int, str]], index: int, step: int) -> bool:
        return not 0 <= index + step < len(found) or found[index + step][0] != found[index][0]

    def past_brackets(lines: Lines, start: int, end: int) -> int:
        return next((line for line in range(start, end) if lines[line].isspace() or line_key(lines[line])), end)

    for i, j in matches:
        a, b = old_words[i][0], new_words[j][0]
        if 2 * kept[a] <= total[a]:
            continue
        is_first = is_at_edge(old_words, i, -1) and is_at_edge(new_words, j, -1)
        if is_first and indentation([old[a]]) == indentation([new[b]]):
            yield a, b
        if is_at_edge(old_words, i, 1) and is_at_edge(new_words, j, 1):
            yield past_brackets(old, a + 1, lump.a2), past_brackets(new, b + 1, lump.b2)


def _ends_of_blocks(old: Lines, new: Lines, lump: Edit) -> Iterator[Pair]:
    """Where new code follows closing brackets that a formatter touched. They have no word by which to find a partner.

    })          });
                more();     is an edit of its own
    """
    closers = {}
    for a in takewhile(lambda a: not line_key(old[a]), reversed(range(lump.a1, lump.a2))):
        closers[old[a].rstrip(";, \n")] = a
    solid = [b for b in range(lump.b1, lump.b2) if new[b].strip()] if closers else []
    for b, following in pairwise(solid):
        if (partner := closers.get(new[b].rstrip(";, \n"))) is not None and line_key(new[following]):
            yield partner + 1, b + 1


def _joined_where_words_pass(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Edit]:
    """Edits stay apart only where that changes no more words than they change as one.

    In a table that was filled anew, lines are alike by chance, and to cut at them would lose or double entries.
    """
    if sum(words(edit.removed(old)) != words(edit.added(new)) for edit in edits) < 2:
        yield from edits
        return

    def as_one(group: Sequence[Edit]) -> Edit:
        return group[0]._replace(a2=group[-1].a2, b2=group[-1].b2)

    def cost(group: Sequence[Edit]) -> int:
        return distance(words(as_one(group).removed(old)), words(as_one(group).added(new)))

    for group in _between_sure_cuts(old, new, edits):
        if len(group) == 1 or sum(cost([edit]) for edit in group) == (together := cost(group)):
            yield from group
            continue
        # Among repeated words a diff has a choice, so the edits at the two ends may yet stand alone.
        tried = range(1, min(len(group), _EDITS_TRIED_APART))
        cuts = [0]
        for cut in sorted({*tried, *(len(group) - count for count in tried)}):
            if cost(group[cuts[-1] : cut]) + (rest := cost(group[cut:])) == together:
                cuts, together = [*cuts, cut], rest
        yield from (as_one(group[start:stop]) for start, stop in pairwise([*cuts, len(group)]))


def _between_sure_cuts(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[list[Edit]]:
    """The edits in groups. Each ends where a diff of the words finds the two texts in step."""
    old_words, new_words = ([words([line]) for line in lines] for lines in (old, new))
    old_starts, new_starts = ([0, *accumulate(map(len, found))] for found in (old_words, new_words))
    matches = matching_lines(list(chain.from_iterable(old_words)), list(chain.from_iterable(new_words)))
    in_step = {(a + side, b + side) for a, b in matches for side in (0, 1)}
    group = [edits[0]]
    for above, below in pairwise(edits):
        between = zip(old_starts[above.a2 : below.a1 + 1], new_starts[above.b2 : below.b1 + 1], strict=True)
        if not in_step.isdisjoint(between):
            yield group
            group = []
        group.append(below)
    yield group


def _opening_and_closing(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Pair]:
    """An edit that leaves a bracket or a fence open goes with those that follow it, up to the one that closes it."""
    waiting: dict[int, list[int]] = {}  # For each kind of bracket, the edits since it was last in balance.
    surplus = Counter[int]()
    for index, edit in enumerate(edits):
        for kind, (was, now) in enumerate(zip(left_open(edit.removed(old)), left_open(edit.added(new)), strict=True)):
            if was != now:
                waiting.setdefault(kind, []).append(index)
                surplus[kind] = (surplus[kind] + 1) % 2 if is_fence(kind) else surplus[kind] + now - was
                if not surplus[kind]:
                    yield from pairwise(waiting.pop(kind))


def _ends_of_moves(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Pair]:
    """A line that stands once in each text, and that one edit removes and another adds, is part of a moved block."""
    remover = {line: index for index, edit in enumerate(edits) for line in range(edit.a1, edit.a2)}
    adder = {line: index for index, edit in enumerate(edits) for line in range(edit.b1, edit.b2)}
    if len(edits) < 2 or not (remover and adder):
        return
    old_keys, new_keys = list(map(line_key, old)), list(map(line_key, new))
    counts, arrivals = Counter(old_keys) + Counter(new_keys), {new_keys[line]: line for line in adder}
    done = -1
    for a, index in remover.items():
        b = arrivals.get(old_keys[a])
        if a <= done or b is None or not old_keys[a] or counts[old_keys[a]] != 2 or adder[b] == index:
            continue
        while a > done + 1 and b > 0 and old_keys[a - 1] == new_keys[b - 1]:
            a, b = a - 1, b - 1
        block = []
        while a < len(old) and b < len(new) and old_keys[a] == new_keys[b]:
            block += [remover.get(a, index), adder.get(b, index)] if old_keys[a] else []
            done, a, b = a, a + 1, b + 1
        yield from ((index, other) for other in set(block))


def _corrected_and_moved(old: Lines, new: Lines, edits: Sequence[Edit]) -> Iterator[Pair]:
    """One edit only removes what the next replaces: an import that was renamed and sorted, or a word that was wrapped.

    use b;      use a;      the same        a b     a
    use c;      use b;      for a word:     c       B c
    """
    for index, (above, below) in enumerate(pairwise(edits)):
        if not all(map(str.strip, old[above.a2 : below.a1])):
            continue
        for first, second in ((old, new), (new, old)):
            upper, lower = (edit if first is old else Edit(*edit[2:], *edit[:2]) for edit in (above, below))
            gone, come = upper.removed(first), lower.added(second)
            if upper.b1 == upper.b2 and lower.a1 == lower.a2:
                is_one = len(gone) == len(come) == 1 and _is_same_kind_of_line(gone[0], come[0])
            else:
                head, tail = words(upper.added(second)), words(lower.removed(first))
                is_one = above.a2 == below.a1 and bool(head and tail)
                is_one = is_one and (words(gone)[:-1], words(come)[1:]) == (head, tail)
            if is_one:
                yield index, index + 1


def _is_same_kind_of_line(one: str, other: str) -> bool:
    has_same_signs = re.sub(r"\w+", "", one) == re.sub(r"\w+", "", other) != "\n"
    return bool(line_key(one) and line_key(other)) and (
        has_same_signs or likeness(one.strip(), other.strip()) >= _ALIKE
    )
