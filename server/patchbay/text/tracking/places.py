"""Following the places where landings changed a file, through all that happened to the file afterwards.

The file is cut into stretches that line up in every version. A place is the stretches that belong together.

    version      0: base     1: before    2: landed      3: saved
    stretch 1    import os   import os    import os      import os  # mine     the user's own edit
    stretch 2    def f():    def f():     def f():       def f():              never changed
    stretch 3                             check('a')     check("a")            a place, with its touch-up
    stretch 4    run()       run()        run()          run()                 never changed

To commit the place is to take stretch 3 from version 3, and the others from HEAD. Any text that is put together in this
way has, at each place, text that once stood there.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain, groupby, pairwise

from patchbay.text.diff import Edit, diff_lines, slid
from patchbay.text.layout import Lines, ends_block, indentation, is_blank, left_open, line_key, words
from patchbay.text.lines import indent_width
from patchbay.text.tracking.alignment import edits_that_need_each_other, separate_edits

_FARTHEST_SLIDE = 8


@dataclass(eq=False)
class Stretch:
    texts: list[Lines]  # One for each version.
    place: Place | None = None  # None while it is the same in all of them.


@dataclass(eq=False)
class Place:
    """The numbers in its lists are versions. A place with no landings is just an edit of the user's."""

    stretches: list[Stretch] = field(default_factory=list)
    landings: list[int] = field(default_factory=list)
    own_edits: list[int] = field(default_factory=list)  # The user changed a part that no landing had reached yet.
    crossings: list[int] = field(default_factory=list)  # One edit rewrote both landed lines and lines around them.
    vanished: list[str] = field(default_factory=list)  # The lines that the user took out of it, and put nowhere here.

    def text(self, version: int) -> list[str]:
        return [line for stretch in self.stretches for line in stretch.texts[version]]

    def is_same_in(self, version: int, other: int) -> bool:
        return all(stretch.texts[version] == stretch.texts[other] for stretch in self.stretches)


class History:
    """Lines are ended by LF. Each of the three ways to add a version returns its number."""

    def __init__(self, lines: Lines) -> None:
        self.versions: list[Lines] = [list(lines)]
        self.stretches = [Stretch([list(lines)])] if lines else []

    def places(self) -> list[Place]:
        """The places in the order of the file, each with its stretches in that order."""
        found: dict[Place, list[Stretch]] = {}
        for stretch in self.stretches:
            if stretch.place:
                found.setdefault(stretch.place, []).append(stretch)
        for place, stretches in found.items():
            place.stretches = stretches
        return list(found)

    def texts(self, chosen: Mapping[Place, int], otherwise: int) -> list[Lines]:
        """Each stretch: as in the version that is chosen for its place, or else as in the version `otherwise`."""
        return [s.texts[chosen.get(s.place, otherwise) if s.place else otherwise] for s in self.stretches]

    def mixture(self, chosen: Mapping[Place, int], otherwise: int) -> list[str]:
        return list(chain.from_iterable(self.texts(chosen, otherwise)))

    def add_landing(self, lines: Lines) -> int:
        version = len(self.versions)
        changed = self._add(lines, diff_lines(self.versions[-1], lines), self._latest_texts())
        for place in {stretch.place for stretch in changed if stretch.place}:
            place.landings.append(version)
        for above, stretch, _ in self._neighbours():
            if stretch.texts[-1] != stretch.texts[-2] and _continues_block(above, stretch):
                _join([above, stretch])
        return version

    def add_users_version(self, lines: Lines) -> int:
        """Whatever happened between two landings, or since the last: typing, a formatter, a hook, git."""
        old, version = self.versions[-1], len(self.versions)
        is_landed = [_is_landed(stretch) for stretch in self.stretches for _ in stretch.texts[-1]]
        edits = list(_slid_out_of_places(old, lines, separate_edits(old, lines), is_landed))
        only = self.stretches[0] if len(self.stretches) == 1 else None
        changed = self._add(lines, edits, self._latest_texts())
        for first, second in edits_that_need_each_other(old, lines, edits):
            _join([changed[first], changed[second]])
        if only and not all(only.texts):  # A new file is one place, up to its edges.
            _join(self.stretches)
        self._take_in_neighbours({stretch.place for stretch in changed if stretch.place and not _has_past(stretch)})
        by_place: dict[Place | None, list[Edit]] = {}
        for stretch, edit in zip(changed, edits, strict=True):
            by_place.setdefault(stretch.place, []).append(edit)
        for place, its_edits in by_place.items():
            if place:
                _note_users_edits(place, version, its_edits, old, lines, is_landed)
        return version

    def add_committed(self, lines: Lines) -> int:
        """HEAD's text, which may have been made from any version, or from parts of several. It comes last."""
        texts = self._likeliest_texts(lines)
        self._add(lines, separate_edits(list(chain.from_iterable(texts)), lines), texts)
        self._line_up_with_saved()
        return len(self.versions) - 1

    def nearest_version(self, lines: Lines, among: int) -> int:
        """Of the first `among` versions the one that is most like those lines; of equals, the latest."""
        counts = Counter(lines)

        def distance(version: int) -> tuple[int, bool]:
            text = self.versions[version]
            return len(text) + len(lines) - 2 * (counts & Counter(text)).total(), text != lines

        return min(reversed(range(among)), key=distance)

    def _latest_texts(self) -> list[Lines]:
        return [stretch.texts[-1] for stretch in self.stretches]

    def _add(self, lines: Lines, edits: Sequence[Edit], texts: Sequence[Lines]) -> list[Stretch]:
        """Add the version that the edits make of `texts`, one for each stretch. Returns each edit's stretch."""
        parts = list(_split_at(sorted({end for edit in edits for end in edit[:2]}), self.stretches, texts))
        bounds = [0, *accumulate(len(text) for _, text in parts)]
        old = [line for _, text in parts for line in text]
        stretches, changed, done = list[Stretch](), list[Stretch](), 0
        for first, last, batch in _batches(edits, bounds):
            stretches += _unchanged(parts[done:first])
            merged = _merged([stretch for stretch, _ in parts[first:last]], len(self.versions))
            leading, trailing = old[bounds[first] : batch[0].a1], old[batch[-1].a2 : bounds[last]]
            merged.texts.append([*leading, *lines[batch[0].b1 : batch[-1].b2], *trailing])
            stretches.append(merged)
            changed += [merged] * len(batch)
            done = last
        self.stretches = [*stretches, *_unchanged(parts[done:])]
        self.versions.append(list(lines))
        return changed

    def _neighbours(self) -> Iterator[tuple[Stretch, Stretch, Stretch]]:
        """The changed stretches that have at most blank lines between them, each two with the one that follows."""
        solid = [stretch for stretch in self.stretches if stretch.place or not is_blank(stretch.texts[-1])]
        rows = zip(solid, solid[1:], [*solid[2:], Stretch([[], []])], strict=False)
        return (row for row in rows if row[0].place and row[1].place)

    def _take_in_neighbours(self, fresh: set[Place]) -> None:
        """A place also gets the lines that a formatter spaced to fit it, and those that end or enclose its block."""
        spaced = {
            stretch for place in fresh if all(map(_was_only_spaced, place.stretches)) for stretch in place.stretches
        }
        neighbours = list(self._neighbours())
        for above, below, following in neighbours:
            is_last = _depth(following.texts[-1]) < _depth(below.texts[-1])
            is_continued = below.place in fresh and is_last and _continues_block(above, below)
            if _is_landed(above) and not _is_landed(below) and (below in spaced or is_continued):
                _join([above, below])
        for above, below, following in reversed(neighbours):
            if not _is_landed(below) or _is_landed(above):
                continue
            if above in spaced:
                _join([above, below])
            elif above.place in fresh and _encloses(above, below, following):
                is_clause = following.place in fresh and ends_block("".join(following.texts[-1]))
                _join([above, below, following] if is_clause else [above, below])

    def _likeliest_texts(self, lines: Lines) -> list[Lines]:
        """For each stretch, the one of its texts that those lines seem to have."""
        nearest = self.nearest_version(lines, len(self.versions))
        texts = [stretch.texts[nearest] for stretch in self.stretches]
        unexplained = Counter(lines)  # Above zero where `lines` has more of a line than `texts`, and below for fewer.
        unexplained.subtract(self.versions[nearest])
        for index, stretch in enumerate(self.stretches):
            for text in dict.fromkeys(map(tuple, stretch.texts)) if stretch.place else ():
                swap = Counter(texts[index])
                swap.subtract(text)
                if sum(abs(unexplained[line] + more) - abs(unexplained[line]) for line, more in swap.items()) < 0:
                    unexplained.update(swap)
                    texts[index] = list(text)
        return texts

    def _line_up_with_saved(self) -> None:
        """Where the saved file reads as HEAD does, nothing is left to commit, however the diffs paired the lines.

        Among blank lines and brackets, the diff that takes a change back need not mirror the diff that made it.
        """
        counts = Counter(self.versions[-2])

        def is_landmark(stretch: Stretch) -> bool:
            return not stretch.place and any(counts[line] == 1 and line_key(line) for line in stretch.texts[-1])

        for _, group in groupby(self.stretches, is_landmark):
            between = list(group)
            last = max((version for s in between if s.place for version in s.place.landings), default=0)
            landed, saved, committed = ([line for s in between for line in s.texts[v]] for v in (last, -2, -1))
            if landed != saved == committed:
                for stretch in between:
                    stretch.texts[-1] = stretch.texts[-2]


def _split_at(
    cuts: Sequence[int], stretches: Sequence[Stretch], texts: Sequence[Lines]
) -> Iterator[tuple[Stretch, Lines]]:
    """Each stretch with its text. Only one that has never changed can be cut, as its lines are the same throughout."""
    start = 0
    for stretch, text in zip(stretches, texts, strict=True):
        inside = cuts[bisect_right(cuts, start) : bisect_left(cuts, start + len(text))]
        if stretch.place or not inside:
            yield stretch, text
        else:
            for low, high in pairwise([start, *inside, start + len(text)]):
                part = text[low - start : high - start]
                yield Stretch([part] * len(stretch.texts)), part
        start += len(text)


def _batches(edits: Sequence[Edit], bounds: Sequence[int]) -> list[tuple[int, int, list[Edit]]]:
    """The edits in groups, each with the slice of stretches that it reaches. Stretch n runs from `bounds[n]`.

    An edit does not reach a stretch that it only borders on. But an insertion reaches an empty one at its position.
    """
    batches: list[tuple[int, int, list[Edit]]] = []
    for edit in edits:
        first, last = sorted((bisect_right(bounds, edit.a1) - 1, bisect_left(bounds, edit.a2)))
        batch = [edit]
        if batches and first < batches[-1][1]:
            first, _, batch = batches.pop()
            batch.append(edit)
        batches.append((first, last, batch))
    return batches


def _unchanged(parts: Iterable[tuple[Stretch, Lines]]) -> Iterator[Stretch]:
    for stretch, text in parts:
        stretch.texts.append(text)
        yield stretch


def _merged(stretches: Sequence[Stretch], versions: int) -> Stretch:
    if len(stretches) == 1 and stretches[0].place:
        return stretches[0]
    merged = Stretch([[line for stretch in stretches for line in stretch.texts[v]] for v in range(versions)])
    place = _join([*(stretch for stretch in stretches if stretch.place), merged])
    gone = set(stretches)
    place.stretches = [stretch for stretch in place.stretches if stretch not in gone]
    return merged


def _join(stretches: Sequence[Stretch]) -> Place:
    """Make one place of those stretches and of the places that they are in."""
    places = list(dict.fromkeys(stretch.place or Place([stretch]) for stretch in stretches))
    kept = max(places, key=lambda place: len(place.stretches), default=Place())
    for other in places:
        if other is not kept:
            kept.stretches += other.stretches
            kept.landings = sorted({*kept.landings, *other.landings})
            kept.own_edits = sorted({*kept.own_edits, *other.own_edits})
            kept.crossings = sorted({*kept.crossings, *other.crossings})
            kept.vanished += other.vanished
        if other is not kept or other.stretches[0].place is None:
            for stretch in other.stretches:
                stretch.place = kept
    return kept


def _is_landed(stretch: Stretch) -> bool:
    return bool(stretch.place and stretch.place.landings)


def _has_past(stretch: Stretch) -> bool:
    return bool(stretch.place and (stretch.place.landings or stretch.place.own_edits))


def _was_only_spaced(stretch: Stretch) -> bool:
    """Blank lines, aligned columns and the comma after a last item all depend on the lines beside them."""
    old, new = (
        [(indentation([line]), line.rstrip().removesuffix(",").split()) for line in text if line.strip()]
        for text in stretch.texts[-2:]
    )
    return old == new


def _continues_block(above: Stretch, below: Stretch) -> bool:
    """Whether lines were just added at the end of a block that `above` opened or indented anew."""
    first, now, depth = above.texts[0], above.texts[-1], indentation(below.texts[-1])
    depths = [found for found in (indentation(first), indentation(now)) if found is not None]
    has_opened = sum(map(bool, map(line_key, now))) > sum(map(bool, map(line_key, first))) or len(set(depths)) > 1
    return has_opened and not below.texts[-2] and depth is not None and depth > min(depths)


def _encloses(above: Stretch, inside: Stretch, following: Stretch) -> bool:
    """Whether a line such as `try:` was just put above `inside`, and only that was indented below it."""
    was, now = map(_depth, inside.texts[-2:])
    return not above.texts[-2] and 0 <= was < now > _depth(above.texts[-1]) >= _depth(following.texts[-1])


def _depth(lines: Lines) -> int:
    """The indentation of the first line that is not blank; -1 if there is none."""
    return next((indent_width(line) for line in lines if line.strip()), -1)


def _slid_out_of_places(old: Lines, new: Lines, edits: Sequence[Edit], is_landed: Sequence[bool]) -> Iterator[Edit]:
    """A block that was added or removed beside a place can seem to be in it, by the blank lines that they share."""

    def landed_lines(edit: Edit) -> list[str]:
        if edit.a1 == edit.a2:
            return [""] if 0 < edit.a1 < len(old) and is_landed[edit.a1 - 1] and is_landed[edit.a1] else []
        return [old[line] for line in range(edit.a1, edit.a2) if is_landed[line]]

    low = 0
    for index, edit in enumerate(edits):
        shared = landed_lines(edit)
        if shared and not any(map(line_key, shared)) and any(map(line_key, [*edit.removed(old), *edit.added(new)])):
            high = (edits[index + 1].a1 - 1 if index + 1 < len(edits) else len(old)) - (edit.a2 - edit.a1)
            goals = (edit.a1 + step * way for step in range(1, _FARTHEST_SLIDE + 1) for way in (-1, 1))
            others = (slid(old, new, edit, goal) for goal in goals if low <= goal <= high)
            edit = next((other for other in others if not landed_lines(other)), edit)
        low = edit.a2 + 1
        yield edit


def _note_users_edits(
    place: Place, version: int, edits: Sequence[Edit], old: Lines, new: Lines, is_landed: Sequence[bool]
) -> None:
    if not place.landings:
        place.own_edits.append(version)
        return
    removed = [line for edit in edits for line in range(edit.a1, edit.a2)]
    added = [line for edit in edits for line in edit.added(new)]
    old_words, new_words = [(word, line) for line in removed for word in words([old[line]])], words(added)
    was, now = Counter(word for word, _ in old_words), Counter(new_words)
    # Of a word that stands in both kinds of line, only its position tells which was lost.
    unmatched = (old_words[edit.a1 : edit.a2] for edit in diff_lines([word for word, _ in old_words], new_words))
    has_lost_words = any(was[word] > now[word] and not is_landed[line] for word, line in chain.from_iterable(unmatched))
    has_new_words = now - was
    if has_lost_words or (has_new_words and _reaches_out(edits, old, new, is_landed)):
        place.crossings.append(version)
    place.vanished += (old[line] for line in removed if not all(word in now for word in words([old[line]])))


def _reaches_out(edits: Sequence[Edit], old: Lines, new: Lines, is_landed: Sequence[bool]) -> bool:
    """Whether the edits put new words among lines that did not land, or a new bracket around such lines."""
    for edit, following in pairwise(edits):
        has_opened = left_open(edit.removed(old)) != left_open(edit.added(new))
        if has_opened and any(line_key(old[n]) and not is_landed[n] for n in range(edit.a2, following.a1)):
            return True
    return any(_adds_words_outside(edit, old, new, is_landed) for edit in edits)


def _adds_words_outside(edit: Edit, old: Lines, new: Lines, is_landed: Sequence[bool]) -> bool:
    """In one edit of both kinds of line, the words of those that did not land must stay in a row, and at its edge."""
    runs = [(is_in, words([old[n] for n in run])) for is_in, run in groupby(range(*edit[:2]), is_landed.__getitem__)]
    added = words(edit.added(new))
    if len(runs) < 2 or not Counter(added) - Counter(words(edit.removed(old))):
        return False
    runs[0][1].insert(0, "^")
    runs[-1][1].append("$")
    text = f" ^ {' '.join(added)} $ "
    return any(f" {' '.join(run)} " not in text for is_in, run in runs if not is_in)
