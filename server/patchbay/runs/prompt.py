"""The prompt: a task, its context, the expected output and any feedback."""

from __future__ import annotations

import os
import posixpath
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from patchbay.backends.interface import OwnInstructions
from patchbay.errors import PatchbayError
from patchbay.runs.request import Request
from patchbay.text.lines import split_lines
from patchbay.text.models.debris import quoted_lines
from patchbay.text.models.quoting import fenced, notes_on, shortened, shortened_lines
from patchbay.text.printable import printable
from patchbay.workspace import disk
from patchbay.workspace.base import Workspace, text_in
from patchbay.workspace.copy import Copy

# Characters. Of a longer file the part around the selection is shown, and the backend reads on if it must.
_FILE_SHOWN = 24_000
_EXPECTED = {
    "ask": "An answer in Markdown. Do not change any file. Only if the task asks for a plan: put the plan between "
    "the tags <proposed_plan> and </proposed_plan>, each on a line of its own, for the user to approve.",
    "edit": "If the task asks for a change, make it in the project's files, and leave everything else as it is. "
    "If it only asks a question, answer that and change nothing.",
}


def compose(
    request: Request,
    files: Workspace,
    instructions: Mapping[str, str],
    feedback: Sequence[str] = (),
    background: Sequence[str] = (),
) -> str:
    """The prompt for work outside a conversation, such as a team's task."""
    context = [*background, *quoted_file(request, files), *about_the_place(request), *instructions.values()]
    return task_prompt(request, context, feedback)


def task_prompt(request: Request, context: Sequence[str], feedback: Sequence[str], news: Sequence[str] = ()) -> str:
    return sections(
        ("Task", request.prompt),
        ("Context", "\n\n".join(context)),
        ("Since your last turn", "\n\n".join(news)),
        ("Expected output", request.expected_output or _EXPECTED.get(request.kind, _EXPECTED["edit"])),
        ("Reviewer feedback", "\n\n".join([*request.feedback, *feedback])),
    )


def sections(*parts: tuple[str, str | None]) -> str:
    """Markdown, without the sections that are empty."""
    return "\n\n".join(f"## {title}\n\n{body}" for title, body in parts if body) + "\n"


def quoted_file(request: Request, files: Workspace) -> Iterable[str]:
    if request.path is None:
        return
    state, selection = files.read(request.path), request.selection
    if (decoded := text_in(files, request.path, state)) is None:
        yield f"File: {request.path} ({'not text' if state else 'it does not exist yet'})"
    else:
        by_number = shortened_lines(decoded.text)
        numbers, lines = [*by_number, len(split_lines(decoded.text))], list(by_number.values())
        shown = _window(lines, bisect_right(numbers, selection.start[0]) - 1 if selection else 0)
        span = f" (lines {numbers[shown.start] + 1} to {numbers[shown.stop]} of {numbers[-1]})"
        text = "".join(lines[shown.start : shown.stop])[:_FILE_SHOWN]
        yield f"File: {request.path}{span if len(shown) < len(lines) else ''}\n{fenced(text)}{notes_on(decoded, text)}"


def about_the_place(request: Request) -> Iterable[str]:
    selection = request.selection
    if selection and selection.text:
        first, last = selection.start[0] + 1, selection.end[0] + bool(selection.end[1])
        where = f"line {first}" if last <= first else f"lines {first} to {last}"
        when = ", as it was when the task was given" if request.is_refinement else ""
        # Whoever selects part of one long line means just those characters.
        is_within_a_line = selection.start[0] == selection.end[0] and selection.start[1] > 0
        yield f"Selection ({where}{when}):\n{fenced(selection.text if is_within_a_line else shortened(selection.text))}"
    elif selection:
        yield f"The cursor is on line {selection.start[0] + 1}."
    if request.diagnostics:
        yield "\n".join(["Diagnostics:", *(f"- {printable(message)}" for message in request.diagnostics)])


def about_the_folder(folder: str, starts_there: bool) -> str:
    root = "/".join([".."] * (folder.count("/") + 1))
    yours = (
        f"So do yours, and your commands. The project's root is {root}" if starts_there else "Yours start at the root"
    )
    return (
        f"The user works in the folder {printable(folder)}, and relative paths in their words start there. {yours}. "
        "Paths that are quoted to you start at the root."
    )


def _window(lines: Sequence[str], around: int) -> range:
    start = stop = min(around, len(lines))
    room = _FILE_SHOWN
    while room > 0 and stop - start < len(lines):
        if stop < len(lines):
            room, stop = room - len(lines[stop]), stop + 1
        if start > 0 and len(lines[start - 1]) <= room:
            room, start = room - len(lines[start - 1]), start - 1
        elif stop == len(lines):
            break
    return range(start, stop - (room < 0 and stop - start > 1))


# The project's instructions for agents: the AGENTS.md and CLAUDE.md files above a file, and what they import.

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
    """The quoted files above `path`, with the nearest last. What the agent reads by itself is left out."""
    known: set[str] = set()
    if read_anyway := next(filter(None, (_read(name, copy) for name in own.names if _is_in_copy(name, copy))), None):
        files = _with_imports(read_anyway, copy, warn) if own.follows_imports else [read_anyway]
        known = {f.text for f in files if not f.is_ignored and len(f.text.encode()) <= _READ_WHOLE_BY_PROGRAMS}
    quoted, room = dict[str, str](), _ROOM
    for folder in [*disk.parents_of(path or ""), ""]:  # The nearest first, so that it is the last to be cut.
        here = {}
        starts = _files_in(folder, () if folder else own.missed, copy, warn)
        for file in (file for start in starts for file in _with_imports(start, copy, warn)):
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


def _files_in(folder: str, more: Sequence[str], copy: Copy, warn: Callable[[str], None]) -> Iterator[_InstructionFile]:
    found = sorted(file.relative_to(copy.root).as_posix() for pattern in more for file in copy.root.glob(pattern))
    for path in (*(disk.join(folder, name) for name in _NAMES), *found):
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
    """The files that it imports. They must exist: `@alice` and `@types/node` are just words."""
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
