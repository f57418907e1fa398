"""Changes to notebooks: what an agent meant by one, and merging two of them."""

from __future__ import annotations

from typing import Any

from patchbay.records import LINK, FileChange, FileState
from patchbay.text.cells import cells_in, is_notebook
from patchbay.text.notebooks import CellEncoding, Fields, Notebook, fault_in

_ABSENT: Any = object()


def notebook_in(path: str, state: FileState | None) -> Notebook | None:
    return Notebook.read(state.data) if state and state.mode != LINK and is_notebook(path) else None


def conformed_notebook(old: Notebook, data: bytes, path: str) -> bytes:
    """An agent's version in the layout of the old one, and with what it dropped on its way to the cells' text.

    If it left that text alone, dropping was the point.
    """
    if data.startswith(b"# %%"):  # It wrote the notebook as its prompt showed it.
        return CellEncoding(notebook=old).encode(data.decode(errors="replace"), path)
    if (new := Notebook.read(data)) is None:
        return data
    models, fields = new.fields["cells"], new.fields
    if [cell[:2] for cell in old.cells] != [cell[:2] for cell in new.cells]:
        models = list(map(_refilled, models, old.counterparts(new.cells)))
        fields = _refilled(fields, old.fields)
        if any(cell.id for cell in old.cells):  # An older format would not allow them.
            fields["nbformat_minor"] = old.fields.get("nbformat_minor")
    return old.with_cells(new.cells, models, path, fields)


def changes_more_than_text(change: FileChange) -> bool:
    """Whether that change to a notebook has a part that the text of its cells does not show."""
    old, new = notebook_in(change.source, change.before), notebook_in(change.path, change.after)
    rebuilt = Notebook.read(old.with_text(new.text, change.path)) if old and new else None
    return bool(rebuilt and new and rebuilt.fields != new.fields)


def keeps_its_cells(change: FileChange) -> bool:
    """Whether the notebook has the same cells in the same order, with nothing but other text in them."""
    old, new = notebook_in(change.source, change.before), notebook_in(change.path, change.after)
    return bool(old and new and _without_text(old) == _without_text(new))


def damage_by(change: FileChange) -> str | None:
    """What is wrong with a notebook after that change, unless it was as bad before."""
    before, after = change.before, change.after
    if not is_notebook(change.path) or after is None or after.mode == LINK or not (fault := fault_in(after.data)):
        return None
    was_faulty = before and before.data.strip() and fault_in(before.data)
    lost_its_cells = notebook_in(change.source, before) and not notebook_in(change.path, after)
    return fault if lost_its_cells or not was_faulty else None


def drops_outputs(change: FileChange) -> bool:
    old, new = notebook_in(change.source, change.before), notebook_in(change.path, change.after)
    pairs = zip(old.counterparts(new.cells), new.fields["cells"], strict=True) if old and new else ()
    return any(was and was.get("outputs") and now.get("outputs") == [] for was, now in pairs)


def merged_notebook(base: Notebook, ours: Notebook, theirs: Notebook, text: str, path: str) -> bytes:
    """`text` is the merged text of the cells. Where both sides changed outputs or metadata, ours stay."""
    cells = cells_in(text)
    versions = zip(*(notebook.counterparts(cells) for notebook in (base, ours, theirs)), strict=True)
    models = [_merged(old, mine, other) if old and mine and other else mine or other for old, mine, other in versions]
    return ours.with_cells(cells, models, path, _merged(base.fields, ours.fields, theirs.fields))


def _merged(base: Any, ours: Any, theirs: Any) -> Any:
    if ours == base or theirs == base:
        return ours if theirs == base else theirs
    if not all(isinstance(side, dict) for side in (base, ours, theirs)):
        return ours
    merged = {key: _merged(*(side.get(key, _ABSENT) for side in (base, ours, theirs))) for key in ours | theirs}
    return {key: value for key, value in merged.items() if value is not _ABSENT}


def _refilled(new: Fields, old: Fields | None) -> Fields:
    return new | {key: value for key, value in (old or {}).items() if not new.get(key)}


def _without_text(notebook: Notebook) -> Fields:
    return notebook.fields | {"cells": [cell | {"source": None} for cell in notebook.fields["cells"]]}
