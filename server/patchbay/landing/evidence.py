"""What the files say about a landing: how far it got before it broke off, and whether it is still there."""

from __future__ import annotations

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace
from enum import IntEnum
from itertools import pairwise, takewhile

from patchbay.errors import PatchbayError
from patchbay.landing.combine import merge_change
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.process.platform.names import stored_path
from patchbay.records import FileChange, FileState


def find_landed(present: Present, changes: Iterable[FileChange]) -> list[FileChange] | None:
    """The changes as they stand in the present files, or None unless all of them are there."""
    found = []
    try:
        for change in changes:
            now = present.file(change.path).state
            has_old_name = change.renamed_from and stored_path(present.root, change.source) == change.source
            if merge_change(change, now) != now or (has_old_name and present.file(change.source).saved):
                return None
            found.append(replace(change, before=merge_change(change.reversed(), now), after=now))
    except PatchbayError:
        return None
    return found


def find_landed_hunks(present: Present, proposal: Proposal, hunks: Collection[int]) -> list[int]:
    """The given hunks that are in the present files. Each file's text is compared once, however many hunks it has."""
    found = []
    for ids in proposal.ids_by_file(hunks):
        others = [number for number in ids if proposal.numbered[number].kind != "text"]
        found += [number for number in others if find_landed(present, proposal.select([number]))]
        with contextlib.suppress(PatchbayError):
            found += proposal.found_in(ids, present.file(proposal.changes[proposal.numbered[ids[0]].file].path).state)
    return sorted(found)


def find_missing_hunks(present: Present, proposal: Proposal, hunks: Collection[int]) -> set[int]:
    """The given hunks at whose place the present files still have the old text."""
    missing: set[int] = set()
    for ids in proposal.ids_by_file(hunks):
        others = [number for number in ids if proposal.numbered[number].kind != "text"]
        missing.update(
            n for n in others if find_landed(present, [change.reversed() for change in proposal.select([n])])
        )
        with contextlib.suppress(PatchbayError):
            missing |= proposal.missing_in(ids, present.file(proposal.select(ids)[0].path).state)
    return missing


# --- A quick look for landed changes among other edits, without following their places.
#
# A change is known by the pairs of neighbouring words, and of neighbouring lines, that it adds to a file or takes from
# it. Pairs of words survive a formatter. Pairs of lines also show a change to signs, spaces or the file's mode.

_WORD = re.compile(rb"[\w\x80-\xff]+")
_CONTEXT = 5  # Lines.

_Pairs = Counter[tuple[bytes, bytes]]  # Below zero for those that were taken away.


class Presence(IntEnum):
    NOTHING = 0
    SOME = 1
    MOST = 2  # Of the change to one of its files.


class Traces:
    def __init__(self, edits: Iterable[FileChange]) -> None:
        self._unexplained = _pairs_by_file(edits)

    def take(self, changes: Iterable[FileChange], least: Presence) -> bool:
        """Whether the edits hold those changes. If so they are taken out, which shows the earlier ones below them."""
        wanted = {path: pairs for path, pairs in _pairs_by_file(changes).items() if path in self._unexplained}
        if all(self._found(path, *pairs) < least for path, pairs in wanted.items()):
            return False
        for path, pairs in wanted.items():
            for unexplained, explained in zip(self._unexplained[path], pairs, strict=True):
                unexplained.subtract(explained)
        return True

    def _found(self, path: str, words: _Pairs, lines: _Pairs) -> Presence:
        word_share, line_share = map(_share, (words, lines), self._unexplained[path])
        if (word_share if any(words.values()) else line_share) > 1 / 2:
            return Presence.MOST
        return Presence.SOME if line_share else Presence.NOTHING


def _share(wanted: _Pairs, there: _Pairs) -> float:
    found = [count * there[pair] > 0 for pair, count in wanted.items() if count]
    return sum(found) / len(found) if found else 0


def _pairs_by_file(changes: Iterable[FileChange]) -> dict[str, tuple[_Pairs, _Pairs]]:
    found = defaultdict[str, tuple[_Pairs, _Pairs]](lambda: (Counter(), Counter()))
    for change in changes:
        old, new = _lines(change.before), _lines(change.after)
        start = 0 if change.renamed_from else _far_from_change(old, new)
        end = 0 if change.renamed_from else _far_from_change(old[start:][::-1], new[start:][::-1])
        for path, lines, count in ((change.source, old, Counter.subtract), (change.path, new, Counter.update)):
            near = lines[start : len(lines) - end]
            count(found[path][0], pairwise(_WORD.findall(b"\n".join(near))))
            count(found[path][1], pairwise(near))
    return found


def _lines(state: FileState | None) -> list[bytes]:
    return [b"%o" % state.mode, *state.data.splitlines(), b"end"] if state else []


def _far_from_change(old: list[bytes], new: list[bytes]) -> int:
    """How many of their first lines can be passed over."""
    return max(0, sum(takewhile(bool, map(bytes.__eq__, old, new))) - _CONTEXT)
