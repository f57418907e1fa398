"""A suite's tasks, read from their folders."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.records import FileState
from patchbay.settings.check import check_value
from patchbay.settings.files import SUFFIXES, read_document
from patchbay.settings.model import CommandLine, Seconds
from patchbay.workspace import disk

Files = dict[str, FileState]
_PARTS = ("repo", "solution", "tests")
_LITTER = (".git", "__pycache__", ".pytest_cache", ".DS_Store")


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
        names = sorted(set(os.listdir(root / under)).difference(_LITTER))
    for path in (disk.join(under, name) for name in names):
        if disk.is_folder(disk.status_of(root / path)):
            yield from _files(root, path)
        elif state := disk.read_state(root, path, any_size=True):
            yield path, state
