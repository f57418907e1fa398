"""A model's new version of some code, made into an edit that loses nothing unasked. All text here has LF line ends.

The rewrite may cover the selection, the whole file or any part, so its lines are paired with the file's. A line of the
file that has no pair goes only if the task asks for that, or if new code has plainly taken it in. Otherwise it stays.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.text.models.matching import plain
from patchbay.text.syntax import is_torn

_MOST_COMPARISONS = 2_000_000
_REACH = 1000  # Lines on each side of a selection. A prompt shows fewer.
_COVERED = 0.6  # The share of a rewrite, or of the selection, that must be recognised in the other.
_TAKEN_IN = 0.4  # The share of the words of vanished lines that the code in their place must have.
_SHRINKAGE = 8  # One new line takes in at most so many.
_IN_FULL = "Send the code again in full, with every line that stays."


@dataclass
class MergedRewrite:
    text: str
    kept: list[str] = field(default_factory=list)  # Lines that the rewrite left out in its middle, and that stay.


def merge_rewrite(text: str, code: str, selected: range, task: str, path: str) -> MergedRewrite | None:
    """The file with `code` in its place. None if `code` is no version of anything in `text`.

    Raises PatchbayError if it is one, but would do harm. `selected` holds the numbers of lines, from zero.
    """
    lines, given = text.split("\n"), code.split("\n")
    piece = re.compile(rf"\S[ \t]*(?<!\w){re.escape(code.strip())}(?!\w)")
    if not code.strip() or ("\n" not in code.strip() and piece.search(text) and to_be_removed(task) is None):
        return None  # It only quotes a piece of a line.
    imports = (
        _take_imports(given) if selected and not any(map(is_import, lines[selected.start : selected.stop])) else []
    )
    reach = _MOST_COMPARISONS // len(given)
    start = max(0, selected.start - min(reach // 2, _REACH))
    near = range(start, min(len(lines), start + reach, selected.stop + _REACH if selected else len(lines)))
    merge = _Merge(_Part(lines, near), _Part(given, range(len(given))), selected, task)
    if not merge.is_a_version():
        return None
    after = merge.lines()
    _refuse_lost_definitions(lines, after, merge, task)
    _add_imports(after, imports)
    if is_torn(path, ["\n".join(after)], [text]):
        raise PatchbayError(f"With that code the file would not be well formed. {_IN_FULL}")
    return MergedRewrite("\n".join(after), merge.kept)


def _take_imports(given: list[str]) -> list[str]:
    """Models put what a function needs right above it, wherever in the file that function is."""
    first = next((number for number, line in enumerate(given) if line.strip() and not is_import(line)), 0)
    imports, given[:first] = [line for line in given[:first] if line.strip()], []
    return imports


def _add_imports(lines: list[str], imports: Sequence[str]) -> None:
    if not (missing := [line for line in imports if line not in lines]):
        return
    code = (number for number, line in enumerate(lines) if not indent_of(line) and subject_of(line))
    first = next((number for number in code if not is_import(lines[number])), 0)
    while first and lines[first - 1].strip() and not is_import(lines[first - 1]):  # Its decorators and comments.
        first -= 1
    at = max((number + 1 for number, line in enumerate(lines[:first]) if is_import(line)), default=None)
    lines[at or first : at or first] = missing if at else [*missing, ""]


class _Part:
    """The lines of a text that are not blank, within `numbers`."""

    def __init__(self, all_lines: Sequence[str], numbers: range) -> None:
        self.all_lines = all_lines
        self.numbers = [number for number in numbers if all_lines[number].strip()]
        self.lines = [all_lines[number] for number in self.numbers]

    def blanks_above(self, index: int) -> list[str]:
        return list(self.all_lines[self.numbers[index - 1] + 1 : self.numbers[index]]) if index else []


class _Merge:
    def __init__(self, old: _Part, new: _Part, selected: range, task: str) -> None:
        self._old, self._new, self._removed = old, new, to_be_removed(task)
        self._selected = {index for index, number in enumerate(old.numbers) if number in selected}
        self.kept: list[str] = []
        adds = asks_to_add(task)
        self._pairs = paired(old.lines, new.lines, self._selected, is_indented=False, keeps_names=adds)
        if self._pairs:
            new.lines = indented_like(old.lines, new.lines, self._pairs)
            self._pairs = paired(old.lines, new.lines, self._selected, is_indented=True, keeps_names=adds)
        if adds and (freed := _at_their_own_depth(old.lines, new.lines, task)) != new.lines:
            new.lines = freed
            self._pairs = paired(old.lines, new.lines, self._selected, is_indented=True, keeps_names=adds)
        unpaired = set(range(len(new.lines))) - {pair.new for pair in self._pairs}
        self._moved, self._task = {new.lines[index] for index in unpaired}, task

    @property
    def selected_lines(self) -> list[str]:
        return [self._old.lines[index] for index in self._selected]

    def is_a_version(self) -> bool:
        old, new, pairs = self._old.lines, self._new.lines, self._pairs
        in_selection = [pair for pair in pairs if pair.old in self._selected]
        code = [line for line in new if not is_hollow(line)] or new
        names = [(subject_of(old[pair.old]), subject_of(new[pair.new])) for pair in pairs]
        is_anchored = in_selection or any(pair.likeness == 1 for pair in pairs)
        if not is_anchored and any(was and was != now and not stems(was) <= stems(self._task) for was, now in names):
            return False
        shares_a_name = any(
            was and was == now and (defined_name(old[pair.old]) or (pair in in_selection and len(new) == 1))
            for pair, (was, now) in zip(pairs, names, strict=True)
        )
        return bool(pairs) and (
            shares_a_name
            or _weight([new[pair.new] for pair in pairs], pairs) >= _COVERED * _weight(code)
            or _weight([old[pair.old] for pair in in_selection], in_selection) > _COVERED * _weight(self.selected_lines)
        )

    def lines(self) -> list[str]:
        """All lines of the file after the merge."""
        old, new, pairs = self._old, self._new, self._pairs
        start, end = self._start(), self._end()
        rows: list[tuple[int | None, int | None]] = []  # For each line: which of the file, and which of the rewrite.
        for above, below in pairwise([Pair(start - 1, -1, 1), *pairs, Pair(end, len(new.lines), 1)]):
            gone, come = range(above.old + 1, below.old), range(above.new + 1, below.new)
            if gone and not self._may_go(gone, come, [pair for pair in (above, below) if pair in pairs]):
                rows += [(index, None) for index in gone]
            rows += [*((None, index) for index in come), (below.old, below.new)]
        rows.pop()
        merged = list(old.all_lines[: old.numbers[start]])
        for (old_above, new_above), (index, twin) in pairwise([(None, None), *rows]):
            if index is not None and (twin is None or old_above == index - 1 or (old_above is not None and not twin)):
                merged += old.blanks_above(index) if index > start else []
            elif twin is not None and (new_above is not None or old_above is not None):
                is_set_apart = index is not None and defined_name(old.lines[index]) and new.blanks_above(twin)
                merged += (is_set_apart and index and old.blanks_above(index)) or new.blanks_above(twin)
            merged.append(self._line(index, twin))
        return [*merged, *old.all_lines[old.numbers[end - 1] + 1 :]]

    def _line(self, index: int | None, twin: int | None) -> str:
        real, given = "" if index is None else self._old.lines[index], "" if twin is None else self._new.lines[twin]
        # Outside the selection, a change of quotes or spacing is the model's habit and not the task.
        is_habit = self._selected and index not in self._selected and _bare(real) == _bare(given)
        return real if not given or is_habit or plain(real).rstrip() == given.rstrip() else given

    def _start(self) -> int:
        first = self._pairs[0]
        return first.old - self._reach(range(first.old - 1, -1, -1), self._new.lines[: first.new], first)

    def _end(self) -> int:
        last = self._pairs[-1]
        return (
            last.old + 1 + self._reach(range(last.old + 1, len(self._old.lines)), self._new.lines[last.new + 1 :], last)
        )

    def _reach(self, beyond: range, unpaired: Sequence[str], edge: Pair) -> int:
        """How many of the file's lines beyond the outermost pair the rewrite is about."""
        old, margin = self._old.lines, min(len(indent_of(line)) for line in self._new.lines)
        if not unpaired and self._removed is not None:
            inside = [index for index in beyond if index in self._selected or not self._selected]
            if self._is_to_be_removed(inside):
                return abs(inside[-1] - edge.old)
        if not unpaired and edge.likeness == 1:
            return next(
                (n for n, i in enumerate(beyond) if old[i] not in self._moved or not self._is_in_scope([i])),
                len(beyond),
            )
        if edge.old in self._selected:
            count = sum(index in self._selected for index in beyond)
            # What a selection holds beside this function is not part of it.
            stops = (
                n for n, i in enumerate(beyond[:count]) if defined_name(old[i]) and len(indent_of(old[i])) <= margin
            )
            return next((n + (beyond.step < 0 and self._is_inside(edge, margin)) for n in stops), count)
        count = next((n for n, index in enumerate(beyond) if len(indent_of(old[index])) <= margin), len(beyond))
        if beyond.step < 0:
            return min(count + 1, len(beyond)) if self._is_inside(edge, margin) else 0
        return count

    def _is_in_scope(self, indexes: Sequence[int]) -> bool:
        return not self._selected or self._selected.issuperset(indexes)

    def _is_inside(self, pair: Pair, margin: int) -> bool:
        return len(indent_of(self._old.lines[pair.old])) > margin

    def _may_go(self, gone: range, come: range, neighbours: Sequence[Pair]) -> bool:
        """Raises if other lines have come in their place, so that keeping them would make a muddle."""
        lost, gained = [self._old.lines[index] for index in gone], [self._new.lines[index] for index in come]
        is_in_scope = self._is_in_scope(gone)
        is_between_pairs = len(neighbours) == 2
        if is_in_scope and self._moved.issuperset(lost):
            return True
        if self._is_to_be_removed(gone) or (gained and all(map(is_hollow, lost)) and is_in_scope):
            return True
        if is_in_scope and gained and len(lost) <= len(gained) and (is_between_pairs or _ends_alike(lost, gained)):
            return True
        if is_in_scope and self._is_taken_in(lost, gained, neighbours):
            return True
        if gained and not all(map(is_hollow, lost)):
            raise PatchbayError(f"That code leaves out `{lost[0].strip()}`. {_IN_FULL}")
        self.kept += lost if is_between_pairs else []
        return False

    def _is_taken_in(self, lost: Sequence[str], gained: Sequence[str], neighbours: Sequence[Pair]) -> bool:
        """Whether the code in their place has their words, or gets its result without the names that they set."""
        changed = [pair for pair in neighbours if pair.likeness < 1]
        new = [*gained, *(self._new.lines[pair.new] for pair in changed)]
        breaks_off = len(neighbours) < 2 and bool(gained) and not _ends_alike(lost, gained)
        if breaks_off or len(lost) > _SHRINKAGE * len(new) or len(defined_names(lost)) > len(defined_names(gained)):
            return False
        had = stems("\n".join(line for line in lost if not is_hollow(line))) - {"return"}
        share = _TAKEN_IN if gained or len(neighbours) == 2 else 1  # Else the rewrite may just have ended.
        if len(had & stems("\n".join(new))) >= share * len(had) > 0:
            return True
        users = [*(self._old.lines[pair.old] for pair in changed), *(lost[-1:] if _ends_alike(lost, gained) else ())]
        unused = stems("\n".join(users)) - stems("\n".join(self._new.lines))
        return bool(unused & assigned_stems(lost))

    def _is_to_be_removed(self, gone: Sequence[int]) -> bool:
        lost = [self._old.lines[index] for index in gone]
        if self._removed is None or not lost:
            return False
        if names := defined_names(lost):
            return defined_name(next((line for line in lost if not is_hollow(line)), "")) is not None and (
                stems(" ".join(names)) <= self._removed
            )
        is_named = all(is_hollow(line) or stems(line) & self._removed for line in lost)
        return is_named or (self._selected.issuperset(gone) and 2 * len(gone) <= len(self._selected))


def _refuse_lost_definitions(before: Sequence[str], after: Sequence[str], merge: _Merge, task: str) -> None:
    """A new function that resembles an old one is not its new name, unless there is a sign of that."""
    gone, come = set(before) - set(after), set(after) - set(before)
    lost, gained = defined_names(gone) - defined_names(after), defined_names(come) - defined_names(before)
    for name in sorted(lost):
        is_meant = name in defined_names(merge.selected_lines) or stems(name) <= stems(task)
        is_all_that_changed = all(stems(name) <= stems(line) for line in gone)
        is_renamed = len(gained) >= len(lost) and not asks_to_add(task) and (is_meant or is_all_that_changed)
        if not is_renamed and not stems(name) <= (to_be_removed(task) or set()):
            raise PatchbayError(f"That code would take the place of `{name}`, which must stay. {_IN_FULL}")


def _at_their_own_depth(old: Sequence[str], new: Sequence[str], task: str) -> list[str]:
    """Having written a new method, a model may go on at its depth, and so draw the next functions into the class."""
    at_margin = {name for line in old if not indent_of(line) and (name := defined_name(line))}
    deeper = defined_names(line for line in old if indent_of(line))
    still = defined_names(line for line in new if not indent_of(line))
    drawn_in = {name for name in at_margin - deeper - still if not stems(name) <= stems(task)}
    lines, shift = [], ""
    for line in new:
        is_in_its_body = shift and (len(indent_of(line)) > len(shift) or line.strip()[:1] in ")]}")
        if not is_in_its_body:
            shift = indent_of(line) if defined_name(line) in drawn_in else ""
        lines.append(line.removeprefix(shift))
    return lines


def _ends_alike(lost: Sequence[str], gained: Sequence[str]) -> bool:
    """Whether the new lines go on to where the old ones ended, rather than break off."""
    level = [line for line in gained if indent_of(line) == indent_of(lost[-1])]
    reaches_end = level and (level[-1] is gained[-1] or {"else", "except", "catch"} & stems(level[-1]))
    return bool(reaches_end and ("return" not in stems(lost[-1]) or {"return", "raise"} & stems("\n".join(gained))))


def _weight(lines: Sequence[str], pairs: Sequence[Pair] = ()) -> float:
    """Their length, with each line counted by its pair's likeness."""
    return sum(len(line.strip()) * (pairs[number].likeness if pairs else 1) for number, line in enumerate(lines))


def _bare(line: str) -> str:
    return "".join(line.split()).replace("'", '"')


# --- Which lines of a rewrite stand for which lines of the file. No line here is blank or has its line end.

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


# --- What a line of code is about, and what a task asks for, as far as a glance tells in any language.

_DEFINITION = re.compile(
    r"\s*(?:[\w()]+\s+){0,4}?(?:def|class|function\*?|func|fn|fun|sub|struct|enum|interface|trait)\s+(?:\(.*?\)\s*)?(\w+)"
    r"|\s*(?:export\s+)?(?:const|let|var)\s+(\w+)\s*=\s*(?:async\s*)?(?:function\b|\(.*\)[^=]*=>)"
    r"|\s*(?:[\w<>\[\],:*&]+[\s*&]+){0,6}(?!(?:if|for|while|switch|catch|with|function)\b)(\w+)\s*\([^;]*\)[^;=]*\{\s*$"
)
_NAMED = re.compile(
    r"""\s*(?:(?:const|let|var|export)\s+)*["']?([\w.-]+)["']?\s*[:=]\s*[^=\s]|\s*(?:#include|import) (.*)"""
)
_HOLLOW = re.compile(
    r"\s*(?:(?:#(?!include|define|if|else|endif)|//|/\*|\*\s|--\s).*|pass|\.\.\.|raise NotImplemented.*)"
)
_IMPORT = re.compile(r"import |from \S+ import |#include |use .*;|using .*;|(?:const|let|var) .*= require\(")
_ADDING = re.compile(r"(?i)\s*(?:please\s+|also\s+|now\s+)*(?:add|append|insert|create|write|generate)\b")
_REMOVING = re.compile(r"(?i)\b(?:remov|delet|drop|strip|get rid of|take out)\w*((?:\W+\w+){1,8})")
_WHERE = re.compile(r"(?is)\b(?:in|from|inside|within|before|after|but|except)\b.*")
_LONGEST = 300  # Characters of a line that are looked at.


def defined_name(line: str) -> str | None:
    """The name of the function, class or the like that starts here."""
    found = _DEFINITION.match(line[:_LONGEST])
    return found[found.lastindex or 0] if found else None


def defined_names(lines: Iterable[str]) -> set[str]:
    return set(filter(None, map(defined_name, lines)))


def subject_of(line: str) -> str | None:
    """The name that it defines, assigns or imports."""
    found = _NAMED.match(line[:_LONGEST])
    return defined_name(line) or (found[found.lastindex or 0] if found else None)


def assigned_stems(lines: Iterable[str]) -> set[str]:
    return stems(" ".join(re.findall(r"\b(\w+) *[-+*:]?= ", "\n".join(lines))))


def is_import(line: str) -> bool:
    """Whether it is an import that starts at the margin and ends on its line."""
    return bool(_IMPORT.match(line)) and not line.rstrip().endswith(("(", "{", ",", "\\"))


def is_hollow(line: str) -> bool:
    """Whether it is a comment, or stands in for a body."""
    return bool(_HOLLOW.fullmatch(line))


def asks_to_add(task: str) -> bool:
    return bool(_ADDING.match(task))


def to_be_removed(task: str) -> set[str] | None:
    """The stems of the words for what it asks to remove. None if it asks for no such thing."""
    objects = [_WHERE.sub("", found) for found in _REMOVING.findall(task)]
    return stems(" ".join(objects)) - {"the", "a", "and", "of", "thi", "that", "it"} if objects else None


def stems(text: str) -> set[str]:
    return {word.removesuffix("s") or word for word in re.findall(r"\w+", text.lower())}
