"""Reading a unified diff, git's or plain, out of whatever text surrounds it."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass, field

from patchbay.errors import PatchbayError

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_HEADER = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|rename from|rename to|copy from|copy to"
    r"|index|similarity index|dissimilarity index) (.*)"
)
_QUOTED = r'"(?:\\.|[^"\\])*"'


@dataclass
class PatchHunk:
    """`line` counts from one, and is where `old` starts. Each of `lines` has its sign and its line end."""

    line: int | None
    lines: list[str]
    is_whole: bool  # Whether it has all the lines that its header counts.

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
        names = [_unquoted(self._peek(ahead)[4:].partition("\t")[0].rstrip()) for ahead in (0, 1)]
        self._at += 2
        return _without_prefixes(*(None if name == "/dev/null" else name for name in names))

    def _git_header(self) -> FilePatch:
        both = self._peek().removeprefix("diff --git ")
        quoted = re.fullmatch(f"({_QUOTED}) ({_QUOTED})", both)
        middle = len(both) // 2  # Names may hold spaces, but outside a rename they are equal.
        names = quoted.groups() if quoted else (both[:middle], both[middle + 1 :])
        old, new = _without_prefixes(*map(_unquoted, names))
        self._at += 1
        headers = {}
        while header := _HEADER.fullmatch(self._peek()):
            headers[header[1]] = _unquoted(header[2])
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
        return PatchHunk(line_number, lines[: len(lines) - bare], is_whole=olds <= 0 and news <= 0)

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


def _unquoted(name: str) -> str:
    if not re.fullmatch(_QUOTED, name):
        return name
    try:
        escaped = codecs.decode(name[1:-1].encode(errors="surrogateescape"), "unicode_escape")
        return escaped.encode("latin-1").decode(errors="surrogateescape")
    except UnicodeError:
        raise PatchbayError(f"The patch has a file name that cannot be read: {name}") from None
