"""Text from programs and models, made fit to be quoted in a message, a commit or a prompt."""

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
    """Without what a terminal would act on, or what turns the direction of writing. Tabs and line ends stay."""
    return _CONTROLS.sub("", to_lf(text))


def brief(text: str, length: int = 60) -> str:
    words = " ".join(printable(text[: length * 4]).split())
    return words if len(words) <= length else words[: length - 1] + "…"


def with_controls_shown(text: str) -> str:
    """For code under review, of which nothing may be hidden: each such character is spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


# --- Text that an editor reads as Markdown, though nobody wrote it as that.


def escaped_outside_code(text: str, marks: str) -> str:
    """With a backslash before each match of the pattern `marks`. What stands in `code` is shown as it is anyway."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(part if index % 2 else re.sub(marks, r"\\\g<0>", part) for index, part in enumerate(parts))
