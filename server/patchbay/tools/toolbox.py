"""The tools on one workspace, each with the words that describe it to a model.

Those words are sent with every request, so they are few.
"""

from collections.abc import Sequence
from functools import partial

from patchbay.process.cancel import Cancel
from patchbay.records import Selection
from patchbay.tools.commands import SHELL_SECONDS, Shell
from patchbay.tools.editing import FileEditor
from patchbay.tools.history import git_tool
from patchbay.tools.reading import Searcher, read_file
from patchbay.tools.tool import OutputLimits, Tool, parameters
from patchbay.workspace.base import Workspace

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
    ) -> None:
        self.editor = editor = FileEditor(files, limits, selection)
        searcher = Searcher(files, limits, cancel, timeout)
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
                f"Run a shell command at the project's root, and get its exit code and the end of its output.{only}",
                parameters(command="string", timeout=("number?", f"Seconds; {timeout:g} by default")),
                Shell(files, limits, cancel, timeout, allowed_commands).run_shell,
            ),
            Tool(
                "replace_lines",
                "Replace whole lines.",
                parameters(file_path="string", old_text="string", new_text="string", line="integer?"),
                editor.replace_lines,
            ),
            Tool("move_file", "Rename a file.", parameters(file_path="string", new_path="string"), editor.move_file),
        ]
        tools += filter(None, [git_tool(files, limits, cancel)])
        self.tools = {tool.name: tool for tool in tools}
