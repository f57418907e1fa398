"""Which message goes to which part."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.lsp import arguments
from patchbay.lsp.actions import lenses
from patchbay.lsp.buffers.documents import Notebooks
from patchbay.lsp.call import path_of
from patchbay.lsp.code_actions import code_actions
from patchbay.lsp.commands import execute
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.display import run_of_token
from patchbay.process.background import in_background


def connect(server: LanguageServer, params: types.InitializeParams) -> Connection:
    connection = Connection(server, params)
    for add in (_add_life_cycle, _add_documents, _add_notebooks, _add_requests):
        add(server, connection)
    return connection


def _add_life_cycle(server: LanguageServer, connection: Connection) -> None:
    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        connection.configuration.pull()
        connection.attend_folders()

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(_: types.DidChangeWorkspaceFoldersParams) -> None:
        connection.configuration.pull()
        connection.attend_folders()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        connection.configuration.push(params.settings)
        in_background(connection.engines.send_settings)
        if not connection.client.is_ours:  # Ours has a form for settings, and reports each half-typed value.
            in_background(connection.configuration.report_faults)

    @server.feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL)
    def cancel(params: types.WorkDoneProgressCancelParams) -> None:
        def stop() -> None:
            if record := connection.store.get(run_of_token(params.token)):
                connection.service.cancel(record)

        in_background(stop)


def _add_documents(server: LanguageServer, connection: Connection) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        if document := connection.documents.open(item.uri, item.text, item.version):
            connection.opened(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        item = params.text_document
        changes = [(getattr(change, "range", None), change.text) for change in params.content_changes]
        if document := connection.documents.change(item.uri, item.version, changes):
            connection.display.mark_soon(document.path)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if document := connection.documents.save(params.text_document.uri):
            connection.saved(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if document := connection.documents.close(params.text_document.uri):
            connection.closed(document)


def _add_notebooks(server: LanguageServer, connection: Connection) -> None:
    notebooks = Notebooks(connection.documents)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenNotebookDocumentParams) -> None:
        if notebook := notebooks.open(params):
            connection.opened(notebook)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeNotebookDocumentParams) -> None:
        if notebook := notebooks.change(params):
            connection.display.mark_soon(notebook.path)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveNotebookDocumentParams) -> None:
        if notebook := notebooks.save(params.notebook_document.uri):
            connection.saved(notebook)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseNotebookDocumentParams) -> None:
        if notebook := notebooks.close(params.notebook_document.uri):
            connection.closed(notebook)


def _add_requests(server: LanguageServer, connection: Connection) -> None:
    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return code_actions(connection, params)

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        document = connection.documents.get(params.text_document.uri)
        return lenses(document) if document else []

    @server.feature(types.WORKSPACE_EXECUTE_COMMAND)
    def command(params: types.ExecuteCommandParams) -> Future[Any]:
        return execute(connection, params.command, params.arguments)

    @server.feature("patchbay/contents")
    def contents(params: Any) -> Future[Any]:
        wanted = arguments.parse(arguments.ContentsArgument, [params])
        return in_background(
            lambda: connection.service.sides(connection.record(wanted.id), wanted.path, wanted.base64).to_json()
        )

    @server.feature("patchbay/conflicts")
    def conflicts(params: Any) -> Future[Any]:
        wanted = arguments.parse(arguments.ContentsArgument, [params])
        return in_background(lambda: connection.service.hunks_in_conflict(connection.record(wanted.id), wanted.path))

    @server.feature("patchbay/places")
    def places(params: Any) -> Future[Any]:
        wanted = arguments.parse(arguments.FileArgument, [params])
        return in_background(lambda: connection.places(wanted.uri))

    @server.feature("patchbay/teamInputs")
    def team_inputs(params: Any) -> Future[Any]:
        file = path_of(arguments.parse(arguments.FileArgument, [params]).uri)
        return in_background(lambda: connection.service.team_inputs(connection.project(file), file))
