"""What is left in a saved file of a series of changes, as successive versions of the committed file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from patchbay.text.lines import to_lf
from patchbay.text.weave import Line, Swap, Weave

Lines = Sequence[str]


class Stage(NamedTuple):
    """The committed file once a change is in it; and before that with the user's lines that it rests on, if any."""

    users: Lines | None
    result: Lines


def stages(changes: Sequence[tuple[Lines, Lines]], saved: Lines, committed: Lines) -> list[Stage]:
    """One for each change (before, after). Whatever else tells one version from the next is the user's doing."""
    weave, versions, steps = Weave(), list[list[Line]](), []
    for text in (*(side for change in changes for side in change), saved):
        version, swaps = weave.follow(versions[-1] if versions else [], text)
        versions.append(version)
        steps.append(swaps)
    nearest = _nearest(versions, committed)
    head = set(weave.follow(versions[nearest], committed)[0])
    # When a change is thrown away, a diff may take a brace that came back for one that the change had added.
    present = weave.reconciled(set(versions[-1]), head)

    # Newest first: take each change off the saved file, to see which of its lines are still there.
    overtaken: set[Line] = set()
    due = [_take_off(steps[n], present, head, overtaken, n > nearest) for n in range(len(steps) - 2, 0, -2)]

    found = []
    for swaps in reversed(due):
        needed = _users_swaps(weave, swaps, head, present)
        _make(needed, head)
        users = weave.text(head) if needed else None
        _make(swaps, head)
        _make(swaps, present)
        found.append(Stage(users, weave.text(head)))
    return found


def _nearest(versions: Sequence[Sequence[Line]], committed: Lines) -> int:
    """The version that the commit was most likely made from: of equals, the latest."""
    text = [to_lf(line) for line in committed]
    bag = Counter(text)

    def distance(index: int) -> tuple[int, bool]:
        other = [to_lf(line.text) for line in versions[index]]
        return len(text) + len(other) - 2 * (bag & Counter(other)).total(), other != text

    return min(reversed(range(len(versions))), key=distance)


def _take_off(
    swaps: Sequence[Swap], present: set[Line], head: set[Line], overtaken: set[Line], after_head: bool
) -> list[Swap]:
    """What is left to commit of one change, which is then undone in `present`.

    `overtaken` collects the lines that later changes removed, where HEAD has those changes already.
    """
    due = []
    for removed, added, beside in swaps:
        alive = [line for line in added if line in present]
        gone = [line for line in removed if line not in present]
        standing = [line for line in added if line in present or line in overtaken]
        # A blank line or a bracket that matches by chance is not a change that survives.
        if len(standing) < len(added) and not any(letter.isalnum() for line in standing for letter in line.text):
            continue
        if after_head or not head.issuperset(alive) or not head.isdisjoint(gone):
            due.append(Swap(gone, alive, () if removed else beside))
        else:
            overtaken.update(gone)
    _make([Swap(swap.added, swap.removed) for swap in due], present)
    return due


def _users_swaps(weave: Weave, swaps: Sequence[Swap], head: set[Line], present: set[Line]) -> list[Swap]:
    """The user's uncommitted edits that a change replaces, stands inside, or continues."""
    needed: set[Line] = set()
    depth_after: dict[Line, int] = {}
    for removed, added, beside in swaps:
        if head.issuperset(added) or any(line in head and line.text.strip() for line in added):
            continue
        users = [line for line in beside if line in present and line not in head]
        needed.update(line for line in (*removed, *(users if len(users) == 2 else ())) if line not in head)
        if users and users[0] is beside[0]:
            depth_after[users[0]] = _depth(added[:1])
    if not (needed or depth_after):
        return []

    def is_continued(swap: Swap) -> bool:
        return not swap.removed and depth_after.get(swap.added[-1], 0) > _depth(swap.added)

    return [swap for swap in weave.swaps(head, present) if not needed.isdisjoint(swap.added) or is_continued(swap)]


def _depth(lines: Sequence[Line]) -> int:
    return min((len(line.text) - len(line.text.lstrip()) for line in lines if line.text.strip()), default=0)


def _make(swaps: Sequence[Swap], version: set[Line]) -> None:
    version.difference_update(line for swap in swaps for line in swap.removed)
    version.update(line for swap in swaps for line in swap.added)
