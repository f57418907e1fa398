"""The tools as a toolkit for any agent framework."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError
from patchbay.process.cancel import Cancel
from patchbay.tools.commands import DEFAULT_COMMANDS, SHELL_SECONDS, CommandFailed
from patchbay.tools.tool import OutputLimits
from patchbay.tools.toolbox import READING, WRITING, Toolbox
from patchbay.workspace.base import Folder, Workspace


class CodingTools:
    """Read, edit, write, search and run commands in `base_dir`, or in a run's `workspace`.

    Each tool returns text for a model, and a failure as text that starts with "Error:". The `enable_` flags choose
    what `tools`, `async_tools` and `functions` offer. One that can change files also refuses a direct call when off.
    """

    def __init__(
        self,
        base_dir: Path | str | None = None,
        restrict_to_base_dir: bool = True,
        max_lines: int = OutputLimits.lines,
        max_bytes: int = OutputLimits.bytes,
        shell_timeout: float = SHELL_SECONDS,
        enable_read_file: bool = True,
        enable_edit_file: bool = True,
        enable_write_file: bool = True,
        enable_run_shell: bool = True,
        enable_grep: bool = False,
        enable_find: bool = False,
        enable_ls: bool = False,
        all: bool = False,
        allowed_commands: Sequence[str] | None = None,
        *,
        workspace: Workspace | None = None,
    ) -> None:
        if min(max_lines, max_bytes, shell_timeout) <= 0:
            raise UsageError("max_lines, max_bytes and shell_timeout must each be more than 0.")
        if isinstance(allowed_commands, str):
            raise UsageError(f"allowed_commands must be a list, such as [{allowed_commands!r}].")
        # Programs call these too, and expect a file as it is stored.
        folder = Path(base_dir or ".").expanduser()
        self._files = workspace or Folder(folder, confined=restrict_to_base_dir, shows_cells=False)
        self.base_dir = self._files.root
        if not self.base_dir.is_dir():
            raise UsageError(f"base_dir is not a folder: {self.base_dir}")
        self.restrict_to_base_dir = restrict_to_base_dir
        self.max_lines, self.max_bytes, self.shell_timeout = max_lines, max_bytes, shell_timeout
        self.allowed_commands = list(DEFAULT_COMMANDS if allowed_commands is None else allowed_commands)
        flags = {
            "read_file": enable_read_file, "edit_file": enable_edit_file, "write_file": enable_write_file,
            "run_shell": enable_run_shell, "grep": enable_grep, "find": enable_find, "ls": enable_ls,
        }  # fmt: skip
        self.functions: dict[str, Callable[..., str]] = {
            name: getattr(self, name) for name, enabled in flags.items() if enabled or all
        }
        self._writing = threading.Lock()  # Frameworks run a reply's calls at once; two edits must not undo each other.

    @property
    def tools(self) -> list[Callable[..., str]]:
        return list(self.functions.values())

    @property
    def async_tools(self) -> list[Callable[..., object]]:
        return [getattr(self, f"a{name}") for name in self.functions]

    def read_file(self, file_path: str | Path, offset: int = 0, limit: int | None = None) -> str:
        """Read a file with line numbers: at most `limit` lines, after skipping `offset`."""
        return self._call("read_file", Cancel(), file_path=file_path, offset=offset, limit=limit)

    def edit_file(self, file_path: str | Path, old_text: str, new_text: str) -> str:
        """Replace `old_text`, which must match one place, with `new_text`. Returns the diff."""
        return self._call("edit_file", Cancel(), file_path=file_path, old_text=old_text, new_text=new_text)

    def write_file(self, file_path: str | Path, contents: str) -> str:
        """Create a file, or replace all of one."""
        return self._call("write_file", Cancel(), file_path=file_path, contents=contents)

    def run_shell(self, command: str, timeout: float | None = None) -> str:
        """Run a shell command. Returns its exit code and the end of its output."""
        return self._call("run_shell", Cancel(), command=command, timeout=timeout)

    def grep(self, pattern: str, path: str | Path | None = None) -> str:
        """Search files, line by line, for a regular expression."""
        return self._call("grep", Cancel(), pattern=pattern, path=path)

    def find(self, pattern: str, path: str | Path | None = None) -> str:
        """Find files by a glob."""
        return self._call("find", Cancel(), pattern=pattern, path=path)

    def ls(self, path: str | Path | None = None) -> str:
        """List a folder."""
        return self._call("ls", Cancel(), path=path)

    async def aread_file(self, file_path: str | Path, offset: int = 0, limit: int | None = None) -> str:
        """Read a file with line numbers: at most `limit` lines, after skipping `offset`."""
        return await self._call_on_thread("read_file", file_path=file_path, offset=offset, limit=limit)

    async def aedit_file(self, file_path: str | Path, old_text: str, new_text: str) -> str:
        """Replace `old_text`, which must match one place, with `new_text`. Returns the diff."""
        return await self._call_on_thread("edit_file", file_path=file_path, old_text=old_text, new_text=new_text)

    async def awrite_file(self, file_path: str | Path, contents: str) -> str:
        """Create a file, or replace all of one."""
        return await self._call_on_thread("write_file", file_path=file_path, contents=contents)

    async def arun_shell(self, command: str, timeout: float | None = None) -> str:
        """Run a shell command. Returns its exit code and the end of its output."""
        return await self._call_on_thread("run_shell", command=command, timeout=timeout)

    async def agrep(self, pattern: str, path: str | Path | None = None) -> str:
        """Search files, line by line, for a regular expression."""
        return await self._call_on_thread("grep", pattern=pattern, path=path)

    async def afind(self, pattern: str, path: str | Path | None = None) -> str:
        """Find files by a glob."""
        return await self._call_on_thread("find", pattern=pattern, path=path)

    async def als(self, path: str | Path | None = None) -> str:
        """List a folder."""
        return await self._call_on_thread("ls", path=path)

    def _call(self, name: str, cancel: Cancel, **arguments: object) -> str:
        if name not in self.functions and name not in READING:
            return f"Error: {name} is switched off by enable_{name}."
        toolbox = Toolbox(
            self._files,
            OutputLimits(self.max_lines, self.max_bytes, shortens_data=False),
            cancel,
            timeout=self.shell_timeout,
            allowed_commands=self.allowed_commands if self.restrict_to_base_dir else None,
        )
        plain = {key: str(value) if isinstance(value, Path) else value for key, value in arguments.items()}
        try:
            with self._writing if name in WRITING else nullcontext():
                return toolbox.tools[name].run(plain)
        except CommandFailed as failure:
            return str(failure)
        except PatchbayError as error:
            return f"Error: {error}"

    async def _call_on_thread(self, name: str, **arguments: object) -> str:
        cancel = Cancel()
        try:
            return await asyncio.to_thread(self._call, name, cancel, **arguments)
        except asyncio.CancelledError:
            cancel.stop()
            raise
