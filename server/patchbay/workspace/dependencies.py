"""The ignored folders that a project's commands need, and linking them into a copy."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions

_ANYWHERE = ("node_modules", ".venv", "venv", "vendor")
_AT_THE_ROOT = ("bower_components", "deps", "Pods", "__pypackages__", ".pixi")
_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s;&|()<>'"]+)""")


def dependency_folders(exclusions: Exclusions, folders: Collection[str], nested: Iterable[str]) -> list[str]:
    """Those in the root or among `nested` that are not themselves among the copy's `folders`."""
    root = exclusions.root
    outer = (name for name in os.listdir(root) if name not in folders)
    names = [name for name in outer if name in (*_ANYWHERE, *_AT_THE_ROOT) or is_environment(root / name)]
    names += [path for path in nested if path not in folders]
    return [path for path in names if (root / path).is_dir() and may_lend(exclusions, path)]


def nested_candidates(root: Path, folder: str) -> list[str]:
    """What a folder below the root holds under the name of a dependency folder."""
    paths = (f"{folder}/{name}" for name in _ANYWHERE)
    return [path for path in paths if os.access(f"{root}/{path}", os.F_OK)]


def is_environment(folder: Path) -> bool:
    """Whether it is a Python or conda environment."""
    return any(os.access(folder / marker, os.F_OK) for marker in ("pyvenv.cfg", "conda-meta"))


def shell_words(argv: Sequence[str]) -> list[str]:
    """The words of a command, with those of a shell's script in place of the shell."""
    if len(argv) >= 3 and argv[1] == "-c" and argv[0].endswith("sh"):
        return ["".join(word) for word in _SHELL_WORD.findall(argv[2])]
    return list(argv)


def homes_of_programs(
    exclusions: Exclusions, folders: Collection[str], programs: Iterable[str], search_path: str | None
) -> Iterator[str]:
    """For each program that the project ignores, the outermost folder around it that is not among the copy's."""
    root = exclusions.root
    for program in programs:
        found = shutil.which(root / program if os.sep in program else program, path=search_path)
        for file in {os.path.normpath(found), os.path.realpath(found)} if found else ():
            if not Path(file).is_relative_to(root):
                continue
            path = Path(file).relative_to(root).as_posix()
            for above in (*reversed(list(disk.parents_of(path))), path):
                if above not in folders and may_lend(exclusions, above):
                    yield above
                    break


def link_in(root: Path, folder: Path, path: str) -> Iterator[str]:
    """Make the project's `path` appear in the copy, where nothing can be mounted.

    It yields the paths that would have to be made again after a change on either side.
    """
    if Path(path).name == "node_modules":
        yield from _link_packages(root, folder, path)
    else:
        (folder / path).symlink_to(root / path, target_is_directory=(root / path).is_dir())
        yield path


def _link_packages(root: Path, folder: Path, path: str) -> Iterator[str]:
    """Package by package, so that the links to a monorepo's own packages lead to the copy's and not the project's."""
    (folder / path).mkdir()
    yield path
    for entry in (root / path).iterdir():
        inner = f"{path}/{entry.name}"
        if entry.is_symlink():
            target = Path(os.path.realpath(entry))
            own = target.is_relative_to(root) and (folder / target.relative_to(root)).exists()
            (folder / inner).symlink_to(folder / target.relative_to(root) if own else target, entry.is_dir())
        elif entry.is_dir() and (entry.name.startswith("@") or entry.name == ".bin"):
            yield from _link_packages(root, folder, inner)
        elif entry.is_file():  # A package manager rewrites its records in place.
            shutil.copy(entry, folder / inner)
            yield inner
        elif entry.name not in (".cache", ".vite", ".vite-temp"):
            (folder / inner).symlink_to(entry, target_is_directory=True)


def may_lend(exclusions: Exclusions, path: str) -> bool:
    """Whether it is ignored but not excluded. An environment's own .gitignore hides what is in it, not the folder."""
    probe = f"{path}/anything" if (exclusions.root / path).is_dir() else path
    return exclusions.ignores(probe) and not exclusions.forbids(probe)
