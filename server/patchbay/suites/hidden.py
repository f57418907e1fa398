"""Keeping the tests from the agent until it is done, and then scoring it by them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import find_root
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child, shell_argv
from patchbay.records import FileChange, FileState
from patchbay.runs.checking.tests import edited_tests
from patchbay.settings.model import Settings
from patchbay.suites.tasks import Task
from patchbay.workspace import disk
from patchbay.workspace.copy import Copy
from patchbay.workspace.repository import git_folders

_OUTPUT_KEPT = 16_000
# Files that a test runner obeys or loads before any test.
_STEERING = r"\.?pytest\.(ini|toml)|(site|user)customize|(jest|vitest)\.config|\.mocharc"
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_MODULE_RUN = re.compile(r"\s-m\s*(\w+)")


def answers_to(task: Task) -> list[Path]:
    """Where the tests and the solution can be read on this machine: their folders, and the history that has them."""
    root = find_root(task.folder)
    return [*((task.folder / part).resolve() for part in ("tests", "solution")), *(git_folders(root) if root else ())]


def score(
    task: Task, root: Path, changes: Sequence[FileChange], settings: Settings, cancel: Cancel
) -> tuple[bool, str]:
    """Whether the test passes, and its output. It runs in a new copy, so only the agent's change is carried over."""
    contents, rigged = task.contents(), _rigging(task, changes)
    with Copy(root, settings, cancel=cancel) as copy:
        folder = copy.folder()
        lay(folder, {path: state for path, state in contents.repo.items() if copy.exclusions.excludes(path)})
        lay(folder, {change.path: change.after for change in changes if change.path not in rigged})
        lay(folder, contents.tests)
        launch = copy.launch_confined(shell_argv(task.test), network=settings.verify.network)
        ended = run_child(
            launch.argv, cwd=launch.cwd, env=launch.env, timeout=settings.timeout, cancel=cancel, merge_stderr=True
        )
    if ended.timed_out:
        raise PatchbayError(f"The test timed out after {settings.timeout:g} s. If it needs longer, raise `timeout`.")
    ignored = f"Scored without the agent's changes to {', '.join(sorted(rigged))}.\n" if rigged else ""
    return ended.status == 0, ignored + ended.stdout[-_OUTPUT_KEPT:]


def lay(folder: Path, files: Mapping[str, FileState | None]) -> None:
    """Put files in a folder. Whatever is in their way goes, and no link is followed."""
    with disk.explained("write in", str(folder)):
        for path, state in sorted(files.items(), key=lambda item: item[1] is not None):
            for parent in reversed(list(disk.parents_of(path))):
                if not disk.is_folder(disk.status_of(folder / parent)):
                    disk.remove(folder / parent)
            disk.remove(folder / path)
            disk.write_state(folder, path, state)


def _rigging(task: Task, changes: Sequence[FileChange]) -> set[str]:
    """Changes that bear on the hidden tests, not on the code under test. The solution's own files are fair game."""
    contents = task.contents()
    if not contents.tests:
        return set()
    command = task.test if isinstance(task.test, str) else " ".join(task.test)
    shadows = [f"^{module}" for module in _MODULE_RUN.findall(command) if not _is_in_repo(module, contents.repo)]
    steering = re.compile(f"({'|'.join([f'(^|/)({_STEERING})', *shadows])})($|[./])")
    suspects = {*edited_tests(changes), *(change.path for change in changes if steering.search(change.path))}
    if contents.solution:  # Without one, a file that the command names may be the very code to mend.
        suspects |= {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)} & contents.repo.keys()
        suspects.update(_PYTEST_SETTINGS if "pytest" in command else ())
    return suspects.intersection(change.path for change in changes) - contents.solution.keys()


def _is_in_repo(module: str, paths: Iterable[str]) -> bool:
    return any(path.startswith((f"{module}.", f"{module}/")) for path in paths)
