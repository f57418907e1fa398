"""The wrappings of a model's reply, which belong in no file: fences, reasoning tags, edit markers and escapes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from patchbay.text.lines import indent_width

_TAG = r"(?:\w+:)?(?:think|thinking(?:_process)?|thoughts?|reasoning|reflection|scratchpad)"
_REASONING = re.compile(rf"(?is)\s*(?:<({_TAG})>.*?(?:</\1>\s*|\Z))+")
# Some servers put the opening tag in the prompt, so that the reply holds only the closing one.
_UNOPENED = re.compile(rf"(?im)</{_TAG}>[ \t]*$")
_CHAT_TOKEN = r"<[|\uff5c][\w\u2581]+[|\uff5c]>|\[/?THINK\]|\u25c1/?think\u25b7"
# In lower case only: `<Thinking>` is someone's component.
_TAG_LINE = re.compile(rf"^</?{_TAG}>|</{_TAG}>$|^</?tool_call>$|^(?:{_CHAT_TOKEN})|(?:{_CHAT_TOKEN})$")
_THOUGHT_IN_CODE = re.compile(rf"""[^"'`#/]*(<{_TAG}>).*</{_TAG}>""")
_MARKER = re.compile(r"<{5,9} ?SEARCH|>{5,9} ?REPLACE|(?:<{7}|>{7}) \w.*")
_FENCE_LINE = re.compile(r"""```.*|~~~+[a-z]+|[^"'`#/*]*```\w*""")
_OPENS_A_DOCUMENT = re.compile(r"#+ \S|---$|<(?:h1|p|div)\b|\[?!\[")
_NUMBERED = re.compile(r"\s*\d+ \|( |$)")
_ESCAPED = "a backslash and an n in place of a real line break"
_LONGEST_SHOWN = 200  # Characters.


def without_reasoning(reply: str) -> str:
    """The reply without what the model thought aloud before it."""
    if thoughts := _REASONING.match(reply):
        return reply[thoughts.end() :]
    closing = _UNOPENED.search(reply)
    if closing and closing[0].strip().replace("/", "") not in reply[: closing.start()]:
        return reply[closing.end() :].lstrip("\n")
    return reply


def find_debris(before: str, after: str, path: str) -> tuple[str, str] | None:
    """What the first stray line that is new in `after` is, and the line. Both have LF line ends."""
    lines, old = after.split("\n"), before.split("\n")
    added = Counter(lines) - Counter(old)
    if _is_wrapped(after, before, path) and not _is_wrapped(before, before, path):
        return "a code fence around the file", after.strip().partition("\n")[0]
    numbered = [line for line in added if _NUMBERED.match(line)]
    if len(numbered) > 1 and len(numbered) == sum(bool(line.strip()) for line in added) and not _has_numbers(old):
        return "the line numbers of read_file", numbered[0]
    kinds = {line: kind for line in added if (kind := _kind(line.strip(), path, before))}
    is_one_line = "\n" not in after.strip()
    kinds |= {line: _ESCAPED for line in added if is_escaped_twice(line, path, is_one_line)}
    if not kinds:
        return None
    # A line may be in the file already, honestly quoted: then only the copies outside quotes count.
    quoted, quoted_before = quoted_lines(lines, path), quoted_lines(old, path)
    stray = Counter(line for number, line in enumerate(lines) if line in kinds and number not in quoted)
    stray -= Counter(line for number, line in enumerate(old) if line in kinds and number not in quoted_before)
    return next(((kinds[line], line.strip()[:_LONGEST_SHOWN]) for line in stray), None)


def _kind(line: str, path: str, before: str) -> str | None:
    if _FENCE_LINE.fullmatch(line) and not is_prose(path):
        return "a code fence"
    found = None if line.startswith(("#", "//", "*", "--")) else _TAG_LINE.search(line) or _THOUGHT_IN_CODE.match(line)
    if found and found[found.lastindex or 0].replace("/", "") not in before:
        return "a reasoning or chat tag"
    return "an edit marker" if _MARKER.fullmatch(line) else None


def _is_wrapped(text: str, before: str, path: str) -> bool:
    """Prose may hold fences, and even be one code sample, but is not itself fenced as prose."""
    lines = text.strip().split("\n")
    opening = FENCE.fullmatch(lines[0])
    if not is_prose(path) or not opening or len(lines) < 2 or lines[-1].strip() != opening[1]:
        return False
    if path.endswith(".txt") or opening[2].lower() in ("markdown", "md", "mdx", "rst"):
        return True
    # With fences inside, it may also be a document that starts with one sample and ends with another.
    inner = next(filter(None, map(FENCE.fullmatch, lines[1:-1])), None)
    closes_a_sample = inner and inner[1].startswith(opening[1]) and not inner[2]
    is_document = _OPENS_A_DOCUMENT.match(lines[1]) or lines[1] == before.strip().partition("\n")[0]
    return not opening[2] and (not closes_a_sample or bool(is_document))


def _has_numbers(lines: list[str]) -> bool:
    return any(map(_NUMBERED.match, lines))


# --- Text whose line ends a model has escaped twice, so that a backslash and an n stand in for each.

_ESCAPE = re.compile(r'\\(r\\n|[nt"\\])')
_MEANINGS = {"r\\n": "\n", "n": "\n", "t": "\t", '"': '"', "\\": "\\"}
_LINE_END = re.compile(r"(?<!\\)\\n(?!['\"])")
_LAID_OUT = re.compile(r"(?<!\\)\\n(?:\\n|\\r\\n|\\t|  )")  # Before a blank or an indented line.
_STRING_OR_REGEX = re.compile(
    r"""(?<![\\])(["`]|(?<!\w\w)')(?:\\.|(?!\1)[^\\])*\1|(?<![\w)/*])/(?![ /*])(?:\\.|[^\\/])+/"""
)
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
    bare = _STRING_OR_REGEX.sub("", line[:_LONGEST_QUOTED])
    if is_whole_file and (len(_LINE_END.findall(bare)) > 1 or bare.endswith("\\n")):
        return True
    code = bare if is_prose(path) else _NOT_CODE.sub("", bare)
    return bool((_LINE_END if suffix in _STRICT else _LAID_OUT).search(code))


# --- Which lines of a file quote other text: strings, here-documents and the code samples of prose.
#
# It is a rough scan that knows no one language. It only decides how suspicious a line is.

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


def quoted_lines(lines: Sequence[str], path: str) -> set[int]:
    """The lines that start inside something quoted."""
    if is_prose(path):
        return _in_fences(lines)
    return _in_scalars(lines) if path.endswith((".yml", ".yaml")) else _in_strings(lines)


def _in_fences(lines: Sequence[str]) -> set[int]:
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
        indent = indent_width(line)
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
