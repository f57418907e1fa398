"""The tools on one workspace, each with the words that describe it to a model.

Those words are sent with every request, so they are few.
"""

import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.records import Selection
from patchbay.tools.commands import SHELL_SECONDS, Shell
from patchbay.tools.editing import FileEditor
from patchbay.tools.history import git_tool
from patchbay.tools.reading import Searcher, read_file
from patchbay.tools.tool import OutputLimits, Tool, parameters
from patchbay.workspace.base import Workspace
from patchbay.workspace.disk import is_below

READING = ("read_file", "grep", "find", "ls")
WRITING = ("edit_file", "write_file", "delete_file")
TEXT_EDITS = ("replace_lines", "move_file")  # Offered to no model: they carry out edits that were written as text.


class Toolbox:
    def __init__(
        self,
        files: Workspace,
        limits: OutputLimits,
        cancel: Cancel,
        *,
        selection: Selection | None = None,
        timeout: float = SHELL_SECONDS,
        allowed_commands: Sequence[str] | None = None,
        start: str = "",
    ) -> None:
        """`start` is the folder where relative paths start."""
        self._files, self._start = files, start
        self.editor = editor = FileEditor(files, limits, selection)
        searcher = Searcher(files, limits, cancel, timeout)
        where = start if start and allowed_commands is None else "the project's root"  # A list is about root paths.
        only = "" if allowed_commands is None else f" Only these are allowed: {', '.join(allowed_commands)}."
        tools = [
            Tool(
                "read_file",
                "Read a file. Each line is shown after its number and ' | ', which are not part of it.",
                parameters(file_path="string", offset=("integer?", "Lines to skip"), limit=("integer?", "Most lines")),
                partial(read_file, files, limits),
            ),
            Tool(
                "edit_file",
                "Replace old_text with new_text. old_text must match one place exactly; "
                "of several, the one inside the user's selection is taken.",
                parameters(file_path="string", old_text="string", new_text="string"),
                editor.edit_file,
            ),
            Tool(
                "write_file",
                "Create a file, or replace all of one.",
                parameters(file_path="string", contents="string"),
                editor.write_file,
            ),
            Tool("delete_file", "Delete a file.", parameters(file_path="string"), editor.delete_file),
            Tool(
                "grep",
                "Search files, line by line, for a Python regular expression. Start it with (?i) to ignore case.",
                parameters(pattern="string", path=("string?", "A file or folder")),
                searcher.grep,
            ),
            Tool(
                "find",
                "Find files by a glob, such as *.py or src/**/test_*.",
                parameters(pattern="string", path=("string?", "A folder")),
                searcher.find,
            ),
            Tool("ls", "List a folder.", parameters(path="string?"), searcher.ls),
            Tool(
                "run_shell",
                f"Run a shell command in {where}, and get its exit code and the end of its output.{only}",
                parameters(command="string", timeout=("number?", f"Seconds; {timeout:g} by default")),
                Shell(files, limits, cancel, timeout, allowed_commands, start).run_shell,
            ),
            Tool(
                "replace_lines",
                "Replace whole lines.",
                parameters(file_path="string", old_text="string", new_text="string", line="integer?"),
                editor.replace_lines,
            ),
            Tool("move_file", "Rename a file.", parameters(file_path="string", new_path="string"), editor.move_file),
        ]
        if start:
            tools = [replace(tool, call=partial(self._called_in_start, tool)) for tool in tools]
        tools += filter(None, [git_tool(files, limits, cancel)])
        self.tools = {tool.name: tool for tool in tools}

    def from_root(self, path: str) -> str:
        """A model also repeats the paths that it was shown, which start at the root."""
        if not self._start or os.path.isabs(path):
            return path
        here = posixpath.join(self._start, path)
        is_nested = "/" in path.strip("/") and not path.startswith(("./", "../"))
        is_as_shown = is_below(path, self._start) or (is_nested and self._exists(path))
        return path if is_as_shown and not self._exists(here) else here

    def _called_in_start(self, tool: Tool, /, **arguments: Any) -> str:
        arguments = ({"path": "."} if "path" in tool.parameters["properties"] else {}) | arguments
        paths = {name: self.from_root(path) for name, path in arguments.items() if name.endswith("path")}
        return tool.call(**arguments | paths)

    def _exists(self, path: str) -> bool:
        with suppress(PatchbayError):
            plain = self._files.resolve(path)
            return (self._files.root / plain).is_dir() or self._files.read(plain) is not None
        return False
