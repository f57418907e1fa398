"""Reading a file as text, a page at a time."""

from bisect import bisect_right

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.text.encoding import Decoded
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.quoting import notes_on, shortened_lines
from patchbay.tools.output import OutputLimits
from patchbay.workspace.base import Workspace


def read_file(files: Workspace, limits: OutputLimits, file_path: str, offset: int = 0, limit: int | None = None) -> str:
    """Numbered lines, after skipping `offset` of them."""
    if offset < 0 or (limit is not None and limit < 1):
        raise PatchbayError("offset must be 0 or more, and limit 1 or more.")
    path = files.resolve(file_path)
    decoded = text_of(files, path, existing_file(files, path))
    whole = split_lines(to_lf(decoded.text))
    lines, total = shortened_lines(decoded.text) if limits.shortens_data else dict(enumerate(whole)), len(whole)
    if not lines:
        return f"{path} is empty.{notes_on(decoded, '')}"
    if offset >= total:
        raise PatchbayError(f"{path} has only {total} lines: offset {offset} is past its end.")
    numbers = list(lines)
    left = numbers[bisect_right(numbers, offset) - 1 :]
    numbered = [f"{number + 1} | {lines[number]}" for number in left[: min(limit or limits.lines, limits.lines)]]
    page = limits.fitting(numbered) or [limits.head(numbered[0], "This line is too long to show.") + "\n"]
    shown = "".join(page) + notes_on(decoded, "".join(page), is_first=not offset)
    if len(page) == len(left):
        return shown
    end = left[len(page)]
    return f"{shown}[Output truncated: lines {left[0] + 1}-{end} of {total}. Go on with offset={end}.]"


def existing_file(files: Workspace, path: str) -> FileState:
    state = files.read(path) if path else None
    if state is not None:
        return state
    if not path or files.paths(path):
        raise PatchbayError(f"{path or '.'} is a folder. Name a file in it.")
    raise PatchbayError(f"File not found: {path}. Paths start at the project's root; write_file creates a file.")


def text_of(files: Workspace, path: str, state: FileState) -> Decoded:
    decoded = files.decode(path, state.data)
    if decoded is None:
        raise PatchbayError(f"{path} is a binary file of {len(state.data)} bytes, which these tools cannot handle.")
    return decoded
