"""A Jupyter notebook: read as its cells, and written back with every byte that a change to them does not concern.

nbformat only judges the result, because its writer lays the whole file out anew.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.records import LINK, FileChange, FileState
from patchbay.text.encoding import BufferView, Decoded, Encoding, decode, unicode_text
from patchbay.text.lines import split_lines, usual_line_end, with_line_end
from patchbay.text.notebooks.cells import KINDS, Cell, cells_in, is_notebook, paired, text_of_cells
from patchbay.text.notebooks.json_layout import rewritten

Fields = dict[str, Any]

_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")
_FIRST_MINOR_WITH_IDS = 5
_STARTS_AS_JSON = re.compile(r'\s*\{\s*"(cells|metadata|nbformat|nbformat_minor)"\s*:')
_BLANK: Fields = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": _FIRST_MINOR_WITH_IDS}
_FAULT_TOLD = 300  # Characters. The validator quotes whole cells.


@dataclass(frozen=True)
class Notebook:
    stored: Decoded
    fields: Fields

    @classmethod
    def read(cls, data: bytes) -> Notebook | None:
        """The notebook in those bytes. None unless it is a notebook of format 4 whose cells can be made out."""
        if (stored := decode(data)) is None:
            return None
        try:
            fields = json.loads(stored.text)
            notebook = cls(stored, fields)
            is_readable = fields["nbformat"] == 4 and isinstance(fields["cells"], list)
            return notebook if is_readable and all(cell.kind in KINDS for cell in notebook.cells) else None
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    @classmethod
    def blank(cls) -> Notebook:
        return cls(Decoded(json.dumps(_BLANK, indent=1) + "\n", Encoding()), _BLANK)

    @cached_property
    def cells(self) -> list[Cell]:
        return [_cell_of(fields) for fields in self.fields["cells"]]

    @property
    def text(self) -> str:
        return text_of_cells(self.cells)

    def counterparts(self, cells: Sequence[Cell]) -> list[Fields | None]:
        return [None if index is None else self.fields["cells"][index] for index in paired(self.cells, cells)]

    def with_text(self, text: str, path: str, spare: Notebook | None = None) -> bytes:
        """A cell that only `spare` has comes from there, with its outputs."""
        cells = cells_in(text)
        found = zip(self.counterparts(cells), (spare or self).counterparts(cells), strict=True)
        return self.with_cells(cells, [own or other for own, other in found], path)

    def with_cells(
        self, cells: Sequence[Cell], models: Sequence[Fields | None], path: str, fields: Fields | None = None
    ) -> bytes:
        """`models` have what each cell holds besides its text, and `fields` what the notebook does besides cells."""
        fields, origins = fields or self.fields, paired(self.cells, cells)
        minor = fields.get("nbformat_minor")
        has_ids = isinstance(minor, int) and minor >= _FIRST_MINOR_WITH_IDS
        taken = {self.cells[origin].id for origin in origins if origin is not None}
        written = []
        for cell, model, origin in zip(cells, models, origins, strict=True):
            own = None if origin is None else self.fields["cells"][origin]
            if own and model == own and _cell_of(own)[:2] == cell[:2] and fields is self.fields:
                written.append(own)
                continue
            made = _fitted(model or {}, cell, own["source"] if own else [])
            if own and "id" in own:
                made["id"] = own["id"]
            elif has_ids and not (own and minor == self.fields.get("nbformat_minor")):
                taken.add(made.setdefault("id", _free_id(cell, taken)))
            written.append(dict(sorted(made.items())))
        text = rewritten(self.stored.text, fields | {"cells": written}, {"cells": origins})
        return self.stored.encoding.encode(text, path)


@dataclass(frozen=True, slots=True)
class CellEncoding(Encoding):
    """Turns a notebook's text, as a model has edited it, into the bytes of its file."""

    notebook: Notebook | None = None

    def encode(self, text: str, path: str) -> bytes:
        if _STARTS_AS_JSON.match(text):
            if fault := fault_in(data := Encoding().encode(text, path)):
                raise PatchbayError(f"{path} would not be a valid notebook: {fault} Write its cells, not JSON.")
            return data
        notebook, cells = self.notebook or Notebook.blank(), cells_in(text)
        models = notebook.counterparts(cells)
        return notebook.with_cells(list(map(_without_spacing, cells, models)), models, path)


def as_cells(path: str, decoded: Decoded | None, data: bytes) -> Decoded | None:
    """The cells of a notebook, or of one that is still empty. Any other file stays as it was `decoded`."""
    notebook = Notebook.read(data) if is_notebook(path) else None
    if notebook or (is_notebook(path) and not data.strip()):
        return Decoded(notebook.text if notebook else "", CellEncoding(notebook=notebook))
    return decoded


def fault_in(data: bytes) -> str | None:
    """Why that is no valid notebook, as a sentence."""
    from nbformat import ValidationError
    from nbformat.validator import iter_validate

    try:
        fields = json.loads(data)
    except (ValueError, RecursionError) as error:
        return f"It is not JSON ({error})."
    if not (isinstance(fields, dict) and all(isinstance(fields.get(key), int) for key in _BLANK if "nbformat" in key)):
        return "It does not state its nbformat and nbformat_minor."
    try:
        found = next(iter_validate(fields), None)  # type: ignore[no-untyped-call]
    except (ValidationError, ImportError, LookupError, TypeError) as error:  # It trusts the parts that it looks at.
        return f"Its structure is not a notebook's ({str(error)[:_FAULT_TOLD]})."
    if found:
        return f"At /{'/'.join(map(str, found.absolute_path))}: {found.message[:_FAULT_TOLD]}."
    ids = [cell["id"] for cell in fields.get("cells", ()) if "id" in cell]
    return "Two cells have the same id." if len(set(ids)) < len(ids) else None


def _cell_of(fields: Mapping[str, Any]) -> Cell:
    kind, cell_id = fields["cell_type"], fields.get("id")
    is_usable = isinstance(cell_id, str) and _ID.fullmatch(cell_id)
    return Cell.of(kind, "".join(fields["source"]), cell_id if is_usable else None)


def _fitted(model: Fields, cell: Cell, old_source: str | list[str]) -> Fields:
    """The fields of a cell of that kind and text, but for its id."""
    is_code = cell.kind == "code"
    needed: Fields = {"metadata": {}} | ({"execution_count": None, "outputs": []} if is_code else {})
    unwanted = ("id", "attachments") if is_code else ("id", "execution_count", "outputs")
    kept = {key: value for key, value in model.items() if key not in unwanted}
    source, old_text = old_source, "".join(old_source)
    if Cell.of(cell.kind, old_text).source != cell.source:
        text = with_line_end(cell.source, usual_line_end(old_text))
        source = text if isinstance(old_source, str) else split_lines(text)
    return needed | kept | {"cell_type": cell.kind, "source": source}


def _free_id(cell: Cell, taken: set[str | None]) -> str:
    """Not random, as the same change has to give the same bytes each time that it is worked out."""
    name = cell.id
    while not name or name in taken or not _ID.fullmatch(name):
        name = hashlib.sha256(f"{name}{cell.source}".encode(errors="replace")).hexdigest()[:8]
    return name


def _without_spacing(cell: Cell, model: Fields | None) -> Cell:
    """Models set cells apart with blank lines, which they do not mean as part of them."""
    old = _cell_of(model).source if model else ""
    return cell._replace(source=cell.source.rstrip("\n") + old[len(old.rstrip("\n")) :])


@dataclass(frozen=True)
class CellsView(BufferView):
    """An editor reports only the text of a notebook's cells. All else is taken from the `saved` one."""

    saved: Notebook = field(default_factory=Notebook.blank)

    def to_bytes(self, text: str) -> bytes:
        return self.saved.with_text(text, self.path)

    def to_text(self, data: bytes) -> str:
        notebook = Notebook.read(data)
        return text_of_cells(cell._replace(id=None) for cell in notebook.cells) if notebook else ""


# --- Changes to notebooks: what an agent meant by one, and merging two of them.

_ABSENT: Any = object()


def notebook_in(path: str, state: FileState | None) -> Notebook | None:
    return Notebook.read(state.data) if state and state.mode != LINK and is_notebook(path) else None


def conformed_notebook(old: Notebook, data: bytes, path: str) -> bytes:
    """An agent's version in the layout of the old one, and with what it dropped on its way to the cells' text.

    If it left that text alone, dropping was the point.
    """
    if data.startswith(b"# %%"):  # It wrote the notebook as its prompt showed it.
        return CellEncoding(notebook=old).encode(unicode_text(data, "replace"), path)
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


def in_cells(change: FileChange) -> FileChange:
    """For showing only: a change to a notebook as one to the text of its cells."""

    def shown(path: str, state: FileState | None) -> FileState | None:
        notebook = notebook_in(path, state)
        return FileState(notebook.text.encode(), state.mode) if state and notebook else state

    return replace(change, before=shown(change.source, change.before), after=shown(change.path, change.after))
