"""Bytes to text and back, so that what was not changed comes back byte for byte."""

from __future__ import annotations

import codecs
import re
from contextlib import suppress
from dataclasses import dataclass

from patchbay.errors import PatchbayError

# UTF-32 LE starts like UTF-16 LE, so it is tried first.
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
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


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

    @classmethod
    def named(cls, name: str) -> Encoding | None:
        """None if Python has no text encoding of that name."""
        try:
            " ".encode(name)
            return cls(codecs.lookup(name).name)
        except (LookupError, ValueError):
            return None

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
    candidates = [Encoding(name, bom) for bom, name in _BOMS if data.startswith(bom)]
    candidates.append(Encoding())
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
