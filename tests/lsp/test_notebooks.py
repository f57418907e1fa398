"""Prompts from a notebook's cells, and landings in them."""

import json
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from support.buffer import range_at, spans_of
from support.editor import until
from support.notebooks import code, notebook, sample_cells, sources

RAISE = "sed -i 's/rate = 1/rate = 2/; s/rate . years/rate ** years/' a.ipynb"


class OpenNotebook:
    """`a.ipynb` in an editor's notebook view."""

    def __init__(self, editor):
        self._editor, self._uri, self._file = editor, editor.uri("a.ipynb"), editor.root / "a.ipynb"
        stored = json.loads(self._file.read_text())["cells"]
        self.texts, self._versions = sources(self._file.read_text()), [1] * len(stored)
        self.uris = [f"cell:{number}" for number in range(len(stored))]
        kinds = {"markdown": types.NotebookCellKind.Markup, "code": types.NotebookCellKind.Code}
        cells = [types.NotebookCell(kinds[cell["cell_type"]], uri) for cell, uri in zip(stored, self.uris, strict=True)]
        items = [types.TextDocumentItem(uri, "python", 1, self.texts[n]) for n, uri in enumerate(self.uris)]
        document = types.NotebookDocument(self._uri, "jupyter-notebook", 1, cells)
        editor.notify(types.NOTEBOOK_DOCUMENT_DID_OPEN, types.DidOpenNotebookDocumentParams(document, items))
        editor.on_edit = self.apply

    def type(self, number, old, new):
        start = self.texts[number].index(old)
        self._change(number, [(start, start + len(old), new)])

    def insert(self, at, text):
        uri = f"cell:{len(self.uris)}"
        for values, value in ((self.uris, uri), (self.texts, text), (self._versions, 1)):
            values.insert(at, value)
        array = types.NotebookCellArrayChange(at, 0, [types.NotebookCell(types.NotebookCellKind.Code, uri)])
        opened = [types.TextDocumentItem(uri, "python", 1, text)]
        self._tell(structure=types.NotebookDocumentCellChangeStructure(array, did_open=opened))

    def execute(self, number):
        summary = types.ExecutionSummary(execution_order=7)
        self._tell(data=[types.NotebookCell(types.NotebookCellKind.Code, self.uris[number], None, summary)])

    def save(self):
        cells = json.loads(self._file.read_text())["cells"]
        saved = [cell | {"source": text.splitlines(True)} for cell, text in zip(cells, self.texts, strict=True)]
        self._file.write_text(notebook(saved))
        params = types.DidSaveNotebookDocumentParams(types.NotebookDocumentIdentifier(self._uri))
        self._editor.notify(types.NOTEBOOK_DOCUMENT_DID_SAVE, params)

    def actions(self, number, part):
        start = self.texts[number].index(part)
        where = range_at(self.texts[number], start, start + len(part), self._editor.encoding)
        params = types.CodeActionParams(
            types.TextDocumentIdentifier(self.uris[number]), where, types.CodeActionContext([])
        )
        return {action.title: action for action in self._editor.request(types.TEXT_DOCUMENT_CODE_ACTION, params)}

    def apply(self, edit):
        for change in edit.document_changes:
            number = self.uris.index(change.text_document.uri)
            if change.text_document.version != self._versions[number]:
                return False
            self._change(number, spans_of(self.texts[number], change.edits, self._editor.encoding))
        return True

    def _change(self, number, spans):
        changes = []
        for start, end, new in spans:
            text = self.texts[number]
            changes.append(
                types.TextDocumentContentChangePartial(range_at(text, start, end, self._editor.encoding), new)
            )
            self.texts[number] = text[:start] + new + text[end:]
        self._versions[number] += 1
        named = types.VersionedTextDocumentIdentifier(uri=self.uris[number], version=self._versions[number])
        self._tell(text_content=[types.NotebookDocumentCellContentChanges(named, changes)])

    def _tell(self, **changes):
        named = types.VersionedNotebookDocumentIdentifier(version=sum(self._versions), uri=self._uri)
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**changes))
        self._editor.notify(types.NOTEBOOK_DOCUMENT_DID_CHANGE, types.DidChangeNotebookDocumentParams(named, event))


@pytest.fixture(autouse=True)
def committed_notebook(project, start):
    project.commit({"a.ipynb": notebook()})


def test_a_comment_in_an_unsaved_cell_is_a_prompt_and_its_change_is_undone_redone_and_finished(project, start):
    editor = start("sed -i 's/years = 2/years = 3/' a.ipynb")
    cells = OpenNotebook(editor)
    cells.type(1, "plot()", "plot(mine)")
    cells.type(2, "rate", "# AI: one more\nrate")
    run = editor.choose(cells.actions(2, "# AI")['Patchbay: Do "one more"'])
    assert (run["status"], cells.texts[1:3]) == ("applied", ["plot(mine)", "rate = 1\nyears = 3"])
    assert all(part in Path(run["log"]).read_text() for part in ("plot(mine)", "Selection (line"))
    assert project.read("a.ipynb").decode() == notebook()
    assert editor.command("undo", uri=cells.uris[2])["status"] == "undone" and "years = 2" in cells.texts[2]
    editor.command("redo")
    assert "Save" in json.dumps(editor.command("finishSession", uri=cells.uris[2]))
    cells.save()
    editor.command("finishSession", uri=cells.uris[2])
    assert project.blob("HEAD", "a.ipynb").decode() == notebook().replace("years = 2", "years = 3")


def test_hunks_are_shown_and_accepted_in_their_cells_beside_a_cell_that_the_user_adds(start):
    editor = start(RAISE, review="preview")
    cells = OpenNotebook(editor)
    editor.command("edit", uri=cells.uris[2], prompt="Raise it.")
    cells.insert(1, "import math")
    (mark,) = until(lambda: editor.client.diagnostics.get(cells.uris[4]))
    assert mark.range.start.line == 0 and "+ total = rate ** years" in mark.message
    editor.choose(cells.actions(4, "total")["Patchbay: Accept this hunk (2 of 2)"])
    assert cells.texts[1:] == ["import math", "plot()", "rate = 1\nyears = 2", "total = rate ** years"]


def test_typing_that_crosses_the_edit_of_a_second_cell_is_kept(start):
    editor = start(RAISE)
    cells = OpenNotebook(editor)

    def type_once(edit):
        if any(change.text_document.uri == cells.uris[3] for change in edit.document_changes):
            editor.on_edit = cells.apply
            cells.type(3, "total", "pass\ntotal")
        return cells.apply(edit)

    editor.on_edit = type_once
    assert editor.command("edit", uri=cells.uris[2], prompt="Raise it.")["status"] == "applied"
    assert cells.texts[2:] == ["rate = 2\nyears = 2", "pass\ntotal = rate ** years"]


@pytest.mark.parametrize("work", ["typed", "executed"])
def test_a_new_cell_waits_until_the_notebook_is_saved(project, start, tmp_path, work):
    (tmp_path / "new").write_text(notebook([*sample_cells(), code("shown", "print(total)")]))
    editor = start(f"cp {tmp_path / 'new'} a.ipynb", review="preview")
    cells = OpenNotebook(editor)
    editor.command("edit", uri=cells.uris[3], prompt="Show it.")
    cells.type(1, "()", "(mine)") if work == "typed" else cells.execute(1)
    assert "Save the notebook" in editor.command("accept")["error"] and project.read("a.ipynb").decode() == notebook()
    cells.save()
    assert editor.command("accept")["status"] == "applied"
    assert sources(project.read("a.ipynb").decode()) == [*cells.texts, "print(total)"]
    assert editor.command("undo")["status"] == "undone" and sources(project.read("a.ipynb").decode()) == cells.texts


def test_a_notebook_that_is_open_as_json_has_its_selection_and_hunks_in_the_right_places(start):
    editor = start(RAISE, review="preview")
    run = editor.edit("a.ipynb", "years = 2")
    assert "Selection (line 7):\n```\nyears = 2\n```" in Path(run["log"]).read_text()
    editor.choose(editor.actions("a.ipynb", "rate = 1")["Patchbay: Accept this hunk (1 of 2)"])
    assert editor.text("a.ipynb") == notebook().replace("rate = 1", "rate = 2")


def test_a_cell_of_a_notebook_that_was_never_reported_is_named_as_the_cause(project, start):
    with pytest.raises(JsonRpcException, match="has not synchronised that notebook"):
        start().command("edit", uri=f"vscode-notebook-cell:{project.root}/a.ipynb#W1sZmlsZQ", prompt="Do it.")
