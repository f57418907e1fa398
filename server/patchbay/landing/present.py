"""The project's files as the user has them now: an open buffer, else the disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from patchbay.errors import PatchbayError
from patchbay.landing.combine import text_of
from patchbay.landing.editor import Buffer, Editor
from patchbay.records import LINK, REGULAR, FileChange, FileState
from patchbay.text.encoding import WESTERN, BufferView, Encoding, UnsavedFiles, apparent_encoding, decode, find_view
from patchbay.text.lines import to_lf
from patchbay.text.notebooks.notebook import CellsView, Notebook, notebook_in
from patchbay.workspace.disk import read_file, status_of
from patchbay.workspace.repository import configured_encoding
from patchbay.workspace.stamps import stamp_of

# Once edits have replaced all of a buffer's own letters, nothing else tells which legacy encoding it is in.
_encodings_found: WeakKeyDictionary[Editor, dict[Path, Encoding]] = WeakKeyDictionary()

Substitute = Callable[[FileState | None], FileState | None]  # From a file as it is, to the one that counts instead.


def fixed(files: Mapping[str, FileState | None]) -> dict[str, Substitute]:
    def always(state: FileState | None) -> Substitute:
        return lambda _: state

    return {path: always(state) for path, state in files.items()}


@dataclass(frozen=True)
class PresentFile:
    state: FileState | None
    saved: FileState | None
    buffer: Buffer | None = None
    view: BufferView | None = None  # None with a buffer: the editor has decoded the file wrongly.
    unsaved: bool = False

    @property
    def newest(self) -> FileState | None:
        """The buffer if it has unsaved work, else the saved file: a buffer that nobody typed in may be older."""
        return self.state if self.unsaved else self.saved


class Present:
    """It sees the buffers as they were at one moment: by default, when it was made."""

    def __init__(
        self,
        root: Path,
        editor: Editor,
        buffers: Mapping[Path, Buffer] | None = None,
        instead: Mapping[str, Substitute] = {},
    ) -> None:
        self.root, self.instead = root, instead
        self._editor, self._encodings = editor, _encodings_found.setdefault(editor, {})
        self._buffers = editor.buffers() if buffers is None else buffers

    def file(self, path: str) -> PresentFile:
        file = self._as_open(path, read_file(self.root, path), self._buffers.get(self.root / path))
        file = PresentFile(file.saved, file.saved) if file.buffer and file.buffer.lender and not file.unsaved else file
        if (substitute := self.instead.get(path)) is None:
            return file
        saved = substitute(file.saved)
        state = saved if file.state == file.saved else substitute(file.state)
        return replace(file, state=state, saved=saved, unsaved=file.unsaved and state != saved)

    def saved(self, path: str) -> FileState | None:
        state = read_file(self.root, path)
        return self.instead[path](state) if path in self.instead else state

    def _as_open(self, path: str, saved: FileState | None, buffer: Buffer | None) -> PresentFile:
        if buffer is None or (saved and (saved.mode == LINK or decode(saved.data) is None)):
            return PresentFile(saved, saved)
        if buffer.has_cells:
            return self._notebook(path, buffer, saved)
        may_hide_line_ends = self._editor.holder_of(buffer).may_hide_line_ends
        view = find_view(path, buffer.text, saved.data if saved else None, may_hide_line_ends, self.encoding_of(path))
        if view is None:
            return PresentFile(saved, saved, buffer)
        if not view.encoding.is_unicode:
            self._encodings[self.root / path] = view.encoding
        # What is left of a deleted file, or the one line that Neovim sees in an empty one.
        if not buffer.edited and buffer.text and (saved is None or not (saved.data or buffer.text.strip())):
            return PresentFile(saved, saved, buffer, view)
        state = FileState(view.to_bytes(buffer.text), saved.mode if saved else REGULAR)
        unsaved = state != saved and (buffer.edited or saved is None or self._came_with_work(path, buffer, view, saved))
        return PresentFile(state, saved, buffer, view, unsaved)

    def encoding_of(self, path: str) -> Encoding | None:
        """The legacy encoding that the editor has been found to use for it, or that the project's settings name."""
        return self._encodings.get(self.root / path) or configured_encoding(self.root, path)

    def legible(self, changes: Iterable[FileChange]) -> list[FileChange]:
        """For showing only: a change to a file in a known legacy encoding, in UTF-8."""

        def as_shown(change: FileChange) -> FileChange:
            def side(state: FileState | None) -> FileState | None:
                decoded = text_of(state, encoding) if encoding and state and not state.data.isascii() else None
                return FileState(decoded.text.encode(), state.mode) if state and decoded else state

            encoding = self._encoding_shown(change)
            return replace(change, before=side(change.before), after=side(change.after))

        return list(map(as_shown, changes))

    def as_proposed(self, change: FileChange, legible: str) -> str:
        """A text that the user has made from the `legible` one, as the change itself is read."""
        encoding, read = self._encoding_shown(change), text_of(change.after or change.before)
        if encoding and read and read.is_guess:
            return WESTERN.decode(encoding.encode(legible, change.path)) or legible
        return legible

    def _encoding_shown(self, change: FileChange) -> Encoding | None:
        states = [state for state in (change.after, change.before) if state and not state.data.isascii()]
        apparent = filter(None, (apparent_encoding(state.data) for state in states))
        return (self.encoding_of(change.source) or next(apparent, None)) if states else None

    def stamp(self, paths: Iterable[str]) -> int:
        """A number that changes with any of those files or their buffers. No file is read."""
        return hash(
            tuple((stamp_of(status_of(self.root / path)), self._buffers.get(self.root / path)) for path in paths)
        )

    def unsaved(self, also: str | None, warn: Callable[[str], None]) -> UnsavedFiles:
        """The buffers that a copy must have in place of their files. `also` is taken as the user sees it."""
        found = UnsavedFiles()
        for path in self.instead:
            with suppress(PatchbayError):  # It is too large for a copy.
                found.saved_instead[path] = self.saved(path)
        for path in (name.relative_to(self.root).as_posix() for name in self._buffers if self.root in name.parents):
            try:
                file = self.file(path)
            except PatchbayError as error:
                if path == also:
                    raise
                warn(f"The backend does not see unsaved changes to {path}. {error}")
                continue
            if file.state and file.state != file.saved and (file.unsaved or path == also):
                found[path] = file.state.data
            if file.view and not file.view.encoding.is_unicode:
                found.encodings[path] = file.view.encoding
        return found

    def _notebook(self, path: str, buffer: Buffer, saved: FileState | None) -> PresentFile:
        view = CellsView(path, Encoding(), saved=notebook_in(path, saved) or Notebook.blank())
        if saved and view.to_text(saved.data) == buffer.text:
            return PresentFile(saved, saved, buffer, view)
        if not (buffer.edited or (saved and self._came_with_work(path, buffer, view, saved))):
            return PresentFile(saved, saved)  # The file is newer, and the editor has yet to read it.
        state = FileState(view.to_bytes(buffer.text), saved.mode if saved else REGULAR)
        return PresentFile(state, saved, buffer, view, unsaved=True)

    def _came_with_work(self, path: str, buffer: Buffer, view: BufferView, saved: FileState) -> bool:
        """An untouched buffer also differs if the editor tidied its line ends, or if its file has changed since."""
        differs = to_lf(buffer.text) != to_lf(view.to_text(saved.data))
        return differs and (self.root / path).stat().st_mtime <= buffer.since
