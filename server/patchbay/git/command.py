"""Running git, through GitPython's command wrapper."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.caller import cached_by_caller
from patchbay.process.platform.programs import find_program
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
_HOOK_EVENTS = (
    "pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "post-rewrite", "reference-transaction",
    "post-index-change", "post-checkout", "pre-merge-commit", "post-merge", "pre-rebase", "pre-push",
)  # fmt: skip
# Newer git also runs hooks that are named in its configuration.
NO_CONFIGURED_HOOKS = {f"hook.{event}.enabled": "false" for event in _HOOK_EVENTS}
NO_HOOKS = tuple(
    word for pair in {"core.hooksPath": "/dev/null", **NO_CONFIGURED_HOOKS}.items() for word in ("-c", "=".join(pair))
)
# Paths are names, never patterns; reading must not take the user's index.lock; nothing may wait for a terminal.
_ALWAYS = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
SLOW_SECONDS = 6 * limits.GIT_SECONDS  # For the user's commit hooks, and for packing a whole history.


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
    """git in one folder, and in English. A value of None in `env` removes that variable."""

    def __init__(self, folder: Path, env: Mapping[str, str | None] | None = None) -> None:
        self.folder = folder
        self.env: dict[str, str | None] = {**dict.fromkeys(REPOSITORY_VARIABLES), **_ALWAYS, **(env or {})}

    def with_env(self, env: Mapping[str, str | None]) -> Git:
        return Git(self.folder, {**self.env, **env})

    def run(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,), seconds: float | None = None) -> bytes:
        """The command's output. Raises GitError unless it ends in time, with an exit status that is in `ok`."""
        name = next((arg for arg in args if not arg.startswith("-") and "=" not in arg), args[0])
        if (program := git_program()) is None:
            raise GitError(name, 127, "git is not on the PATH. Install it.", self.folder)
        try:
            execute: Any = load_gitpython(program).execute  # Its types allow neither None in `env` nor `folder`.
            started = execute(
                [program, *args],
                istream=subprocess.PIPE,
                as_process=True,
                shell=False,
                env=self.env,
                folder=self.folder,
            )
        except (ImportError, _CannotStart) as error:
            raise GitError(name, 127, f"it cannot start in {self.folder}: {error}.", self.folder) from error
        process, seconds = started.proc, seconds or limits.GIT_SECONDS
        try:
            # GitPython's own `kill_after_timeout` takes no input as bytes, and does not work on Windows.
            stdout, stderr = process.communicate(stdin, timeout=seconds)
        except subprocess.TimeoutExpired:
            process.end()
            advice = "See whether a hook, a filter or a disk makes it wait."
            raise GitError(name, 124, f"it was stopped after {seconds:g} seconds. {advice}", self.folder) from None
        if process.returncode not in ok:
            raise GitError(name, process.returncode, (stderr or stdout).decode(errors="replace").strip(), self.folder)
        return bytes(stdout)

    def text(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"", ok: tuple[int, ...] = (0,)) -> list[str]:
        """The NUL-ended fields of a command that was given `-z`."""
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok)).split("\0")[:-1]


@cached_by_caller
def git_program() -> str | None:
    return find_program("git")


@cache
def load_gitpython(program: str) -> git.Git:
    """Not before git is needed: the import takes about 50 ms. It raises ImportError if git does not work."""
    if not all(map(os.path.isabs, os.get_exec_path())):  # The import runs `git version`, which must not be a project's.
        os.environ["GIT_PYTHON_GIT_EXECUTABLE"] = program
    import git

    git.cmd.safer_popen = partial(_start, git.cmd.safer_popen)
    return git.Git()


def _start(usual: Callable[..., Any], command: list[str], folder: Path | None = None, **options: Any) -> Any:
    """Takes the place of the function by which GitPython starts a process. Only our own calls give a `folder`.

    GitPython cannot remove a variable. It also expands `$` in a folder's name, and where a folder has gone it runs git
    in the current one, which may be another repository.
    """
    if folder is None:
        return usual(command, **options)
    options["cwd"] = folder
    options["env"] = {name: value for name, value in options["env"].items() if value is not None}
    try:
        return _GitProcess(command, **options)
    except OSError as error:
        raise _CannotStart(error.strerror) from error


class _CannotStart(Exception):
    """Not an OSError, which GitPython would report as a missing git."""


class _GitProcess(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """Git has ended once its pipes are closed. Waiting with a limit would poll, and add 1 ms to each command."""
        return super().wait()

    def end(self) -> None:
        """Stop git with its hooks and filters. It is asked first, so that it can remove its lock files."""
        import psutil

        with suppress(psutil.Error):
            family = [own := psutil.Process(self.pid), *own.children(recursive=True)]
            own.terminate()
            with suppress(psutil.TimeoutExpired):
                own.wait(timeout=2)
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
