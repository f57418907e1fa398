"""Telling which ignored files a copy should have. The rest may be anything, such as notes, data or local secrets."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import Literal

from patchbay.process.platform.files import is_real_folder
from patchbay.workspace import disk
from patchbay.workspace.exclusions import LITTER, Exclusions
from patchbay.workspace.ignored import evidence
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import Patterns, Rules, lines_of

INCLUDE_FILE = ".worktreeinclude"

# "tracked build": its tool records what each product was made from, and so mends it after any change.
# "given": source or settings, which a command reads and seldom writes.
# "program": the home of a program that the user's settings name.
Kind = Literal["dependencies", "tracked build", "build", "given", "program"]

_DEPENDENCIES = Patterns((
    "node_modules", ".venv", "venv", "vendor", "/bower_components", "/deps", "/Pods", "/__pypackages__", "/.pixi",
    "/.yarn", "/.eggs", ".tox", ".nox",
))  # fmt: skip
_BUILT_FOLDERS = Patterns((
    "build/", "build[-_]*/", "[._]build/", "builddir/", "cmake-build-*/", "dist/", "dist-*/", "target/", "out/", "bin/",
    "obj/", "lib/", "es/", "esm/", "cjs/", "types/", "gen/", "generated/", "__generated__/", "*.egg-info/",
    "*.dist-info/", ".gradle/", ".next/", ".nuxt/", ".svelte-kit/", ".dart_tool/", ".stack-work/", "zig-out/",
    "CMakeFiles/", ".deps/", ".libs/", "build-aux/",
))  # fmt: skip
_BUILT_FILES = Patterns((
    "*.[oad]", "*.l[oa]", "*.obj", "*.lib", "*.so", "*.so.[0-9]*", "*.dylib", "*.dll", "*.pyd", "*.exe", "*.node",
    "*.wasm", "*.class", "*.jar", "*.mo", "*.tsbuildinfo",
    "Makefile", "Makefile.in", "configure", "config.status", "libtool", "aclocal.m4", "stamp-h1", "CMakeCache.txt",
    "*.cmake", "compile_commands.json",
))  # fmt: skip
_GENERATED = Patterns((
    "version.*", "_version.*", "__version__.py", "*_version.py", "*_pb2.py", "*_pb2.pyi", "*_pb2_grpc.py", "*.pb.*",
    "*[._]generated.*", "*[._]gen.*", "*.g.dart", "config.h", "config.h.in", "next-env.d.ts", ".pnp.*",
    "Cargo.lock", "package-lock.json", "yarn.lock", "pnpm-lock.yaml", "uv.lock", "poetry.lock", "Gemfile.lock",
    "composer.lock", "go.work", "go.work.sum",
))  # fmt: skip
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".pyx", ".pxd", ".rs")
_NATIVE_ENDINGS = (".o", ".obj", ".a", ".lib", ".so", ".dylib", ".dll", ".pyd", ".node", ".exe", ".rlib", ".rmeta")
_LITTER = Patterns(LITTER)
_MOST_INNER_FOLDERS = 50


@dataclass
class Found:
    lent: dict[str, Kind] = field(default_factory=dict)  # The outermost entries only.
    hollow: list[str] = field(default_factory=list)  # Folders that come empty, as programs expect to write into them.
    excluded: list[str] = field(default_factory=list)  # Files, outside ignored folders.


class Finder:
    """It looks again only into the project's folders in which something was noticed."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._others: dict[str, list[str]] = {}  # In each folder of the copy, what only the project has.

    def note_update(self) -> None:
        noticed = self._mirror.source.noticed
        if noticed is None:
            self._others.clear()
        for path in noticed or ():
            for folder in ("", *disk.parents_of(path)):
                self._others.pop(folder, None)

    def find(self, exclusions: Exclusions, include: Sequence[str], is_check: bool) -> Found:
        """A check gets what has a usual name. An agent gets that only on evidence that a tool has made it."""
        root, tree = exclusions.root, self._mirror.tree
        folders, included, found = {"", *tree.folders}, Included(root, include), Found()
        for folder in folders - self._others.keys():
            self._others[folder] = self._uncopied(folder)
        waiting = [path for folder, paths in self._others.items() if paths and folder in folders for path in paths]
        for path in waiting:
            is_folder = os.path.isdir(f"{root}/{path}")
            if path in tree.folders or path in tree.files.known:
                continue
            if exclusions.forbids(path, is_folder):
                found.excluded += [] if is_folder else [path]
                continue
            is_ignored, is_included = may_lend(exclusions, path, is_folder), included.has(path, is_folder)
            kind = kind_of(root, path) if is_ignored else None
            if is_ignored and (is_included or (kind and (is_check or evidence.is_made_by_a_tool(root / path)))):
                found.lent[path] = kind or "given"
            elif disk.is_folder(disk.status_of(root / path)):
                if not is_ignored or included.may_lie_below(path):
                    waiting += self._uncopied(path)
                elif kind:  # Such as build/debug, which CMake has marked.
                    waiting += filter(lambda inner: evidence.is_tracked_build(root / inner), _folders_in(root, path))
                if not (kind or _LITTER.verdict(path, True)):
                    found.hollow += _hollow(exclusions, path, is_check and is_ignored)
        return found

    def _uncopied(self, folder: str) -> list[str]:
        tree = self._mirror.tree
        try:
            paths = [disk.join(folder, name) for name in os.listdir(f"{self._mirror.source.root}/{folder}")]
        except OSError:
            return []
        others = (path for path in paths if path not in tree.files.known and path not in tree.folders)
        return [path for path in others if not path.endswith("__pycache__")]


class Included:
    """The ignored files that the setting `include` or .worktreeinclude asks for."""

    def __init__(self, root: Path, include: Sequence[str]) -> None:
        self.patterns = [*lines_of(root / INCLUDE_FILE), *include]
        self._rules = Rules(root, [Patterns(self.patterns)])

    def has(self, path: str, is_folder: bool) -> bool:
        return bool(self.patterns) and self._rules.hides(path, is_folder)

    def may_lie_below(self, folder: str) -> bool:
        """An ignored folder may be huge, so only a pattern that spells out the way leads into it."""
        for pattern in self.patterns:
            way = pattern.strip("/ ").split("/")[:-1]
            fixed = way[: way.index("**")] if "**" in way else way
            is_near = "**" in way or folder.count("/") < len(way)
            if way and is_near and all(map(fnmatch, folder.split("/"), fixed)):
                return True
        return False


def kind_of(root: Path, path: str) -> Kind | None:
    """What an ignored entry below `root`, which is the project or a copy, seems to be."""
    entry = root / path
    is_folder = entry.is_dir()
    if is_folder and is_dependencies(root, path):
        return "dependencies"
    if is_folder and evidence.is_tracked_build(entry):
        return "tracked build"
    if (_BUILT_FOLDERS if is_folder else _BUILT_FILES).verdict(path, is_folder):
        return "build"
    if is_folder:
        return None
    if evidence.is_native_program(entry):
        return "build"
    return "given" if is_generated(path) else "build" if evidence.has_source(entry) else None


def is_generated(path: str) -> bool:
    """By its name."""
    return bool(_GENERATED.verdict(path, False))


def is_dependencies(root: Path, path: str) -> bool:
    return (_DEPENDENCIES.verdict(path, True) or evidence.is_environment(root / path)) and (root / path).is_dir()


def is_native_source(path: str) -> bool:
    return path.endswith(_NATIVE_SOURCES)


def is_native_product(file: Path) -> bool:
    return file.name.endswith(_NATIVE_ENDINGS) or evidence.is_native_program(file)


def may_lend(exclusions: Exclusions, path: str, is_folder: bool) -> bool:
    """Whether it is ignored but not excluded. An environment's own .gitignore hides what is in it, not the folder."""
    probe = f"{path}/anything" if is_folder else path
    return exclusions.ignores(probe) and not exclusions.forbids(probe)


def _hollow(exclusions: Exclusions, path: str, with_inner: bool) -> Iterator[str]:
    """Not a package: Python would import an empty folder, and not say that it is missing."""
    folders = [path]
    for folder in folders:
        if not (exclusions.forbids(folder, True) or (exclusions.root / folder / "__init__.py").exists()):
            yield folder
            if with_inner and len(folders) < _MOST_INNER_FOLDERS:
                folders += _folders_in(exclusions.root, folder)[: _MOST_INNER_FOLDERS - len(folders)]


def _folders_in(root: Path, folder: str) -> list[str]:
    with suppress(OSError), os.scandir(root / folder) as entries:
        inner = filter(is_real_folder, islice(entries, 10 * _MOST_INNER_FOLDERS))
        return sorted(f"{folder}/{entry.name}" for entry in inner if entry.name != "__pycache__")
    return []
