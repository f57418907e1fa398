"""Finding landed lines that the user has moved to another file. A commit without them would lose code."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.landing.disk import read_file
from patchbay.landing.lineage import comparable_lines
from patchbay.records import FileState
from patchbay.text.layout import Lines, line_key, tokens

# Such a line stands in many files without having moved.
_IMPORT = re.compile(r"\s*(import|from|use|using|require|package|#\s*include)\b")
_FEWEST_TOKENS = 3


def telling_lines(lines: Lines, is_whole_file: bool) -> set[str]:
    """The keys of the lines by which these can be recognised elsewhere."""
    keys = {line_key(line) for line in lines if len(tokens([line])) >= _FEWEST_TOKENS and not _IMPORT.match(line)}
    return (keys - {""} or set(map(line_key, lines if is_whole_file else ()))) - {""}


def keys_in(state: FileState | None) -> set[str]:
    return set(map(line_key, comparable_lines(state)))


def has_most_of(keys: Collection[str], wanted: set[str]) -> bool:
    return bool(wanted) and 2 * len(wanted.intersection(keys)) >= len(wanted)


class UncommittedFiles:
    """The files that moved lines could be in. They are read only once some have vanished."""

    def __init__(self, repository: Repository, unsaved: Mapping[str, bytes]) -> None:
        self._repository, self.unsaved = repository, unsaved

    def holding(self, wanted: set[str]) -> Iterator[str]:
        return (path for path, keys in self._keys.items() if has_most_of(keys, wanted))

    def read(self, path: str) -> FileState | None:
        return FileState(self.unsaved[path]) if path in self.unsaved else read_file(self._repository.root, path)

    @cached_property
    def _keys(self) -> dict[str, set[str]]:
        found = {}
        for path in sorted(self._repository.uncommitted() | self.unsaved.keys()):
            with contextlib.suppress(PatchbayError):  # Too large, or not readable.
                found[path] = keys_in(self.read(path))
        return found
