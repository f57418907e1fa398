"""From the raw difference of a copy to the change that the agent meant."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.combine import lines_of, text_of
from patchbay.process.platform.names import folded
from patchbay.records import LINK, FileChange, FileState
from patchbay.text.encoding import Encoding
from patchbay.text.lines import to_lf
from patchbay.text.models.quoting import embedded_data, expanded, stray_mark
from patchbay.text.notebooks.cells import is_notebook
from patchbay.text.notebooks.notebook import conformed_notebook, damage_by, in_cells, notebook_in
from patchbay.text.recoding import conform

# Comparing every deleted file with every new one is quadratic. Past this, only exact renames are found.
_MOST_PAIRS = 2500


def intended(
    changes: Sequence[FileChange],
    warn: Callable[[str | Problem], None],
    encoding_of: Callable[[str], Encoding | None] = lambda _: None,
) -> list[FileChange]:
    """The changes with renames found, and with each file's encoding and line ends as they were.

    `encoding_of` gives what the editor or the project says of a path's encoding.
    """
    meant = []
    for raw in _with_renames(restored(changes)):
        change, before = raw, raw.before or FileState(b"")
        if raw.after and LINK not in (before.mode, raw.after.mode):
            named = None if raw.after.data.isascii() else encoding_of(raw.source)
            data, doubt = conform(before.data, raw.after.data, named)
            change = replace(raw, after=replace(raw.after, data=data))
            if doubt:
                warn(Problem("needs_review", doubt.replace("{}", raw.path)))
        if change.before != change.after or change.renamed_from:
            meant.append(change)
        elif raw.before != raw.after:
            warn(f"Only the line ends or the encoding of {raw.path} changed, and Patchbay keeps those as they are.")
    return sorted(meant, key=lambda change: change.path)


def restored(changes: Sequence[FileChange]) -> list[FileChange]:
    """The changes with what the agent could not see: the data behind marks, and the rest of each notebook."""
    return [_restored(change, changes) for change in changes]


def damage_in(changes: Sequence[FileChange]) -> str:
    """In sentences, why those changes must not land as they are. Empty if nothing is wrong."""
    found = []
    for change in changes:
        if fault := damage_by(change):
            found.append(f"{change.path} is not a valid notebook. {fault}")
        elif change.after and b"omitted" in change.after.data and (mark := stray_mark(*_texts(change))):
            found.append(f"{change.path} has the mark {mark} where the data that it stands for belongs.")
    return " ".join(found)


def _restored(change: FileChange, changes: Sequence[FileChange]) -> FileChange:
    with suppress(PatchbayError):  # Its encoding cannot hold the data. `damage_in` names the mark that is left.
        change = _with_data(change, changes)
    with suppress(PatchbayError):  # A notebook that is not UTF-8 stays as the agent wrote it.
        change = _with_rest_of_notebook(change)
    return change


def _with_data(change: FileChange, changes: Sequence[FileChange]) -> FileChange:
    if change.after is None or b"<<omitted" not in change.after.data or (new := text_of(change.after)) is None:
        return change
    before = _texts(change)[0]
    data = {mark: text for other in changes for mark, text in embedded_data(_texts(in_cells(other))[0]).items()}
    if is_notebook(change.path) and new.text.lstrip().startswith("{"):
        data = {mark: json.dumps(text)[1:-1] for mark, text in data.items()}
    text = expanded(new.text, {mark: text for mark, text in data.items() if mark not in before})
    return replace(change, after=replace(change.after, data=new.encoding.encode(text, change.path)))


def _with_rest_of_notebook(change: FileChange) -> FileChange:
    if change.after is None or change.after.mode == LINK or not (old := notebook_in(change.path, change.before)):
        return change
    return replace(change, after=replace(change.after, data=conformed_notebook(old, change.after.data, change.path)))


def _texts(change: FileChange) -> tuple[str, str]:
    return "".join(lines_of(change.before) or ()), "".join(lines_of(change.after) or ())


def _with_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    deleted = [change for change in changes if change.after is None and change.before and change.before.data]
    created = [change for change in changes if change.before is None and change.after]
    by_content = {change.before: change for change in deleted}
    pairs = [(2.0, by_content[new.after], new) for new in created if new.after in by_content]
    by_name = {folded(change.path): change for change in changes if change.after is None}
    pairs += [(3.0, by_name[name], new) for new in created if (name := folded(new.path)) in by_name]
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
