"""Keeping the data that a model has seen only as marks, whatever it writes."""

from __future__ import annotations

from contextlib import suppress

from patchbay.errors import PatchbayError
from patchbay.text.models.quoting import embedded_data, expanded, has_marks, stray_mark
from patchbay.workspace.base import Workspace, text_in

_ELLIPSES = ("...", "…")


class EmbeddedData:
    def __init__(self, files: Workspace, is_shortened: bool) -> None:
        self._files, self._is_shortened = files, is_shortened
        self._known: dict[str, str] = {}  # By mark. Data that one edit cuts out, the next may put elsewhere.

    def expand(self, written: str, file_text: str) -> str:
        """With data for its marks. Those that the file itself has as text stay."""
        if not (self._is_shortened and has_marks(written)):
            return written
        self._known |= embedded_data(file_text)
        if stray_mark(file_text, expanded(written, self._known)):
            self._look_in_other_files(written)
        return expanded(written, {mark: data for mark, data in self._known.items() if mark not in file_text})

    def check(self, path: str, before: str, after: str, old: str = "", new: str = "") -> None:
        """Data may go only by an edit whose `old` text names it, or to make way for other data."""
        if not self._is_shortened:
            return
        if mark := stray_mark(before, after):
            raise PatchbayError(
                f"{path} is unchanged: {mark} is no mark of any data. Read the file again, and copy its marks exactly."
            )
        had = embedded_data(before)
        lost = [mark for mark, data in had.items() if data not in after]
        if not lost or embedded_data(after).keys() - had.keys():
            return
        is_abridged = any(new.count(dots) > old.count(dots) for dots in _ELLIPSES)
        for mark in lost:
            if is_abridged or not (mark in old or had[mark] in old or (old and old in had[mark])):
                raise PatchbayError(
                    f"{path} is unchanged: the new text lacks the data that {mark} stands for. Repeat that mark "
                    "to keep it. To remove it, quote the mark in the old text of an edit."
                )

    def _look_in_other_files(self, written: str) -> None:
        for path in self._files.paths():
            with suppress(PatchbayError, OSError):
                if (state := self._files.peek(path)) and (decoded := text_in(self._files, path, state)):
                    self._known |= {mark: data for mark, data in embedded_data(decoded.text).items() if mark in written}
