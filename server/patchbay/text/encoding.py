"""Bytes to text and back.

A file that is only read, such as a settings file, needs nothing but `unicode_text`. One that may be written back also
needs the codec that gives exactly its bytes again. `decode` finds that for a file, and `find_view` for a buffer.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.text.lines import has_mixed_ends, to_lf, usual_line_end, with_line_end

# A coding comment in the first two lines, or the declaration of XML, HTML or CSS.
_DECLARED = re.compile(
    rb"""(?xi) (?: (?:.*\n)? [ \t]* (?:\#|//|;|--|%|/\*) .*? coding[:=] [ \t]*
    | <\?xml [^>]* encoding= | \s* <(?s:.*?) <meta [^>]* charset= | @charset[ ] ) ["']? ([-\w.]+)"""
)
# In a file that is not Unicode, even a mention is a better guess than none.
_MENTIONED = re.compile(rb"(?:coding|charset)[:=]\s*[\"']?([-\w.]+)")
_LEGACY = (
    "cp1252", "latin-1", "iso8859-15", "cp1250", "iso8859-2", "cp1251", "koi8-r", "koi8-u", "cp866", "iso8859-5",
    "cp1253", "iso8859-7", "cp1254", "cp1255", "cp1256", "cp1257", "cp1258", "cp874", "mac-roman", "cp437", "cp850",
    "shift_jis", "cp932", "euc_jp", "gb18030", "big5", "cp950", "cp949",
)  # fmt: skip
# cp1252 with its five gaps filled from Latin-1, so that it reads any bytes, and all versions of a file alike.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_WESTERN_BYTES = codecs.charmap_build(_WESTERN)


def unicode_text(data: bytes, errors: str = "strict") -> str:
    """The text of UTF-8, UTF-16 or UTF-32, without its byte-order mark. JSON's way to tell them apart fits any text."""
    return data.decode(json.detect_encoding(data), errors)


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def named(cls, name: str) -> Encoding | None:
        """The text encoding of that name, or None if Python has none."""
        try:
            " ".encode(name)
            return cls(codecs.lookup(name).name)
        except (LookupError, ValueError):
            return None

    @classmethod
    def marked_in(cls, data: bytes) -> Encoding:
        """The one that writes the byte-order mark and the byte order of `data` again. Without a mark, it is UTF-8."""
        name = json.detect_encoding(data)
        bom = data[: len("".encode(name))]
        if name in ("utf-16", "utf-32"):
            return cls(f"{name}-le" if bom.startswith(codecs.BOM_LE) else f"{name}-be", bom)
        return cls("utf-8", bom)

    @property
    def is_unicode(self) -> bool:
        return self.name.startswith("utf")

    def encode(self, text: str, path: str) -> bytes:
        try:
            return self._bytes_of(text)
        except UnicodeEncodeError as error:
            raise PatchbayError(
                f"{path} is stored as {self.name}, which cannot hold {text[error.start]!r}. "
                "Use other characters, or save the file as UTF-8 first."
            ) from None

    def decode(self, data: bytes) -> str | None:
        """The text, or None unless it would be written back as exactly `data`."""
        try:
            if self.name == "cp1252":
                text = codecs.charmap_decode(data, "strict", _WESTERN)[0]
            else:
                text = data.removeprefix(self.bom).decode(self.name)
            return text if "\0" not in text and self._bytes_of(text) == data else None
        except (UnicodeError, LookupError):
            return None

    def _bytes_of(self, text: str) -> bytes:
        if self.name != "cp1252":
            return self.bom + text.encode(self.name)
        with suppress(UnicodeEncodeError):  # An agent may have read the file as Latin-1.
            return text.encode("latin-1")
        return codecs.charmap_encode(text, "strict", _WESTERN_BYTES)[0]


WESTERN, LATIN_1 = Encoding("cp1252"), Encoding("latin-1")


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    encoding: Encoding
    is_guess: bool = False  # Nothing says what its encoding is, so it is read as Western text.


def decode(data: bytes, likely: Encoding | None = None) -> Decoded | None:
    """The text of a file without its BOM, or None if it is binary.

    Bytes that are not Unicode are read as `likely`, as the encoding that they declare, or as Western text.
    That last guess may show the wrong letters, but it gives every byte back.
    """
    candidates = [Encoding.marked_in(data)]
    if likely:
        candidates.append(likely)
    if mentioned := _MENTIONED.search(data, 0, 300):
        candidates.append(Encoding(mentioned[1].decode()))
    for encoding in candidates:
        if (text := encoding.decode(data)) is not None:
            return Decoded(text, encoding)
    return None if (text := WESTERN.decode(data)) is None else Decoded(text, WESTERN, is_guess=True)


def declared_in(data: bytes) -> Encoding | None:
    """The encoding that a file states for itself."""
    found = _DECLARED.match(data, 0, 1024)
    return Encoding.named(found[1].decode()) if found else None


def encoding_shown(text: str, likely: Encoding, data: bytes) -> Encoding:
    """The legacy encoding that gives the letters of `text`, which an editor or an agent has made from `data`."""
    shown = set(text)

    def share_shown(encoding: Encoding) -> float:
        letters = {letter for letter in encoding.decode(data) or "" if not letter.isascii()}
        return len(letters & shown) / len(letters) if letters else -1

    return max((likely, *map(Encoding, _LEGACY)), key=share_shown)


# --- A buffer is not its file: editors hide the encoding and the BOM, and some hide line ends.


@dataclass(frozen=True)
class BufferView:
    """How an editor shows one file."""

    path: str
    encoding: Encoding
    hidden_end: str | None = None

    def to_bytes(self, text: str) -> bytes:
        """What saving that text would write."""
        return self.encoding.encode(with_line_end(text, self.hidden_end) if self.hidden_end else text, self.path)

    def to_text(self, data: bytes) -> str:
        text = self.encoding.decode(data)
        if text is None:
            raise PatchbayError(
                f"{self.path} is open as {self.encoding.name} text, and the change to it is not. "
                "Close the file, then try again."
            )
        return to_lf(text) if self.hidden_end else text


class UnsavedFiles(dict[str, bytes]):
    """What saving would write, by path. `encodings` are those of all open files that are not Unicode, saved or not."""

    def __init__(self) -> None:
        self.encodings: dict[str, Encoding] = {}
        self.saved_instead: dict[str, FileState | None] = {}  # Where not the file on disk counts as the saved one.


def find_view(
    path: str, text: str, saved: bytes | None, may_hide_ends: bool, last_found: Encoding | None = None
) -> BufferView | None:
    """The view that explains a buffer's text, given its file. None if saving the buffer would damage the file."""
    saved = saved or b""
    stored = decode(saved, last_found)
    if stored is None or ("\ufffd" in text and not stored.encoding.is_unicode):
        return None
    encoding = stored.encoding
    if not encoding.is_unicode:
        encoding = encoding_shown(text, encoding, saved)
    elif saved.isascii() and (stated := declared_in(saved) or last_found) and not stated.is_unicode:
        encoding = stated
    if text.startswith("\ufeff") and not stored.text.startswith("\ufeff"):
        encoding = Encoding(encoding.name)
    end = usual_line_end(stored.text)
    hidden = may_hide_ends and end != "\n" and "\r" not in text and not has_mixed_ends(stored.text)
    return BufferView(path, encoding, end if hidden else None)


# --- Telling a legacy encoding that nothing names, by whether it reads a file as the common letters of its language.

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
    """The encoding that reads `data` best. If new text is `added`, only those of its language are considered."""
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
    """The encoding that its language tells, for a file that nothing names one for. None if that is unclear."""
    found = likely_encoding(data) if (decoded := decode(data)) and decoded.is_guess else None
    return found.encoding if found and found.is_sure else None


def _count(text: str, encoding: str) -> tuple[int, int]:
    """How many of its letters are common, and how many it has. One after a Latin letter is more likely an accent."""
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
