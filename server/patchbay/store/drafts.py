"""What the user has typed and not yet sent. Each draft is one file, so that two editors need no lock."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote

from patchbay import limits
from patchbay.errors import PatchbayError, UsageError
from patchbay.settings.folders import private_folder

_LONGEST_NAME = 200  # Characters, once quoted.


class Drafts:
    """An `owner` is a conversation's id or, for the first prompt of a new one, its project's key."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, owner: str) -> dict[str, str]:
        files = (self._folder / owner).glob("*.txt")
        return {unquote(file.stem): file.read_bytes().decode(errors="replace") for file in files}

    def keep(self, owner: str, texts: Mapping[str, str]) -> None:
        """An empty text removes that draft."""
        for name, text in texts.items():
            stem = quote(name, safe="", errors="replace")
            if not 0 < len(stem) <= _LONGEST_NAME or len(text) > limits.PROMPT_BYTES:
                raise UsageError(f"The draft {name[:40]!r} is too long, or its name is. It was not kept.")
            try:
                self._write(self._folder / owner / f"{stem}.txt", text)
            except OSError as error:
                raise PatchbayError(f"Cannot keep what you typed: {error}. Copy it before you close.") from None

    def forget(self, owner: str) -> None:
        shutil.rmtree(self._folder / owner, ignore_errors=True)

    def _write(self, file: Path, text: str) -> None:
        if not text:
            return file.unlink(missing_ok=True)
        private_folder(self._folder)
        with tempfile.NamedTemporaryFile(dir=private_folder(file.parent), delete=False) as new:
            new.write(text.encode(errors="replace"))
        return os.replace(new.name, file)
