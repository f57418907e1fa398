"""What a check gets besides the project's listed files: dependencies, generated files and `verify.files`."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from glob import escape, glob
from pathlib import Path, PurePath

from patchbay.errors import PatchbayError
from patchbay.process.platform.programs import find_program
from patchbay.process.secrets import is_secret_name
from patchbay.records import FileState
from patchbay.settings.model import Settings
from patchbay.text.encoding import decode
from patchbay.text.lines import to_lf
from patchbay.workspace import disk
from patchbay.workspace.environment import poetry_environment
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.ignored.folders import CACHE, Searched, digest_of, digest_of_packages, entries_of, search
from patchbay.workspace.ignored.kinds import Included, is_dependencies, is_environment, is_generated, may_provide
from patchbay.workspace.patterns import lines_of

# --- A digest of them all, which is cheap to take again.

_MOST_ENTRIES = 1000  # Of one included folder.

_lock = threading.Lock()
_searches: dict[Path, tuple[object, Searched]] = {}  # With the rules that each went by.


def surroundings(root: Path, settings: Settings) -> str:
    """A digest of the dependencies, the generated and included files and `verify.files`. A test run leaves it as is."""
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


# --- The files of `verify.files`, which only the check gets, and the values to mask in its output.

# NAME=value, "name": "value", and the like in TOML, YAML and INI.
_ASSIGNMENT = re.compile(r"""([A-Za-z_][\w.-]*)["']?[ \t]*[=:][ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))""")
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/@]+)@")
# A shorter value would be found in ordinary text, so it is masked only under the name of a credential.
_SHORTEST_VALUE, _SHORTEST_CREDENTIAL = 6, 3


def private_paths(root: Path, names: Sequence[str]) -> list[str]:
    """The files that the setting names by path, folder or wildcard."""
    found: list[Path] = []
    for name in names:
        parts = PurePath(name).parts
        if not parts or PurePath(name).anchor or not {"..", ".git"}.isdisjoint(parts):
            raise PatchbayError(
                f"`verify.files` has {name!r}, which is no file of the project. Give a path from its root."
            )
        for entry in [root / name] if (root / name).exists() else root.glob(re.sub(r"\*\*+(?!/)", "*", name)):
            found += disk.files_below(entry) if entry.is_dir() else [entry]
    return sorted({file.relative_to(root).as_posix() for file in found if file.is_file()})


def private_files(root: Path, names: Sequence[str]) -> dict[str, FileState]:
    """The contents of `verify.files`. A link is followed, as a `.env` is often kept elsewhere."""
    states = ((path, disk.read_state(root, str((root / path).resolve()))) for path in private_paths(root, names))
    return {path: state for path, state in states if state}


def secrets_in(variables: Mapping[str, str], files: Iterable[FileState]) -> list[str]:
    """The values to mask, longest first, as one may hold another."""
    pairs = list(variables.items())
    for state in files:
        pairs += _values_in(to_lf(decoded.text)) if (decoded := decode(state.data)) else ()
    pairs += [("PASSWORD", password) for _, value in pairs for password in _URL_PASSWORD.findall(value)]
    values = {
        line.strip()
        for name, value in pairs
        for line in value.splitlines()
        if len(line.strip()) >= (_SHORTEST_CREDENTIAL if is_secret_name(name) else _SHORTEST_VALUE)
    }
    return sorted(values | {json.dumps(value)[1:-1] for value in values}, key=lambda value: (-len(value), value))


def _values_in(text: str) -> Iterator[tuple[str, str]]:
    """Names and their values. A line that assigns nothing, as in a key or a table, is a value without a name."""
    for name, *spellings in _ASSIGNMENT.findall(text):
        yield name, "".join(spellings[:2]) or spellings[2].partition(" #")[0]
    for line in text.splitlines():
        if not re.match(r"""\s*(#|(export\s+)?["']?[\w.-]+["']?\s*[=:]\s*[^\s=])""", line):
            yield "", line
