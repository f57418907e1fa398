"""Changes as git's unified diff, for people and programs to read."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from patchbay.records import FileChange, FileState
from patchbay.text.diff import Edit, diff_lines
from patchbay.text.encoding import decode

_CONTEXT = 3
_ESCAPES = {0x09: "\\t", 0x0A: "\\n", 0x22: '\\"', 0x5C: "\\\\"}


def git_patch(changes: Iterable[FileChange]) -> str:
    return "".join(line for change in changes for line in _file_patch(change))


def drawn_patch(
    change: FileChange, lines: tuple[Sequence[str], Sequence[str]], hunks: Mapping[int, Edit], first: int
) -> str:
    """One file's diff, with a numbered block for each of `hunks`. Without any, all blocks are hunk `first`."""
    if not hunks:
        return "".join(_file_patch(change, f" hunk {first}"))
    a, b = ([line + "\n" * line.endswith("\r") for line in side] for side in lines)
    drawn, shown = [*_file_header(change), *_name_lines(change)], 0
    limits = [*(edit.a1 for edit in list(hunks.values())[1:]), len(a)]
    for (number, edit), limit in zip(hunks.items(), limits, strict=True):
        drawn += _hunk(a, b, [edit], f" hunk {number}", range(shown, limit))
        shown = min(edit.a2 + _CONTEXT, limit)
    return "".join(drawn)


def hunk_number(line: str) -> int | None:
    """That of the block which this line of a drawn patch opens."""
    found = re.match(r"@@ [-+\d, ]+ @@ hunk (\d+)", line)
    return int(found[1]) if found else None


def _file_patch(change: FileChange, label: str = "") -> Iterator[str]:
    before, after = change.before, change.after
    yield from _file_header(change)
    if (before.data if before else b"") == (after.data if after else b""):
        return
    a, b = _git_lines(before), _git_lines(after)
    if a is None or b is None:
        yield "Binary files {} and {} differ\n".format(*_names(change))
        return
    yield from _name_lines(change)
    for group in _grouped(diff_lines(a, b, exact=True)):
        yield from _hunk(a, b, group, label, range(len(a)))


def _file_header(change: FileChange) -> Iterator[str]:
    before, after = change.before, change.after
    yield f"diff --git {_quoted(f'a/{change.source}')} {_quoted(f'b/{change.path}')}\n"
    if before is None and after:
        yield f"new file mode {after.mode:o}\n"
    elif after is None and before:
        yield f"deleted file mode {before.mode:o}\n"
    elif before and after and before.mode != after.mode:
        yield f"old mode {before.mode:o}\nnew mode {after.mode:o}\n"
    if change.renamed_from:
        yield f"rename from {_quoted(change.source)}\nrename to {_quoted(change.path)}\n"


def _names(change: FileChange) -> tuple[str, str]:
    old, new = _quoted(f"a/{change.source}"), _quoted(f"b/{change.path}")
    return old if change.before else "/dev/null", new if change.after else "/dev/null"


def _name_lines(change: FileChange) -> Iterator[str]:
    for sign, name in zip(("---", "+++"), _names(change), strict=True):
        yield f"{sign} {name}\t\n" if " " in name else f"{sign} {name}\n"


def _git_lines(state: FileState | None) -> list[str] | None:
    """Lines as git counts them, ended by LF alone; None for a binary file."""
    if (decoded := decode(state.data if state else b"")) is None:
        return None
    *lines, last = (("\ufeff" if decoded.encoding.bom else "") + decoded.text).split("\n")
    return [line + "\n" for line in lines] + ([last] if last else [])


def _grouped(edits: Iterable[Edit]) -> list[list[Edit]]:
    groups: list[list[Edit]] = []
    for edit in edits:
        if groups and edit.a1 - groups[-1][-1].a2 <= 2 * _CONTEXT:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def _hunk(a: Sequence[str], b: Sequence[str], edits: Sequence[Edit], label: str, room: range) -> Iterator[str]:
    """`room` is the lines of `a` that may serve as context."""
    first, last = edits[0], edits[-1]
    lead, trail = min(_CONTEXT, first.a1 - room.start), min(_CONTEXT, room.stop - last.a2)
    yield f"@@ -{_span(first.a1 - lead, last.a2 + trail)} +{_span(first.b1 - lead, last.b2 + trail)} @@{label}\n"
    position = first.a1 - lead
    for edit in edits:
        yield from _marked(" ", a[position : edit.a1])
        yield from _marked("-", a[edit.a1 : edit.a2])
        yield from _marked("+", b[edit.b1 : edit.b2])
        position = edit.a2
    yield from _marked(" ", a[position : position + trail])


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _marked(sign: str, lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        yield sign + line if line.endswith("\n") else f"{sign}{line}\n\\ No newline at end of file\n"


def _quoted(path: str) -> str:
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    letters = (_ESCAPES.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in os.fsencode(path))
    return f'"{"".join(letters)}"'
