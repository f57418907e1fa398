"""Starting a child on Windows, in a job object that ends all that it starts when Patchbay's handle closes.

Only Windows can import this.
"""

from __future__ import annotations

import errno
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import win32api
import win32con
import win32job

from patchbay.errors import PatchbayError
from patchbay.process.platform.programs import CMD_OPTIONS, cmd_program, find_program, script_in

_ENDING_SECONDS = 5


class JobObject:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], options: dict[str, Any], in_terminal: bool) -> None:
        line, variables = _command_line(argv, options["cwd"], env)
        self._handle = win32job.CreateJobObject(None, "")
        limits = win32job.QueryInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation, limits)
        # It starts nothing before it is in the job. Without the user's console, their Ctrl+C does not reach it.
        flags = win32con.CREATE_SUSPENDED | (0 if in_terminal else win32con.CREATE_NO_WINDOW)
        self.process = subprocess.Popen(line, env={**env, **variables}, creationflags=flags, **options)
        try:
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            win32job.AssignProcessToJobObject(self._handle, win32api.OpenProcess(rights, False, self.process.pid))
            psutil.Process(self.process.pid).resume()
        except BaseException:
            self.process.kill()
            raise

    def kill(self) -> None:
        win32job.TerminateJobObject(self._handle, 1)

    def end(self) -> None:
        """Return once they are gone: until then, their files and folders cannot be deleted."""
        self.kill()
        deadline, counts = time.monotonic() + _ENDING_SECONDS, win32job.JobObjectBasicAccountingInformation
        while win32job.QueryInformationJobObject(self._handle, counts)["ActiveProcesses"]:
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)


# --- From a program and its arguments to the one line that Windows starts it with, in which text stays text.

_CARRIER = "PATCHBAY_SCRIPT"
# The last line of the batch file that npm writes for a package's program: `_prog` runs it, or it is a program itself.
_NPM_SHIM = re.compile(r'(?:"%_prog%" (?P<options>[^"%]*))?"%dp0%\\(?P<file>[^"%]+)" +%\*\s*\Z')


def _command_line(argv: Sequence[str], cwd: Path | str, env: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The line, and the variables that it needs. Raises FileNotFoundError if there is no such program."""
    program = find_program(os.path.join(cwd, argv[0]) if os.path.dirname(argv[0]) else argv[0], env.get("PATH", ""))
    if program is None:
        raise FileNotFoundError(errno.ENOENT, argv[0])
    argv = [*_behind_shim(program, env), *argv[1:]]
    if argv[0].lower().endswith((".bat", ".cmd")):
        # Without that variable, the batch file's `node` could be one of the project's.
        return _for_cmd(_line_for_batch(argv)), {"NoDefaultCurrentDirectoryInExePath": "1"}
    if (script := script_in(argv)) is not None and argv[1:4] == CMD_OPTIONS:
        return _for_cmd(script), {}
    if script is not None:  # Git's shell takes quotes and backslashes out of its arguments by rules of its own.
        return subprocess.list2cmdline([*argv[:2], f'eval "${_CARRIER}"', *argv[3:]]), {_CARRIER: script}
    return subprocess.list2cmdline(argv), {}


def _behind_shim(program: str, env: Mapping[str, str]) -> list[str]:
    """What npm's batch file would start. Going round cmd lets an argument be long, and hold line ends."""
    text = Path(program).read_text("utf-8", "replace") if program.lower().endswith(".cmd") else ""
    if not (shim := _NPM_SHIM.search(text)) or "@SET " in text:
        return [program]
    folder = os.path.dirname(program)
    file = os.path.normpath(os.path.join(folder, shim["file"]))
    if shim["options"] is None:
        return [file] if file.lower().endswith(".exe") else [program]
    node = find_program("node", os.pathsep.join([folder, env.get("PATH", "")])) if '"_prog=node"' in text else None
    return [node, *shim["options"].split(), file] if node else [program]


def _for_cmd(script: str) -> str:
    if re.search("[\r\n]", script := script.strip()):
        raise PatchbayError("cmd would run only the first line of this command. Join its lines with &&.")
    return f'"{cmd_program()}" {" ".join(CMD_OPTIONS)} "{script}"'


def _line_for_batch(argv: Sequence[str]) -> str:
    line = " ".join(map(_quoted_for_batch, argv))
    if re.search("[\r\n]|%.*%", line):  # No quotes protect these.
        raise PatchbayError(
            f"{argv[0]} is a batch file, which cannot take arguments with a line end or two % signs. "
            "Name the program that it starts."
        )
    return line


def _quoted_for_batch(word: str) -> str:
    """A doubled quote keeps cmd within quotes, where `&` and `|` are text, and programs read it as one."""
    if re.fullmatch(r"[\w./\\:@+-]+", word):
        return word
    return '"' + re.sub(r'(\\+)("|\Z)', r"\1\1\2", word).replace('"', '""') + '"'
