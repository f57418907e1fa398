"""Telling which ignored files a copy should have. The rest may be anything, such as notes, data or local secrets."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Literal

from patchbay.records import EXECUTABLE
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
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
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_TRACKED_BUILD_MARKS = ("CMakeCache.txt", "build.ninja", ".rustc_info.json")
_BUILT = Patterns((
    "build/", "build[-_]*/", "[._]build/", "builddir/", "cmake-build-*/", "dist/", "dist-*/", "target/", "out/", "bin/",
    "obj/", "lib/", "es/", "esm/", "cjs/", "types/", "gen/", "generated/", "__generated__/", "*.egg-info/",
    "*.dist-info/", ".gradle/", ".next/", ".nuxt/", ".svelte-kit/", ".dart_tool/", ".stack-work/", "zig-out/",
    "CMakeFiles/", ".deps/", ".libs/", "build-aux/",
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
# The endings of what is translated into a file beside it, by the ending of that file.
_SOURCES = {
    **dict.fromkeys(("js", "js.map", "d.ts", "d.ts.map"), ("ts", "tsx")),
    **dict.fromkeys(("c", "cpp", "h", "tab.c", "tab.h"), ("pyx", "y", "l", "rl")),
    "css": ("scss", "sass", "less"),
}
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".pyx", ".pxd", ".rs")
_NATIVE_ENDINGS = (".o", ".obj", ".a", ".lib", ".so", ".dylib", ".dll", ".pyd", ".node", ".exe", ".rlib", ".rmeta")
_NATIVE_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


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

    def find(self, exclusions: Exclusions, include: Sequence[str]) -> dict[str, Kind]:
        """The outermost entries only."""
        folders, included = {"", *self._mirror.tree.folders}, Included(exclusions.root, include)
        for folder in folders - self._others.keys():
            self._others[folder] = self._uncopied(folder)
        others = [path for folder, paths in self._others.items() if paths and folder in folders for path in paths]
        return dict(self._among(others, exclusions, included))

    def _among(self, paths: Sequence[str], exclusions: Exclusions, included: Included) -> Iterator[tuple[str, Kind]]:
        root, tree = exclusions.root, self._mirror.tree
        for path in paths:
            is_folder = os.path.isdir(f"{root}/{path}")
            if path in tree.folders or path in tree.files.known or exclusions.forbids(path, is_folder):
                continue
            is_ignored = may_lend(exclusions, path, is_folder)
            if is_ignored and (kind := kind_of(root, path) or ("given" if included.has(path, is_folder) else None)):
                yield path, kind
            elif disk.is_folder(disk.status_of(root / path)) and (not is_ignored or included.may_lie_below(path)):
                yield from self._among(self._uncopied(path), exclusions, included)

    def _uncopied(self, folder: str) -> list[str]:
        tree = self._mirror.tree
        try:
            paths = [disk.join(folder, name) for name in os.listdir(f"{self._mirror.source.root}/{folder}")]
        except OSError:
            return []
        return [path for path in paths if path not in tree.files.known and path not in tree.folders]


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
    """Of an ignored entry below `root`, which is the project or a copy."""
    entry = root / path
    is_folder = entry.is_dir()
    if is_dependencies(root, path):
        return "dependencies"
    if is_folder and any(os.access(f"{entry}/{mark}", os.F_OK) for mark in _TRACKED_BUILD_MARKS):
        return "tracked build"
    if _BUILT.verdict(path, is_folder):
        return "build"
    if is_folder:
        return None
    if _is_translated(entry) or _is_native_program(entry):
        return "build"
    return "given" if _GENERATED.verdict(path, False) else None


def is_dependencies(root: Path, path: str) -> bool:
    return (_DEPENDENCIES.verdict(path, True) or is_environment(root / path)) and (root / path).is_dir()


def is_environment(folder: Path) -> bool:
    """Whether it is a Python or conda environment."""
    return any(os.access(f"{folder}/{mark}", os.F_OK) for mark in _ENVIRONMENT_MARKS)


def is_native_source(path: str) -> bool:
    return path.endswith(_NATIVE_SOURCES)


def is_native_product(file: Path) -> bool:
    return file.name.endswith(_NATIVE_ENDINGS) or _is_native_program(file)


def may_lend(exclusions: Exclusions, path: str, is_folder: bool) -> bool:
    """Whether it is ignored but not excluded. An environment's own .gitignore hides what is in it, not the folder."""
    probe = f"{path}/anything" if is_folder else path
    return exclusions.ignores(probe) and not exclusions.forbids(probe)


def _is_translated(file: Path) -> bool:
    stems = {file.name.removesuffix(f".{ending}"): ending for ending in _SOURCES if file.name.endswith(f".{ending}")}
    sources = [f"{file.name}.in", *(f"{stem}.{source}" for stem, made in stems.items() for source in _SOURCES[made])]
    return any(os.access(f"{file.parent}/{source}", os.F_OK) for source in sources)


def _is_native_program(file: Path) -> bool:
    if disk.mode_of(disk.status_of(file)) == EXECUTABLE:
        with suppress(OSError), open(file, "rb") as stream:
            return stream.read(4) in _NATIVE_PROGRAMS
    return False
