"""Lines as editors count them: ended by LF, CRLF or CR, and by nothing else."""

import re

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_OTHER_BREAKS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"


def split_lines(text: str) -> list[str]:
    """The lines of `text`, each with its end."""
    # str.splitlines is several times quicker, but also breaks at form feeds and the like.
    if any(character in text for character in _OTHER_BREAKS):
        return _LINE.findall(text)
    return text.splitlines(keepends=True)


def indent_width(line: str) -> int:
    return len(line) - len(line.lstrip())


def to_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def with_line_end(text: str, end: str) -> str:
    return to_lf(text).replace("\n", end)


def line_end_counts(text: str) -> dict[str, int]:
    crlf = text.count("\r\n")
    return {"\n": text.count("\n") - crlf, "\r\n": crlf, "\r": text.count("\r") - crlf}


def usual_line_end(text: str) -> str:
    counts = line_end_counts(text)
    return max(counts, key=counts.__getitem__)


def has_mixed_ends(text: str) -> bool:
    return sum(count > 0 for count in line_end_counts(text).values()) > 1
