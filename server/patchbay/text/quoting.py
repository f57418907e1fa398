"""What models are told beside a file's text, and diffs in the form in which they see the files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from patchbay.records import FileChange, FileState
from patchbay.text.encoding import Decoded
from patchbay.text.notebook_changes import notebook_in
from patchbay.text.notebooks import CellEncoding, Notebook
from patchbay.text.printable import brief, printable
from patchbay.text.shortening import ABOUT_MARKS, has_marks, shortened
from patchbay.text.unified import git_patch

_ABOUT_CELLS = (
    "This notebook is shown as its cells, each below a line `# %% [code]`, `# %% [markdown]` or `# %% [raw]`. "
    "Tools that show it so also edit it so: keep the ids, and give a new cell none. "
    "To other tools it is JSON, which must stay a valid notebook with its outputs."
)
_OUTPUT_SHOWN, _OUTPUTS_SHOWN = 400, 4000  # Characters: of one, and of all.


def notes_on(decoded: Decoded, shown: str, is_first: bool = True) -> str:
    """The lines that follow `shown`, which is that file or a part of it, shortened."""
    notes = [ABOUT_MARKS] if has_marks(shown) else []
    if is_first and isinstance(decoded.encoding, CellEncoding):
        notes.append(_ABOUT_CELLS)
        if outputs := "\n".join(_outputs(decoded.encoding.notebook or Notebook.blank())):
            cut = "\n(The other outputs are left out.)" * (len(outputs) > _OUTPUTS_SHOWN)
            notes.append(f"Its saved outputs in short, which are no part of its text:\n{outputs[:_OUTPUTS_SHOWN]}{cut}")
    return "".join(f"\n{note}\n" for note in notes)


def patch_for_models(changes: Iterable[FileChange]) -> str:
    return shortened(git_patch(map(in_cells, changes)))


def in_cells(change: FileChange) -> FileChange:
    """For showing only: a change to a notebook as one to the text of its cells."""

    def shown(path: str, state: FileState | None) -> FileState | None:
        notebook = notebook_in(path, state)
        return FileState(notebook.text.encode(), state.mode) if state and notebook else state

    return replace(change, before=shown(change.source, change.before), after=shown(change.path, change.after))


def _outputs(notebook: Notebook) -> Iterator[str]:
    """Errors come first, so that they are never the ones left out."""
    found = []
    for number, (cell, fields) in enumerate(zip(notebook.cells, notebook.fields["cells"], strict=True), 1):
        with suppress(TypeError, LookupError, AttributeError):  # A malformed output is no reason to hide the cells.
            for output in fields.get("outputs", ()):
                text = printable(_words_of(output)[: 2 * _OUTPUT_SHOWN]).strip()
                text = text[:_OUTPUT_SHOWN].replace("\n", "\n  ") + " ..." * (len(text) > _OUTPUT_SHOWN)
                found.append(("ename" not in output, number, f"- cell {number} ({brief(cell.source, 30)}): {text}"))
    return (line for *_, line in sorted(found, key=lambda entry: entry[:2]))


def _words_of(output: Mapping[str, Any]) -> str:
    if "ename" in output:
        return f"{output['ename']}: {output['evalue']}"
    data = output.get("data", {})
    return "".join(output.get("text") or data.get("text/plain") or f"({', '.join(data)})")
