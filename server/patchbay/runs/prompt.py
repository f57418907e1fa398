"""The prompt: a task, its context, the expected output and any feedback."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence

from patchbay.runs.request import Request
from patchbay.text.lines import split_lines
from patchbay.text.models.quoting import fenced as fenced
from patchbay.text.models.quoting import notes_on, shortened, shortened_lines
from patchbay.text.printable import printable
from patchbay.workspace.base import Workspace, text_in

# Characters. Of a longer file the part around the selection is shown, and the backend reads on if it must.
_FILE_SHOWN = 24_000
_EXPECTED = {
    "ask": "An answer in Markdown. Do not change any file. Only if the task asks for a plan: put the plan between "
    "the tags <proposed_plan> and </proposed_plan>, each on a line of its own, for the user to approve.",
    "edit": "Make the change in the project's files, and leave everything else as it is. "
    "If the task only asks a question, answer it and change nothing.",
}


def compose(
    request: Request,
    files: Workspace,
    instructions: Mapping[str, str],
    feedback: Sequence[str] = (),
    background: Sequence[str] = (),
) -> str:
    """For work outside a conversation."""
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
