"""Characters that a model reads as plainer ones, such as a no-break space or a curly quote."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left

_PLAINER = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2032\u02bc", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")
)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_NAMED = 5


def plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKD", text).translate(_PLAINER)


def real_offset(text: str, plain_offset: int) -> int:
    """The place in `text` of that place in its plain form."""
    return bisect_left(range(len(text)), plain_offset, key=lambda end: len(plain(text[:end])))


def with_real_characters(real: str, old: str, new: str) -> str:
    """`new`, with the characters of `real` wherever it repeats `old`, which is `real` as the model read it."""
    from rapidfuzz.distance import Indel

    parts = []
    for step in Indel.opcodes(old, new):
        if step.tag == "equal":
            first, last = (real_offset(real, len(plain(old[:offset]))) for offset in (step.src_start, step.src_end))
            parts.append(real[first:last])
        else:
            parts.append(new[step.dest_start : step.dest_end])
    fitted = "".join(parts)
    return fitted if plain(fitted) == plain(new) else new  # An edit may cut through one character's plain form.


def unquoted_characters(real: str, quote: str) -> str:
    """The names of the unusual characters in `real` that the quote lacks."""
    missed = [character for character in dict.fromkeys(_NOT_ASCII.findall(real)) if character not in quote]
    return ", ".join(f"U+{ord(each):04X} {unicodedata.name(each, '')}".strip() for each in missed[:_NAMED])
