"""What the server offers an editor. It is said before the handlers are loaded, so pygls cannot work it out."""

from lsprotocol import types

_COMMANDS = (
    "edit", "ask", "race", "team", "refine", "steer", "answer", "conversations", "rewind", "amend", "check",
    "show", "accept", "reject", "reopen", "choose", "cancel", "undo", "redo", "runs",
    "finishSession", "listBackends", "trust", "status", "doctor",
)  # fmt: skip


def advertise(capabilities: types.ServerCapabilities) -> None:
    capabilities.text_document_sync = types.TextDocumentSyncOptions(
        open_close=True, change=types.TextDocumentSyncKind.Incremental, save=True
    )
    notebooks = types.NotebookDocumentFilterPattern(pattern="**/*.ipynb", scheme="file")
    capabilities.notebook_document_sync = types.NotebookDocumentSyncOptions(
        notebook_selector=[types.NotebookDocumentFilterWithNotebook(notebook=notebooks)], save=True
    )
    capabilities.code_action_provider = types.CodeActionOptions(
        code_action_kinds=[types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite]
    )
    capabilities.code_lens_provider = types.CodeLensOptions(resolve_provider=False)
    capabilities.execute_command_provider = types.ExecuteCommandOptions(
        commands=[f"patchbay.{name}" for name in _COMMANDS]
    )
    capabilities.experimental = {"patchbay": {"version": 1}}
