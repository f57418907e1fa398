"""Gitignore patterns, matched against one entry at a time, as git does.

Not pathspec: for 164 of 1,000 random ignore files, version 1.1.1 showed a file that git hides, which here would be sent
to a model; this agreed with git on all. Without re2 it also takes over 5 s on twelve `*a`, against 0.01 ms here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from unicodedata import normalize

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.platform import FILE_NAMES_IGNORE_CASE
from patchbay.text.encoding import decode
from patchbay.text.lines import to_lf

_TOKEN = re.compile(
    r"(?P<folders>(?<![^/])\*\*+/)|(?P<rest>(?<![^/])\*\*+\Z)|(?P<star>\*+)|(?P<one>\?)"
    r"|(?P<set>\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^]\\])*+\])|(?P<broken>\[|\\\Z)|\\?(?P<plain>.)",
    re.DOTALL,
)
_STAR, _FOLDERS = "[^/]*", "(?:[^/]*+/)*"
_WILDCARDS = {"folders": _FOLDERS, "rest": ".+", "star": _STAR, "one": "[^/]", "broken": "(?!)"}
_MOST_DOUBLE_STARS = 6
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    "alnum": "a-zA-Z0-9", "alpha": "a-zA-Z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f", "digit": "0-9",
    "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~", "space": r" \t\n\r",
    "upper": "A-Z", "xdigit": "0-9a-fA-F",
}  # fmt: skip
_OUR_FILES = (".patchbayignore", ".worktreeinclude")
_PADDING = re.compile(r"\A[\s\u200b\ufeff]+|(?<![\\\s\u200b\ufeff])[\s\u200b\ufeff]+\Z")
_TRAILING_SPACES = re.compile(r"(\\.)| +\Z", re.DOTALL)


class Patterns:
    def __init__(self, lines: Iterable[str], ignore_case: bool = FILE_NAMES_IGNORE_CASE) -> None:
        self._rules = _compile(tuple(lines), ignore_case)
        # Most entries match nothing, which two searches tell sooner than one for each pattern.
        self._any_name, self._any_path = (
            re.compile("|".join(rule[0].pattern for rule in self._rules if rule[2] == anchored), _flags(ignore_case))
            for anchored in (False, True)
        )

    def __bool__(self) -> bool:
        return bool(self._rules)

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True if the last pattern that matches hides the entry, False if it shows it, None if none matches."""
        name = path.rpartition("/")[2]
        if not (self._any_name.fullmatch(name) or self._any_path.fullmatch(path)):
            return None
        for expression, hides, anchored, folders_only in self._rules:
            if (is_folder or not folders_only) and expression.fullmatch(path if anchored else name):
                return hides
        return None


# Patterns with the folder that they start from ("" or ending in /), strongest first.
Layers = tuple[tuple[str, Patterns], ...]


class Rules:
    """Patterns over a whole tree: `fixed` ones, and those in each folder's `file`. A hidden folder hides all in it."""

    def __init__(self, root: Path, fixed: Iterable[Patterns] = (), file: str | None = None) -> None:
        self._root, self._file = root, file
        self._fixed = [patterns for patterns in fixed if patterns]
        self._folders: dict[str, Layers | None] = {}

    def hides(self, path: str, is_folder: bool = False) -> bool:
        if not path:
            return False
        layers = self._inside(path.rpartition("/")[0])
        if layers is None or any(patterns.verdict(path, is_folder) for patterns in self._fixed):
            return True
        verdicts = (patterns.verdict(path[len(start) :], is_folder) for start, patterns in layers)
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def _inside(self, folder: str) -> Layers | None:
        """The layers that apply in a folder; None if it is hidden."""
        if folder not in self._folders:
            if self.hides(folder, is_folder=True):
                self._folders[folder] = None
            else:
                above = self._inside(folder.rpartition("/")[0]) if folder else ()
                layers = self._layers(f"{folder}/" if folder else "", above or ())
                self._folders[folder] = tuple(layer for layer in layers if layer[1])
        return self._folders[folder]

    def _layers(self, start: str, above: Layers) -> Layers:
        return ((start, Patterns(lines_of(self._root / start / self._file))), *above) if self._file else ()


def lines_of(file: Path) -> list[str]:
    """The lines of an ignore file. Those that are git's are read as git reads them."""
    if file.name in _OUR_FILES:
        return _lines_as_meant(file) if os.path.lexists(file) else []
    try:
        data = file.read_bytes() if file.is_file() else b""
    except OSError:
        return []
    return re.split(r"\r?\n", data.decode("utf-8-sig", "surrogateescape"))


def _lines_as_meant(file: Path) -> list[str]:
    """To pass over a pattern could show a secret, so a file that cannot be read stops the run."""
    try:
        decoded = decode(file.read_bytes()) if file.is_file() else None
    except OSError as error:
        raise PatchbayError(f"Cannot read {file}: {error.strerror}. Nothing runs until it can be read.") from None
    if decoded is None:
        raise PatchbayError(f"{file} is not text in one encoding (PowerShell's `>>` mixes two). Save it as UTF-8.")
    return in_both_unicode_forms(_PADDING.sub("", line) for line in to_lf(decoded.text).split("\n"))


def in_both_unicode_forms(patterns: Iterable[str]) -> list[str]:
    """An accent is typed as part of its letter, while some disks store it as a character of its own."""
    forms = (dict.fromkeys([line, normalize("NFC", line), normalize("NFD", line)]) for line in patterns)
    return [line for spellings in forms for line in spellings]


def literal(path: str) -> str:
    """The pattern for exactly this path."""
    return "/" + re.sub(r"([*?[\\ ])", r"\\\1", path)


@lru_cache(maxsize=128)
def _compile(lines: tuple[str, ...], ignore_case: bool) -> list[tuple[re.Pattern[str], bool, bool, bool]]:
    rules = []
    for line in reversed([line for line in lines if not line.startswith("#")]):
        # Git's own matching, which lists the project, is exponential in the number of `**/`.
        if len(line) > limits.IGNORE_PATTERN_LENGTH or line.count("**/") > _MOST_DOUBLE_STARS:
            raise PatchbayError(
                f"The ignore pattern {line[:40]!r}… has over {limits.IGNORE_PATTERN_LENGTH:,} characters or over "
                f"{_MOST_DOUBLE_STARS} of **/. Simplify it, in .gitignore, .patchbayignore or `exclude`."
            )
        glob = _TRAILING_SPACES.sub(r"\1", line).removeprefix("!")
        body = glob.removesuffix("/")
        if body:
            expression = re.compile(_expression(body.removeprefix("/")), _flags(ignore_case))
            rules.append((expression, not line.startswith("!"), "/" in body, glob != body))
    return rules


def _flags(ignore_case: bool) -> int:
    return re.DOTALL | (re.IGNORECASE if ignore_case else 0)


def _expression(glob: str) -> str:
    """A regular expression that never tries a choice twice, or `*a*a*a*a*b` would take exponential time.

    What stands between two stars may as well match as early as it can, as the later star takes up the rest.
    """
    names: list[list[str]] = [[]]
    for part in map(_translate, _TOKEN.finditer(glob)):
        names[-1].append(part)
        if part in ("/", _FOLDERS):
            names.append([])
    return _earliest([_earliest(name, _STAR) for name in names], _FOLDERS)


def _earliest(parts: list[str], wildcard: str) -> str:
    runs = [""]
    for part in parts:
        if part == wildcard:
            runs.append("")
        else:
            runs[-1] += part
    middle = "".join(f"(?>{wildcard}?{run})" for run in runs[1:-1])
    return runs[0] if len(runs) == 1 else f"{runs[0]}{middle}{wildcard}{runs[-1]}"


def _translate(token: re.Match[str]) -> str:
    if token["plain"]:
        return re.escape(token["plain"])
    if not token["set"]:
        return _WILDCARDS[token.lastgroup or ""]
    negated = token["set"][1] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(token["set"][1 + negated : -1]):
        members += _CLASSES.get(name, "") + re.escape(low) + (f"-{re.escape(high)}" if high > low else "")
    return f"(?!/)[{'^' * negated}{members}]" if members else _WILDCARDS["broken"]
