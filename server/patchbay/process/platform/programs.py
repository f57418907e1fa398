"""Finding a program, and reading a command as the user's system would."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.caller import callers_path
from patchbay.process.platform import _WINDOWS

CMD_OPTIONS = ["/d", "/s", "/c"]

_STARTABLE = (".com", ".exe", ".bat", ".cmd")
_NAMES_A_WINDOWS_PATH = re.compile(r"""\s*(?:"[^"]*\\[^"]*"|[^\s"']+\\\w)""")


def find_program(program: Path | str, search_path: Path | str | None = None) -> str | None:
    """Its full path. A bare name is never looked for in the current folder, which may be an untrusted project."""
    name = callers_path(program) if os.path.dirname(program) else os.fspath(program)
    listed = (os.environ.get("PATH", os.defpath) if search_path is None else str(search_path)).split(os.pathsep)
    folders = [""] if os.path.dirname(name) else filter(os.path.isabs, (folder.strip('"') for folder in listed))
    endings = _STARTABLE if _WINDOWS and not name.lower().endswith(_STARTABLE) else ("",)
    files = (os.path.join(folder, name + ending) for folder in folders for ending in endings)
    return next((os.path.abspath(file) for file in files if os.path.isfile(file) and os.access(file, os.X_OK)), None)


def split_command(command: str) -> list[str]:
    """The words of a command that no shell runs. Raises ValueError. On Windows a backslash is part of a path."""
    words = shlex.shlex(command, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", "" if _WINDOWS else "\\"
    return list(words)


def join_command(words: Sequence[str]) -> str:
    """As the user would type it in their terminal."""
    return subprocess.list2cmdline(words) if _WINDOWS else shlex.join(words)


def shell_argv(command: str | Sequence[str]) -> list[str]:
    """For a command of the user's: a list as it is, and a string for the POSIX shell.

    On Windows a string is for cmd if there is no such shell, or if its first word is a path with backslashes.
    """
    if not isinstance(command, str):
        return list(command)
    if is_for_cmd(command):
        return [cmd_program(), *CMD_OPTIONS, command]
    return posix_argv(command)


def is_for_cmd(command: str) -> bool:
    return _WINDOWS and (_windows_sh() is None or _NAMES_A_WINDOWS_PATH.match(command) is not None)


def posix_argv(script: str) -> list[str]:
    """For a script that must never reach cmd, which would read other commands into it than those that were allowed."""
    if shell := _windows_sh() if _WINDOWS else "/bin/sh":
        return [shell, "-c", script]
    return plain_words(script)


def plain_words(script: str) -> list[str]:
    """Of a script that is one program with its arguments, and so needs no shell."""
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*\"""", "", script.strip())
    if re.search(r"""[|&;<>()$`'"\n]""", unquoted):
        raise PatchbayError(
            "This command needs a POSIX shell, which Git for Windows brings. "
            "Without one, name one program and its arguments: no pipes, variables or redirections."
        )
    return split_command(script)


def script_in(argv: Sequence[str]) -> str | None:
    """If that command starts a shell for one."""
    if len(argv) >= 3 and argv[1] == "-c" and argv[0].lower().removesuffix(".exe").endswith("sh"):
        return argv[2]
    return argv[4] if len(argv) == 5 and list(argv[1:4]) == CMD_OPTIONS else None


def cmd_program() -> str:
    return os.path.join(os.environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")


def _windows_sh() -> str | None:
    return find_program("sh") or _sh_of_git(find_program("git"))


@cache
def _sh_of_git(git: str | None) -> str | None:
    """Git for Windows keeps it off the PATH. The git that is there may be a package manager's shim, so it is asked."""
    if git is None:
        return None
    answer = subprocess.run([git, "--exec-path"], stdin=subprocess.DEVNULL, capture_output=True).stdout
    homes = Path(os.fsdecode(answer).strip()).parents[1:3]  # Above mingw64/libexec/git-core.
    return find_program("sh", os.pathsep.join(str(home / "bin") for home in homes))
