"""Telling what an ignored file is: which ones a copy should have, and which of an agent's are worth proposing.

One that is not recognised may be anything, such as notes, data or local secrets.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from patchbay.process.platform.files import is_real_folder
from patchbay.workspace import disk
from patchbay.workspace.exclusions import JUNK, Exclusions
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
_JUNK = Patterns(JUNK)
_MOST_INNER_FOLDERS = 50


@dataclass
class Found:
    provided: dict[str, Kind] = field(default_factory=dict)  # The outermost entries only.
    empty_folders: list[str] = field(default_factory=list)  # Made because programs expect to write into them.
    excluded: list[str] = field(default_factory=list)  # Files, outside ignored folders.


def find_ignored(mirror: Mirror, exclusions: Exclusions, include: Sequence[str], is_check: bool) -> Found:
    """A check gets what has a usual name. An agent gets that only on evidence that a tool has made it."""
    root, tree = exclusions.root, mirror.tree
    included, found = Included(root, include), Found()
    waiting = [path for folder in ("", *tree.folders) for path in mirror.uncopied(folder)]
    for path in waiting:
        is_folder = os.path.isdir(f"{root}/{path}")
        if path in tree.folders or path in tree.files.known:
            continue
        if exclusions.forbids(path, is_folder):
            found.excluded += [] if is_folder else [path]
            continue
        is_ignored, is_included = may_provide(exclusions, path, is_folder), included.has(path, is_folder)
        kind = kind_of(root, path) if is_ignored else None
        if is_ignored and (is_included or (kind and (is_check or is_made_by_a_tool(root / path)))):
            found.provided[path] = kind or "given"
        elif disk.is_folder(disk.status_of(root / path)):
            if not is_ignored or included.may_lie_below(path):
                waiting += mirror.uncopied(path)
            elif kind:  # Such as build/debug, which CMake has marked.
                waiting += filter(lambda inner: is_tracked_build(root / inner), _folders_in(root, path))
            if not (kind or _JUNK.verdict(path, True)):
                found.empty_folders += _empty_folders(exclusions, path, is_check and is_ignored)
    return found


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
    if is_folder and is_tracked_build(entry):
        return "tracked build"
    if (_BUILT_FOLDERS if is_folder else _BUILT_FILES).verdict(path, is_folder):
        return "build"
    if is_folder:
        return None
    if is_native_program(entry):
        return "build"
    return "given" if is_generated(path) else "build" if has_source(entry) else None


def is_generated(path: str) -> bool:
    """Whether its name is that of a generated file."""
    return bool(_GENERATED.verdict(path, False))


def is_dependencies(root: Path, path: str) -> bool:
    return (_DEPENDENCIES.verdict(path, True) or is_environment(root / path)) and (root / path).is_dir()


def is_native_source(path: str) -> bool:
    return path.endswith(_NATIVE_SOURCES)


def is_native_product(file: Path) -> bool:
    return file.name.endswith(_NATIVE_ENDINGS) or is_native_program(file)


def may_provide(exclusions: Exclusions, path: str, is_folder: bool) -> bool:
    """Whether it is ignored but not excluded. An environment's own .gitignore hides what is in it, not the folder."""
    probe = f"{path}/anything" if is_folder else path
    return exclusions.ignores(probe) and not exclusions.forbids(probe)


def _empty_folders(exclusions: Exclusions, path: str, with_inner: bool) -> Iterator[str]:
    """The folders to make empty. Not a package: Python would import that, and not say that it is missing."""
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


# --- Whether a tool has made an ignored entry. A name shows nothing: `config.h` and `out/` may be written by hand.

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_TRACKED_BUILD_MARKS = ("CMakeCache.txt", "build.ninja", ".rustc_info.json")
# Nobody gives these names to a folder of their own.
_TOOLS_OWN = (
    "node_modules", "bower_components", "__pypackages__", ".pixi", ".yarn", ".eggs", ".tox", ".nox", ".venv",
    ".dart_tool", ".svelte-kit", "CMakeFiles",
)  # fmt: skip
# By the ending of a folder's name: what its tool puts into it.
_FOLDER_MARKS = {
    "vendor": ("autoload.php", "composer/installed.json", "modules.txt", "bundle/ruby"),
    "deps": ("../mix.lock", "../rebar.lock"),
    "Pods": ("Manifest.lock",),
    "egg-info": ("PKG-INFO",),
    "dist-info": ("METADATA",),
    "obj": ("project.assets.json",),
}
_MADE_FROM = {
    **dict.fromkeys(("package-lock.json", "yarn.lock", "pnpm-lock.yaml"), ("package.json",)),
    **dict.fromkeys(("uv.lock", "poetry.lock"), ("pyproject.toml",)),
    **dict.fromkeys(("configure", "aclocal.m4", "config.h.in", "config.status", "libtool"), ("configure.ac",)),
    "Cargo.lock": ("Cargo.toml",),
    "Gemfile.lock": ("Gemfile",),
    "composer.lock": ("composer.json",),
    "Makefile": ("Makefile.in",),
    "Makefile.in": ("Makefile.am",),
}
# The endings of what is translated into a file beside it, by the ending of that file.
_SOURCES = {
    **dict.fromkeys(("js", "js.map", "d.ts", "d.ts.map"), ("ts", "tsx")),
    **dict.fromkeys(("c", "cpp", "tab.c", "tab.h"), ("pyx", "y", "l", "rl")),
    "h": ("h.in", "h.cmake", "pyx", "y", "l", "rl"),
    "d": ("o",),
    "css": ("scss", "sass", "less"),
}
_NATIVE_PROGRAMS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
# Also archives of objects, Windows' programs and objects, WebAssembly, LLVM's bitcode and gettext's catalogues.
_COMPILED = (*_NATIVE_PROGRAMS, b"!<arch>\n", b"MZ\x90\0", b"\x64\x86", b"\0asm", b"BC\xc0\xde", b"\xde\x12\x04\x95")
_SAYS_IT_IS_GENERATED = re.compile(
    rb"(?im)^\W*(?:@generated|(?:this |the )?(?:file |code )?(?:is |was )?(?:auto\w*[ -]?)?generated (?:by|from))"
)


def is_made_by_a_tool(entry: Path) -> bool:
    if entry.is_dir():
        marks = _FOLDER_MARKS.get(entry.name.rpartition(".")[2], ())
        return entry.name in _TOOLS_OWN or _holds(entry, (*marks, *_ENVIRONMENT_MARKS, *_TRACKED_BUILD_MARKS))
    start = _start_of(entry)
    return has_source(entry) or start.startswith(_COMPILED) or bool(_SAYS_IT_IS_GENERATED.search(start))


def is_environment(folder: Path) -> bool:
    """Whether it is a Python or conda environment."""
    return _holds(folder, _ENVIRONMENT_MARKS)


def is_tracked_build(folder: Path) -> bool:
    return _holds(folder, _TRACKED_BUILD_MARKS)


def has_source(file: Path) -> bool:
    """Whether its source lies beside it. People fill in templates too, so one counts only if `configure` names it."""
    stems = {file.name.removesuffix(f".{ending}"): ending for ending in _SOURCES if file.name.endswith(f".{ending}")}
    sources = [f"{stem}.{source}" for stem, made in stems.items() for source in _SOURCES[made]]
    if _holds(file.parent, (*sources, *_MADE_FROM.get(file.name, ()))):
        return True
    for folder in file.parents if _holds(file.parent, [f"{file.name}.in"]) else ():
        with suppress(OSError):
            return os.fsencode(file.relative_to(folder).as_posix()) in (folder / "config.status").read_bytes()
    return False


def is_compiled(file: Path) -> bool:
    return _start_of(file).startswith(_COMPILED)


def is_native_program(file: Path) -> bool:
    return os.access(file, os.X_OK) and _start_of(file).startswith(_NATIVE_PROGRAMS)


def _holds(folder: Path, names: Iterable[str]) -> bool:
    return any(os.access(f"{folder}/{name}", os.F_OK) for name in names)


def _start_of(file: Path) -> bytes:
    if disk.mode_of(disk.status_of(os.path.realpath(file))):  # Opening a pipe would wait for ever.
        with suppress(OSError), open(file, "rb") as stream:
            return stream.read(400)
    return b""


# --- What an agent has left in its copy under ignored names: source to propose, a tool's output, or something to name.
#
# lib/util.py, lib/words.json     source, and what lies with it     proposed, and marked as ignored
# lib/main.js, given src/main.ts  a tool's output                   dropped in silence
# app.db                          neither                           dropped, and named

_MOST_FILES = 200  # An agent does not write more into one new folder by hand.
_NOT_WORTH_NAMING = Patterns(
    (*JUNK, "*.log", "*.tmp", "*.swp", "*~", "*.orig", "*.map", "*.min.*", ".*cache*", ".coverage.*")
)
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
        """What to do with an outermost ignored file or folder."""
        found = list(islice(self._files(entry), _MOST_FILES + 1))
        unexplained = [path for path in found if not self._is_made_by_a_tool(path, entry)]
        if len(found) <= _MOST_FILES and any(path.lower().endswith(_SOURCE) for path in unexplained):
            return Leftover(unexplained)
        return Leftover([], bool(unexplained))

    def _files(self, path: str) -> Iterator[str]:
        status = disk.status_of(self._root / path)
        is_folder = disk.is_folder(status)
        if _NOT_WORTH_NAMING.verdict(path, is_folder) or self._exclusions.forbids(path, is_folder):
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
