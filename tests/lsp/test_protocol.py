"""The gaps in pygls's protocol that no well-behaved test client shows."""

import io

from lsprotocol import types
from pygls.io_ import StdoutWriter

from patchbay.errors import PatchbayError
from patchbay.lsp.server import Server


def test_a_shutdown_fails_our_open_requests_as_a_refusal_would():
    protocol = Server().protocol
    protocol.set_writer(StdoutWriter(io.BytesIO()))
    reply = protocol.send_request(types.WINDOW_SHOW_DOCUMENT, types.ShowDocumentParams(uri="file:///a"))
    protocol.handle_message({"id": 1, "method": types.SHUTDOWN})
    assert isinstance(reply.exception(0), PatchbayError)
