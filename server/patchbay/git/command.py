"""Running git, through GitPython's command wrapper: its object layer cannot read every repository."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, cast

from patchbay.errors import PatchbayError
from patchbay.process.platform import without_variables
from patchbay.settings.folders import disk_full, is_disk_full
from patchbay.text.printable import printable

if TYPE_CHECKING:
    import git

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
        # GitPython can add variables but not remove them.
        unset = [name for name, value in self.env.items() if value is None]
        child = _wrapper()(self.folder).execute(
            without_variables(unset, [program, *args]),
            istream=subprocess.PIPE,
            as_process=True,
            env={name: value for name, value in self.env.items() if value is not None},
        )
        process = cast("subprocess.Popen[bytes]", child.proc)
        output, errors = process.communicate(stdin)
        if process.returncode not in ok:
            name = next(arg for arg in args if not arg.startswith("-") and "=" not in arg)
            raise GitError(name, process.returncode, (errors or output).decode(errors="replace").strip(), self.folder)
        return output

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The NUL-ended fields of a command that was given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).split("\0")[:-1]


@cache
def git_program() -> str | None:
    return shutil.which("git")


@cache
def _wrapper() -> type[git.Git]:
    # Imported late: it takes 0.1 s, and fails on a machine without git.
    import git

    return git.Git
