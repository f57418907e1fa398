"""The tools show a notebook as its cells, and an edit leaves every other byte."""

import json
import re

import nbformat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.text.notebooks.cells import KINDS, Cell, cells_in, text_of_cells
from patchbay.tools.editing import FileEditor
from patchbay.tools.reading import read_file
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import Folder
from support.notebooks import PLOT, code, notebook, sample_cells, sources

LAYOUTS = {
    "Jupyter": notebook,
    "no ids": lambda cells=None: notebook(cells, minor=4),
    "tabs and CRLF": lambda cells=None: notebook(cells, indent="\t").replace("\n", "\r\n"),
    "one line": lambda cells=None: notebook(cells, indent=None, separators=(",", ":"), ensure_ascii=True),
    "BOM": lambda cells=None: "\ufeff" + notebook(cells, indent=2),
}


class Tools:
    def __init__(self, folder, text=None):
        self.file, self._files = folder / "a.ipynb", Folder(folder)
        if text is not None:
            self.file.write_bytes(text.encode())
        self.editor = FileEditor(self._files, OutputLimits())

    def read(self):
        return read_file(self._files, OutputLimits(), "a.ipynb")

    def cells(self):
        return re.split("(?m)^(?=# %%)", self._files.decode("a.ipynb", self.file.read_bytes()).text)[1:]

    def stored(self):
        nbformat.validate(json.loads(self.file.read_bytes()))
        return self.file.read_bytes().decode()


def test_reading_gives_cells_and_outputs_in_short(tmp_path):
    error = {"output_type": "error", "ename": "NameError", "evalue": "no \x1b[31mx", "traceback": []}
    shown = Tools(tmp_path, notebook([*sample_cells(), code("bad", "x", [error])])).read()
    assert "5 | # %% [code] id=rate\n6 | rate = 1\n" in shown and PLOT[:40] not in shown
    assert "- cell 5 (x): NameError: no x\n- cell 2 (plot()): (image/png)" in shown


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_changes_only_its_cell(tmp_path, layout):
    tools, cells = Tools(tmp_path, layout()), sample_cells()
    tools.editor.edit_file("a.ipynb", "years = 2", 'years = 2\nprint("ä\\n")')
    cells[2]["source"] = ["rate = 1\n", "years = 2\n", 'print("ä\\n")']
    assert tools.stored() == layout(cells)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_cells_are_added_removed_and_moved_with_their_outputs(tmp_path, layout):
    tools = Tools(tmp_path, layout())
    title, plot, _, total = tools.cells()
    tools.editor.write_file("a.ipynb", f"{title}\n{total}\n# %% [markdown] id=new\n```sh\nls\n```\n\n{plot}")
    cells = sample_cells()
    new = {"cell_type": "markdown", "id": "new", "metadata": {}, "source": ["```sh\n", "ls\n", "```"]}
    assert tools.stored() == layout([cells[0], cells[3], new, cells[1]])


def test_a_copied_heading_and_a_changed_kind_stay_valid(tmp_path):
    tools = Tools(tmp_path, notebook())
    tools.editor.edit_file("a.ipynb", "plot()", "plot()\n# %% [code] id=rate\nother()")
    tools.editor.edit_file("a.ipynb", "[code] id=total", "[markdown] id=total")
    *_, other, rate, total = json.loads(tools.stored())["cells"]
    assert (rate, other["outputs"], total["cell_type"]) == (sample_cells()[2], [], "markdown") and other["id"] != "rate"


def test_a_new_notebook_is_written_as_cells_or_as_valid_json(tmp_path):
    tools = Tools(tmp_path)
    with pytest.raises(PatchbayError, match="would not be a valid notebook"):
        tools.editor.write_file("a.ipynb", '{"cells": [{"cell_type": "code"}], "nbformat": 4, "nbformat_minor": 5}')
    tools.editor.write_file("a.ipynb", "# %% [markdown]\n# Title\n\n# %%\nx = 1\n")
    assert sources(tools.stored()) == ["# Title", "x = 1"]
    tools.editor.write_file("a.ipynb", notebook())
    assert tools.stored() == notebook()


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.lists(st.sampled_from(["# %%", " [raw]", "\\", "\n", "x", " "])))))
def test_any_cells_come_back_from_their_text(parts):
    cells = [Cell(kind, "".join(pieces)) for kind, pieces in parts]
    assert cells_in(text_of_cells(cells)) == cells
