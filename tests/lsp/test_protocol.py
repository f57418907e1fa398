"""The gaps in pygls's protocol that no well-behaved test client shows."""

import io
import re
import runpy
from importlib.metadata import version
from inspect import signature
from pathlib import Path

from lsprotocol import types
from pygls.io_ import StdoutWriter
from pygls.lsp.server import LanguageServer

from patchbay.errors import PatchbayError
from patchbay.lsp.server import Server
from patchbay.records import Record


def test_a_shutdown_fails_our_open_requests_as_a_refusal_would():
    protocol = Server().protocol
    protocol.set_writer(StdoutWriter(io.BytesIO()))
    reply = protocol.send_request(types.WINDOW_SHOW_DOCUMENT, types.ShowDocumentParams(uri="file:///a"))
    protocol.handle_message({"id": 1, "method": types.SHUTDOWN})
    assert isinstance(reply.exception(0), PatchbayError)


def test_the_internals_that_we_touch_are_those_of_the_pinned_pygls():
    stock = LanguageServer("stock", "0").protocol
    for name in ("_send_handler_result", "_send_data", "handle_message", "structure_message"):
        ours, theirs = (signature(getattr(protocol, name)).parameters for protocol in (Server().protocol, stock))
        assert list(ours) == list(theirs)
    assert all(hasattr(stock, name) for name in ("_request_futures", "_result_types", "_converter", "_send_response"))
    assert version("pygls").startswith("3.0."), "Read lsp/protocol.py against the new source, then move the pin."


def test_the_extension_has_the_types_that_the_server_sends():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "client-vscode/generate_types.py"))
    assert generator["TARGET"].read_text() == generator["generate"](), "Run `make types`."
    declared = generator["generate"]().split("interface Run {")[1].split("}")[0]
    assert set(re.findall(r"(\w+):", declared)) == Record("id", "/", "prompt", "mock").to_json().keys()
