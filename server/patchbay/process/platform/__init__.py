"""All that differs between operating systems. No module outside this package asks which one it runs on.

This file has the plain facts. `platformdirs`, `filelock` and `psutil` hide their differences, and are called directly.
"""

import io
import os
import re
import sys
from pathlib import Path

_WINDOWS = os.name == "nt"

# A supervisor needs a session of its own, and a socket that it inherits. Windows has job objects instead.
CAN_SUPERVISE = not _WINDOWS
# Only Linux hands a supervisor the orphans of its child. Elsewhere they are searched for.
ADOPTS_ORPHANS = sys.platform == "linux"
# On macOS, system libraries may crash in a fork that starts no other program.
FORKS_SAFELY = sys.platform == "linux"
# The sandboxes that the system offers, the best first.
OWN_SANDBOXES = {"linux": ("bubblewrap", "landlock"), "darwin": ("seatbelt",)}.get(sys.platform, ())

OWN_NOTICES_ARE_MARKUP = sys.platform == "linux"

FILE_NAMES_IGNORE_CASE = sys.platform in ("darwin", "win32")
VARIABLES_IGNORE_CASE = _WINDOWS
HAS_RESERVED_FILE_NAMES = _WINDOWS
HAS_DRIVE_LETTERS = _WINDOWS
HAS_EXECUTABLE_BIT = not _WINDOWS
CAN_DELETE_READ_ONLY_FILES = not _WINDOWS

# Inside a virtual environment.
PROGRAM_FOLDER = "Scripts" if _WINDOWS else "bin"
PYTHON_PROGRAM = "Scripts/python.exe" if _WINDOWS else "bin/python"

CONFIG_FOLDER_VARIABLE = "APPDATA" if _WINDOWS else "XDG_CONFIG_HOME"
# Each must be set to give Patchbay another home folder. The last is the one that platformdirs obeys.
HOME_VARIABLES = ("HOME", "USERPROFILE", "WIN_PD_OVERRIDE_LOCAL_APPDATA") if _WINDOWS else ("HOME",)
USUAL_TEXT_EDITOR = "notepad" if _WINDOWS else "vi"


def describe_system() -> str:
    import platform

    return f"{platform.system()} {platform.release()} {platform.machine()}"


def user_and_group() -> str | None:
    if sys.platform != "win32":
        return f"{os.getuid()}:{os.getgid()}"
    return None


def session_of(process: int) -> int:
    if sys.platform != "win32":
        return os.getsid(process)
    return process


def path_of_uri(host: str | None, path: str) -> Path | None:
    """From the unescaped parts of a file URI. Only Windows has drive letters, and paths to other hosts."""
    if host:
        return Path(f"//{host}{path}") if _WINDOWS else None
    return Path(path[1:] if _WINDOWS and re.match(r"/\w:", path) else path)


def make_pipes_exact() -> None:
    """Windows would use a legacy code page in a pipe or a file, and write each LF of a diff as CRLF."""
    for stream in (sys.stdin, sys.stdout, sys.stderr) if _WINDOWS else ():
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors=stream.errors, newline=None if stream is sys.stdin else "")
