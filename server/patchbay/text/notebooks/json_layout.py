"""Giving a JSON text another value, so that what stays the same keeps its bytes and what is new looks like the rest."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from patchbay.text.lines import usual_line_end

_BETWEEN = re.compile(r"\s*[,:]?\s*")
_FIRST_MEMBER = re.compile(r'\{(?:\s*[\r\n](?P<indent>[ \t]*)|\s*)"(?:\\.|[^"\\])*"(?P<colon>\s*:\s*)')
_ESCAPED_LETTER = re.compile(r"(?<!\\)\\u(?!00[0-7])")
_value_at = json.JSONDecoder().raw_decode

# For each item of a list, the index of the old item that it is a version of.
Origins = Sequence[int | None]


class _Member(NamedTuple):
    gap: str  # From the bracket or the previous member.
    label: str  # The key with its colon. Empty in a list.
    key: str | None
    text: str
    value: Any


def rewritten(text: str, value: Mapping[str, Any], origins: Mapping[str, Origins]) -> str:
    """`text` is an object that is not empty. `origins` are for those of its lists whose items change or move."""
    body = text.strip()
    first = _FIRST_MEMBER.match(body)
    assert first
    is_escaped = body.isascii() and bool(_ESCAPED_LETTER.search(body))
    layout = _Layout(first["indent"], first["colon"], usual_line_end(text), is_escaped)
    start = text.index("{")
    return text[:start] + layout.object(body, value, 0, origins) + text[start + len(body) :]


@dataclass(frozen=True)
class _Layout:
    indent: str | None
    colon: str
    line_end: str
    is_escaped: bool

    def object(self, text: str, value: Mapping[str, Any], depth: int, origins: Mapping[str, Origins]) -> str:
        members, tail = _members(text)
        old = {member.key: member for member in members}
        keys = [*(key for key in old if key in value), *(key for key in value if key not in old)]
        texts = [
            old[key].label + self._version(old[key], value[key], depth + 1, origins.get(key))
            if key in old
            else self._new(key, 0) + self.colon + self._new(value[key], depth + 1)
            for key in map(str, sorted(value) if list(old) == sorted(map(str, old)) else keys)
        ]
        return "{" + self._joined(texts, members) + tail

    def _list(self, text: str, value: Sequence[Any], depth: int, origins: Origins | None) -> str:
        members, tail = _members(text)
        strings = {member.value: index for index, member in enumerate(members) if isinstance(member.value, str)}
        origins = origins or [strings.get(item) if isinstance(item, str) else None for item in value]
        texts = [
            self._new(item, depth + 1) if origin is None else self._version(members[origin], item, depth + 1)
            for item, origin in zip(value, origins, strict=True)
        ]
        return "[" + self._joined(texts, members) + tail

    def _version(self, old: _Member, value: Any, depth: int, origins: Origins | None = None) -> str:
        if value == old.value:
            return old.text
        if value and old.value and isinstance(value, dict) and isinstance(old.value, dict):
            return self.object(old.text, value, depth, {})
        if value and old.value and isinstance(value, list) and isinstance(old.value, list):
            return self._list(old.text, value, depth, origins)
        return self._new(value, depth)

    def _new(self, value: Any, depth: int) -> str:
        separators = (self._comma if self.indent is None else ",", self.colon)
        text = json.dumps(value, indent=self.indent, separators=separators, ensure_ascii=self.is_escaped)
        return text.replace("\n", self.line_end + (self.indent or "") * depth)

    def _joined(self, texts: Sequence[str], old: Sequence[_Member]) -> str:
        gaps = [member.gap for member in old]
        usual = gaps[-1] if len(gaps) > 1 else f",{gaps[0]}" if gaps[0] else self._comma
        return "".join((gaps[index] if index < len(gaps) else usual) + text for index, text in enumerate(texts))

    @property
    def _comma(self) -> str:
        return ", " if self.colon.endswith(" ") else ","


def _members(text: str) -> tuple[list[_Member], str]:
    """The members of an object or a list, and the text after the last."""

    def after_gap(position: int) -> int:
        gap = _BETWEEN.match(text, position)
        return gap.end() if gap else position

    members, end = [], 1
    while (start := after_gap(end)) < len(text) - 1:
        gap, key, at = text[end:start], None, start
        if text[0] == "{":
            key, end = _value_at(text, start)
            at = after_gap(end)
        value, end = _value_at(text, at)
        members.append(_Member(gap, text[start:at], key, text[at:end], value))
    return members, text[end:]
