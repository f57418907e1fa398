"""pygls's protocol, with its gaps closed. No other file touches pygls's internals.

Messages are read and dispatched on one thread, in order. A handler with slow work returns a Future instead.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, EnumType
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams, JsonRpcRequestCancelled
from pygls.protocol import LanguageServerProtocol, lsp_method

from patchbay.errors import PatchbayError, UsageError

_REQUEST_FAILED = -32803
# pygls's own handlers for these keep a document model that corrupts text, and convert arguments loosely.
_OURS_ALONE = (
    types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE,
    types.NOTEBOOK_DOCUMENT_DID_OPEN, types.NOTEBOOK_DOCUMENT_DID_CHANGE, types.NOTEBOOK_DOCUMENT_DID_CLOSE,
    types.WORKSPACE_EXECUTE_COMMAND, types.WINDOW_WORK_DONE_PROGRESS_CANCEL,
)  # fmt: skip
# What a run exchanges with the editor, and the parts of it that stand in unions.
_SENT = (
    types.ApplyWorkspaceEditRequest, types.TextDocumentEdit, types.TextEdit, types.ExecuteCommandResponse,
    types.WorkDoneProgressCreateRequest, types.ProgressNotification, types.WorkDoneProgressBegin,
    types.WorkDoneProgressReport, types.WorkDoneProgressEnd, types.CodeActionResponse,
    types.CodeAction, types.PublishDiagnosticsNotification,
)  # fmt: skip
_RECEIVED = (
    types.ExecuteCommandRequest, types.CodeActionRequest, types.DidChangeTextDocumentNotification,
    types.TextDocumentContentChangePartial,
)  # fmt: skip

logger = logging.getLogger(__name__)


class Protocol(LanguageServerProtocol):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.after_initialize: Callable[[types.InitializeParams], None] = lambda _: None  # Once the reply has gone.
        self._writing = threading.RLock()
        for method in _OURS_ALONE:
            del self.fm.builtin_features[method]
        for kind in vars(types).values():
            if isinstance(kind, EnumType):
                self._converter.register_structure_hook(kind, _member_or_value)

    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        result = yield from super().lsp_initialize(params)
        advertise(result.capabilities)
        return result

    @lsp_method(types.SHUTDOWN)
    def lsp_shutdown(self, *args: Any) -> Generator[Any, Any, None]:
        """pygls would cancel our open requests, and those who wait for them expect a reply or an error."""
        self.fail_open_requests()
        yield from super().lsp_shutdown(*args)

    def fail_open_requests(self) -> None:
        for unanswered in list(self._result_types):
            self._receive_reply({"id": unanswered, "error": {"message": "The editor shut the server down."}})

    def warm_up(self) -> None:
        """The code that converts a kind of message is generated at its first use, which takes longer than an edit."""
        for _ in range(2):  # cattrs forgets what it has made whenever it meets a new kind of list.
            for sent in _SENT:
                self._converter.get_unstructure_hook(sent)
            for received in _RECEIVED:
                self._converter.get_structure_hook(received)

    def notify_in_json(self, method: str, params: dict[str, Any]) -> None:
        """Send a standard notification with a field of ours, which the typed model would drop."""
        self._send_data({"jsonrpc": self.VERSION, "method": method, "params": params})

    def structure_message(self, data: dict[str, Any]) -> Any:
        """pygls calls this on every nested object too, so the work is left to `handle_message`."""
        return data

    def handle_message(self, message: Any) -> None:
        if "method" not in message:
            self._receive_reply(message)
        elif self.get_message_type(message["method"]) is None:
            # Our own methods get plain JSON, where pygls would make named tuples.
            if "id" in message:
                self._handle_request(message["id"], message["method"], message.get("params"))
        else:
            try:
                structured = super().structure_message({"jsonrpc": self.VERSION, **message})
            except JsonRpcException:
                if "id" in message:  # pygls would leave it unanswered.
                    error = JsonRpcInvalidParams(f"The params of {message['method']} are malformed.")
                    self._send_response(message["id"], error=error.to_response_error())
                return
            super().handle_message(structured)
            if message["method"] == types.INITIALIZE:
                self.after_initialize(structured.params)

    def _receive_reply(self, message: dict[str, Any]) -> None:
        """As plain JSON: editors reply with nulls and error codes that the typed model rejects."""
        future = self._request_futures.pop(message.get("id", ""), None)
        self._result_types.pop(message.get("id", ""), None)
        if future is None or future.done():
            return
        if error := message.get("error"):
            detail = error.get("data") if isinstance(error.get("data"), str) else ""
            future.set_exception(PatchbayError(f"{error.get('message')} {detail}".strip()))
        else:
            future.set_result(message.get("result"))

    def _send_handler_result(self, future: Future[Any], *, msg_id: Any) -> None:
        self._request_futures.pop(msg_id, None)
        if future.cancelled():
            self._send_response(msg_id, error=JsonRpcRequestCancelled().to_response_error())
        elif (error := future.exception()) is not None:
            self._send_response(msg_id, error=_response_error(error))
        elif isinstance(later := future.result(), Future):
            self._request_futures[msg_id] = later  # Where $/cancelRequest looks for it.
            later.add_done_callback(lambda done: self._send_handler_result(done, msg_id=msg_id))
        else:
            self._send_response(msg_id, result=later)

    def _send_data(self, data: Any) -> None:
        with self._writing:
            try:
                super()._send_data(data)
            except BrokenPipeError:  # The editor is gone, and the reading thread is about to find out.
                self.writer = None


def _member_or_value(value: object, kind: type[Enum]) -> object:
    """LSP adds values to its enumerations over time, and asks that unknown ones be tolerated."""
    with suppress(ValueError):
        return kind(value)
    return value


def _response_error(error: BaseException) -> types.ResponseError:
    if isinstance(error, UsageError):
        return types.ResponseError(code=types.ErrorCodes.InvalidParams.value, message=str(error))
    if isinstance(error, PatchbayError | OSError):
        return types.ResponseError(code=_REQUEST_FAILED, message=str(error))
    logger.error("A request failed", exc_info=error)
    message = f"{type(error).__name__} in Patchbay. This is a bug: please report it, with the server's log."
    return types.ResponseError(code=types.ErrorCodes.InternalError.value, message=message)


# What the server offers an editor. It is said before the handlers are loaded, so pygls cannot work it out.

_COMMANDS = (
    "edit", "ask", "race", "team", "refine", "steer", "answer", "conversations", "inbox", "drafts", "rewind",
    "amend", "check", "show", "accept", "try", "reject", "reopen", "choose", "cancel", "undo", "redo", "runs",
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
