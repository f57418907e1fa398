"""Letting the user change a text in their own editor."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.platform import USUAL_TEXT_EDITOR
from patchbay.process.platform.programs import find_program, split_command
from patchbay.records import Record

_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "hx", "kak", "micro")


def edit_and_send(text: str, name: str, send: Callable[[str], Record], line: int = 1) -> Record | None:
    """None if the user changed nothing. If `send` raises, the new text is kept in a file that the error names."""
    file = Path(tempfile.mkdtemp(prefix="patchbay-"), name)
    is_kept = False
    try:
        file.write_bytes(before := text.encode(errors="replace"))
        _run_editor(file, line)
        if (after := file.read_bytes()) == before:
            return None
        try:
            return send(after.decode())
        except (PatchbayError, UnicodeDecodeError) as error:
            is_kept = True
            raise PatchbayError(f"{error} Your text is kept in {file}") from None
    finally:
        if not is_kept:
            shutil.rmtree(file.parent, ignore_errors=True)


def _run_editor(file: Path, line: int) -> None:
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip() or USUAL_TEXT_EDITOR
    try:
        words = split_command(editor)
        at_line = [f"+{line}"] if Path(words[0]).stem in _TAKE_A_LINE else []
        # Not under the supervisor, whose children have no terminal.
        status = subprocess.call([find_program(words[0]) or words[0], *words[1:], *at_line, str(file)])
    except (OSError, ValueError) as error:
        raise PatchbayError(f"Cannot start the editor {editor}: {error}. Set EDITOR to one that you have.") from None
    if status:
        raise PatchbayError(f"The editor {editor} ended with status {status}, so nothing was changed.")
