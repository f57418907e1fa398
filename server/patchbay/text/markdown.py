"""Text that an editor reads as Markdown, though nobody wrote it as that."""

import re


def escaped_outside_code(text: str, marks: str) -> str:
    """With a backslash before each match of the pattern `marks`. What stands in `code` is shown as it is anyway."""
    parts = re.split(r"(`[^`]+`)", text)
    return "".join(part if index % 2 else re.sub(marks, r"\\\g<0>", part) for index, part in enumerate(parts))
