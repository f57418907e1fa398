"""The smallest editor that can drive the server: one open file. The demo uses it."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from patchbay import __version__
from patchbay.errors import PatchbayError
from patchbay.lsp.buffers.positions import Convention, Text
from patchbay.lsp.uris import real_path


class SmallEditor:
    def __init__(self, client: LanguageClient, file: Path) -> None:
        self._client, self._file, self._version = client, file, 1
        self.uri, self.text = file.as_uri(), file.read_text(encoding="utf-8")

    async def command(self, name: str, **argument: Any) -> Any:
        params = types.ExecuteCommandParams(command=f"patchbay.{name}", arguments=[{"wait": True, **argument}])
        try:
            return await self._client.workspace_execute_command_async(params)
        except JsonRpcException as error:
            raise PatchbayError(error.message) from None

    def save(self) -> None:
        self._file.write_text(self.text, encoding="utf-8")
        self._client.text_document_did_save(types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(self.uri)))

    def apply(self, params: types.ApplyWorkspaceEditParams) -> types.ApplyWorkspaceEditResult:
        for change in params.edit.document_changes or ():
            if not isinstance(change, types.TextDocumentEdit) or real_path(change.text_document.uri) != self._file:
                return types.ApplyWorkspaceEditResult(applied=False)
            edits = [edit for edit in change.edits if isinstance(edit, types.TextEdit)]
            self.text, self._version = Text(self.text, Convention()).edited(edits), self._version + 1
            document = types.VersionedTextDocumentIdentifier(uri=self.uri, version=self._version)
            whole = types.TextDocumentContentChangeWholeDocument(text=self.text)
            self._client.text_document_did_change(types.DidChangeTextDocumentParams(document, [whole]))
        return types.ApplyWorkspaceEditResult(applied=True)


@asynccontextmanager
async def small_editor(
    file: Path, settings: Mapping[str, Any], env: Mapping[str, str], on_progress: Callable[[str], None]
) -> AsyncIterator[SmallEditor]:
    """Start `patchbay serve` in the file's folder, and open the file."""
    client = LanguageClient("patchbay-demo", __version__)
    editor = SmallEditor(client, file)
    client.feature(types.WORKSPACE_APPLY_EDIT)(lambda params: editor.apply(params))
    client.feature(types.PROGRESS)(
        lambda p: None if p.value["kind"] == "end" else on_progress(p.value.get("message", ""))
    )
    quiet = (types.WINDOW_SHOW_MESSAGE, types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    for method in (*quiet, types.WINDOW_WORK_DONE_PROGRESS_CREATE):
        client.feature(method)(lambda params: None)
    await client.start_io(sys.executable, "-m", "patchbay", "serve", cwd=file.parent, env=env)
    try:
        edits = types.WorkspaceEditClientCapabilities(document_changes=True)
        capabilities = types.ClientCapabilities(
            workspace=types.WorkspaceClientCapabilities(apply_edit=True, workspace_edit=edits),
            window=types.WindowClientCapabilities(work_done_progress=True),
        )
        await client.initialize_async(
            types.InitializeParams(capabilities, root_uri=file.parent.as_uri(), initialization_options=settings)
        )
        client.initialized(types.InitializedParams())
        item = types.TextDocumentItem(uri=editor.uri, language_id="python", version=1, text=editor.text)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        yield editor
    finally:
        if not client.stopped:
            await client.shutdown_async(None)
            client.exit(None)
        await client.stop()  # type: ignore[no-untyped-call]
