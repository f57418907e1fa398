"""The test that a text must pass when it is put together from several versions, and the search for one that does.

Places are found by comparing lines, which can be wrong about what belongs together:

    HEAD              as landed         as saved          the place alone
    test:             test:             test:             test:
        limit: 5          limit: 5        limit: 5            limit: 5
                          cache: npm      cache: npm        cache: npm      does not parse

So a mixture passes only if it invents no change of tokens, parses as well as its sources, and gives no line a new
parent. If it does not, the places take in the lines around them, or go back to their first layout.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from patchbay.text.diff import distance
from patchbay.text.layout import Lines, all_tokens, differs_in_layout_only, line_key, token_counts, tokens, words
from patchbay.text.syntax import is_ragged, is_torn, long_strings, meaning, parent_lines, parses, refusals
from patchbay.text.tracking.places import History, Place

Choice = dict[Place, int]  # A version for each place.


class TextStep(NamedTuple):
    """A place is wanted as in the version `end`. It is known to be right as in the version `landed`."""

    landed: int
    end: int


class _Nested(NamedTuple):
    """A line and its parent, named so that they can be recognised in another version."""

    stretch: int
    key: str
    parents_stretch: int | None
    parents_depth: int  # How many of the parent's own ancestors are in its stretch.


class CommitGate:
    """Tests choices for one set of places. The others are as in `taken`, or else as in the version `otherwise`."""

    def __init__(
        self, path: str, history: History, steps: Mapping[Place, TextStep], otherwise: int, taken: Choice, saved: int
    ) -> None:
        self._path, self._history, self._steps, self._otherwise, self._taken = path, history, steps, otherwise, taken
        self._saved = history.versions[saved]
        self._wanted = {place: step.end for place, step in steps.items()}
        self._as_landed = {place: step.landed for place, step in steps.items()}
        self._landed, self._end = max(self._as_landed.values()), max(self._wanted.values())
        self._nestings: dict[int | None, set[_Nested]] = {}

    def with_layout(self, free: Collection[Place]) -> Choice | None:
        """A choice that passes, and takes from the free places nothing but layout. None if there is none."""
        untouched = {p: s.landed for p, s in self._steps.items() if differs_in_layout_only(*map(p.text, s))}
        for own in (self._wanted, self._wanted | untouched):
            if self._passes(own):
                return own
            relaid = [(place, version) for place, version in self._nearest(free) if self._is_relaid(place, version)]
            for more in _ever_more(relaid):
                if self._adds_only_layout(own, more) and self._passes(own | more):
                    return own | more
        return None

    def with_edits(self, free: Collection[Place]) -> Choice | None:
        """A choice that passes by taking the nearest free places, whatever they hold, or else by dropping touch-ups."""
        more = self._nearest(free)
        choices = (own | some for own in (self._wanted, self._as_landed) for some in chain([{}], _ever_more(more)))
        return next(filter(self._passes, choices), None)

    def _passes(self, choice: Choice) -> bool:
        lines = self._lines(choice)
        if lines == self._saved:
            return True
        checks = (self._keeps_tokens, self._keeps_parsing, self._keeps_strings)
        return all(keeps(lines) for keeps in checks) and self._keeps_parents(choice, lines)

    def _keeps_tokens(self, lines: Lines) -> bool:
        """The text lies on a shortest way from the change as it landed to the file as it is now.

        A token that it has lost or doubled would be a detour. If only layout has changed, the way has no length.
        """
        texts = (self._lines(self._as_landed), lines, self._history.versions[self._end])
        for split in (all_tokens, tokens) if texts[0] != lines else ():
            start, middle, end = map(split, texts)
            if start != middle and distance(start, middle) + distance(middle, end) > distance(start, end):
                return False
        return True

    def _keeps_parsing(self, lines: Lines) -> bool:
        if not (refused := refusals(self._path, lines)):
            return True
        rest, landed, end = self._sources
        sound = ([end], [self._lines(self._as_landed)], [rest, landed])
        if any(all(refusals(self._path, text) < refused for text in texts) for texts in sound):
            return False
        if is_torn(self._path, lines, rest, landed, end):
            return False
        return self._has_tree or not is_ragged(lines, rest, landed, end)

    def _keeps_strings(self, lines: Lines) -> bool:
        """Inside a string, such as a script in YAML, the indentation of one line against the others is content."""
        if lines == (landed := self._lines(self._as_landed)) or not (found := long_strings(self._path, lines)):
            return True
        known = [long_strings(self._path, text) for text in (landed, self._history.versions[self._end])]
        allowed = {key: set[str]().union(*(strings.get(key, ()) for strings in known)) for key in found}
        return all(found[key] <= texts for key, texts in allowed.items() if texts)

    def _keeps_parents(self, choice: Choice, lines: Lines) -> bool:
        versions = sorted({*self._as_landed.values(), *choice.values()}, reverse=True)
        if any(lines == self._history.versions[version] for version in versions):
            return True
        nesting = self._nesting(self._texts(choice))
        strange = nesting - self._nesting_of(self._landed)
        if self._leaves_an_edited_parent(choice, strange) or self._is_adopted(choice, nesting):
            return False
        for version in (None, *versions):
            strange = strange and strange - self._nesting_of(version)
        return not strange

    def _leaves_an_edited_parent(self, choice: Choice, lines: set[_Nested]) -> bool:
        """Lines that move out as the user deletes an `if` are part of that edit, and would be wrong without it."""
        if not lines:
            return False
        landed = self._nesting_of(self._landed)
        left = _parents_left(lines - self._nesting_of(None), landed)
        return any(
            place and place not in choice and not differs_in_layout_only(self._rest(place), place.text(self._end))
            for place in {self._history.stretches[parent].place for parent in left}
        )

    def _is_adopted(self, choice: Choice, lines: set[_Nested]) -> bool:
        """A line that the user has reworded may be another line altogether, with other children."""
        for version in set(choice.values()):
            reworded = {
                index
                for index, stretch in enumerate(self._history.stretches)
                if stretch.place and stretch.place in self._steps and choice[stretch.place] == version
                if words(stretch.texts[version]) != words(stretch.texts[self._as_landed[stretch.place]])
            }
            children = {one for one in lines if one.parents_stretch in reworded and one.stretch not in reworded}
            there = self._nesting_of(version) if children else set()
            keys = {(one.stretch, one.key) for one in there}
            if any((one.stretch, one.key) in keys for one in children - there) or _parents_left(children, there):
                return True
        return False

    def _is_relaid(self, place: Place, version: int) -> bool:
        """A formatter may also pass a comma or a bracket from one place to the next."""
        old, new = self._rest(place), place.text(version)
        return differs_in_layout_only(old, new) or (words(old) == words(new) and tokens(old) != tokens(new))

    def _adds_only_layout(self, own: Choice, more: Choice) -> bool:
        """Whether those further places bring no sign of the user's, and no line that the user gave another parent."""
        landed, narrow, wide = (token_counts(self._lines(choice)) for choice in (self._as_landed, own, own | more))
        if not (wide - landed <= narrow - landed and landed - wide <= landed - narrow):
            return False
        known = self._nesting_of(None) | self._nesting_of(self._landed)
        keys = {(one.stretch, one.key) for one in known}
        nesting = self._nesting(self._texts(own | more))
        new = {one for one in nesting - known if self._history.stretches[one.stretch].place in more}
        return _links(new) <= _links(known) and keys.isdisjoint((one.stretch, one.key) for one in new)

    def _nearest(self, free: Collection[Place]) -> list[tuple[Place, int]]:
        """The free places that differ, nearest first, each with the version of the wanted place that is nearest."""
        places = [stretch.place for stretch in self._history.stretches]
        own = [(index, self._wanted[place]) for index, place in enumerate(places) if place in self._wanted]
        found = []
        for index, place in enumerate(places):
            if place and place in free and place not in self._wanted:
                after = bisect_left(own, (index, 0))
                gap, version = min((abs(at - index), end) for at, end in own[max(0, after - 1) : after + 1])
                found.append((gap, place, version))
        nearest: Choice = {}
        for _, place, version in sorted(found, key=lambda one: one[0]):
            nearest.setdefault(place, max(version, self._taken.get(place, 0)))
        return [(place, version) for place, version in nearest.items() if place.text(version) != self._rest(place)]

    @cached_property
    def _sources(self) -> tuple[Lines, Lines, Lines]:
        return self._lines({}), self._history.versions[self._landed], self._history.versions[self._end]

    @cached_property
    def _has_tree(self) -> bool:
        """Whether all sources parse. The tree of a text with errors is a guess, and indentation says more."""
        return all(parses(self._path, lines) for lines in self._sources)

    def _nesting_of(self, version: int | None) -> set[_Nested]:
        """The nesting of a version. None stands for the text without any of the wanted places."""
        if version not in self._nestings:
            texts = self._texts({}) if version is None else self._history.texts({}, version)
            self._nestings[version] = self._nesting(texts)
        return self._nestings[version]

    def _nesting(self, texts: Sequence[Lines]) -> set[_Nested]:
        lines = list(chain.from_iterable(texts))
        stretches = [index for index, text in enumerate(texts) for _ in text]
        depths, found = Counter[int](), set[_Nested]()
        for line, parent in enumerate(parent_lines(self._path if self._has_tree else "", lines)):
            if parent is not None and stretches[parent] == stretches[line]:
                depths[line] = depths[parent] + 1
            if key := line_key(lines[line]):
                above = (None, 0) if parent is None else (stretches[parent], depths[parent])
                found.add(_Nested(stretches[line], key, *above))
        return found

    def _rest(self, place: Place) -> Lines:
        return place.text(self._taken.get(place, self._otherwise))

    def _texts(self, choice: Choice) -> list[Lines]:
        return self._history.texts({**self._taken, **choice}, self._otherwise)

    def _lines(self, choice: Choice) -> list[str]:
        return list(chain.from_iterable(self._texts(choice)))


def _links(lines: set[_Nested]) -> set[tuple[int, int | None]]:
    """Which stretches stand in which others. Unlike the lines, that stays the same when a formatter wraps them."""
    return {(one.stretch, one.parents_stretch) for one in lines if one.stretch != one.parents_stretch}


def _parents_left(lines: set[_Nested], earlier: set[_Nested]) -> set[int]:
    """The stretches that those lines stood in, and no longer do. One that was wrapped anew is known by its stretch."""
    parents: dict[tuple[int, str], set[int | None]] = {}
    for one in earlier:
        parents.setdefault((one.stretch, one.key), set()).add(one.parents_stretch)
        parents.setdefault((one.stretch, ""), set()).add(one.parents_stretch)
    left: set[int | None] = set()
    for one in lines:
        known = parents.get((one.stretch, one.key)) or parents.get((one.stretch, ""), set())
        if one.parents_stretch not in (*known, one.stretch):
            left |= known - {one.stretch}
    return {parent for parent in left if parent is not None}


def _ever_more(places: Sequence[tuple[Place, int]]) -> Iterator[Choice]:
    """The first one, two, four and so on, so that the tries are few in a file of any size."""
    for power in range((2 * len(places) - 1).bit_length() if places else 0):
        yield dict(places[: 2**power])


# --- Keeping what a formatter did to a change apart from what it did to the rest of the file.


def formatted_within(path: str, before: Lines, after: Lines, formatted: Lines) -> Lines:
    """`after`, with the places of the change as in `formatted`, and as little else of that as they need."""
    history = History(before)
    landed, tidy = history.add_landing(after), history.add_users_version(formatted)
    return _relaid(path, history, [place for place in history.places() if place.landings], TextStep(landed, tidy))


def as_landed(path: str, before: Lines, after: Lines, now: Lines) -> Lines:
    """`now`, with each place of the change that was only reformatted or moved put back as it landed."""
    history = History(before)
    landed, present = history.add_landing(after), history.add_users_version(now)
    touched = [place for place in history.places() if place.landings and not place.is_same_in(landed, present)]
    moved = [place for place in touched if _has_moved_lines(place, landed, present)]
    formatted = [p for p in touched if p not in moved and differs_in_layout_only(p.text(landed), p.text(present))]
    sorted_in = [place for place in moved if _is_only_its_own_lines(place, landed, present)]
    # Where the syntax is known it has the last word: in Python, another indentation can be another program.
    texts = (now, _relaid(path, history, formatted, TextStep(present, landed))) if formatted else ()
    if len({meaning(path, text) for text in texts} - {None}) > 1:
        formatted = []
    return _relaid(path, history, [*formatted, *sorted_in], TextStep(present, landed))


def _relaid(path: str, history: History, places: Sequence[Place], step: TextStep) -> Lines:
    """The text of the step's first version with those places as in its second, as far as the gate allows."""
    if not places:
        return history.versions[step.landed]
    gate = CommitGate(path, history, dict.fromkeys(places, step), otherwise=step.landed, taken={}, saved=step.end)
    choice = gate.with_layout({place for place in history.places() if not place.landings})
    return history.mixture(choice or {}, step.landed)


def _has_moved_lines(place: Place, landed: int, present: int) -> bool:
    return any(bool(_keys(stretch.texts[landed])) != bool(_keys(stretch.texts[present])) for stretch in place.stretches)


def _is_only_its_own_lines(place: Place, landed: int, present: int) -> bool:
    """Whether only added lines moved, as when an import is sorted in. Moving other code too is the user's edit."""
    return not _keys(place.text(landed - 1)) and _keys(place.text(landed)) == _keys(place.text(present))


def _keys(lines: Lines) -> list[str]:
    return sorted(filter(None, map(line_key, lines)))
