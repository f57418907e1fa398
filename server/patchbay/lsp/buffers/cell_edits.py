"""An edit to a notebook's text as edits to its cells' documents, and their receipts as one."""

from __future__ import annotations

from collections.abc import Sequence

from patchbay.landing.editor import BufferEdit, Receipt
from patchbay.lsp.buffers.documents import Documents
from patchbay.text.lines import usual_line_end, with_line_end
from patchbay.text.notebooks.cells import Cell, cells_in, text_of_cells


class SplitEdit:
    """`parts` are what the editor is sent. An edit to any other file is its own one part."""

    def __init__(self, documents: Documents, edit: BufferEdit) -> None:
        self._edit = edit
        self._by_cell = _by_cell(documents, edit) if edit.buffer.has_cells else {0: edit}
        self.parts = list(self._by_cell.values())

    def receipt(self, receipts: Sequence[Receipt]) -> Receipt:
        """If only some cells took theirs, the edit is planned anew, and then finds those done."""
        if not self._edit.buffer.has_cells:
            return receipts[0]
        taken = [receipt.taken for receipt in receipts if receipt.taken]
        if not taken or len(taken) < len(receipts):
            return Receipt(refusal=next((receipt.refusal for receipt in receipts if receipt.refusal), None))
        before, after = cells_in(self._edit.buffer.text), cells_in(self._edit.text)
        for index, texts in zip(self._by_cell, taken, strict=True):
            before[index], after[index] = (Cell.of(before[index].kind, text) for text in texts)
        return Receipt((text_of_cells(before), text_of_cells(after)))


def _by_cell(documents: Documents, edit: BufferEdit) -> dict[int, BufferEdit]:
    """Nothing if the notebook has changed since the edit was planned."""
    old, new = cells_in(edit.buffer.text), cells_in(edit.text)
    with documents.changed:
        notebook = documents.by_path().get(edit.path)
        if notebook is None or str(notebook.text) != edit.buffer.text or len(old) != len(new):
            return {}
        return {
            index: BufferEdit(
                cell.address, cell.buffer(), with_line_end(new[index].source, usual_line_end(str(cell.text)))
            )
            for index, cell in enumerate(notebook.parts)
            if old[index] != new[index]
        }
