"""From the blocks of an ACP prompt to words and attachments."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from patchbay.acp.words import new_id
from patchbay.errors import UsageError
from patchbay.process.platform import path_of_uri
from patchbay.process.platform.names import true_path
from patchbay.text.models.quoting import fenced


def read_prompt(blocks: Sequence[Any], folder: Path) -> tuple[str, list[Path]]:
    """Images are put in `folder`. A file's own text is read from the copy instead, so that exclusions hold."""
    words, files = "", []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                words += text
            case schema.ImageContentBlock(data=data):
                files.append(folder / f"image-{new_id()}")
                files[-1].write_bytes(base64.b64decode(data))
            case (
                schema.ResourceContentBlock(uri=uri)
                | schema.EmbeddedResourceContentBlock(
                    resource=schema.TextResourceContents(uri=uri) | schema.BlobResourceContents(uri=uri)
                )
            ) if file := _file_of(uri):
                files.append(file)
                words += " ".join(filter(None, [file.name, urlsplit(uri).fragment]))  # Zed puts the lines there.
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(text=text)):
                words += f"\n{fenced(text)}\n"
            case schema.ResourceContentBlock(uri=uri):
                words += uri
            case _:
                raise UsageError("Patchbay takes text, files and images. Leave the rest out of the prompt.")
    return words.strip(), list(dict.fromkeys(files))


def _file_of(uri: str) -> Path | None:
    parts = urlsplit(uri)
    path = path_of_uri(parts.netloc, unquote(parts.path)) if parts.scheme == "file" else None
    return path and true_path(path)
