"""Embedded data takes no room from code, and survives a model that has seen only its mark."""

import base64
import re
import textwrap

import pytest

from patchbay import CodingTools
from patchbay.errors import PatchbayError
from patchbay.runs.prompt import quoted_file
from patchbay.runs.request import Request
from patchbay.tools.editing import FileEditor
from patchbay.tools.reading import read_file
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import Folder
from support.notebooks import PLOT

DATA = {
    "image": f"![plot](data:image/png;base64,{PLOT})",
    "wrapped": "\n".join(f'    "{line}"' for line in textwrap.wrap(PLOT, 76)),
    "minified": ";".join(f"var a{number}=f({number})" for number in range(9000)),
}


@pytest.fixture(params=DATA.values(), ids=DATA)
def text(request, tmp_path):
    (tmp_path / "a.txt").write_text(text := f"first\n{request.param}\nlast\n")
    return text


def as_shown(folder):
    return "".join(re.findall(r"(?m)^\d+ \| (.*\n)", read_file(Folder(folder), OutputLimits(), "a.txt")))


def test_what_follows_the_data_is_shown_with_its_own_line_number(tmp_path, text):
    read = read_file(Folder(tmp_path), OutputLimits(), "a.txt")
    (quoted,) = quoted_file(Request(tmp_path, "Do it.", path="a.txt"), Folder(tmp_path))
    assert f"{len(text.splitlines())} | last" in read and "\nlast\n" in quoted
    assert all("<<omitted" in shown and len(shown) < 1200 for shown in (read, quoted))


def test_marks_become_their_data_again_in_any_file(tmp_path, text):
    editor, shown = FileEditor(Folder(tmp_path), OutputLimits()), as_shown(tmp_path)
    editor.write_file("b.txt", shown)
    editor.write_file("a.txt", shown.replace("first", "second"))
    assert len(editor.edit_file("a.txt", shown[6:], shown[6:].replace("last", "end"))) < 1200
    assert (tmp_path / "a.txt").read_text() == f"second{text[5:-5]}end\n" and (tmp_path / "b.txt").read_text() == text


@pytest.mark.parametrize("instead", ["", "...", "<<omitted>>", "<<omitted 5 characters #00000000>>"])
def test_a_rewrite_that_spoils_the_mark_is_refused(tmp_path, text, instead):
    with pytest.raises(PatchbayError, match="is unchanged"):
        FileEditor(Folder(tmp_path), OutputLimits()).write_file("a.txt", re.sub("<<.*>>", instead, as_shown(tmp_path)))
    assert (tmp_path / "a.txt").read_text() == text


def test_an_edit_that_quotes_the_mark_removes_the_data(tmp_path, text):
    FileEditor(Folder(tmp_path), OutputLimits()).edit_file("a.txt", as_shown(tmp_path)[6:-5], "")
    assert (tmp_path / "a.txt").read_text() == "first\nlast\n"


def test_the_hidden_part_of_a_long_line_can_be_edited(tmp_path):
    (tmp_path / "a.txt").write_text(DATA["minified"])
    FileEditor(Folder(tmp_path), OutputLimits()).edit_file("a.txt", "a4000=f(4000)", "a4000=g(...b)")
    assert (tmp_path / "a.txt").read_text() == DATA["minified"].replace("f(4000)", "g(...b)")


def test_a_program_that_calls_coding_tools_gets_files_as_they_are_stored(tmp_path):
    data = base64.b64encode(bytes(range(256)) * 8).decode()
    notebook = f'{{"cells": [], "metadata": {{"icon": "{data}"}}, "nbformat": 4, "nbformat_minor": 5}}\n'
    (tmp_path / "a.ipynb").write_text(notebook)
    tools = CodingTools(tmp_path)
    assert notebook in tools.read_file("a.ipynb")
    tools.write_file("a.ipynb", notebook.replace(data, ""))
    assert (tmp_path / "a.ipynb").read_text() == notebook.replace(data, "")
