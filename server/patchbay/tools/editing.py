"""Changing files for a model: only as it clearly meant, and with every other byte left as it was."""

from __future__ import annotations

import posixpath
from bisect import bisect_right
from contextlib import suppress
from dataclasses import dataclass

from rapidfuzz.distance import Postfix, Prefix

from patchbay.errors import PatchbayError
from patchbay.limits import FILE_BYTES, MIB
from patchbay.records import FileChange, FileState, Selection
from patchbay.text.diff import diff_lines
from patchbay.text.encoding import Decoded
from patchbay.text.lines import has_mixed_ends, split_lines, to_lf, usual_line_end, with_line_end
from patchbay.text.models.debris import find_debris
from patchbay.text.models.elision import find_elision
from patchbay.text.models.matching import Replacement, Span, find_replacement, line_starts
from patchbay.text.models.quoting import embedded_data, expanded, has_marks, shortened, stray_mark
from patchbay.text.notebooks.cells import code_in, is_notebook
from patchbay.text.notebooks.notebook import CellEncoding
from patchbay.text.patches import git_patch
from patchbay.tools.reading import existing_file, text_of
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import Workspace, text_in


@dataclass(frozen=True)
class _EditedFile:
    path: str
    state: FileState | None
    decoded: Decoded
    text: str  # With LF line ends, as models read and write it.

    @classmethod
    def of(cls, files: Workspace, path: str, state: FileState | None) -> _EditedFile:
        decoded = text_of(files, path, state or FileState(b""))
        return cls(path, state, decoded, to_lf(decoded.text))


class FileEditor:
    def __init__(self, files: Workspace, limits: OutputLimits, selection: Selection | None = None) -> None:
        self._files, self._limits = files, limits
        self._originals: dict[str, FileState | None] = {}
        self._selected: dict[str, SelectedSpan] = {}
        self._embedded = EmbeddedData(files, limits.shortens_data)
        if selection and selection.start != selection.end:
            self._select(selection)

    def take_changed(self) -> list[str]:
        """The files that differ from what they were when this was last asked."""
        originals, self._originals = self._originals, {}
        return sorted(path for path, state in originals.items() if self._files.read(path) != state)

    def edit_file(self, file_path: str, old_text: str, new_text: str) -> str:
        return self._edit(file_path, to_lf(old_text), to_lf(new_text))

    def replace_lines(self, file_path: str, old_text: str, new_text: str, line: int | None = None) -> str:
        """An edit of whole lines that was written as text. `line` is where the model believes that it starts."""
        return self._edit(file_path, to_lf(old_text), to_lf(new_text), whole_lines=True, line=line)

    def write_file(self, file_path: str, contents: str) -> str:
        path = self._files.resolve(file_path)
        if not path or file_path.endswith("/"):
            raise PatchbayError(f"{file_path or '.'} is a folder. Name a file in it.")
        file = _EditedFile.of(self._files, path, self._files.read(path))
        if file.decoded.encoding.bom:
            contents = contents.removeprefix("\ufeff")
        contents = self._embedded.expand(contents, file.text)
        self._embedded.check(path, file.text, to_lf(contents))
        self._save(file, contents)
        return f"Wrote {len(split_lines(contents))} lines to {path}."

    def delete_file(self, file_path: str) -> str:
        path = self._own_path(file_path)
        self._write(path, existing_file(self._files, path), None)
        return f"Deleted {path}."

    def move_file(self, file_path: str, new_path: str) -> str:
        source, target = self._own_path(file_path), self._own_path(new_path)
        state = existing_file(self._files, source)
        if self._files.read(target) is not None:
            raise PatchbayError(f"{target} exists already.")
        self._write(target, None, state)
        self._write(source, state, None)
        return f"Moved {source} to {target}."

    def _select(self, selection: Selection) -> None:
        path = self._files.resolve(selection.path)
        if (state := self._files.read(path)) and (decoded := self._files.decode(path, state.data)):
            self._selected[path] = SelectedSpan(selection, to_lf(decoded.text))

    def _own_path(self, file_path: str) -> str:
        """The path of a link itself, not of the file that it leads to."""
        folder, name = posixpath.split(file_path)
        if name in ("", ".", ".."):
            return self._files.resolve(file_path)
        return posixpath.join(self._files.resolve(folder or "."), name)

    def _edit(self, file_path: str, old: str, new: str, whole_lines: bool = False, line: int | None = None) -> str:
        path = self._files.resolve(file_path)
        if not old and self._files.read(path) is None:
            return self.write_file(file_path, new)
        file = _EditedFile.of(self._files, path, existing_file(self._files, path))
        if file.decoded.encoding.bom:
            old, new = old.removeprefix("\ufeff"), new.removeprefix("\ufeff")
        old, new = (self._embedded.expand(written, file.text) for written in (old, new))
        selected = self._selected.get(path)
        selection = selected.within(file.text) if selected else None
        try:
            replacement = (
                find_replacement(file.text, old, new, selection, whole_lines=whole_lines, line=line)
                if old
                else _insertion(file.text, new, line)
            )
        except PatchbayError as error:
            raise PatchbayError(self._limits.head(shortened(f"{path} is unchanged. {error}"))) from None
        text = file.text[: replacement.span.start] + replacement.text + file.text[replacement.span.end :]
        self._embedded.check(path, file.text, text, old, new)
        after = self._save(file, text)
        if selected:
            selected.follow(replacement, text)
        if after == file.state:
            return f"{path} is unchanged: the new text equals the old."
        if is_notebook(path):  # New cells have been given ids.
            text = text_of(self._files, path, after).text
        return self._limits.head(_diff(path, shortened(file.text), shortened(text)))

    def _save(self, file: _EditedFile, contents: str) -> FileState:
        text = to_lf(contents)
        _refuse_doubtful(file, text)
        data = file.decoded.encoding.encode(
            _with_ends_of(file.decoded.text, text) if "\n" in file.text else contents, file.path
        )
        if len(data) > FILE_BYTES:
            raise PatchbayError(f"{file.path} would be larger than the limit of {FILE_BYTES // MIB} MiB.")
        after = FileState(data, file.state.mode) if file.state else FileState(data)
        if after != file.state:
            self._write(file.path, file.state, after)
        return after

    def _write(self, path: str, before: FileState | None, after: FileState | None) -> None:
        self._files.write(path, after)
        self._originals.setdefault(path, before)


def _insertion(text: str, new: str, line: int | None) -> Replacement:
    if not text.strip():
        return Replacement(Span(0, len(text)), new)
    starts = line_starts(split_lines(text))
    if line is None or not 0 < line <= len(starts):
        raise PatchbayError("The text to replace is empty. Quote a neighbouring line, and repeat it in the new text.")
    at = starts[line - 1]
    return Replacement(Span(at, at), new if at == 0 or text[at - 1] == "\n" else "\n" + new)


def _refuse_doubtful(file: _EditedFile, text: str) -> None:
    before, judged_as = file.text, file.path
    if isinstance(file.decoded.encoding, CellEncoding):  # Its prose may hold fences and the like.
        before, text, judged_as = code_in(before), code_in(text), f"{file.path}.py"
    if placeholder := find_elision(before, text, judged_as):
        raise PatchbayError(
            f"{file.path} is unchanged: {placeholder!r} is a placeholder for omitted code. "
            "Write the text out in full, or edit only the lines that change."
        )
    if debris := find_debris(before, text, judged_as):
        raise PatchbayError(f"{file.path} is unchanged: the new text holds {debris[0]} ({debris[1]!r}). Leave it out.")


def _with_ends_of(original: str, text: str) -> str:
    """`text` with the line ends of `original`. Where those vary, a new line ends like the one in or above its place."""
    if not has_mixed_ends(original):
        return with_line_end(text, usual_line_end(original))
    lines, new = split_lines(original), split_lines(text)
    for a1, a2, b1, b2 in reversed(diff_lines(lines, new)):
        models = [lines[max(min(a1 + step, a2 - 1), 0)] for step in range(b2 - b1)]
        ends = [model[len(model.rstrip("\r\n")) :] or usual_line_end(original) for model in models]
        lines[a1:a2] = map(with_line_end, new[b1:b2], ends)
    return "".join(lines)


def _diff(path: str, before: str, after: str) -> str:
    patch = git_patch([FileChange(path, FileState(before.encode()), FileState(after.encode()))])
    return patch.partition("\n")[2]


# --- The user's selection, kept in step with the edits that are made around it.


class SelectedSpan:
    """All text here has LF line ends."""

    def __init__(self, selection: Selection, text: str) -> None:
        starts = line_starts(split_lines(text))

        def offset(line: int, column: int) -> int:
            return min(starts[line] + column, starts[line + 1]) if line + 1 < len(starts) else len(text)

        self._text = text
        self._span = Span(offset(*selection.start), offset(*selection.end))

    def within(self, text: str) -> Span:
        """Where the selection is now. The file may have been rewritten, by a tool or a command."""
        if text != self._text:
            old, new = split_lines(self._text), split_lines(text)
            old_starts, new_starts = line_starts(old), line_starts(new)
            edits = diff_lines(old, new)
            reached = bisect_right(edits, self._span.end, key=lambda edit: old_starts[edit.a1])
            for a1, a2, b1, b2 in reversed(edits[:reached]):
                self._move(Span(old_starts[a1], old_starts[a2]), new_starts[b2] - new_starts[b1])
            self._text = text
        return self._span

    def follow(self, replacement: Replacement, text: str) -> None:
        """Take note of the edit that gave `text`. That is surer than a diff, among lines that repeat."""
        (start, end), new = replacement
        old = self._text[start:end]
        head = 0 if new.endswith(old) else Prefix.similarity(old, new)
        tail = Postfix.similarity(old[head:], new[head:])
        self._move(Span(start + head, end - tail), len(new) - head - tail)
        self._text = text

    def _move(self, changed: Span, length: int) -> None:
        start, end = self._span
        growth = length - (changed.end - changed.start)
        if changed.end <= start:
            self._span = Span(start + growth, end + growth)
        elif changed.start < end:
            self._span = Span(min(start, changed.start), max(end, changed.end) + growth)


# --- Keeping the data that a model has seen only as marks, whatever it writes.

_ELLIPSES = ("...", "…")


class EmbeddedData:
    def __init__(self, files: Workspace, is_shortened: bool) -> None:
        self._files, self._is_shortened = files, is_shortened
        self._known: dict[str, str] = {}  # By mark. Data that one edit cuts out, the next may put elsewhere.

    def expand(self, written: str, file_text: str) -> str:
        """`written` with the data in place of its marks. A mark that the file itself has as text stays."""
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
