"""The language server: which message goes to which part."""

from __future__ import annotations

import logging
import os
import sys
import threading
from concurrent.futures import Future
from typing import Any, BinaryIO, cast

from lsprotocol import types
from pygls import io_
from pygls.lsp.server import LanguageServer

from patchbay import __version__
from patchbay.lsp import arguments
from patchbay.lsp.code_actions import code_actions
from patchbay.lsp.commands import COMMANDS, Commands, execute
from patchbay.lsp.connection import Connection
from patchbay.lsp.progress import run_of_token
from patchbay.lsp.protocol import Protocol
from patchbay.lsp.task_actions import lenses
from patchbay.lsp.threads import in_thread

_ACTION_KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite]


class Server(LanguageServer):
    connection: Connection  # From `initialize` on.

    def report_server_error(self, error: Exception, source: Any) -> None:
        """Into the editor's log of the server. The user can do nothing about these."""
        logging.getLogger(__name__).error("%s", getattr(error, "data", None) or error)

    def stop_runs(self) -> None:
        if hasattr(self, "connection"):
            self.connection.runner.stop_all()


def create_server() -> Server:
    server = Server("patchbay", __version__, protocol_cls=Protocol)
    cast(Protocol, server.protocol).commands = list(COMMANDS)
    _add_life_cycle(server)
    _add_documents(server)
    _add_requests(server)
    return server


def serve() -> int:
    """Serve one editor on standard input and output, until it leaves."""
    reader, writer = _take_standard_streams()
    # With the default, a request waits 5 ms for the interpreter whenever a run is busy.
    sys.setswitchinterval(0.0005)
    logging.basicConfig(level=logging.WARNING, format="%(name)s: %(message)s")
    server = create_server()
    server.protocol.set_writer(io_.StdoutWriter(writer))
    try:
        io_.run(threading.Event(), reader, server.protocol, error_handler=server.report_server_error)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    finally:
        server.stop_runs()
    return 1


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """For the protocol alone: whatever a library prints or reads goes elsewhere."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return reader, writer


def _add_life_cycle(server: Server) -> None:
    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        server.connection = Connection(server, params)

    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        server.connection.configuration.pull()

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(_: types.DidChangeWorkspaceFoldersParams) -> None:
        server.connection.configuration.pull()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        server.connection.configuration.push(params.settings)
        if not server.connection.client.is_ours:  # Ours has a form for settings, and reports each half-typed value.
            in_thread(server.connection.configuration.report_faults)

    @server.feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL)
    def cancel(params: types.WorkDoneProgressCancelParams) -> None:
        if run := server.connection.runner.live(run_of_token(params.token)):
            in_thread(run.cancel.stop)


def _add_documents(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        if document := server.connection.documents.open(item.uri, item.text, item.version):
            server.connection.opened(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        item = params.text_document
        changes = [(getattr(change, "range", None), change.text) for change in params.content_changes]
        if document := server.connection.documents.change(item.uri, item.version, changes):
            server.connection.display.mark_soon(document.path)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if document := server.connection.documents.save(params.text_document.uri):
            server.connection.saved(document)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        if document := server.connection.documents.close(params.text_document.uri):
            server.connection.saved(document)


def _add_requests(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(code_action_kinds=_ACTION_KINDS))
    def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        return code_actions(server.connection, params)

    @server.feature(types.TEXT_DOCUMENT_CODE_LENS)
    def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
        document = server.connection.documents.get(params.text_document.uri)
        return lenses(document) if document else []

    @server.feature(types.WORKSPACE_EXECUTE_COMMAND)
    def command(params: types.ExecuteCommandParams) -> Future[Any]:
        return execute(server.connection, params.command, params.arguments)

    @server.feature("patchbay/contents")
    def contents(params: Any) -> Future[Any]:
        wanted = arguments.parse(arguments.Contents, [params])
        return in_thread(lambda: Commands(server.connection, {}).contents(wanted))
