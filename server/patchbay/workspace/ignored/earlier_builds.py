"""Which products may stay from one check to the next: those that the next build is sure to bring up to date."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path

from patchbay.process.platform.files import hides_lower_layers, last_change_ns
from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.ignored.evidence import is_compiled
from patchbay.workspace.ignored.kinds import Kind
from patchbay.workspace.ignored.loans import Loan, Loans
from patchbay.workspace.ignored.surveys import LOOK, entries_of
from patchbay.workspace.mirror import Mirror

# The files that say how to build. Make does not notice when one changes, and CMake keeps what an earlier one has set.
_CONFIGURING = ("CMakeLists.txt", ".cmake", "meson.build", "meson_options.txt", "meson.options")
_RECIPES = (
    *_CONFIGURING, "Makefile", "makefile", ".mk", "setup.py", "package.json", "tsconfig.json", "build.sh", "build.py",
    "build.js", "build.mjs",
)  # fmt: skip
_CODE = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".py", ".ts", ".tsx", ".js", ".jsx", ".java", ".kt", ".scss", ".proto")

_Replacements = Mapping[str, FileState | None]


class EarlierBuilds:
    """Of one check. Make it before the folder is furnished, and the `replacements` are laid over it."""

    def __init__(self, loans: Loans, mirror: Mirror, commands: str, replacements: _Replacements) -> None:
        self._loans, self._mirror, self._commands, self._replacements = loans, mirror, commands, replacements
        self._deleted = {path for path, state in replacements.items() if state is None}
        self._laid = {path: state and state.data for path, state in replacements.items() if path.endswith(_RECIPES)}
        self._began, notes = 0, loans.notes

        recipe, sources = notes.get("last_check", (None, ()))
        if self._builds() and not (recipe == (commands, self._recipes) and self._sources.issuperset(sources)):
            notes["built_from"] = None  # A build leaves behind what it no longer makes.
        for path, text in notes.get("laid", {}).items():
            saved = disk.read_state(mirror.tree.root, path)
            if path.endswith(_CONFIGURING) and text != self._laid.get(path, saved and saved.data):
                for folder in loans.of_kind("tracked build"):
                    loans.give_back(folder)
        notes["laid"] = self._laid

    def orphans(self) -> list[str]:
        """The user's products of sources that the replacements delete."""
        stems = {_stem(path) for path in self._deleted}
        namesakes = defaultdict(list)
        for path in (*self._sources, *self._deleted) if stems and self._builds() else ():
            if _stem(path) in stems:
                namesakes[_stem(path)].append(path)
        found = []
        for folder in self._builds() if namesakes else ():
            for inner, status in entries_of(self._loans.original_of(folder), LOOK):
                product = disk.join(folder, inner).rstrip("/")
                ranked = [(_kinship(product, path), path not in self._deleted) for path in namesakes[_stem(product)]]
                if ranked and not disk.is_folder(status) and (best := max(ranked))[0] and not best[1]:
                    found.append(product)
        return found

    def begin(self, has_orphans: bool) -> None:
        """Once all is laid. Make would not link again for a missing object, nor compile again for another flag."""
        mirror = self._mirror
        if self._builds() and (has_orphans or self._laid):
            now = mirror.settle()
            for path in self._sources:
                if (status := disk.status_of(f"{mirror.tree.root}/{path}")) and disk.mode_of(status) != LINK:
                    mirror.set_time(path, status, now)
        self._began = mirror.settle()

    def sift(self, is_whole: bool) -> int:
        """Remove what the check wrote that is no product of a build. Returns when it last built.

        All products are taken anew if it has overwritten such a file of the user's, or may have left one half written.
        """
        stems = cache(lambda: set(map(_stem, self._sources)) if self._recipes else set())
        is_spoiled, newest = not is_whole, 0
        for path, loan in self._builds("given").items():
            original = self._loans.original_of(path)
            place = self._loans.layer_of(loan) / "patchbay" if loan.way == "layered" else self._loans.place_of(path)
            entries = entries_of(place, None)
            for inner, status in reversed(entries):
                file, is_users = place / inner, loan.way != "made here"
                if last_change_ns(status) < self._began:
                    continue
                if disk.is_folder(status):
                    if is_users and (original / inner).is_dir():
                        is_spoiled = is_spoiled or self._has_lost(loan, original, place, inner)
                    elif inner or not is_users:
                        with suppress(OSError):
                            file.rmdir()
                elif loan.kind == "build" and disk.mode_of(status) and _is_built(file, stems()):
                    newest = max(newest, status.st_mtime_ns)
                elif is_users and os.path.lexists(original / inner):
                    is_spoiled = True
                else:
                    file.unlink()
            is_spoiled = is_spoiled or not entries
        self._loans.notes["built_from"] = None if is_spoiled else {}
        if self._builds():
            self._loans.notes["last_check"] = (self._commands, self._recipes), self._sources
        return newest

    @cached_property
    def _sources(self) -> set[str]:
        return (self._mirror.tree.files.known.keys() | self._replacements.keys()) - self._deleted

    @cached_property
    def _recipes(self) -> dict[str, object]:
        stamps = self._mirror.source.stamps.known
        return {**{path: stamps[path] for path in stamps if path.endswith(_RECIPES)}, **self._laid}

    def _builds(self, *others: Kind) -> dict[str, Loan]:
        return {path: loan for path, loan in self._loans.of_kind("build", *others).items() if loan.way != "too large"}

    def _has_lost(self, loan: Loan, original: Path, place: Path, folder: str) -> bool:
        """A layer has a mark for each file that was removed, unless the whole folder was."""
        if loan.way == "layered":
            return hides_lower_layers(str(place / folder))
        lost = set(os.listdir(original / folder)).difference(os.listdir(place / folder))
        return any(disk.join(folder, name) not in loan.withheld for name in lost)


def _is_built(file: Path, stems: Collection[str]) -> bool:
    is_named_after_a_source = _stem(file.name) in stems and file.suffix != ".pyc" and _stem(file.name) != ""
    return is_named_after_a_source or file.suffix == ".tsbuildinfo" or is_compiled(file)


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].partition("$")[0]


def _kinship(product: str, source: str) -> tuple[int, ...]:
    """Empty unless it may be made from that source. The more of their names and folders agree, the greater."""
    (*above, name), (*above_source, source_name) = product.split("/"), source.split("/")
    stem = os.path.splitext(source_name)[0]
    if name not in (stem, source_name) and not (source.endswith(_CODE) and name.startswith((f"{stem}.", f"{stem}$"))):
        return ()
    shared = takewhile(bool, map(str.__eq__, reversed(above), reversed(above_source)))
    return len(stem), len(list(shared))
