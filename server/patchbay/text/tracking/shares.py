"""A run's share in one text after the user's edits: which version of each place its commit gets.

A run takes each of its places from the last version before another run landed there, or else from the saved file.

    version     0: base   1       2: run A   3          4: run B   5: saved
    the place   x = 1     x = 1   x=f(2)     x = f(2)   x=f(2,3)   x = f(2, 3)
                ^ HEAD                       ^ A's commit          ^ B's commit
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal, NamedTuple

from patchbay.text.comments import without_prompts
from patchbay.text.diff import distance, likeness
from patchbay.text.layout import (
    Lines,
    differs_in_layout_only,
    indentation,
    is_blank,
    line_key,
    token_counts,
    tokens,
    words,
)
from patchbay.text.tracking.gate import CommitGate, TextStep
from patchbay.text.tracking.places import History, Place

# Why a change cannot be told from the user's own work.
Doubt = Literal["rests_on_yours", "crossed", "torn", "moved", "only_yours", "secret"]


class LandedText(NamedTuple):
    run: str
    before: Lines
    after: Lines
    undoes: bool = False


@dataclass(frozen=True)
class Batch:
    """The runs that make one commit, and those that have not been committed before them."""

    runs: Collection[str]
    waiting: Collection[str] = ()
    later: Collection[str] = ()
    omitted: Collection[str] = ()  # Files in which the user's text that is `only_yours` or `secret` stays out.
    has_secret: Callable[[str], bool] = lambda _: False


@dataclass
class TextShare:
    """A batch's share in a text. Where there is a doubt, it holds the user's part too."""

    underneath: dict[Place, int] = field(default_factory=dict)  # The user's lines that it rests on.
    versions: dict[Place, int] = field(default_factory=dict)
    doubts: set[Doubt] = field(default_factory=set)
    follows: str | None = None  # A waiting run whose lines it changes.
    is_left: bool = False  # Whether anything of the batch's own work is left to commit.
    was_committed: bool = False
    vanished: list[Lines] = field(default_factory=list)


class TrackedText:
    """`base` is the text in the commit that HEAD was at when the first of `landings` was made."""

    def __init__(self, path: str, base: Lines, landings: Sequence[LandedText], saved: Lines, committed: Lines) -> None:
        self._path, self._history = path, History(base)
        self._landings: dict[int, LandedText] = {}
        for landed in landings:
            self._history.add_users_version(landed.before)
            self._landings[self._history.add_landing(landed.after)] = landed
        self._saved = self._history.add_users_version(saved)
        self._head = self._history.add_committed(committed)
        self._places = self._history.places()
        self._has_moved_on = committed != base
        nearest = self._history.nearest_version(committed, among=self._head)
        self._in_head = {place: self._version_in_head(place, nearest) for place in self._places if place.landings}
        self._taken: dict[Place, int] = {}

    def lines(self, versions: Mapping[Place, int]) -> list[str]:
        """The committed text, with those places as they are in those versions."""
        return self._history.mixture({**self._taken, **versions}, otherwise=self._head)

    def take(self, share: TextShare) -> None:
        """Note that the share has been committed."""
        self._taken |= share.versions

    def share_of(self, batch: Batch) -> TextShare:
        share, steps = TextShare(), dict[Place, TextStep]()
        for place in self._in_head:
            if all(self._landings[version].run not in batch.runs for version in place.landings):
                continue
            was_committed = self._was_committed(place, batch)
            share.was_committed |= was_committed
            share.vanished += [] if was_committed else [place.vanished]
            if step := self._add_place(share, place, batch):
                steps[place] = step
        if share.is_left:
            self._pass_gate(share, steps, batch)
        return share

    def _add_place(self, share: TextShare, place: Place, batch: Batch) -> TextStep | None:
        """Add the place to the share. None if the commit gets nothing of it."""
        pending = self._pending(place)
        own = [version for version in pending if self._landings[version].run in batch.runs]
        if not own:
            return None
        ahead = [self._landings[version].run for version in pending if version < own[0]]
        if any(run in batch.later for run in ahead):  # Their landings took turns here, so the later run takes both.
            return None
        start, landed, end = own[0] - 1, *self._reach(place, pending, own[0], batch)
        end = landed if _is_new_work_in_a_gap(place, start, landed, end) else end
        committed = self._committed(place)
        if place.text(end) == committed or _is_taken_back(place, start, landed, end):
            return None
        if _is_taken_back(place, pending[0] - 1, pending[-1], self._saved):
            return None
        is_crossed = any(start < version <= end for version in place.crossings)
        is_left = not is_crossed or any(
            keeps(place, start, landed, end) for keeps in (_keeps_what_was_added, _keeps_rest)
        )
        if not (is_left or token_counts(place.text(start)) - token_counts(place.text(landed))):
            return None  # It only added, and the user removed that along with more.
        if (step := self._without_yours(share, place, start, TextStep(landed, end), is_crossed, batch)) is None:
            return None
        share.versions[place] = step.end
        share.is_left |= is_left
        share.follows = share.follows or next((run for run in ahead if run in batch.waiting), None)
        share.doubts.update(["crossed"] if any(start < version <= step.end for version in place.crossings) else [])
        # A comment that only asked for the change, and went with it, is no work of the user's.
        found = without_prompts(place.text(start), sparing={*committed, *place.text(step.end)})
        if not differs_in_layout_only(committed, found):
            share.underneath[place] = start
            share.doubts.add("rests_on_yours")
        return step

    def _without_yours(
        self, share: TextShare, place: Place, start: int, step: TextStep, is_crossed: bool, batch: Batch
    ) -> TextStep | None:
        """The user's own text and the user's secrets are a doubt, or stay out if the batch omits them."""
        is_omitted = self._path in batch.omitted
        if not is_crossed and self._was_written_over(place, start, step.landed):
            if is_omitted:
                return None
            share.doubts.add("only_yours")
        for version in range(start + 1, step.end + 1):
            if version in self._landings or place.is_same_in(version - 1, version):
                continue
            if adds_secret(place.text(version - 1), place.text(version), place.text(step.end), batch.has_secret):
                if is_omitted:
                    return TextStep(min(step.landed, version - 1), version - 1)
                share.doubts.add("secret")
        return step

    def _was_written_over(self, place: Place, start: int, landed: int) -> bool:
        """Whether only the user's text stood there after any landing from `start` on, be it that of a later run."""
        versions = [version for version in self._pending(place) if version > start]
        for version, stop in zip_longest(versions, versions[1:]):
            end = self._last_before(place, version, stop)
            if _is_new_work_in_a_gap(place, start, version, end):
                continue
            now = place.text(end)
            if not any(is_touch_up(place.text(start), place.text(v), now) for v in {version, min(version, landed)}):
                return True
        return False

    def _pending(self, place: Place) -> list[int]:
        """The landings there that are not committed, without those that were undone before they were."""
        reached = self._taken.get(place, self._in_head.get(place, 0))
        pending: list[int] = []
        for version in (version for version in place.landings if version > reached):
            landed = self._landings[version]
            made = {v for v in pending if self._landings[v].run == landed.run and not self._landings[v].undoes}
            # An undo of some hunks may leave others in the same place.
            is_undone = landed.undoes and made and differs_in_layout_only(*map(place.text, (min(made) - 1, version)))
            pending = [v for v in pending if v not in made] if is_undone else [*pending, version]
        return pending

    def _reach(self, place: Place, pending: Sequence[int], first: int, batch: Batch) -> tuple[int, int]:
        """The batch's last landing there in a row, and the last version that still belongs to it."""
        others = (v for v in pending if v > first and self._landings[v].run in (*batch.waiting, *batch.later))
        stop = next(others, None)
        landed = max(version for version in pending if stop is None or version < stop)
        return landed, self._last_before(place, landed, stop)

    def _last_before(self, place: Place, landed: int, stop: int | None) -> int:
        if stop is None:
            return self._saved
        # An edit that the user made beside the place, and that only the next run joined to it, is that run's concern.
        return min([stop, *(version for version in place.own_edits if landed < version < stop)]) - 1

    def _committed(self, place: Place) -> list[str]:
        return place.text(self._taken.get(place, self._head))

    def _version_in_head(self, place: Place, nearest: int) -> int:
        """`nearest` is the version that the whole of HEAD is most like. It decides where a text has come back."""
        if same := [version for version in range(self._head) if place.is_same_in(version, self._head)]:
            return max((version for version in same if version <= nearest), default=same[0])
        committed = token_counts(place.text(self._head))  # The user committed a state that we never saw.

        def distance(version: int) -> int:
            counts = token_counts(place.text(version))
            return (counts - committed).total() + (committed - counts).total()

        return min(range(self._head), key=distance)

    def _was_committed(self, place: Place, batch: Batch) -> bool:
        own = [v for v in place.landings if v <= self._in_head[place] and self._landings[v].run in batch.runs]
        if not (own and self._has_moved_on) or place.is_same_in(0, self._head):
            return False
        return not (place.is_same_in(own[0] - 1, self._head) or _is_taken_back(place, own[0] - 1, own[-1], self._head))

    def _pass_gate(self, share: TextShare, steps: Mapping[Place, TextStep], batch: Batch) -> None:
        """Widen the share until its text passes. If that takes more than layout, the share has a doubt."""
        gate = CommitGate(self._path, self._history, steps, self._head, self._taken, self._saved)
        free = {place for place in self._places if not self._pending(place)}
        start = min(v for place in steps for v in self._pending(place) if self._landings[v].run in batch.runs) - 1
        if (choice := gate.with_layout(free)) is None:
            if (choice := gate.with_edits(free)) is None:  # Then it needs the lines of another run.
                pending = (self._landings[version].run for place in self._places for version in self._pending(place))
                share.follows = share.follows or next((run for run in pending if run in batch.waiting), None)
                choice = share.versions
            more = [place for place in choice if place not in steps]
            earlier = [p for p in more if not differs_in_layout_only(self._committed(p), p.text(start))]
            if not earlier or not all(differs_in_layout_only(p.text(start), p.text(choice[p])) for p in more):
                share.doubts.add("torn")
            if earlier:
                share.underneath = dict.fromkeys(earlier, start) | share.underneath
                share.doubts.add("rests_on_yours")
        if share.underneath and choice != share.versions:  # The user's own commit needs the wider place too.
            share.underneath = {p: max(start, self._taken.get(p, 0)) for p in choice} | share.underneath
        share.versions = choice


def _is_taken_back(place: Place, start: int, landed: int, end: int) -> bool:
    """Whether, by the version `end`, all that the landings removed is back and nothing that they added is left."""
    if place.is_same_in(landed, end) or _keeps_what_was_added(place, start, landed, end):
        return False
    before, after, now = (token_counts(place.text(version)) for version in (start, landed, end))
    if removed := before - after:
        return not removed & (before - now)
    return after != before and not now - before  # Other words in the place of the added ones would be a correction.


def _is_new_work_in_a_gap(place: Place, start: int, landed: int, end: int) -> bool:
    """A deletion leaves a place with no inside. Unrelated code that the user starts there at the margin is theirs."""
    if not is_blank(place.text(landed)) or indentation(place.text(end)) != 0:
        return False
    now, removed = words(place.text(end)), set(words(place.text(start)))
    return 2 * sum(word in removed for word in now) <= len(now)


def _keeps_rest(place: Place, start: int, landed: int, end: int) -> bool:
    """A change that removes or reorders still stands as long as most of what it left does."""
    before, after, now = (token_counts(place.text(version)) for version in (start, landed, end))
    return not before < after and 2 * (after & now).total() > after.total()


def _keeps_what_was_added(place: Place, start: int, landed: int, end: int) -> bool:
    before, after, now = (token_counts(place.text(version)) for version in (start, landed, end))
    return bool((after - before) & (now - before))


# --- Telling a touch-up of the agent's lines from text that is the user's own.

_SPELLING = 0.8  # The likeness of a text to itself with a word corrected.
_KEYWORDS = frozenset({
    "and", "as", "class", "const", "def", "else", "end", "err", "export", "false", "fn", "for", "from", "func",
    "function", "if", "import", "in", "let", "new", "nil", "none", "not", "null", "or", "pub", "return", "self", "this",
    "true", "use", "var",
})  # fmt: skip


def is_touch_up(before: Lines, landed: Lines, now: Lines) -> bool:
    """False if the user has written in a place of which nothing is the agent's any more, but for chance likenesses.

    before      landed           now
    x = 1       x = 2            x = 3           a touch-up
    x = 1       x = limit(y)     x = 3           the user's: it is more like what was there before
                validate(x)      print(x)        the user's
    """
    landed_lines, present_lines = (set(map(line_key, lines)) - {"", *map(line_key, before)} for lines in (landed, now))
    if present_lines <= landed_lines or 2 * len(landed_lines & present_lines) > len(landed_lines):
        return True
    if sorted(words(now)) in (sorted(words(landed)), sorted(words(before))):
        return True
    old, agents, users = map(tokens, (before, landed, now))
    changed = distance(agents, users)
    if changed <= distance(old, users) and likeness(" ".join(agents), " ".join(users)) >= _SPELLING:
        return True
    if distance(words(landed), words(now)) > 2 and not _shares_names(before, landed, now):
        return False
    added, there = (_phrases(found) - _phrases(old) for found in (agents, users))
    if (kept := (added & there).total()) and 2 * kept >= min(added.total(), there.total()):
        return True
    # A few tokens share no phrase once one of them is corrected.
    has_same_shape = agents[:1] == users[:1] and (changed <= 2 or 2 * changed < len(agents) + len(users))
    return changed <= distance(old, users) and has_same_shape


def adds_secret(old: Lines, new: Lines, final: Lines, has_secret: Callable[[str], bool]) -> bool:
    """Whether the edit from `old` to `new` wrote a secret that is still there in `final`."""
    typed = set(words(new)) - set(words(old))
    lines = [line for line in final if not typed.isdisjoint(words([line]))]
    # A secret may be known only by the lines around it.
    return bool(lines) and (has_secret("".join(lines)) or (has_secret("".join(new)) and not has_secret("".join(old))))


def _shares_names(before: Lines, landed: Lines, now: Lines) -> bool:
    """Keywords and signs are alike in any two pieces of code."""
    agents, users = (set(words(lines)) - set(words(before)) - _KEYWORDS for lines in (landed, now))
    return not agents or 0 < 3 * len(agents & users) >= min(len(agents), len(users))


def _phrases(found: list[str]) -> Counter[tuple[str, ...]]:
    """Each three tokens in a row. Single ones would be found in any code."""
    padded = ["", *found, ""]
    return Counter(zip(padded, padded[1:], padded[2:], strict=False))
