"""Applying a unified diff: all of it or none, and never to a doubtful place."""

from __future__ import annotations

import base64
import re
import zlib
from collections.abc import Callable, Sequence

from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileChange, FileState
from patchbay.text.encoding import Encoding, decode
from patchbay.text.lines import usual_line_end
from patchbay.text.patch_syntax import FilePatch, PatchHunk, parse_patch

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # As git counts them.


def apply_patch(patch: str, read: Callable[[str], FileState | None]) -> list[FileChange]:
    """What the patch does to the files that `read` gives, sorted. A rename is a deletion and a creation."""
    parts = parse_patch(patch)
    if not parts and patch.strip():
        raise PatchbayError("The patch is not a unified diff: it needs `---` and `+++` lines, then `@@` hunks.")
    paths = sorted({path for part in parts for path in (part.old_path, part.new_path) if path})
    before = {path: read(path) for path in paths}
    after = dict(before)
    # In git's patches, renames and copies start from the files as they were, whatever the order.
    moved = {part.old_path for part in parts if part.old_path and part.old_path != part.new_path and not part.is_copy}
    after.update(dict.fromkeys(moved))
    for part in parts:
        in_place = part.old_path == part.new_path
        source = (after if in_place else before)[part.old_path] if part.old_path else None
        if part.old_path and source is None:
            raise PatchbayError(f"The patch changes {part.old_path}, which does not exist.")
        if part.new_path and not in_place and after[part.new_path] is not None:
            raise PatchbayError(f"The patch creates {part.new_path}, which exists already.")
        result = _patched(part, source or FileState(b""))
        if part.new_path:
            after[part.new_path] = result
    return [FileChange(path, before[path], after[path]) for path in paths if before[path] != after[path]]


def _patched(part: FilePatch, source: FileState) -> FileState:
    mode = source.mode
    if part.mode is not None:
        mode = LINK if part.mode == LINK else EXECUTABLE if part.mode & 0o100 else REGULAR
    if part.binary is not None:
        return FileState(_literal(part) if part.new_path else b"", mode)
    if not part.hunks:
        return FileState(source.data, mode)
    decoded = decode(source.data)
    if decoded is None:
        raise PatchbayError(f"The patch treats {part.path} as text, but it is binary.")
    text = _with_hunks(part, decoded.text, decoded.encoding)
    if text and not part.new_path:
        raise PatchbayError(f"The patch deletes {part.path}, but the file holds more than the patch shows.")
    if not source.data:
        return FileState(text.encode(errors="surrogateescape"), mode)
    return FileState(decoded.encoding.encode(text, part.path), mode)


def _with_hunks(part: FilePatch, text: str, encoding: Encoding) -> str:
    lines = _LINE.findall(text)
    keys = [line.rstrip("\r\n") for line in lines]
    line_end = "\r\n" if usual_line_end(text) == "\r\n" else "\n"
    result: list[str] = []
    done = 0
    for number, hunk in enumerate(part.hunks, 1):
        where = f"Hunk {number} of the patch to {part.path}"
        if not hunk.is_whole:
            raise PatchbayError(f"{where} is cut short: it has fewer lines than its header counts.")
        start = _place(hunk, [_as_in(encoding, line).rstrip("\r\n") for line in hunk.old], keys, done, where)
        result += lines[done:start]
        done = start
        # A patch that quotes the file's line ends rightly also means the ones that it adds.
        is_exact = not text or (bool(hunk.old) and hunk.old == lines[start : start + len(hunk.old)])
        for line in hunk.lines:
            if line[0] == "+":
                added = _as_in(encoding, line[1:]) if text else line[1:]
                result.append(added if is_exact else re.sub(r"\r?\n", line_end, added))
            else:
                result += lines[done : done + 1] if line[0] == " " else []
                done += 1
    result += lines[done:]
    return "".join([line if line.endswith("\n") else line + line_end for line in result[:-1]] + result[-1:])


def _as_in(encoding: Encoding, line: str) -> str:
    """A patch made from the file's bytes has its BOM, and escapes for what was not UTF-8."""
    if re.search("[\udc80-\udcff]", line):
        return line.encode(errors="surrogateescape").decode(encoding.name, errors="surrogateescape")
    return line.removeprefix("\ufeff") if encoding.bom else line


def _place(hunk: PatchHunk, old: Sequence[str], keys: Sequence[str], done: int, where: str) -> int:
    """The stated line if the text is there, else the one other place that has it."""
    places = range(done, len(keys) - len(old) + 1)
    if hunk.line is not None and (stated := hunk.line - 1) in places and keys[stated : stated + len(old)] == old:
        return stated
    found = [start for start in places if not old or (keys[start] == old[0] and keys[start : start + len(old)] == old)]
    if len(found) != 1:
        raise PatchbayError(f"{where} {'fits several places, but not its own' if found else 'does not fit the file'}.")
    return found[0]


def _literal(part: FilePatch) -> bytes:
    kind, *lines = part.binary or [""]
    if not kind.startswith("literal "):
        raise PatchbayError(f"The patch does not hold all of the binary file {part.path}. Write that file directly.")
    try:
        # Each line starts with its length; zlib ignores the padding after the last.
        return zlib.decompress(b"".join(base64.b85decode(line[1:]) for line in lines))
    except (ValueError, zlib.error):
        raise PatchbayError(f"The binary patch to {part.path} is damaged.") from None
