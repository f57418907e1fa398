"""Unified diffs: writing them as git does, reading them out of a model's text, and applying them."""

from __future__ import annotations

import base64
import codecs
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from patchbay.errors import PatchbayError
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileChange, FileState
from patchbay.text.diff import Edit, diff_lines
from patchbay.text.encoding import Encoding, decode
from patchbay.text.lines import usual_line_end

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
    """The number of the hunk that this line of a drawn patch opens."""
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


# --- Reading a unified diff, git's or plain, out of whatever text surrounds it.

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_HEADER = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to"
    r"|index|similarity index|dissimilarity index) (.*)"
)
_QUOTED_NAME = r'"(?:\\.|[^"\\])*"'


@dataclass
class PatchHunk:
    """`line` counts from one, and is where `old` starts. Each of `lines` has its sign and its line end."""

    line: int | None
    lines: list[str]
    is_complete: bool  # Whether it has all the lines that its header counts.

    @property
    def old(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "+"]

    @property
    def new(self) -> list[str]:
        return [line[1:] for line in self.lines if line[0] != "-"]


@dataclass
class FilePatch:
    """A path of None is no file. The two differ only in a rename or a copy."""

    old_path: str | None
    new_path: str | None
    mode: int | None = None
    is_copy: bool = False
    hunks: list[PatchHunk] = field(default_factory=list)
    binary: list[str] | None = None  # The lines of a binary patch.

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""


def parse_patch(patch: str) -> list[FilePatch]:
    """The files that the patch names. Line counts are not relied on, as models get them wrong."""
    return _Parser(patch).files()


class _Parser:
    def __init__(self, patch: str) -> None:
        self._lines = patch.removesuffix("\n").split("\n")
        self._at = 0

    def files(self) -> list[FilePatch]:
        files: list[FilePatch] = []
        while self._at < len(self._lines):
            if self._peek().startswith("diff --git "):
                files.append(self._git_header())
            elif self._at_names():
                old, new = self._names()
                files.append(FilePatch(old and (new or old), new))  # As in `diff a.py.orig a.py`.
            elif self._peek().startswith("@@") and files:
                files[-1].hunks.append(self._hunk())
            else:
                self._at += 1
        return files

    def _peek(self, ahead: int = 0) -> str:
        return self._lines[self._at + ahead].removesuffix("\r") if self._at + ahead < len(self._lines) else ""

    def _at_names(self) -> bool:
        return self._peek().startswith("--- ") and self._peek(1).startswith("+++ ") and self._peek(2).startswith("@@")

    def _names(self) -> tuple[str | None, str | None]:
        names = [_unquoted_name(self._peek(ahead)[4:].partition("\t")[0].rstrip()) for ahead in (0, 1)]
        self._at += 2
        return _without_prefixes(*(None if name == "/dev/null" else name for name in names))

    def _git_header(self) -> FilePatch:
        both = self._peek().removeprefix("diff --git ")
        quoted = re.fullmatch(f"({_QUOTED_NAME}) ({_QUOTED_NAME})", both)
        middle = len(both) // 2  # Names may hold spaces, but outside a rename they are equal.
        names = quoted.groups() if quoted else (both[:middle], both[middle + 1 :])
        old, new = _without_prefixes(*map(_unquoted_name, names))
        self._at += 1
        headers = {}
        while header := _HEADER.fullmatch(self._peek()):
            headers[header[1]] = _unquoted_name(header[2])
            self._at += 1
        if self._at_names():
            old, new = self._names()
        mode = headers.get("new mode") or headers.get("new file mode")
        if mode and not re.fullmatch("100[0-7]{3}|120000", mode):
            raise PatchbayError(f"The patch gives {new} mode {mode}, which is neither a file's nor a link's.")
        return FilePatch(
            None if "new file mode" in headers else headers.get("rename from") or headers.get("copy from") or old,
            None if "deleted file mode" in headers else headers.get("rename to") or headers.get("copy to") or new,
            int(mode, 8) if mode else None,
            is_copy="copy from" in headers,
            binary=self._binary(),
        )

    def _binary(self) -> list[str] | None:
        if not self._peek().startswith(("GIT binary patch", "Binary files ")):
            return None
        self._at += 1
        lines = []
        while self._peek() and not self._peek().startswith("diff --git "):
            lines.append(self._peek())
            self._at += 1
        return lines

    def _hunk(self) -> PatchHunk:
        header = _HUNK.match(self._peek())
        start, old_count, new_count = (int(number or 1) for number in header.groups()) if header else (0, 0, 0)
        self._at += 1
        lines: list[str] = []
        olds, news, bare = old_count, new_count, 0  # What is still due, and how many empty lines came last.
        while self._in_hunk(olds, news):
            line = self._lines[self._at]
            self._at += 1
            if line.startswith("\\"):
                lines[-1:] = [last.removesuffix("\n") for last in lines[-1:]]
                continue
            bare = bare + 1 if line in ("", "\r") else 0  # Editors strip the space from an empty line of context.
            lines.append(f"{' ' if bare else ''}{line}\n")
            olds, news = olds - (lines[-1][0] != "+"), news - (lines[-1][0] != "-")
        line_number = start + (old_count == 0) if header else None
        return PatchHunk(line_number, lines[: len(lines) - bare], is_complete=olds <= 0 and news <= 0)

    def _in_hunk(self, olds: int, news: int) -> bool:
        line = self._peek()
        if self._at >= len(self._lines) or line[:1] not in " +-\\":
            return False
        if self._at_names():
            return olds == news == 1  # Then these two are its last lines, and only look like names.
        return not (olds == news == 0 and line == "-- ")  # The signature of a mailed patch.


def _without_prefixes(old: str | None, new: str | None) -> tuple[str | None, str | None]:
    """Git's are a/ and b/; `diff -r` and some git settings put other folders first."""
    if old and new and old != new and old.partition("/")[2] == new.partition("/")[2] != "":
        return old.partition("/")[2], new.partition("/")[2]
    if (old or "a/").startswith("a/") and (new or "b/").startswith("b/"):
        return old and old[2:], new and new[2:]
    return old, new


def _unquoted_name(name: str) -> str:
    if not re.fullmatch(_QUOTED_NAME, name):
        return name
    try:
        escaped = codecs.decode(name[1:-1].encode(errors="surrogateescape"), "unicode_escape")
        return escaped.encode("latin-1").decode(errors="surrogateescape")
    except UnicodeError:
        raise PatchbayError(f"The patch has a file name that cannot be read: {name}") from None


# --- Applying a unified diff: all of it or none, and never to a doubtful place.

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
        if not hunk.is_complete:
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
