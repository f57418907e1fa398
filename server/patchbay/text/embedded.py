"""Which lines of a file quote other text: strings, here-documents and the code samples of prose.

It is a rough scan that knows no one language. It only decides how suspicious a line is.
"""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from patchbay.text.lines import to_lf

FENCE = re.compile(r"\s*(`{3,}|~{3,})\s*([\w+#.-]*)[^`]*")
_PROSE = {
    ".md", ".markdown", ".mdx", ".mdc", ".rmd", ".qmd", ".rst", ".adoc", ".org", ".txt", ".prompt", ".j2", ".jinja",
}  # fmt: skip
_PROSE_NAMES = {"readme", "changelog", "contributing", "news", "notes", ".cursorrules"}
_LISTS = re.compile(r"(requirements|constraints|cmakelists|robots).*\.txt")
_OPENER = re.compile(
    r"""(?P<same>\"\"\"|'''|(?<!`)`(?!`))|(?P<raw>\br\#+")|(?P<block>/\*|<!--|<pre\b)"""
    r"""|<<[-~]?["']?(?P<here>[A-Z_]{2,})\b|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|(?://|\#\s).*"""
)
_CLOSERS = {"/*": "*/", "<!--": "-->", "<pre": "</pre>"}
_LONGEST_LINE = 2000


def is_prose(path: str) -> bool:
    name = PurePosixPath(path.lower())
    return (name.suffix in _PROSE or name.name in _PROSE_NAMES) and not _LISTS.fullmatch(name.name)


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    body = to_lf(text).removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def quoted_lines(lines: Sequence[str], path: str) -> set[int]:
    """The lines that start inside something quoted."""
    if is_prose(path):
        return _fenced(lines)
    return _in_scalars(lines) if path.endswith((".yml", ".yaml")) else _in_strings(lines)


def _fenced(lines: Sequence[str]) -> set[int]:
    inside, opening = set(), ""
    for number, line in enumerate(lines):
        fence = FENCE.fullmatch(line)
        if not opening:
            opening = fence[1] if fence else ""
        elif fence and fence[1].startswith(opening) and not fence[2]:
            opening = ""
        else:
            inside.add(number)
    return inside


def _in_scalars(lines: Sequence[str]) -> set[int]:
    inside, depth = set(), None
    for number, line in enumerate(lines):
        indent = len(line) - len(line.lstrip())
        if depth is not None and (indent > depth or not line.strip()):
            inside.add(number)
        else:
            depth = indent if re.search(r"[:-] [|>][-+\d]*\s*$", line) else None
    return inside


def _in_strings(lines: Sequence[str]) -> set[int]:
    inside: set[int] = set()
    closer, since = "", 0
    for number, line in enumerate(lines):
        position = 0
        while len(line) < _LONGEST_LINE:
            if closer:
                if (end := line.find(closer, position)) < 0:
                    break
                inside.update(range(since + 1, number + 1))  # Only what is closed counts.
                position, closer = end + len(closer), ""
            if not (found := _OPENER.search(line, position)):
                break
            position, closer, since = found.end(), _closer(found), number
    return inside


def _closer(found: re.Match[str]) -> str:
    if found["raw"]:
        return found["raw"][:0:-1]
    return found["same"] or found["here"] or _CLOSERS.get(found["block"], "")
