"""Whether a tool has made an ignored entry. A name shows nothing: `config.h` and `out/` may be written by hand."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchbay.workspace import disk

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
    """Beside it. People fill in a template by hand too, so one counts only where `configure` has named it."""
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
