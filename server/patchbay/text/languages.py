"""Telling a legacy encoding that nothing names, by whether it reads a file as the common letters of its language."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from patchbay.text.encoding import Encoding, decode

_RUN = re.compile(r"([A-Za-z]?)([^\x00-\x7f]+)")
_LOOKED_AT = 2000  # Letters.
_ENOUGH = 3  # Letters.
_LIKELY, _LEAD = 0.65, 0.12  # Shares of the letters.


def _is_common_cyrillic(letter: str) -> bool:
    return letter.lower() in "оеаинтсрвлкмдпуяі"


def _in_rows(encoding: str, *rows: range) -> Callable[[str], bool]:
    """The East Asian standards keep their everyday characters together."""
    return lambda letter: any(letter.encode(encoding, "replace")[0] in each for each in rows)


_KANA_AND_KANJI = range(0xA1, 0xA2), range(0xA4, 0xA6), range(0xB0, 0xD0)
# Greek and Arabic are left out: each has two encodings that differ in only a few letters.
_IS_COMMON = {
    **dict.fromkeys(("cp1251", "koi8-u", "cp866", "iso8859-5"), _is_common_cyrillic),
    **dict.fromkeys(("cp932", "euc_jp"), _in_rows("euc_jp", *_KANA_AND_KANJI)),
    "gbk": _in_rows("gbk", range(0xB0, 0xD8)),
    "cp950": _in_rows("cp950", range(0xA4, 0xC7)),
    "cp949": _in_rows("cp949", range(0xB0, 0xC9)),
}


class Likely(NamedTuple):
    encoding: Encoding
    is_sure: bool  # No other reading comes near it.


def likely_encoding(data: bytes, added: str | None = None) -> Likely | None:
    """With `added`, which is new text for that file, only the encodings of its language come into question."""
    counts = {name: _count(Encoding(name).decode(data) or "", name) for name in _IS_COMMON}
    shares = {name: common / max(letters, 1) for name, (common, letters) in counts.items()}
    fitting = [name for name in shares if added is None or _is_in_language(added, name)]
    if (best := max(fitting, key=shares.__getitem__, default=None)) is None or shares[best] < _LIKELY:
        return None
    share, letters = shares[best], counts[best][1]
    # A few letters read well in many ways. Another script is a rival only if it reads better.
    rival = max((shares[name] for name in fitting if name != best), default=0)
    is_sure = letters >= _ENOUGH and share - rival >= _LEAD + 1 / letters and share + _LEAD >= max(shares.values())
    # It has the small letters of cp1251, so only capitals tell the two apart.
    is_sure &= best != "cp1251" or _count(data.decode("mac-cyrillic"), best)[0] <= counts[best][0]
    return Likely(Encoding(best), is_sure)


def apparent_encoding(data: bytes) -> Encoding | None:
    """For a file that would otherwise be read as Western text, for want of anything that names its encoding."""
    found = likely_encoding(data) if (decoded := decode(data)) and decoded.is_guess else None
    return found.encoding if found and found.is_sure else None


def _count(text: str, encoding: str) -> tuple[int, int]:
    """The common ones among its letters, and all. What follows a Latin letter is rather an accent or an apostrophe."""
    common = letters = 0
    for run in _RUN.finditer(text):
        word = [letter for letter in run[2][:_LOOKED_AT] if letter.isalpha() or "\u2500" <= letter < "\u2600"]
        common += sum(map(_IS_COMMON[encoding], word[bool(run[1]) :]))
        if (letters := letters + len(word)) >= _LOOKED_AT:
            break
    return common, letters


def _is_in_language(text: str, encoding: str) -> bool:
    common, letters = _count(text, encoding)
    return 3 * common >= letters > 0
