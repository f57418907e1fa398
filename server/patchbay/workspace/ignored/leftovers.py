"""What an agent has left in its copy under ignored names: source to propose, a tool's output, or something to name.

lib/util.py, lib/words.json     source, and what lies with it     proposed, and marked as ignored
lib/main.js, given src/main.ts  a tool's output                   dropped in silence
app.db                          neither                           dropped, and named
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from patchbay.process.platform.files import is_real_folder
from patchbay.workspace import disk
from patchbay.workspace.exclusions import LITTER, Exclusions
from patchbay.workspace.ignored.kinds import kind_of
from patchbay.workspace.patterns import Patterns

_MOST_FILES = 200  # An agent does not write more into one new folder by hand.
_LITTER = Patterns((*LITTER, "*.log", "*.tmp", "*.swp", "*~", "*.orig", "*.map", "*.min.*", ".*cache*", ".coverage.*"))
# Unlike lib/ or bin/, these seldom hold what was written by hand, unless in a language that no tool emits.
_OUTPUT_FOLDERS = Patterns(("build/", "_build/", "dist/", "out/", "target/", "obj/", ".*/",
    "coverage/", "htmlcov/", "site/", "_site/", "gen/", "generated/"))  # fmt: skip
_EMITTED = (".js", ".mjs", ".cjs", ".d.ts", ".css", ".html", ".c", ".h", ".cpp", ".java", ".rs")
_SOURCE = (
    *_EMITTED, ".py", ".pyi", ".pyx", ".ts", ".tsx", ".jsx", ".vue", ".svelte", ".scss", ".rb", ".go", ".php", ".kt",
    ".scala", ".swift", ".cs", ".fs", ".cc", ".hpp", ".m", ".ex", ".exs", ".erl", ".hs", ".ml", ".clj", ".lua", ".dart",
    ".zig", ".jl", ".r", ".pl", ".pm", ".sh", ".ps1", ".sql", ".tf", ".proto",
)  # fmt: skip


class Leftover(NamedTuple):
    proposed: list[str]
    is_worth_naming: bool = False


class Leftovers:
    """`known` are the files with which the copy in `root` began."""

    def __init__(self, root: Path, known: Collection[str], exclusions: Exclusions) -> None:
        self._root, self._known, self._exclusions = root, known, exclusions

    def judge(self, entry: str) -> Leftover:
        """Of an outermost ignored file or folder."""
        found = list(islice(self._files(entry), _MOST_FILES + 1))
        unexplained = [path for path in found if not self._is_made_by_a_tool(path, entry)]
        if len(found) <= _MOST_FILES and any(path.lower().endswith(_SOURCE) for path in unexplained):
            return Leftover(unexplained)
        return Leftover([], bool(unexplained))

    def _files(self, path: str) -> Iterator[str]:
        status = disk.status_of(self._root / path)
        is_folder = disk.is_folder(status)
        if _LITTER.verdict(path, is_folder) or self._exclusions.forbids(path, is_folder):
            return
        if disk.mode_of(status):
            yield path
        elif is_folder and kind_of(self._root, path) not in ("dependencies", "tracked build"):
            for entry in sorted(disk.entries_in(self._root / path), key=is_real_folder):
                yield from self._files(f"{path}/{entry.name}")

    def _is_made_by_a_tool(self, path: str, entry: str) -> bool:
        if kind_of(self._root, path):
            return True
        is_in_output = path != entry and _OUTPUT_FOLDERS.verdict(entry, True)
        if is_in_output and (path.endswith(_EMITTED) or not path.lower().endswith(_SOURCE)):
            return True
        namesakes = self._by_stem.get(_stem(path), [])
        if path.endswith((".js", ".mjs", ".cjs", ".d.ts")) and any(
            name.endswith((".ts", ".tsx")) for name in namesakes
        ):
            return True
        own = disk.read_state(self._root, path, any_size=True) if namesakes else None
        is_copy = any(disk.read_state(self._root, name, any_size=True) == own for name in namesakes[:_MOST_FILES])
        return is_copy and bool(is_in_output or (own and own.data))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._known:
            found[_stem(path)].append(path)
        return found


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]
