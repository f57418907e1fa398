"""Whether a text parses, and how its lines are nested. Each parser is loaded when a file first needs it."""

from __future__ import annotations

import ast
import importlib
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import PurePosixPath
from textwrap import dedent
from typing import TYPE_CHECKING

from patchbay.limits import MIB
from patchbay.text.layout import Lines, ends_block, indentation, left_open
from patchbay.text.lines import to_lf

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_LARGEST_READ = 2 * MIB  # Python's syntax tree takes a hundred times the memory of its text.
_DEEP_YAML = re.compile(r"^[ ?:-]{120}", re.MULTILINE)  # That grammar crashes the process at about 250 levels.
_STRING = re.compile(r"(?<!concatenated_)string|block_scalar|heredoc_body")
_FILES = {
    "bash": ".sh .bash",
    "c": ".c",
    "c_sharp": ".cs",
    "cpp": ".cc .cpp .cxx .h .hh .hpp .hxx .ino",
    "css": ".css",
    "go": ".go",
    "html": ".html .htm",
    "java": ".java",
    "javascript": ".js .jsx .mjs .cjs",
    "json": ".json .jsonc .ipynb",
    "php": ".php",
    "python": ".py .pyi .pyw",
    "ruby": ".rb .rake .gemspec .ru gemfile rakefile",
    "rust": ".rs",
    "toml": ".toml",
    "tsx": ".tsx",
    "typescript": ".ts .mts .cts",
    "xml": ".xml .svg .xsd .xsl .xaml .csproj .plist",  # It has a reader, but no grammar.
    "yaml": ".yaml .yml",
}
_LANGUAGES = {ending: language for language, endings in _FILES.items() for ending in endings.split()}


def refusals(path: str, lines: Lines) -> float:
    """How many of the language's parsers, from the strictest on, refuse the text. Infinite if none accepts it."""
    return next((count for count, is_accepted in enumerate(_verdicts(path, lines)) if is_accepted), math.inf)


def parses(path: str, lines: Lines) -> bool:
    return refusals(path, lines) < math.inf


def is_torn(path: str, mixture: Lines, *sides: Lines) -> bool:
    """Whether a parser refuses the mixture although it accepts all the texts that it was put together from.

    A grammar may not know a dialect or a macro. So where no parser accepts them all, brackets are counted.
    """
    if mixture in sides or not (refused := refusals(path, mixture)):
        return False
    if (worst := max(refusals(path, side) for side in sides)) < math.inf or refused < math.inf:
        return refused > worst
    balances = set(map(left_open, sides))
    return len(balances) == 1 and left_open(mixture) not in balances


def meaning(path: str, lines: Lines) -> str | None:
    """The same for two texts that differ only in layout and comments. None if Python has no reader that accepts it."""
    readers = _READERS.get(_language(path))
    return _read(readers[-1], _text(lines)) if readers else None


def long_strings(path: str, lines: Lines) -> dict[str, set[str]]:
    """The strings of several lines, less their margin. Each is listed under its text without any whitespace."""
    found: dict[str, set[str]] = {}
    stack = list(filter(None, [_tree(path, _text(lines))]))
    while stack:
        node = stack.pop()
        if _STRING.search(node.type):
            text = (node.text or b"").decode().partition("\n")[2]
            found.setdefault("".join(text.split()), set()).add(dedent(text).rstrip())
        else:
            stack += (child for child in node.named_children if child.end_point[0] > child.start_point[0])
    return found


def parent_lines(path: str, lines: Lines) -> list[int | None]:
    """For each line, the line that opens what it stands in: a block, a key, a tag or a bracket.

    Indentation decides where the grammar has nothing to say, as inside a long string or in a file that has none.
    """
    parents = _by_indentation(lines)
    root = _tree(path, _text(lines))
    stack: list[tuple[Node, int | None]] = [(root, None)] if root else []
    while stack:
        node, outer = stack.pop()
        opening = _opening(node)
        for child in node.children:
            row, column = child.start_point
            parent = opening.start_point[0] if opening and opening.start_byte < child.start_byte else outer
            if row < len(lines) and column == indentation([lines[row]]):
                parents[row] = None if child.is_extra else parent  # Grammars hang a comment wherever it fits.
            if child.end_point[0] > row:
                stack.append((child, parent))
    return parents


def is_ragged(mixture: Lines, *sides: Lines) -> bool:
    """For want of a parser: whether it has more lines out of line, or more unpaired ends of blocks, than any side."""
    found, *others = map(_shapes, (mixture, *sides))
    has_ends = any(other["ended"] for other in others)
    flaws = ("out of line", "ends nothing", "never ended") if has_ends else ("out of line", "ends nothing")
    return any(found[flaw] > max(other[flaw] for other in others) for flaw in flaws)


def _shapes(lines: Lines) -> Counter[str]:
    parents, found, previous = _by_indentation(lines), Counter[str](), dict[int | None, int]()
    blocks = set(parents) - {None}
    for number in (number for number, line in enumerate(lines) if line.strip()):
        above, previous[parents[number]] = previous.get(parents[number]), number
        found["out of line"] += above is not None and indentation([lines[above]]) != indentation([lines[number]])
        if ends_block(lines[number]):
            found["ended" if above in blocks else "ends nothing"] += 1
    found["never ended"] = len(blocks) - found["ended"]
    return found


def _by_indentation(lines: Lines) -> list[int | None]:
    parents: list[int | None] = [None] * len(lines)
    above: list[tuple[int, int]] = []
    for number, line in enumerate(lines):
        if (depth := indentation([line])) is not None:
            while above and above[-1][0] >= depth:
                above.pop()
            parents[number] = above[-1][1] if above else None
            above.append((depth, number))
    return parents


def _opening(node: Node) -> Node | None:
    """The node's first keyword, sign or tag. A mere row of statements or keys has none, and is nobody's parent."""
    marks = (c for c in node.children if c.type in ("start_tag", "jsx_opening_element") or not c.is_named)
    return next((mark for mark in marks if mark.type.strip("; \n")), None)


def _verdicts(path: str, lines: Lines) -> Iterator[bool]:
    """Whether each parser of the language accepts the text, the strictest first."""
    text = _text(lines)
    for reader in _READERS.get(_language(path), ()):
        yield _read(reader, text) is not None
    if root := _tree(path, text):
        yield not (root.has_error or _has_unpaired_tag(root, _language(path)))


def _has_unpaired_tag(root: Node, language: str) -> bool:
    """To the grammars, any closing tag will do."""
    stack = [root] if language in ("html", "javascript", "tsx") else []
    while stack:
        node = stack.pop()
        children = node.named_children
        if node.type == "erroneous_end_tag":
            return True
        if node.type == "jsx_element":
            opening, closing = (tag.child_by_field_name("name") for tag in (children[0], children[-1]))
            if (opening and opening.text) != (closing and closing.text):
                return True
        stack += children
    return False


def _language(path: str) -> str:
    name = PurePosixPath(path.lower())
    return _LANGUAGES.get(name.suffix or name.name, "")


def _text(lines: Lines) -> str:
    return to_lf("".join(line if line.endswith(("\n", "\r")) else line + "\n" for line in lines))


def _tree(path: str, text: str) -> Node | None:
    language = _language(path)
    if language in ("", "xml") or (language == "yaml" and _DEEP_YAML.search(text)):
        return None
    from tree_sitter import Parser

    return Parser(_grammar(language)).parse(text.encode(errors="replace")).root_node


@cache
def _grammar(language: str) -> Language:
    from tree_sitter import Language

    module = importlib.import_module(f"tree_sitter_{'typescript' if language == 'tsx' else language}")
    return Language((getattr(module, f"language_{language}", None) or module.language)())


def _read(reader: Callable[[str], str], text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return reader(text) if len(text) <= _LARGEST_READ else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _compiled_python(text: str) -> str:
    """Only the compiler refuses a `return` outside a function."""
    return compile(text, "", "exec", dont_inherit=True).co_name


def _python(text: str) -> str:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        # Formatters indent docstrings, and drop the prefix of u"text".
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str):
            node.value.value = "".join(node.value.value.split())
        if isinstance(node, ast.Constant):
            node.kind = None
    return ast.dump(tree)


def _json(text: str) -> str:
    return json.dumps(json.loads(text))


def _toml(text: str) -> str:
    import tomllib

    return repr(tomllib.loads(text))


def _xml(text: str) -> str:
    from xml.etree import ElementTree

    return ElementTree.canonicalize(text, strip_text=True)


def _yaml(text: str) -> str:
    import yaml

    try:
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return repr([(type(event).__name__, getattr(event, "value", None)) for event in events])
    except yaml.YAMLError as error:
        raise ValueError(error) from error


# These are stricter than the grammars, which let wrong indentation or a doubled key pass.
_READERS: dict[str, tuple[Callable[[str], str], ...]] = {
    "json": (_json,),
    "python": (_compiled_python, _python),
    "toml": (_toml,),
    "xml": (_xml,),
    "yaml": (_yaml,),
}
