"""Text whose line ends a model has escaped twice, so that a backslash and an n stand in for each."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from patchbay.text.embedded import is_prose

_ESCAPE = re.compile(r'\\(r\\n|[nt"\\])')
_MEANINGS = {"r\\n": "\n", "n": "\n", "t": "\t", '"': '"', "\\": "\\"}
_LINE_END = re.compile(r"(?<!\\)\\n(?!['\"])")
_LAID_OUT = re.compile(r"(?<!\\)\\n(?:\\n|\\r\\n|\\t|  )")  # Before a blank or an indented line.
_QUOTED = re.compile(r"""(?<![\\])(["`]|(?<!\w\w)')(?:\\.|(?!\1)[^\\])*\1|(?<![\w)/*])/(?![ /*])(?:\\.|[^\\/])+/""")
_NOT_CODE = re.compile(
    r"""(?:#|//|/\*|^\s*\*|--\s|(?<!\\)(?<!\\n)["'`]).*"""
)  # A comment, or a string that goes on below.
# Outside strings and comments, these languages have no use for that escape.
_STRICT = {
    ".py", ".js", ".mjs", ".jsx", ".ts", ".tsx", ".json", ".toml", ".go", ".rs", ".c", ".h", ".cc", ".cpp", ".cs",
    ".java", ".kt", ".swift", ".php", ".css", ".sql", ".lua",
}  # fmt: skip
_FULL_OF_ESCAPES = {".tex", ".sty", ".cls", ".sed", ".l", ".properties", ".rtf", ".bat", ".cmd", ".ps1", ".snap"}
_LONGEST_QUOTED = 20_000  # Characters. Looking for the ends of strings can take quadratic time.


def unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _MEANINGS[escape[1]], text)


def is_escaped_twice(line: str, path: str, is_whole_file: bool) -> bool:
    """Whether that one line is meant to be several."""
    suffix = PurePosixPath(path).suffix.lower()
    if "\\n" not in line or suffix in _FULL_OF_ESCAPES:
        return False
    bare = _QUOTED.sub("", line[:_LONGEST_QUOTED])
    if is_whole_file and (len(_LINE_END.findall(bare)) > 1 or bare.endswith("\\n")):
        return True
    code = bare if is_prose(path) else _NOT_CODE.sub("", bare)
    return bool((_LINE_END if suffix in _STRICT else _LAID_OUT).search(code))
