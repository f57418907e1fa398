"""A buffer is not its file: editors hide the encoding and the BOM, and some hide line ends."""

from __future__ import annotations

from dataclasses import dataclass, field

from patchbay.errors import PatchbayError
from patchbay.text.cells import text_of_cells
from patchbay.text.encoding import Encoding, declared_in, decode, encoding_shown
from patchbay.text.lines import has_mixed_ends, to_lf, usual_line_end, with_line_end
from patchbay.text.notebooks import Notebook


@dataclass(frozen=True)
class BufferView:
    """How an editor shows one file."""

    path: str
    encoding: Encoding
    hidden_end: str | None = None

    def to_bytes(self, text: str) -> bytes:
        """What saving that text would write."""
        return self.encoding.encode(with_line_end(text, self.hidden_end) if self.hidden_end else text, self.path)

    def to_text(self, data: bytes) -> str:
        text = self.encoding.decode(data)
        if text is None:
            raise PatchbayError(
                f"{self.path} is open as {self.encoding.name} text, and the change to it is not. "
                "Close the file, then try again."
            )
        return to_lf(text) if self.hidden_end else text


@dataclass(frozen=True)
class CellsView(BufferView):
    """An editor reports only the text of a notebook's cells. All else is taken from the `saved` one."""

    saved: Notebook = field(default_factory=Notebook.blank)

    def to_bytes(self, text: str) -> bytes:
        return self.saved.with_text(text, self.path)

    def to_text(self, data: bytes) -> str:
        notebook = Notebook.read(data)
        return text_of_cells(cell._replace(id=None) for cell in notebook.cells) if notebook else ""


class UnsavedFiles(dict[str, bytes]):
    """What saving would write, by path. `encodings` are those of all open files that are not Unicode, saved or not."""

    def __init__(self) -> None:
        self.encodings: dict[str, Encoding] = {}


def find_view(
    path: str, text: str, saved: bytes | None, may_hide_ends: bool, last_found: Encoding | None = None
) -> BufferView | None:
    """The view that explains a buffer's text, given its file. None if saving the buffer would damage the file."""
    saved = saved or b""
    stored = decode(saved, last_found)
    if stored is None or ("\ufffd" in text and not stored.encoding.is_unicode):
        return None
    encoding = stored.encoding
    if not encoding.is_unicode:
        encoding = encoding_shown(text, encoding, saved)
    elif saved.isascii() and (stated := declared_in(saved) or last_found) and not stated.is_unicode:
        encoding = stated
    if text.startswith("\ufeff") and not stored.text.startswith("\ufeff"):
        encoding = Encoding(encoding.name)
    end = usual_line_end(stored.text)
    hidden = may_hide_ends and end != "\n" and "\r" not in text and not has_mixed_ends(stored.text)
    return BufferView(path, encoding, end if hidden else None)
