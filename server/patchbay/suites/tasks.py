"""A suite's tasks: reading them from their folders, and scoring a change by their hidden tests."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.process.platform.programs import shell_argv
from patchbay.records import FileChange, FileState
from patchbay.runs.checking.tests import is_test_file
from patchbay.settings.check import Seconds, check_value
from patchbay.settings.files import SUFFIXES, read_document
from patchbay.settings.model import CommandLine, Settings
from patchbay.settings.project import find_root, git_folders
from patchbay.workspace import disk
from patchbay.workspace.copy import Copy

Files = dict[str, FileState]
_PARTS = ("repo", "solution", "tests")
_IGNORED_NAMES = (".git", "__pycache__", ".pytest_cache", ".DS_Store")


@dataclass(frozen=True)
class _TaskFile:
    problem: str
    test: CommandLine
    timeout: Seconds | None = None


@dataclass(frozen=True)
class Contents:
    repo: Files
    solution: Files
    tests: Files


@dataclass(frozen=True)
class Task:
    """`timeout` is for the agent, and once more for the test."""

    id: str
    problem: str
    test: CommandLine
    timeout: float | None
    folder: Path
    packed: Contents | None = field(default=None, repr=False, compare=False)

    @property
    def task_id(self) -> str:
        return self.id

    def contents(self) -> Contents:
        return self.packed or Contents(*(dict(_files((self.folder / part).resolve())) for part in _PARTS))

    def with_files(self) -> Task:
        """A task that needs no folder, and so can go to another machine."""
        return replace(self, packed=self.contents())

    def fingerprint(self) -> str:
        digest = hashlib.sha256(ascii((self.problem, self.test, self.timeout)).encode())
        for part, files in vars(self.contents()).items():
            for path, state in files.items():
                digest.update(ascii((part, path, state.mode, len(state.data))).encode() + state.data)
        return digest.hexdigest()


def load_tasks(folder: Path | str) -> list[Task]:
    """The tasks in a folder, by name; or the one that it is. One that is faulty is a PatchbayError, not left out."""
    suite = Path(folder).expanduser().resolve()
    if not suite.is_dir():
        raise UsageError(f"There is no folder {folder}. Name one whose folders each hold a task.toml and a repo/.")
    with disk.explained("read", str(suite)):
        inside = [suite] if _task_file(suite) else sorted(suite.iterdir())
        folders = [path for path in inside if path == suite or (path.is_dir() and not path.name.startswith("."))]
        tasks = [_task(path) for path in folders if _task_file(path) or (path / "repo").is_dir()]
    if not tasks:
        raise UsageError(f"There is no task in {suite}. A task is a folder with a task.toml and a repo/.")
    return tasks


def _task_file(folder: Path) -> Path | None:
    names = {name.lower(): name for name in os.listdir(folder)}
    return next((folder / names[f"task{suffix}"] for suffix in SUFFIXES if f"task{suffix}" in names), None)


def _task(folder: Path) -> Task:
    if (file := _task_file(folder)) is None:
        raise PatchbayError(f"{folder} has a repo/ but no task.toml. Add one, with `problem` and `test`.")
    document = read_document(file)
    try:
        read: _TaskFile = check_value("task", document, _TaskFile)
    except PatchbayError as error:
        raise PatchbayError(f"{file}: {str(error).replace('`task.', '`')}") from None
    for key, text in (("problem", read.problem), ("test", "".join(read.test))):
        if not text.strip():
            raise PatchbayError(f"{file}: `{key}` is empty. Fill it in.")
    if re.search("[\xa0\u200b\u202f\ufeff]", "".join(read.test)):  # It would fail for every agent.
        raise PatchbayError(f"{file}: `test` has a no-break or invisible space. Type a plain one.")
    # Without its tests a task would be scored all the same, and wrongly.
    for name in os.listdir(folder):
        if name not in _PARTS and name.lower().rstrip("s") in ("repo", "solution", "test") and (folder / name).is_dir():
            raise PatchbayError(f"{folder}: {unknown('folder', name, _PARTS)}")
    if not (folder / "repo").is_dir():
        raise PatchbayError(f"{folder} has no repo/. Put the files that the agent starts from there.")
    return Task(folder.name, read.problem, read.test, read.timeout, folder)


def _files(root: Path, under: str = "") -> Iterator[tuple[str, FileState]]:
    if not root.is_dir():
        return
    with disk.explained("read", str(root / under)):
        names = sorted(set(os.listdir(root / under)).difference(_IGNORED_NAMES))
    for path in (disk.join(under, name) for name in names):
        if disk.is_folder(disk.status_of(root / path)):
            yield from _files(root, path)
        elif state := disk.read_state(root, path, any_size=True):
            yield path, state


# Keeping the tests from the agent until it is done, and then scoring it by them.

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
    suspects = {change.path for change in changes if is_test_file(change) or steering.search(change.path)}
    if contents.solution:  # Without one, a file that the command names may be the very code to mend.
        suspects |= {word.removeprefix("./") for word in re.findall(r"[\w./-]+", command)} & contents.repo.keys()
        suspects.update(_PYTEST_SETTINGS if "pytest" in command else ())
    return suspects.intersection(change.path for change in changes) - contents.solution.keys()


def _is_in_repo(module: str, paths: Iterable[str]) -> bool:
    return any(path.startswith((f"{module}.", f"{module}/")) for path in paths)
