"""The language server's life. It answers `initialize` first, and only then loads the rest of Patchbay."""

from __future__ import annotations

import logging
import sys
import threading
from io import BytesIO
from typing import TYPE_CHECKING, Any, cast

from lsprotocol import types
from pygls import io_
from pygls.lsp.server import LanguageServer

from patchbay import __version__
from patchbay.lsp.protocol import Protocol
from patchbay.process.serving import loading, take_standard_streams

if TYPE_CHECKING:
    from patchbay.lsp.connection import Connection


class Server(LanguageServer):
    def __init__(self) -> None:
        super().__init__("patchbay", __version__, protocol_cls=Protocol)
        self._connection: Connection | None = None
        cast(Protocol, self.protocol).after_initialize = self._connect

    def report_server_error(self, error: Exception, source: Any) -> None:
        """Into the editor's log of the server. The user can do nothing about these."""
        logging.getLogger(__name__).error("%s", getattr(error, "data", None) or error)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connect(self, params: types.InitializeParams) -> None:
        with loading():
            from patchbay.lsp.handlers import connect
        self._connection = self._connection or connect(self, params)


def serve() -> int:
    """Serve one editor on standard input and output, until it leaves."""
    reader, writer = take_standard_streams()
    # With the default, a request waits 5 ms for the interpreter whenever a run is busy.
    sys.setswitchinterval(0.0005)
    logging.basicConfig(level=logging.WARNING, format="%(name)s: %(message)s")
    server = Server()
    server.protocol.set_writer(io_.StdoutWriter(writer))
    try:
        io_.run(threading.Event(), reader, server.protocol, error_handler=server.report_server_error)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    finally:
        server.protocol.set_writer(io_.StdoutWriter(BytesIO()))  # The editor hears no more.
        server.close()
    return 1
