"""An editor's own idea of a text, written apart from the server's so that each can check the other."""

import re

from lsprotocol import types

_UNITS = {
    "utf-8": lambda letter: len(letter.encode()),
    "utf-16": lambda letter: 1 + (ord(letter) > 0xFFFF),
    "utf-32": lambda letter: 1,
}


def _line_spans(text):
    spans, start = [], 0
    for end in re.finditer("\r\n|\r|\n", text):
        spans.append((start, end.start()))
        start = end.end()
    return [*spans, (start, len(text))]


def position_at(text, offset, encoding="utf-16"):
    line, (start, _) = [(n, span) for n, span in enumerate(_line_spans(text)) if span[0] <= offset][-1]
    return types.Position(line=line, character=sum(map(_UNITS[encoding], text[start:offset])))


def range_at(text, start, end, encoding="utf-16"):
    return types.Range(start=position_at(text, start, encoding), end=position_at(text, end, encoding))


def offset_at(text, position, encoding="utf-16"):
    spans = _line_spans(text)
    if position.line >= len(spans):
        return len(text)
    (offset, end), units = spans[position.line], 0
    while offset < end and units < position.character:
        units += _UNITS[encoding](text[offset])
        offset += 1
    return offset


def spans_of(text, edits, encoding="utf-16"):
    """(start, end, new text) of each edit, last first, so that they can be made in turn."""
    spans = [
        (offset_at(text, e.range.start, encoding), offset_at(text, e.range.end, encoding), e.new_text) for e in edits
    ]
    return sorted(spans, key=lambda span: span[:2], reverse=True)
