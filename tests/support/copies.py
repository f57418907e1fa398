"""Running commands in a copy, and skipping what needs a program that this machine lacks."""

import os
import shutil
from pathlib import Path

import pytest

from patchbay.process.child import run_child
from patchbay.process.platform.programs import shell_argv
from patchbay.records import FileState
from patchbay.settings.model import Settings
from patchbay.workspace.check_folder import CheckFolder
from patchbay.workspace.copy import Copy

# Read on import: each test then runs in a bare environment.
_REQUIRED, _PATH = bool(os.environ.get("CI")), os.environ.get("PATH")


def need(program, monkeypatch):
    """Put the program on the test's PATH. Its absence is a skip, but in CI a failure."""
    found = shutil.which(program, path=_PATH)
    if found is None:
        (pytest.fail if _REQUIRED else pytest.skip)(f"{program} is not installed")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{Path(found).parent}")


def copy_of(project, buffers=None, sandbox="none", hold_back=(), **settings):
    return Copy(project.root, Settings(sandbox=sandbox, **settings), buffers or {}, hold_back=hold_back)


def start(launch):
    return run_child(launch.argv, cwd=launch.cwd, env=launch.env, merge_stderr=True)


def agent(copy, command, **options):
    """The output of a command that must succeed."""
    ended = start(copy.launch_agent(shell_argv(command), os.environ, **options))
    assert ended.status == 0, ended.stdout
    return ended.stdout


def confined(copy, command, **options):
    return start(copy.launch_confined(shell_argv(command), **options))


def checked(project, command, files=(), sandbox="none", installed=None, **settings):
    """The output of a check on the project with those texts laid over it."""
    laid = {path: None if text is None else FileState(text.encode()) for path, text in dict(files).items()}
    with CheckFolder(project.root, Settings(sandbox=sandbox, **settings), laid, installed) as folder:
        return start(folder.launch(shell_argv(command))).stdout


def changed(copy):
    """Each changed path with its bytes before and after."""
    return {c.path: (c.before and c.before.data, c.after and c.after.data) for c in copy.changes()}


def contents(folder, skip=(".git",)):
    """Each file's bytes, link target or kind, found independently of the code under test."""
    found = {}
    for entry in folder.iterdir():
        if entry.name in skip:
            continue
        if entry.is_symlink():
            found[entry.name] = f"-> {os.readlink(entry)}"
        elif entry.is_dir():
            found |= {f"{entry.name}/{name}": value for name, value in contents(entry, skip).items()}
        else:
            found[entry.name] = entry.read_bytes() if entry.is_file() else "special"
    return found
