"""The floor: stock pygls with one handler that does nothing."""

from lsprotocol import types
from pygls.lsp.server import LanguageServer

if __name__ == "__main__":
    server = LanguageServer("empty", "0")
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION)(lambda params: [])
    server.start_io()
