"""What a formatter may change in a text and what it leaves, as far as that is the same in most languages."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from patchbay.text.lines import indent_width

Lines = Sequence[str]

_TOKEN = re.compile(r"\w+|[<>=!]=|&&|\|\||->|=>|\S")
_WORD = re.compile(r"\w+")
_LAYOUT_MARKS = re.compile(r"""\\(?=[\n'"])|;""")
_ONE_LINE_STRING = re.compile(r"""(?<![\w'"])[rbfuRBFU]{0,2}(['"])((?:\\.|(?!\1)[^\\\n]){0,200})\1""")
# Beside these, parentheses hold a whole expression, and so only group its lines.
_BEFORE_EXPRESSION = frozenset({
    "", "=", ",", ":", "(", "[", "{", "=>", "->", "assert", "await", "del", "elif", "else", "except", "for", "if",
    "import", "in", "return", "while", "with", "yield",
})  # fmt: skip
_BINDING_TIGHTER = frozenset({*"+-*/%<>&|^.([?", "==", "!=", "<=", ">=", "&&", "||", "and", "or", "is", "not"})
_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"), ("/*", "*/"), ("<!--", "-->"))
_CLAUSE = re.compile(r"\s*(</|(except|finally|else|elif|elseif|rescue|ensure|end|fi|done)\b)")
_FENCES = ('"""', "'''", "`")


def words(lines: Lines) -> list[str]:
    return _WORD.findall("\n".join(lines).lower())


def line_key(line: str) -> str:
    """The line whatever its spacing and quotes. It is empty for one that holds no word, such as a closing bracket."""
    return "".join(line.split()).replace("'", '"').rstrip(",;") if _WORD.search(line) else ""


def is_blank(lines: Lines) -> bool:
    return all(line.isspace() for line in lines)


def indentation(lines: Lines) -> int | None:
    """The indentation of the least indented line; None if all are blank."""
    return min((indent_width(line) for line in lines if line.strip()), default=None)


def ends_block(line: str) -> bool:
    """Whether it starts with a closing tag or a word such as `end` or `else`."""
    return bool(_CLAUSE.match(line))


def left_open(lines: Lines) -> tuple[int, ...]:
    """For each kind of bracket and of fence, how many the lines open without closing them."""
    text = "".join(lines)
    fences = (text.count(fence) % 2 for fence in _FENCES)
    code = _ONE_LINE_STRING.sub("", text)
    return (*(code.count(opening) - code.count(closing) for opening, closing in _PAIRS), *fences)


def is_fence(kind: int) -> bool:
    """Whether that entry of `left_open` counts a mark that both opens and closes."""
    return kind >= len(_PAIRS)


def all_tokens(lines: Lines) -> list[str]:
    """Words and signs, whatever the style of the quotes."""
    return _TOKEN.findall("\n".join(lines).replace("'", '"'))


def tokens(lines: Lines) -> list[str]:
    """Words and signs, without the quotes' style and without the commas and parentheses that only lay them out."""
    text = _LAYOUT_MARKS.sub("", "".join(lines)).replace("'", '"')
    found = ["", *(token.lower() if token[0].isdigit() else token for token in _TOKEN.findall(text)), ""]
    dropped, opened = set[int](), list[int]()
    for index, token in enumerate(found):
        if token == "," and found[index + 1] in ("", ")", "]", "}"):
            dropped.add(index)
        elif token == "(":
            opened.append(index)
        elif token == ")" and opened and (start := opened.pop()) + 1 < index:
            is_redundant = found[start - 1] in _BEFORE_EXPRESSION and found[index + 1] not in _BINDING_TIGHTER
            dropped.update((start, index) if is_redundant else ())
    return [token for index, token in enumerate(found) if token and index not in dropped]


def token_counts(lines: Lines) -> Counter[str]:
    return Counter(tokens(lines))


def differs_in_layout_only(one: Lines, other: Lines) -> bool:
    if one == other:
        return True
    if tokens(one) != tokens(other):
        return False
    strings, other_strings = _strings(one), _strings(other)
    return all(strings[key] == other_strings[key] for key in strings.keys() & other_strings.keys())


def _strings(lines: Lines) -> dict[str, set[str]]:
    """The one-line strings, whose spaces are content. Not those with braces, where a formatter may find code."""
    found: dict[str, set[str]] = {}
    for _, content in _ONE_LINE_STRING.findall("".join(lines)):
        if "{" not in content:
            found.setdefault("".join(content.split()), set()).add(content)
    return found
