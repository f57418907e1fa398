"""What a check sees besides the project's listed files, as a digest that is cheap to take again."""

from __future__ import annotations

import hashlib
import os
import threading
from glob import escape, glob
from pathlib import Path

from patchbay.process.platform.programs import find_program
from patchbay.settings.model import Settings
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.ignored.folders import CACHE, Searched, digest_of, digest_of_packages, entries_of, search
from patchbay.workspace.ignored.kinds import Included, is_dependencies, is_environment, is_generated, may_provide
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.poetry import poetry_environment
from patchbay.workspace.private_files import private_paths

_MOST_ENTRIES = 1000  # Of one included folder.

_lock = threading.Lock()
_searches: dict[Path, tuple[object, Searched]] = {}  # With the rules that each went by.


def surroundings(root: Path, settings: Settings) -> str:
    """It changes with the user's dependencies, generated and included files and `verify.files`, not when tests run."""
    root = Path(root).resolve()
    exclusions, included = Exclusions(root, settings.exclude), Included(root, settings.include)

    def judge(path: str, is_folder: bool) -> bool | None:
        is_wanted = included.has(path, is_folder) or ((is_folder or "env" in path) and is_dependencies(root, path))
        is_wanted = is_wanted or (not is_folder and is_generated(path))
        if not (is_wanted or is_folder) or exclusions.forbids(path, is_folder):
            return False
        if not may_provide(exclusions, path, is_folder):
            return None if is_folder else False
        return is_wanted or (None if included.may_lie_below(path) else False)

    rules = (settings.exclude, included.patterns, lines_of(root / ".gitignore"))
    with _lock:
        if _searches.get(root, (None,))[0] != rules:
            _searches[root] = rules, {}
        found = search(root, judge, _searches[root][1])
    activated = [os.environ.get("VIRTUAL_ENV") or poetry_environment(root, os.environ), os.environ.get("CONDA_PREFIX")]
    packages = {root / path for path in found if is_dependencies(root, path)}
    files = {root / path for path in (*found, *private_paths(root, settings.verify.files))} - packages
    packages.update(Path(folder) for folder in activated if folder)
    digests = [digest_of_packages(folder) for folder in sorted({folder.resolve() for folder in packages})]
    digests += [digest_of(entries_of(file.resolve(), _MOST_ENTRIES, CACHE)) for file in sorted(files)]
    if not any(map(is_environment, packages)):
        digests.append(ascii(_machines_python_packages()).encode())
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _machines_python_packages() -> list[str]:
    python = find_program("python3") or find_program("python")
    prefixes = [Path.home() / ".local", *([Path(python).parents[1], Path("/usr/local")] if python else ())]
    folders = {folder for prefix in prefixes for folder in glob(f"{escape(str(prefix))}/lib/python3*/*-packages")}
    return sorted(found for folder in folders for found in glob(f"{escape(folder)}/*-info"))
