"""Bytes to text and back, so that what was not changed comes back byte for byte."""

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
_DECLARED = re.compile(rb"(?:coding|charset)[:=]\s*[\"']?([-\w.]+)")
# cp1252 with its five gaps filled from Latin-1, so that it reads any bytes, and all versions of a file alike.
_WESTERN = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))
_WESTERN_BYTES = codecs.charmap_build(_WESTERN)


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str = "utf-8"
    bom: bytes = b""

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


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    encoding: Encoding


def decode(data: bytes, likely: Encoding | None = None) -> Decoded | None:
    """The text of a file without its BOM, or None if it is binary.

    Bytes that are not Unicode are read as `likely`, as the encoding that they declare, or as Western text.
    That last guess may show the wrong letters, but it gives every byte back.
    """
    candidates = [Encoding(name, bom) for bom, name in _BOMS if data.startswith(bom)]
    candidates.append(Encoding())
    if likely:
        candidates.append(likely)
    if declared := _DECLARED.search(data, 0, 300):
        candidates.append(Encoding(declared[1].decode()))
    for encoding in (*candidates, Encoding("cp1252")):
        if (text := encoding.decode(data)) is not None:
            return Decoded(text, encoding)
    return None
