"""A run as a file that any editor can open: its diff, answer or log."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from patchbay.records import Hunk, Record
from patchbay.runs.report import findings, headline
from patchbay.store.store import Store
from patchbay.text.lines import split_lines

Page = Literal["diff", "answer", "log"]
_HUNK_HEADER = re.compile(r"@@ -(\d+)")
_HINT = "Code actions here accept or reject it: all of it, or the hunk at the cursor."


def write_page(store: Store, record: Record, page: Page | None = None) -> Path:
    page = page or ("diff" if record.patch else "answer" if record.output and not record.error else "log")
    if page == "log":
        return Path(record.log or "")
    path = store.folder_of(record.id) / (f"{record.id}.diff" if page == "diff" else f"{record.id}.md")
    data = (_diff(record) if page == "diff" else record.output).encode(errors="replace")
    # An editor that has it open would ask about a file that changed under it.
    if not path.exists() or path.read_bytes() != data:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    return path


def run_of_diff(path: Path) -> str | None:
    return path.stem if path.suffix == ".diff" and path.stem == path.parent.name else None


def hunk_in_diff(record: Record, lines: Sequence[str], cursor: int) -> Hunk | None:
    """The hunk nearest to that line of the page, in the file that the line is about."""
    file, line = -1, 0
    for text in lines[:cursor]:
        if header := _HUNK_HEADER.match(text):
            line = int(header[1])
        file += text.startswith("diff --git ")
        line = 0 if text.startswith("diff --git ") else line + text.startswith((" ", "-"))
    here = lines[cursor] if cursor < len(lines) else ""
    if header := _HUNK_HEADER.match(here):
        line = int(header[1])
    elif here.startswith("diff --git "):
        file, line = file + 1, 0
    paths = list(dict.fromkeys(hunk.path for hunk in record.hunks))
    hunks = [hunk for hunk in record.hunks if 0 <= file < len(paths) and hunk.path == paths[file]]
    line -= here.startswith("+")  # Added lines stand after the ones that they replace.
    return min(hunks, key=lambda hunk: _distance(hunk, line), default=None)


def _distance(hunk: Hunk, line: int) -> int:
    length = len(split_lines(hunk.old_text))
    first, last = (hunk.line, hunk.line + length - 1) if length else (hunk.line - 1, hunk.line - 1)
    return max(first - line, line - last, 0)


def _diff(record: Record) -> str:
    failed = record.verification.output[-2000:] if record.verification and not record.verification.passed else ""
    notes = [headline(record), record.message, record.error, *findings(record), failed, *record.warnings, _HINT]
    return "".join(f"# {line}\n" for note in notes if note for line in note.splitlines()) + record.patch
