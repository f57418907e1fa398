"""A run's log: redacted, private and bounded."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

from patchbay import limits
from patchbay.settings.folders import private_opener

Redact = Callable[[str], str]
_LONGEST_WORD = 4096
_LAST_WORD = re.compile(r"\S*")


class RunLog:
    def __init__(self, path: Path, redact: Redact) -> None:
        self.path, self._redact = path, redact
        self._file: BinaryIO | None = None
        self._lock = threading.Lock()
        self._room = max(0, limits.LOG_BYTES - (path.stat().st_size if path.exists() else 0))
        self._held = ""
        self._mid_line = False
        with contextlib.suppress(OSError), open(path, "rb") as earlier:  # A check writes on after the agent's words.
            earlier.seek(-1, os.SEEK_END)
            self._mid_line = earlier.read() != b"\n"

    def line(self, text: str) -> str:
        """Log a line, and return what may be shown of it: nothing, once the log is full."""
        with self._lock:
            shown = self._redact(text[: self._room + _LONGEST_WORD]) if self._room else ""
            return shown if self._write("\n" * self._mid_line + shown.removesuffix("\n") + "\n") else ""

    def stream(self, piece: str) -> str:
        """Log part of a text, and return what may be shown of it. A last word waits, as it may be half a key."""
        with self._lock:
            if not self._room:
                return ""
            text = self._held + piece[: self._room + _LONGEST_WORD]
            word = _LAST_WORD.match(text[: -_LONGEST_WORD - 1 : -1])
            cut = len(text) - (word.end() if word else 0)
            self._held = text[cut:]
            return self._write(self._redact(text[:cut]))

    def end_stream(self) -> str:
        with self._lock:
            text, self._held = self._held, ""
            return self._write(self._redact(text))

    def close(self) -> None:
        with self._lock:
            self._room = 0
            if self._file:
                self._file.close()

    def _write(self, text: str) -> str:
        if self._room <= 0 or not text:
            return ""
        data = text.encode(errors="replace")[: self._room]
        self._room -= len(data)
        self._mid_line = not text.endswith("\n")
        # A full disk must not end a run that is being paid for.
        with contextlib.suppress(OSError):
            self._file = self._file or open(self.path, "ab", buffering=0, opener=private_opener)  # noqa: SIM115
            self._file.write(data if self._room else data + b"\n[The log is cut here, at its size limit.]\n")
        return text


def redacted(value: Any, redact: Redact) -> Any:
    """A JSON value with every string in it redacted."""
    if isinstance(value, dict):
        return {redact(str(key)): redacted(item, redact) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redacted(item, redact) for item in value]
    return value if isinstance(value, int | float | None) else redact(str(value))
