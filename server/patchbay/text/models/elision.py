"""Spotting a placeholder that stands for code left out, such as `# ... rest unchanged`.

Words alone convict only the plainest ones. A doubtful line is a placeholder if code has vanished where it stands.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto

from patchbay.text.diff import Edit, diff_lines
from patchbay.text.models.debris import is_prose, quoted_lines


class _Sign(Enum):
    PLAIN = auto()  # It can mean nothing else.
    LIKELY = auto()  # It opens with dots, or names the code around it.
    FAINT = auto()  # An honest comment could read so.
    DOTS = auto()  # It may be code, as `...` is in some languages.


_DOTS = r"(?:\.{3,}|…+|⋯|⋮|\. \. \.)"
_POINTER = (
    r"(?:rest|remainder|remaining|other|others|existing|previous|original|same|old|more|further|additional|prior"
    r"|earlier|later|unchanged|unmodified|everything|current|following|preceding)"
)
_THING = (
    r"(?:code|file|module|script|program|source|func(?:tion)?s?|methods?|class(?:es)?|implementations?|logic|body"
    r"|contents?|lines?|imports?|tests?|cases?|fields?|members?|prop(?:ertie)?s|attributes|definitions?|declarations?"
    r"|config(?:uration)?|settings|options|styles?|rules|routes|handlers?|helpers?|components?|markup|html|css|jsx"
    r"|sections?|document|text|entries|items|steps|columns|statements|dependencies|stuff|parts?|else|ones)"
)
_SAME = (
    r"(?:unchanged|unmodified|untouched|omitted|elided|snip(?:ped)?|not (?:shown|changed|modified|repeated)"
    r"|no changes?|for brevity|as (?:before|above|is|(?:it|they) (?:is|are|was|were)|previously|in the original)"
    r"|(?:stays?|remains?|is|are|kept|left) (?:exactly )?(?:the same|intact|in place)|same as (?:the )?original"
    r"|(?:go|goes|follows?|continues?) here|sin cambios|inchangée?s?|unverändert|inalterado|invariato|без изменений"
    r"|不变|省略|変更なし|생략)"
)
_VAGUE = r"(?:same|ditto|etc|and so on|truncated|skipped|abbreviated|abridged|continued|(?:your )?code here|as-is)"
_LINKS = r"(?:(?:is|are|was|were|stays?|remains?|kept|left|exactly|same|the|all|here|below|above|follows?|needed)\b ?)*"
_SUBJECT = (
    rf"(?:(?:and|keep|leave|insert|paste|all|of|the|your|many|\d+) )*{_POINTER}"
    rf"(?: (?:of )?(?:(?!of )\w+ ){{0,3}}?{_THING}(?: (?:and|of|in|from) (?:\w+ ){{0,2}}?\w+)?)?"
)
_NAMES_THE_REST = re.compile(rf"{_SUBJECT} ?{_LINKS}")
_SAYS_THE_REST_STAYS = re.compile(
    rf"(?:{_SUBJECT}|(?:\w+ ){{0,2}}?{_THING}) {_LINKS}(?:{_SAME} ?{_LINKS})+"
    r"|(?:the )?(?:rest|remainder) of (?:the |your )?(?:code|file|implementation)(?: here)?"
    r"|(?:(?:keep|your) )?(?:the )?existing code(?: here)?|.*(?:omitted|elided|removed|truncated|skipped) for brevity"
)
# A sentence about data, such as `Other fields are unchanged`, may tell what the code does.
_ABOUT_DATA = re.compile(
    r"(?!.*\b(?:rest|remainder|omitted|elided|brevity|here)\b)(?=.*\b(?:the|is|are|stays?|remains?|leave|keep)\b)"
    r".*\b(?:text|file|contents?|lines?|entries|items|fields|attributes|prop(?:ertie)?s|settings|options|columns)\b"
)
_SAYS_SAME = re.compile(rf"(?<![a-z]){_SAME}(?![a-z])")
_HINTS = re.compile(
    rf"\b{_VAGUE}$|^{_VAGUE}\b|^(?:keep|leave|retain|preserve)\b.*\b(?:{_POINTER}|{_THING})\b"
    r"|^(?!(?:re)?moved|deleted|dropped).*\b(?:rest[eo]?|remaining|original|identical|continues|left out"
    rf"|(?:no|every)thing else|(?:others?|existing|previous) {_THING})\b"
)

_MARKER = r"(?:\{/\*+|/\*+|<!--|<%#|<%--|\{\{!-*|\{[#-]|\(\*|<#|//+!?|#+|--+(?:\[\[)?|;+|%+|\"\"\"|''')"
_CLOSER = r"(?:\*+/\}?|-->|-*%>|-*\}\}|[#-]\}|\*\)|#>|\]\]|\"\"\"|''')"
# These markers are a comment only at the start of a line, and before a space.
_LINE_COMMENT = re.compile(rf"(?:{_MARKER}|(?:[*'\"!]|::|\.\.|(?i:rem|dnl))(?=\s))(?P<said>.*?)(?:{_CLOSER}[,;]?)?")
_LATE_COMMENT = re.compile(
    r"""(?P<code>(?:"[^"]*"|'[^']*'|[^"'])+?)(?:(?<=\s)(?:#|//|--)|/\*|<!--)(?P<said>.*?)(?:(?:\*/|-->).*)?"""
)
_BRACKETED = re.compile(r"(?:[-*>] )?[\[(<{*_]{1,4}(?P<said>[^][()<>{}=]*?)[\])>}*_]{1,4}[,;]?")
_HOLLOW = re.compile(rf"(?:{_DOTS}|\bpass|[{{:])$")
_EMPTIED = re.compile(rf"(?:= ?\[ ?{_DOTS} ?\]|\{{ ?{_DOTS} ?\}})[,;)]*$")
_EDGE_DOTS = re.compile(rf"^[\s(\[<]*{_DOTS}|{_DOTS}[\s)\]>]*$")
_LEADING_DOTS = re.compile(rf"[\s(\[<\"]*{_DOTS}")
_SPREAD = re.compile(r"\.\.\.[\w$(\[{](?![\w']* \w+(?: \w+|$))")
_STUB = re.compile(r"@(?:\w+\.)?(?:abstractmethod|overload)|\bProtocol\b")
_NO_BODY = re.compile(r"pass$|raise NotImplementedError")
_LONGEST = 200


def find_elision(before: str, after: str, path: str) -> str | None:
    """The first line that is new in `after` and stands for text left out. Both have LF line ends."""
    old, lines = _lines(before, path), _lines(after, path)
    prose = is_prose(path)
    added = Counter(map(str.strip, lines)) - Counter(map(str.strip, old))
    signs = {line: sign for line in added if line and (sign := _sign(line, prose))}
    if not signs:
        return None
    quoted = quoted_lines(lines, path)
    # Blank lines would split a change in two.
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    a, b = [line.strip() for line in old if line.strip()], [lines[number].strip() for number in numbers]
    edits = diff_lines(a, b)
    writes_code = any(_count_code(b[edit.b1 : edit.b2], prose) for edit in edits)
    for edit in edits:
        replaced = [line for line in a[edit.a1 : edit.a2] if not _NO_BODY.match(line)]
        # A line that has only gained a doubtful comment is still there.
        commented = (_LATE_COMMENT.fullmatch(line) for line in b[edit.b1 : edit.b2] if line in signs)
        kept = len({late["code"].strip() for late in commented if late}.intersection(replaced))
        lost = _count_code(replaced, prose) - _count_code(b[edit.b1 : edit.b2], prose) - kept
        for index in range(edit.b1, edit.b2):
            sign = signs.get(b[index])
            if sign is _Sign.PLAIN and numbers[index] not in quoted:
                return b[index]
            if sign and lost > 0 and _stands_in(sign, b, index, edit, lost, path, writes_code):
                return b[index]
    return None


def _lines(text: str, path: str) -> list[str]:
    """A stub's dots are judged alike on the line of its `def` and below it."""
    return (text.replace(": ...\n", ":\n...\n") if path.endswith(".py") else text).split("\n")


def _stands_in(
    sign: _Sign, lines: Sequence[str], index: int, edit: Edit, lost: int, path: str, writes_code: bool
) -> bool:
    """Whether a doubtful line takes the place of the `lost` lines of its edit."""
    if sign is _Sign.FAINT:  # An honest comment comes with the new code that it describes.
        return not _count_code(lines[index + 1 : min(index + 2, edit.b2)], is_prose(path))
    if sign is not _Sign.DOTS:
        return True
    above = lines[index - 1] if index else ""
    if path.endswith((".py", ".pyi")) and lines[index] == "..." and above.endswith((":", '"""')):
        is_declared = path.endswith(".pyi") or any(map(_STUB.search, lines[max(index - 12, 0) : index]))
        # Making a stub of a short body may be the whole task. Beside other work, the body was only left out.
        return (lost > 2 or writes_code) and index == edit.b1 and not is_declared
    return lost > 1


def _count_code(lines: Sequence[str], prose: bool) -> int:
    return sum(not _sign(line, prose) and (prose or _comment(line) is None) for line in lines)


def _comment(line: str) -> str | None:
    found = _LINE_COMMENT.fullmatch(line[:_LONGEST])
    return found["said"].strip() if found else None


def _sign(line: str, prose: bool) -> _Sign | None:
    if len(line) > _LONGEST:
        return None
    if re.fullmatch(rf"{_DOTS}[,;]?", line):
        return _Sign.DOTS
    said = _comment(line)
    if said is not None and not (prose and line[0] in "#*-"):  # Those are headings and lists.
        return _judge(said)
    if not prose and (late := _LATE_COMMENT.fullmatch(line)):
        sign = _judge(late["said"].strip())
        if _HOLLOW.search(late["code"].strip()):
            return sign and (sign if sign is _Sign.PLAIN else _Sign.LIKELY)
        return (sign if _EDGE_DOTS.search(late["said"]) else _Sign.DOTS) if sign is _Sign.PLAIN else None
    if not prose and _EMPTIED.search(line):
        return _Sign.DOTS
    return _bare_sign(line if said is None else said, prose)


def _bare_sign(line: str, prose: bool) -> _Sign | None:
    """A line that is no comment needs dots or brackets, and more than one word: `...rest` and `[other]` are code."""
    bracketed = _BRACKETED.fullmatch(line)
    said = bracketed["said"] if bracketed else line
    words = _words(said)
    if _LEADING_DOTS.match(said) and not _SPREAD.match(said):
        sign = _judge(said)
        if not words:
            return _Sign.DOTS if bracketed or line[0] == '"' else None
        return sign if prose or sign is _Sign.PLAIN or _SAYS_SAME.search(words) or said.endswith("...") else None
    if not re.search(r"\w \w", said) or not re.fullmatch(r"[\w\s.…,'-]+", said):
        return None
    if _SAYS_THE_REST_STAYS.fullmatch(words):
        return _Sign.LIKELY if prose and not bracketed else _Sign.PLAIN
    return _judge(said) if bracketed else None


def _judge(said: str) -> _Sign | None:
    words = _words(said)
    dotted = bool(_EDGE_DOTS.search(said))
    names_the_rest = bool(_NAMES_THE_REST.fullmatch(words))
    if _SAYS_THE_REST_STAYS.fullmatch(words):
        if not dotted and words.startswith("return"):
            return _Sign.FAINT
        return _Sign.LIKELY if not dotted and _ABOUT_DATA.match(words) else _Sign.PLAIN
    if dotted and (names_the_rest or re.fullmatch(rf"(?:\w+ )?{_LINKS}{_SAME} ?{_LINKS}", words)):
        return _Sign.PLAIN
    if names_the_rest or _LEADING_DOTS.match(said) or _SAYS_SAME.fullmatch(words):
        return _Sign.LIKELY
    return _Sign.FAINT if dotted or _SAYS_SAME.search(words) or _HINTS.search(words) else None


def _words(said: str) -> str:
    return " ".join(re.findall(r"\w+", said.lower()))
