"""Clients that offer less than the usual editors, or values that are newer than our model of LSP."""

import io
import json

from lsprotocol import types
from pygls.io_ import StdoutWriter

from patchbay.lsp.server import Server
from support.editor import Editor

SETTINGS = {"backend": "shell:sed -i s/1/2/ a.py", "review": "preview"}


def offering(**workspace):
    return types.ClientCapabilities(workspace=types.WorkspaceClientCapabilities(configuration=True, **workspace))


def test_unknown_values_in_initialize_are_passed_over():
    protocol, written = Server().protocol, io.BytesIO()
    protocol.after_initialize = lambda _: None
    protocol.set_writer(StdoutWriter(written))
    capabilities = {
        "workspace": {"symbol": {"symbolKind": {"valueSet": [1, 99]}}, "workspaceEdit": {"resourceOperations": ["x"]}},
        "textDocument": {"publishDiagnostics": {"tagSupport": {"valueSet": [1, 7]}}},
    }
    params = {"processId": None, "trace": "compact", "capabilities": capabilities}
    protocol.handle_message({"id": 1, "method": types.INITIALIZE, "params": params})
    assert "capabilities" in json.loads(written.getvalue().partition(b"\r\n\r\n")[2])["result"]


def test_a_client_without_document_changes_gets_plain_changes(project):
    project.commit({"a.py": "n = 1\n"})
    with Editor(project.root, profile=offering(apply_edit=True), **SETTINGS) as editor:
        sent = []

        def apply(edit):
            sent.append(edit.document_changes)
            ((uri, edits),) = edit.changes.items()
            document = types.OptionalVersionedTextDocumentIdentifier(uri=uri, version=None)
            return editor.apply(types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)]))

        editor.on_edit = apply
        editor.command("edit", uri=editor.open("a.py"), prompt="Raise it.")
        assert (editor.command("accept")["status"], editor.text("a.py"), sent) == ("applied", "n = 2\n", [None])


def test_a_client_that_takes_no_edits_has_its_saved_file_written(project):
    project.commit({"a.py": "n = 1\n\nm = 0\n"})
    with Editor(project.root, profile=offering(), **SETTINGS) as editor:
        editor.command("edit", uri=editor.open("a.py"), prompt="Raise it.")
        editor.type("a.py", "m = 0", "m = 5")
        assert "Save a.py" in editor.command("accept")["error"]
        editor.save_all()
        assert "Reload it" in editor.command("accept")["warnings"][-1]
        assert (project.read("a.py"), editor.edits) == (b"n = 2\n\nm = 5\n", [])
