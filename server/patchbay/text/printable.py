"""Text from programs and models, made fit to be quoted in a message, a commit, a prompt or Markdown."""

from __future__ import annotations

import re

from patchbay.text.lines import to_lf

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Whole escape sequences first, so that no `[31m` is left behind.
_CONTROLS = re.compile(
    r"\x1b\[[0-?]{0,64}[ -/]{0,8}[@-~]|\x1b[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|\x1b[()][0-B]"
    rf"|{_CONTROL.pattern}"
)


def printable(text: str) -> str:
    """The text without what a terminal would act on, or what turns the writing around. Tabs and line ends stay."""
    return _CONTROLS.sub("", to_lf(text))


def brief(text: str, length: int = 60) -> str:
    words = " ".join(printable(text[: length * 4]).split())
    return words if len(words) <= length else words[: length - 1] + "…"


def with_controls_shown(text: str) -> str:
    """For code under review, of which nothing may be hidden: each such character is spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def escaped_outside_code(text: str, marks: str) -> str:
    """For plain text that an editor reads as Markdown: a backslash before each match of `marks` outside `code`."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(part if index % 2 else re.sub(marks, r"\\\g<0>", part) for index, part in enumerate(parts))
