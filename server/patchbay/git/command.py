"""Running git."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.platform.programs import find_program
from patchbay.settings.folders import disk_full, is_disk_full
from patchbay.text.printable import printable

# Set by git for its hooks and editors. An editor started from there would point us at the wrong repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
)  # fmt: skip
# Our messages are UTF-8, whatever the user's own are.
UTF8_MESSAGE = ("-c", "i18n.commitEncoding=UTF-8")
NO_HOOKS = ("-c", "core.hooksPath=/dev/null")
# Paths are names, never patterns; reading must not take the user's index.lock; nothing may wait for a terminal.
_ALWAYS = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
_IN_ENGLISH = {"LANGUAGE": "C", "LC_ALL": "C"}  # Some of its messages are read.


class GitError(PatchbayError):
    def __init__(self, command: str, status: int, output: str, folder: Path) -> None:
        message = f"git {command} failed: {printable(output) or f'exit status {status}'}"
        if is_disk_full(folder):
            super().__init__(f"{disk_full(folder)} {message}", "disk_full")
        elif re.search(r"index\.lock': File exists", output):
            super().__init__(
                "Another git process holds index.lock. Wait for it, or remove that file if none is running."
            )
        else:
            super().__init__(message)
        self.status, self.output = status, output


class Git:
    """git in one folder. A value of None in `env` removes that variable."""

    def __init__(self, folder: Path, env: Mapping[str, str | None] | None = None) -> None:
        self.folder = folder
        self.env: dict[str, str | None] = {**dict.fromkeys(REPOSITORY_VARIABLES), **_ALWAYS, **(env or {})}

    def with_env(self, env: Mapping[str, str | None]) -> Git:
        return Git(self.folder, {**self.env, **env})

    def run(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        """The command's output. Raises GitError unless its exit status is in `ok`."""
        if (program := git_program()) is None:
            raise GitError(args[0], 127, "git is not on the PATH. Install it.", self.folder)
        env = {name: value for name, value in {**os.environ, **_IN_ENGLISH, **self.env}.items() if value is not None}
        name = next((arg for arg in args if not arg.startswith("-") and "=" not in arg), args[0])
        try:
            done = subprocess.run([program, *args], cwd=self.folder, env=env, input=stdin, capture_output=True)
        except OSError as error:
            raise GitError(name, 127, f"it cannot start in {self.folder}: {error.strerror}.", self.folder) from error
        if done.returncode not in ok:
            output = (done.stderr or done.stdout).decode(errors="replace").strip()
            raise GitError(name, done.returncode, output, self.folder)
        return done.stdout

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The NUL-ended fields of a command that was given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).split("\0")[:-1]


@cache
def git_program() -> str | None:
    return find_program("git")
