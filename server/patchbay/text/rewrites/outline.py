"""What a line of code is about, and what a task asks for, as far as a glance tells in any language."""

from __future__ import annotations

import re
from collections.abc import Iterable

_DEFINITION = re.compile(
    r"\s*(?:[\w()]+\s+){0,4}?(?:def|class|function\*?|func|fn|fun|sub|struct|enum|interface|trait)\s+(?:\(.*?\)\s*)?(\w+)"
    r"|\s*(?:export\s+)?(?:const|let|var)\s+(\w+)\s*=\s*(?:async\s*)?(?:function\b|\(.*\)[^=]*=>)"
    r"|\s*(?:[\w<>\[\],:*&]+[\s*&]+){0,6}(?!(?:if|for|while|switch|catch|with|function)\b)(\w+)\s*\([^;]*\)[^;=]*\{\s*$"
)
_NAMED = re.compile(
    r"""\s*(?:(?:const|let|var|export)\s+)*["']?([\w.-]+)["']?\s*[:=]\s*[^=\s]|\s*(?:#include|import) (.*)"""
)
_HOLLOW = re.compile(
    r"\s*(?:(?:#(?!include|define|if|else|endif)|//|/\*|\*\s|--\s).*|pass|\.\.\.|raise NotImplemented.*)"
)
_IMPORT = re.compile(r"import |from \S+ import |#include |use .*;|using .*;|(?:const|let|var) .*= require\(")
_ADDING = re.compile(r"(?i)\s*(?:please\s+|also\s+|now\s+)*(?:add|append|insert|create|write|generate)\b")
_REMOVING = re.compile(r"(?i)\b(?:remov|delet|drop|strip|get rid of|take out)\w*((?:\W+\w+){1,8})")
_WHERE = re.compile(r"(?is)\b(?:in|from|inside|within|before|after|but|except)\b.*")
_LONGEST = 300  # Characters of a line that are looked at.


def defined_name(line: str) -> str | None:
    """That of the function, class or the like that starts here."""
    found = _DEFINITION.match(line[:_LONGEST])
    return found[found.lastindex or 0] if found else None


def defined_names(lines: Iterable[str]) -> set[str]:
    return set(filter(None, map(defined_name, lines)))


def subject_of(line: str) -> str | None:
    """The name that it defines, assigns or imports."""
    found = _NAMED.match(line[:_LONGEST])
    return defined_name(line) or (found[found.lastindex or 0] if found else None)


def assigned_stems(lines: Iterable[str]) -> set[str]:
    return stems(" ".join(re.findall(r"\b(\w+) *[-+*:]?= ", "\n".join(lines))))


def is_import(line: str) -> bool:
    """One that is at the margin, and ends on its line."""
    return bool(_IMPORT.match(line)) and not line.rstrip().endswith(("(", "{", ",", "\\"))


def is_hollow(line: str) -> bool:
    """A comment, or what stands in for a body."""
    return bool(_HOLLOW.fullmatch(line))


def asks_to_add(task: str) -> bool:
    return bool(_ADDING.match(task))


def to_be_removed(task: str) -> set[str] | None:
    """The stems of the words for what it asks to remove. None if it asks for no such thing."""
    objects = [_WHERE.sub("", found) for found in _REMOVING.findall(task)]
    return stems(" ".join(objects)) - {"the", "a", "and", "of", "thi", "that", "it"} if objects else None


def stems(text: str) -> set[str]:
    return {word.removesuffix("s") or word for word in re.findall(r"\w+", text.lower())}
