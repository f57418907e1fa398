"""The project's instructions for agents: the AGENTS.md and CLAUDE.md files above a file, and what they import."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from patchbay.backends.interface import OwnInstructions
from patchbay.errors import PatchbayError
from patchbay.runs.prompt import fenced
from patchbay.text.lines import split_lines
from patchbay.text.models.debris import quoted_lines
from patchbay.workspace import disk
from patchbay.workspace.base import text_in
from patchbay.workspace.copy import Copy

_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
_IMPORT = re.compile(r"(?<!\S)@([^\s`]{1,500}?)[.,;:!?)]*(?!\S)")
_CODE_SPAN = re.compile(r"`[^`]*`")
_DEEPEST_IMPORT = 5
_ROOM = 200_000  # Characters, for all of them together.
_READ_WHOLE_BY_PROGRAMS = 32_000  # Bytes. Codex cuts a longer file without a word.


@dataclass(frozen=True)
class _InstructionFile:
    path: str  # With links resolved.
    text: str
    is_ignored: bool


def instructions_for(path: str | None, copy: Copy, own: OwnInstructions, warn: Callable[[str], None]) -> dict[str, str]:
    """As a prompt quotes them, by their paths, with the nearest last. What the agent reads by itself is left out."""
    known: set[str] = set()
    if read_anyway := next(filter(None, (_read(name, copy) for name in own.names if _is_in_copy(name, copy))), None):
        files = _with_imports(read_anyway, copy, warn) if own.follows_imports else [read_anyway]
        known = {f.text for f in files if not f.is_ignored and len(f.text.encode()) <= _READ_WHOLE_BY_PROGRAMS}
    quoted, room = dict[str, str](), _ROOM
    for folder in [*disk.parents_of(path or ""), ""]:  # The nearest first, so that it is the last to be cut.
        here = {}
        for file in (file for start in _files_in(folder, copy, warn) for file in _with_imports(start, copy, warn)):
            if file.text in known or not file.text.strip():
                continue
            known.add(file.text)
            if len(file.text) > room:
                warn(f"The instructions exceed {_ROOM:,} characters, so {file.path} was cut or left out. Shorten them.")
            if room > 0:
                here[file.path] = f"The project's instructions ({file.path}):\n{fenced(file.text[:room])}"
            room = max(0, room - len(file.text))
        quoted = here | quoted
    return quoted


def _files_in(folder: str, copy: Copy, warn: Callable[[str], None]) -> Iterator[_InstructionFile]:
    for path in (disk.join(folder, name) for name in _NAMES):
        if file := _read(path, copy):
            yield file
        elif _is_in_copy(path, copy):
            warn(f"{path} is not text, or is a link to a file that is out of reach. The agent is not given it.")


def _with_imports(start: _InstructionFile, copy: Copy, warn: Callable[[str], None]) -> list[_InstructionFile]:
    files, level = {start.path: start}, [start]
    for depth in range(_DEEPEST_IMPORT + 1):
        named = {path: file for file in level for path in _imports(file, copy) if path not in files}
        level = []
        for path, importer in named.items():
            if (file := _read(path, copy) if depth < _DEEPEST_IMPORT else None) is None:
                why = "is excluded, ignored, outside the project, not text, or too many imports away"
                warn(f"{importer.path} imports {path}, which {why}. The agent is not given it.")
            elif file.path not in files:
                files[file.path] = file
                level.append(file)
    return list(files.values())


def _imports(file: _InstructionFile, copy: Copy) -> Iterator[str]:
    """Only files that exist: `@alice` and `@types/node` are just words."""
    lines = split_lines(file.text)
    in_code = quoted_lines(lines, "instructions.md")
    for line in (line for number, line in enumerate(lines) if "@" in line and number not in in_code):
        for name in _IMPORT.findall(_CODE_SPAN.sub("", line)):
            path = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), os.path.expanduser(name)))
            if os.path.isfile(copy.root / path):
                yield path


def _is_in_copy(path: str, copy: Copy) -> bool:
    return os.path.lexists(copy.root / path) and not copy.exclusions.excludes(path)


def _read(path: str, copy: Copy) -> _InstructionFile | None:
    """An ignored file counts only if it is Markdown: a cloned project must not be able to import a local secret."""
    if not os.path.lexists(copy.root / path):  # Asking whether a name is tracked would start git.
        return None
    try:
        plain = copy.resolve(path)
        decoded, is_ignored = text_in(copy, plain), False
    except PatchbayError:
        real = (copy.root / path).resolve()
        plain = real.relative_to(copy.root).as_posix() if real.is_relative_to(copy.root) else ""
        if not plain.lower().endswith(".md") or copy.exclusions.forbids(plain) or copy.exclusions.forbids(path):
            return None
        state = disk.read_state(copy.root, plain)
        decoded, is_ignored = copy.decode(plain, state.data) if state else None, True
    return _InstructionFile(plain, decoded.text, is_ignored) if decoded else None
