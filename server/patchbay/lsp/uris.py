"""File URIs. Each editor escapes them in its own way, so they are compared as paths."""

import re
from pathlib import Path
from urllib.parse import unquote

from patchbay.process.platform import path_of_uri
from patchbay.process.platform.names import true_path

_FILE_URI = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>/.*)", re.DOTALL | re.IGNORECASE)


def spelled_path(uri: str) -> Path | None:
    """The path as the editor knows it; None for an untitled or remote document."""
    # Not urlparse: some editors leave `;`, `?` and `#` unescaped in a name.
    if (found := _FILE_URI.fullmatch(uri)) is None:
        return None
    path = unquote(found["path"], errors="surrogateescape")
    return None if "\0" in path else path_of_uri(None if found["host"] == "localhost" else found["host"], path)


def cell_key(uri: str) -> str:
    """LSP leaves the form of a cell's URI to the editor."""
    return unquote(uri)


def looks_like_a_cell(uri: str) -> bool:
    return "cell" in uri.partition(":")[0] or ".ipynb#" in uri


def real_path(uri: str) -> Path | None:
    path = spelled_path(uri)
    return true_path(path) if path else None
