"""The files of `verify.files`, which only the check gets, and the values to mask in its output."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from patchbay.errors import PatchbayError
from patchbay.process.secrets import is_secret_name
from patchbay.records import FileState
from patchbay.text.encoding import decode
from patchbay.text.lines import to_lf
from patchbay.workspace import disk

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
    """A link stands for the file that it leads to, as a `.env` is often kept elsewhere."""
    states = ((path, disk.read_state(root, str((root / path).resolve()))) for path in private_paths(root, names))
    return {path: state for path, state in states if state}


def secrets_in(variables: Mapping[str, str], files: Iterable[FileState]) -> list[str]:
    """Longest first, as one may hold another."""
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
    """A line that assigns nothing, as in a key or a table, is a value as a whole."""
    for name, *spellings in _ASSIGNMENT.findall(text):
        yield name, "".join(spellings[:2]) or spellings[2].partition(" #")[0]
    for line in text.splitlines():
        if not re.match(r"""\s*(#|(export\s+)?["']?[\w.-]+["']?\s*[=:]\s*[^\s=])""", line):
            yield "", line
