"""The commands that a model chooses: whether one may run, and running it."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.process.platform import HAS_DRIVE_LETTERS
from patchbay.process.platform.programs import posix_argv
from patchbay.settings.model import ToolSettings
from patchbay.text.printable import printable
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import CommandStarter, Workspace
from patchbay.workspace.disk import OutsideError, make_folder

# --- The policy, which every backend and suite asks.

_JOB = re.compile(
    r"""((uv|poetry|pdm|hatch)\ run\ |(pnpm|bundle)\ exec\ |npx\ |python3?\ -m\ )*
    (pytest|unittest|tox|ruff|mypy|pyright|black|flake8|pylint|jest|vitest|mocha|tsc|eslint|prettier|rspec|rubocop|ctest
    |(npm|pnpm|yarn|bun)\ (test|run\ \w[\w:-]*)|(make|just|mvn|gradle|\./gradlew)\ \w[\w:-]*
    |(cargo|go|dotnet|swift|mix)\ (test|build|check|clippy|fmt|vet))(?=\ |$)""",
    re.VERBOSE,
)


class Ruling(NamedTuple):
    """`ask` means that only the user could allow it. Where nobody can be asked, that is a refusal."""

    kind: Literal["allow", "deny", "ask"]
    reason: str = ""


@dataclass(frozen=True)
class CommandPolicy:
    settings: ToolSettings
    files: Workspace
    starter: CommandStarter
    read_only: bool = False
    check_command: str | None = None
    free_commands: Sequence[str] = ()  # The starts of commands that need no permission.

    def for_any_command(self) -> Ruling:
        if self.read_only:
            return Ruling("deny", "outside a copy, a question runs no commands")
        if self.settings.shell is False:
            return Ruling("deny", "tools.shell is false")
        if self.settings.shell or self.files.confines(self.starter):
            return Ruling("allow")
        return Ruling("ask", "no sandbox confines its commands. Add it to allow.commands, or set tools.shell to true")

    def for_command(self, command: str | None) -> Ruling:
        """`command` is a line for the shell, or None if the agent does not say what it would run."""
        if command and command.strip().removesuffix(" 2>&1") == self.check_command:
            ruling = self.for_any_command()
            return ruling if ruling.kind == "deny" else Ruling("allow")
        if self.settings.allowed_commands is not None:
            if command is None:
                return Ruling("deny", "it does not name its command, so tools.allowed_commands cannot be applied")
            try:
                vetted(command, self.settings.allowed_commands, self.files)
            except PatchbayError as error:
                return Ruling("deny", f"{error} See tools.allowed_commands")
        ruling = self.for_any_command()
        return Ruling("allow") if ruling.kind == "ask" and self._starts_with(command, self.free_commands) else ruling

    def prefix_of(self, command: str) -> str | None:
        """The start of a plain command that names one job, such as `uv run pytest`, for the user to allow whole."""
        found = _JOB.match(command)
        return found[0] if found and self._starts_with(command, [found[0]]) else None

    def _starts_with(self, command: str | None, prefixes: Sequence[str]) -> bool:
        """Whether each part of the command starts with one of the prefixes, and names no path outside the project."""
        with suppress(PatchbayError):
            return bool(command and prefixes and vetted(command, prefixes, self.files))
        return False


# --- Running a command that a model chose.

SHELL_SECONDS = 120
_LONGEST_WAIT = 86_400


class CommandFailed(PatchbayError):
    """The command ran, and its exit status is not zero."""


@dataclass(frozen=True)
class Shell:
    files: Workspace
    limits: OutputLimits
    cancel: Cancel
    timeout: float
    allowed: Sequence[str] | None  # None allows any.
    start: str = ""  # The folder for a command, unless it is held to that list.

    def run_shell(self, command: str, timeout: float | None = None, network: bool = False) -> str:
        if not command.strip() or "\0" in command:
            raise PatchbayError("The command is empty, or holds a NUL character.")
        if timeout is not None and not 0 < timeout <= _LONGEST_WAIT:
            raise PatchbayError(f"timeout must be more than 0 seconds, and at most {_LONGEST_WAIT}.")
        script = command if self.allowed is None else vetted(command, self.allowed, self.files)
        if self.start and self.allowed is None:
            make_folder(self.files.folder(), self.start)
            script = f"cd {_quoted(f'./{self.start}')} || exit\n{script}"
        launch = self.files.launch_confined(posix_argv(script), network)
        seconds = timeout or self.timeout
        done = run_child(
            launch.argv, cwd=launch.cwd, env=launch.env, timeout=seconds, cancel=self.cancel, merge_stderr=True
        )
        output = self.limits.tail(printable(done.stdout))
        if done.timed_out:
            raise PatchbayError(f"The command timed out after {seconds:g} seconds.\n{output}".rstrip("\n"))
        report = f"Exit code: {done.status}\n{output}"
        if done.status:
            raise CommandFailed(report)
        return report


# --- Holding a command line to a list of programs, and its arguments to the project.
#
# The line is taken apart and written anew with every word quoted, so the shell runs only what was checked.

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
            _check_command(words, allowed, files)
            words = []
            script.append(text)
    if words or script[-1:] != [";"]:
        _check_command(words, allowed, files)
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


def _check_command(words: Sequence[str], allowed: Sequence[str], files: Workspace) -> None:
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
