"""Filling in `{input}` and `{taskResult:task1}`, in one pass, so that what is put in stays text."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from patchbay.errors import PatchbayError, unknown

_BRACES = re.compile(r"\{([^{}\n]{1,200})\}")
_NAME = re.compile(r"(?!\d)\w[\w-]*")
_RESULT = re.compile(r"task_?result\s*:\s*(.*)", re.IGNORECASE)
_TASK = re.compile(r"task\s*(\d{1,6})", re.IGNORECASE)
# Where a name in braces is someone's code: a fence, backticks, an f-string, `${name}`, `key={name}`, `\macro{name}`.
_CODE = re.compile(
    r"""^[ ]*(`{3,}|~{3,}).*?(?:^[ ]*\1|\Z)|`[^`\n]+`|\br?fr?(["'])[^\n]*?\2|(?:[$=]|\\[A-Za-z]+)\{[^{}\n]*\}""",
    re.DOTALL | re.MULTILINE,
)


class Template:
    """A text whose references are known to be good. It may quote the results of the first `earlier` tasks."""

    def __init__(self, where: str, text: str, inputs: Mapping[str, str | None], earlier: int = 0) -> None:
        self.inputs_used: set[str] = set()
        self._parts: list[str | int] = []  # A number is the index of a task.
        position, code = (
            0,
            {match.start() for span in _CODE.finditer(text) for match in _BRACES.finditer(text, *span.span())},
        )
        for match in _BRACES.finditer(text):
            name, (start, end) = match[1].strip(), match.span()
            if text[start - 1 : start] == "{" and text[end : end + 1] == "}":  # Jinja, Vue, and the way to escape.
                continue
            part: str | int
            if result := _RESULT.fullmatch(name):
                part = _earlier_task(where, match[0], result[1], earlier)
            elif name in inputs:
                part = _value(where, name, inputs[name])
                self.inputs_used.add(name)
            else:
                _check_is_code(where, match[1], inputs, start in code)
                continue
            self._parts += [text[position:start], part]
            position = end
        self._parts.append(text[position:])

    def fill(self, results: Sequence[str] = ()) -> str:
        """A result that is not given is only named."""
        return "".join(
            part if isinstance(part, str) else results[part] if part < len(results) else f"(task {part + 1}'s result)"
            for part in self._parts
        )


def _value(where: str, name: str, value: str | None) -> str:
    if value is None:
        raise PatchbayError(
            f"`{where}` uses the input {name!r}, which has no value. Give it one when you run the team."
        )
    return value


def _earlier_task(where: str, written: str, task: str, earlier: int) -> int:
    number = _TASK.fullmatch(task)
    if number and 1 <= int(number[1]) <= earlier:
        return int(number[1]) - 1
    valid = ", ".join(f"task{index}" for index in range(1, earlier + 1))
    advice = f"Valid values: {valid}." if valid else "None does: remove it, or run the tasks in sequence."
    raise PatchbayError(f"`{where}` has {written}, but can only quote a task that ends before it starts. {advice}")


def _check_is_code(where: str, inside: str, inputs: Mapping[str, object], in_code: bool) -> None:
    """Braces that name no input stay as they are, unless they look like a mistake."""
    head, colon, _ = inside.partition(":")
    if colon and _NAME.fullmatch(head) and get_close_matches(head.lower(), ["taskresult"], cutoff=0.8):
        raise PatchbayError(f"`{where}` has {{{inside}}}. Write a result as {{taskResult:task1}}.")
    if _NAME.fullmatch(inside) and (not in_code or get_close_matches(inside, inputs, cutoff=0.85)):
        advice = "Add it to `inputs` or, if it is code, put it in `backticks`."
        raise PatchbayError(f"`{where}`: {unknown('input', inside, inputs)} {advice}")
