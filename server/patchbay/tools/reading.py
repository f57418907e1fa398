"""Reading a file as text, a page at a time."""

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.text.encoding import Decoded
from patchbay.text.lines import split_lines, to_lf
from patchbay.tools.output import OutputLimits
from patchbay.workspace.base import Workspace


def read_file(files: Workspace, limits: OutputLimits, file_path: str, offset: int = 0, limit: int | None = None) -> str:
    """Numbered lines, after skipping `offset` of them."""
    if offset < 0 or (limit is not None and limit < 1):
        raise PatchbayError("offset must be 0 or more, and limit 1 or more.")
    path = files.resolve(file_path)
    lines = split_lines(to_lf(text_of(files, path, existing_file(files, path)).text))
    if not lines:
        return f"{path} is empty."
    if offset >= len(lines):
        raise PatchbayError(f"{path} has only {len(lines)} lines: offset {offset} is past its end.")
    wanted = lines[offset : offset + min(limit or limits.lines, limits.lines)]
    numbered = [f"{number} | {line}" for number, line in enumerate(wanted, offset + 1)]
    page = limits.fitting(numbered) or [limits.head(numbered[0], "This line is too long to show.") + "\n"]
    end = offset + len(page)
    if end == len(lines):
        return "".join(page)
    return f"{''.join(page)}[Output truncated: lines {offset + 1}-{end} of {len(lines)}. Go on with offset={end}.]"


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
