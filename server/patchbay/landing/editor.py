"""What a landing needs from an editor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Buffer:
    text: str
    version: int | None = None  # None: the file is closed, and this is the text that the editor would load.
    edited: bool = False  # Since it was opened or saved.
    since: float = 0.0  # When it was opened, perhaps with unsaved work in it; 0 once it has been saved.
    has_cells: bool = False  # It is a notebook, and the text is that of its cells, without ids.
    has_new_outputs: bool = False  # A cell of it has been run since it was saved.
    lender: str | None = None  # The editor that has it, if that is not the client's own. Only unsaved text counts.


@dataclass(frozen=True)
class BufferEdit:
    path: Path
    buffer: Buffer
    text: str
    creates: bool = False


@dataclass(frozen=True)
class Receipt:
    """What became of an edit. `taken` is the buffer's text just before and after it, if all of it arrived."""

    taken: tuple[str, str] | None = None
    refusal: str | None = None


class Editor:
    """No editor at all, as on the command line: nothing is open, so every file is written directly."""

    # It reports every file that it opens, so it may be sent edits to closed ones.
    syncs_everything = False
    has_bounds = False  # Whether there are files that it does not reach.
    may_hide_line_ends = False
    takes_edits = True  # If not, an open file is written like a closed one, once it has been saved.
    operations: frozenset[str] = frozenset()  # Of "create", "rename" and "delete".
    name: str | None = None  # By which its process counts as alive, if that is not this one.
    has_left = False

    def holder_of(self, buffer: Buffer | None) -> Editor:
        """The editor whose habits hold for that buffer, or for a closed file. It matters where this stands for many."""
        return self

    def reaches(self, path: Path) -> bool:
        """Whether it could open that file."""
        return True

    def buffers(self) -> Mapping[Path, Buffer]:
        """The open files, by their real paths."""
        return {}

    def with_others(self, own: Mapping[Path, Buffer]) -> Mapping[Path, Buffer]:
        """The client's own buffers as they once were, with those that other editors lend now."""
        return own

    def edit(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        """Send the edits, and wait until it is known what became of each."""
        return [Receipt(refusal="there is no editor") for _ in edits]

    def move(self, label: str, moves: Sequence[tuple[Path, Path | None]]) -> None:
        """Have files renamed, or deleted (None). The caller looks at the disk to see whether they were."""
