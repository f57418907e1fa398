"""Holding a command line to a list of programs, and its arguments to the project.

The line is taken apart and written anew with every word quoted, so the shell runs only what was checked.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.platform import HAS_DRIVE_LETTERS
from patchbay.workspace.base import Workspace
from patchbay.workspace.paths import OutsideError

DEFAULT_COMMANDS = (
    "cat", "cp", "cut", "diff", "echo", "false", "find", "grep", "head", "ls", "mkdir", "mv", "printf", "pwd", "rg",
    "rm", "sed", "sleep", "sort", "tail", "touch", "tr", "true", "uniq", "wc", "which",
    "git", "make", "python", "python3", "pip", "pip3", "uv", "pytest", "ruff", "mypy", "node", "npm", "cargo", "go",
)  # fmt: skip

_TOKEN = re.compile(
    r"""[ \t]+|\\\n|\#.*|(?P<join>&&|\|\||[|;\n])|(?P<merge>[12]?>&[12](?![^\s|;&]))"""
    r"""|(?P<redirect>[12]?>>?|<)(?![<>(&])"""
    r"""|(?P<word>(?:'[^']*'|"(?:\\.|[^"\\`$]|\$(?=["\s|)]))*"|\\.|[^\s'"\\`$|&;<>()])+)"""
)
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""")
_NOWHERE = "/dev/null"
_FIND_RUNS = {"-exec", "-execdir", "-ok", "-okdir"}
_TAKE_NO_PATHS = {"echo", "printf", "tr"}
_TAKE_ONLY_PATHS = {"cp", "mkdir", "mv", "rm", "touch"}


def vetted(command: str, allowed: Sequence[str], files: Workspace) -> str:
    """The command as it may be given to a POSIX shell. Raises PatchbayError if any part of it is not allowed."""
    script: list[str] = []
    words: list[str] = []
    tokens = _tokens(command.strip())
    for kind, text in tokens:
        if kind == "word":
            expanded = _expanded(text, files) if words else shlex.split(text)
            words += expanded
            script += map(_quoted, expanded)
        elif kind == "redirect":
            script += [text, _quoted(_target(next(tokens, ("", "")), files))]
        elif kind == "merge":
            script.append(text)
        elif words or text != "\n":
            _check(words, allowed, files)
            words = []
            script.append(text)
    if words or script[-1:] != [";"]:
        _check(words, allowed, files)
    return " ".join(script)


def _tokens(command: str) -> Iterator[tuple[str, str]]:
    position = 0
    while position < len(command):
        token = _TOKEN.match(command, position)
        if token is None:
            raise PatchbayError(
                f"The command is not allowed, from {command[position:][:20]!r} on: only plain words, closed quotes, "
                "redirections and | && || ; are. Variables, substitution and background jobs are not."
            )
        position = token.end()
        if token.lastgroup:
            yield token.lastgroup, token[0]


def _quoted(word: str) -> str:
    """Always in quotes, so that no word is taken for a keyword, an assignment or a file descriptor."""
    return "'" + word.replace("'", "'\\''") + "'"


def _expanded(word: str, files: Workspace) -> list[str]:
    if word.startswith("~"):
        raise PatchbayError(f"{word} is outside the project, which is not allowed.")
    plain = shlex.split(word)
    if not glob.has_magic(_QUOTED.sub("", word)):
        return plain
    _check_path(re.split(r"[*?\[]", plain[0])[0], files)
    return sorted(glob.glob(plain[0], root_dir=files.folder())) or plain


def _target(token: tuple[str, str], files: Workspace) -> str:
    if token[0] != "word":
        raise PatchbayError("A redirection needs a file's name.")
    path = _expanded(token[1], files)[0]
    if path != _NOWHERE:
        _resolve(path, files)
    return path


def _check(words: Sequence[str], allowed: Sequence[str], files: Workspace) -> None:
    """An entry of several words, like `git status`, allows the commands that start with them."""
    if not words:
        raise PatchbayError("A command is missing.")
    if not any(entry and words[: len(entry)] == entry for entry in map(str.split, allowed)):
        raise PatchbayError(
            f"The command {words[0]!r} is not allowed. Allowed commands: {', '.join(allowed) or 'none'}."
        )
    if words[0] == "find" and _FIND_RUNS.intersection(words):
        raise PatchbayError("find is not allowed to run other commands.")
    for word in () if words[0] in _TAKE_NO_PATHS else words[1:]:
        if words[0] in _TAKE_ONLY_PATHS and word != _NOWHERE:
            _resolve(word, files)
        for path in {word, word.partition("=")[2], re.sub(r"^-\w", "", word)}:
            _check_path(path, files)


def _check_path(word: str, files: Workspace) -> None:
    """Any word may be a path. It is taken for one if it starts with something that exists."""
    first = re.match(r"/*[^/]*", word)
    if HAS_DRIVE_LETTERS and re.match(r"/[a-zA-Z](/|$)", word):  # A drive, to the shell of Git for Windows.
        raise OutsideError(word)
    if word not in ("", _NOWHERE) and first and (os.path.lexists(files.folder() / first[0]) or "/../" in word):
        _resolve(word, files)


def _resolve(path: str, files: Workspace) -> None:
    if os.path.isabs(path):  # Without a sandbox, the project's own path leads to the user's real files.
        real, folder = Path(os.path.realpath(path)), files.visible_folder()
        if not real.is_relative_to(folder):
            raise OutsideError(path)
        path = str(real.relative_to(folder))
    files.resolve(path)
