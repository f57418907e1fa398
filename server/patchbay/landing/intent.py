"""From the raw difference of a copy to the change that the agent meant."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from patchbay.landing.combine import lines_of
from patchbay.records import LINK, FileChange
from patchbay.text.conform import conform
from patchbay.text.lines import to_lf

# Comparing every deleted file with every new one is quadratic. Past this, only exact renames are found.
_MOST_PAIRS = 2500


def intended(changes: Sequence[FileChange], warn: Callable[[str], None]) -> list[FileChange]:
    """The changes with renames found, and with each file's encoding and line ends as they were."""
    meant = []
    for raw in _with_renames(changes):
        change = raw
        if raw.before and raw.after and LINK not in (raw.before.mode, raw.after.mode):
            change = replace(raw, after=replace(raw.after, data=conform(raw.before.data, raw.after.data, raw.path)))
        if change.before != change.after or change.renamed_from:
            meant.append(change)
        elif raw.before != raw.after:
            warn(f"Only the line ends or the encoding of {raw.path} changed, and Patchbay keeps those as they are.")
    return sorted(meant, key=lambda change: change.path)


def _with_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    deleted = [change for change in changes if change.after is None and change.before and change.before.data]
    created = [change for change in changes if change.before is None and change.after]
    by_content = {change.before: change for change in deleted}
    pairs = [(2.0, by_content[new.after], new) for new in created if new.after in by_content]
    if 0 < len(deleted) * len(created) <= _MOST_PAIRS:
        bags = {change.path: _bag(change) for change in (*deleted, *created)}
        pairs += [(_likeness(bags[old.path], bags[new.path]), old, new) for old in deleted for new in created]
    left = {change.path: change for change in changes}
    renames = []
    for likeness, old, new in sorted(pairs, key=lambda pair: -pair[0]):
        nested = new.path.startswith(f"{old.path}/") or old.path.startswith(f"{new.path}/")
        if likeness > 0.5 and old.path in left and new.path in left and not nested:
            del left[old.path], left[new.path]
            renames.append(FileChange(new.path, old.before, new.after, old.path))
    return [*left.values(), *renames]


def _bag(change: FileChange) -> Counter[str]:
    return Counter(to_lf(line) for line in lines_of(change.before or change.after) or () if line.strip())


def _likeness(a: Counter[str], b: Counter[str]) -> float:
    return (a & b).total() / max(a.total(), b.total(), 1)
