"""An agent's version of a file, in the encoding and with the line ends that the file has."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.text.encoding import (
    LATIN_1,
    WESTERN,
    Decoded,
    Encoding,
    declared_in,
    decode,
    encoding_shown,
    likely_encoding,
)
from patchbay.text.lines import has_mixed_ends, split_lines, with_line_end
from patchbay.text.merge import Piece, apply_in_style, apply_pieces, pieces


def conform(before: bytes, after: bytes, named: Encoding | None = None) -> Recoded:
    """`after` in the encoding, BOM and line ends of `before`. `named` is what the editor or the project says of it."""
    old, new = decode(before), decode(after)
    if old is None or new is None:
        return Recoded(after)
    if recoded := _recode(before, after, named):
        # Latin-1 has a letter for each byte, so the lines of any legacy encoding pass through it unchanged.
        data = _in_style_of(Decoded(before.decode("latin-1"), LATIN_1), recoded.data.decode("latin-1"))
        return recoded._replace(data=data)
    return Recoded(_in_style_of(old, new.text) if before and new.encoding.is_unicode else after)


def _in_style_of(old: Decoded, text: str) -> bytes:
    base = split_lines(old.text)
    changes = pieces(base, split_lines(text))
    if has_mixed_ends(old.text) and not has_mixed_ends(text):
        changes = [_with_ends_of(base, piece) for piece in changes]
    return old.encoding.encode("".join(apply_in_style(base, changes)), "")


def _with_ends_of(base: Sequence[str], piece: Piece) -> Piece:
    """The piece, with each line ended like the line that it replaces or follows."""
    lines = []
    for number, line in enumerate(piece.lines, piece.start):
        model = base[max(0, min(number, piece.end - 1))]
        lines.append(with_line_end(line, model[len(model.rstrip("\r\n")) :] or "\n"))
    return piece._replace(lines=lines)


# --- What an agent wrote as UTF-8, put into the legacy encoding of its file.
#
# An agent reads such a file rightly or wrongly and writes all of it as UTF-8, or it puts UTF-8 among the old bytes:
#
#     the file             // zähler                  in Latin-1
#     the agent's version  // z<U+FFFD>hler, größer   in UTF-8
#     what lands           // zähler, größer          in Latin-1
#
# A word here is a run of bytes beyond ASCII.

_UTF8 = Encoding()
_LOST = "\ufffd"
_WORD = re.compile(rb"[\x80-\xff]+")
_LETTERS = re.compile(r"[^\x00-\x7f]+")
_LINE = re.compile(r"[^\r\n]+")
_TOKEN = re.compile(r"[\x80-\xff]+|\w+|\r\n|.", re.ASCII | re.DOTALL)
# In a word that is read as UTF-8: letters of two bytes, or wider ones.
_READABLE = re.compile(r"[\x80-\u07ff]+|[^\x00-\u07ff\udc80-\udcff]+")
_CONTEXT, _LONGEST_EDGE = 4, 40  # Bytes.
_NAME_IT = "name it in .gitattributes (`{} encoding=cp1251`, say) or open the file in it, and ask again."


class Recoded(NamedTuple):
    """`doubt` says what could not be kept and what to do, with {} for the file's path."""

    data: bytes
    doubt: str = ""


def _recode(before: bytes, after: bytes, named: Encoding | None) -> Recoded | None:
    """`after` in the file's legacy encoding, or None if it is Unicode. A letter that it lacks becomes an escape."""
    old, new = decode(before), decode(after)
    assert old and new
    stated = declared_in(after) or named
    known = stated if stated and not stated.is_unicode and stated.decode(before) is not None else None
    if old.encoding.is_unicode and not (known and before.isascii()):
        return None
    if new.encoding.is_unicode and _is_converted(before, after) and _LOST not in new.text:
        return Recoded(after)
    words = set(_WORD.findall(before))
    if not known and 2 * sum(_UTF8.decode(word) is not None for word in words) > len(words):
        known = _UTF8  # With a few stray bytes.
    elif not known and old.encoding != WESTERN:
        known = old.encoding
    if new.encoding.is_unicode:
        after = new.text.encode()
        if read_as := _read_as(before, new.text):
            after, known = _with_old_bytes(before, after, read_as.name), known or read_as
    if _LOST.encode() in after:
        after = _with_old_bytes(before, after, "utf-8")
    added = " ".join(_UTF8.decode(word) or "" for word in _WORD.findall(after) if word not in words)
    likely = None if known or not added.strip() else likely_encoding(before, added)
    writer = _Writer(before, words, likely.encoding if likely else known)
    data, doubt = _WORD.sub(writer.rewrite, after), writer.doubt()
    if likely and not (likely.is_sure or doubt):
        doubt = f"{{}} seems to be in {likely.encoding.name}, so the new text is written in that. If not, {_NAME_IT}"
    return Recoded(data, doubt)


def _is_converted(before: bytes, after: bytes) -> bool:
    """Whether the agent has also changed or removed the line that declares the encoding."""
    declared = declared_in(after)
    return declared != declared_in(before) and (declared is None or declared.is_unicode)


def _read_as(before: bytes, text: str) -> Encoding | None:
    """The encoding in which the agent read the file, if it has written some of the words back."""
    words = set(_LETTERS.findall(text))
    for encoding in (encoding_shown(text, WESTERN, before), LATIN_1):
        if words.intersection(_LETTERS.findall(encoding.decode(before) or "")):
            return encoding
    return None


def _with_old_bytes(before: bytes, after: bytes, read_as: str) -> bytes:
    """`after`, with the bytes of `before` in each line and word that the agent wrote back as it had read it."""

    def as_written(old: str) -> str:
        return old.encode("latin-1").decode(read_as, "replace").encode().decode("latin-1")

    def put_back(line: re.Match[str]) -> str:
        return moved.get(line[0], line[0])

    old_lines, new_lines = (split_lines(data.decode("latin-1")) for data in (before, after))
    seen = [as_written(line) for line in old_lines]
    moved = _unambiguous(seen, old_lines)
    changes = []
    for start, end, lines in pieces(seen, new_lines):
        old = _TOKEN.findall("".join(old_lines[start:end]))
        new = _TOKEN.findall(_LINE.sub(put_back, "".join(lines)))
        changes.append(Piece(start, end, apply_pieces(old, pieces([as_written(token) for token in old], new))))
    return "".join(apply_pieces(old_lines, changes)).encode("latin-1")


def _unambiguous(seen: Sequence[str], lines: Sequence[str]) -> dict[str, str]:
    """Each line that is not ASCII, by how the agent saw it. Those that look like another are left out."""
    found: dict[str, set[str]] = {}
    for look, line in zip(seen, lines, strict=True):
        if not line.isascii():
            found.setdefault(look.rstrip("\r\n"), set()).add(line.rstrip("\r\n"))
    return {look: alike.pop() for look, alike in found.items() if len(alike) == 1}


class _Writer:
    """Rewrites the new words that are UTF-8, and notes what it could not write for certain."""

    def __init__(self, before: bytes, old_words: set[bytes], known: Encoding | None) -> None:
        self._before, self._old_words, self._known = before, old_words, known
        is_single_byte = known is not None and len(known.decode(before) or "") == len(before)
        self._most_by_chance = 1 if is_single_byte else 3  # Narrow letters in a row.
        self._has_lost = False
        self._escaped: dict[str, None] = {}
        self._unsure: dict[str, None] = {}

    def rewrite(self, word: re.Match[bytes]) -> bytes:
        if word[0] in self._old_words:
            return word[0]
        if (text := _UTF8.decode(word[0])) is not None:
            return self._encoded(text)
        written, done = b"", 0
        for part in _READABLE.finditer(word[0].decode(errors="surrogateescape")):
            start = word[0].index(part[0].encode(), done)
            if self._was_put_in(part[0], word, word.start() + start):
                written, done = written + word[0][done:start] + self._encoded(part[0]), start + len(part[0].encode())
        return written + word[0][done:]

    def doubt(self) -> str:
        found = []
        if self._has_lost:
            found.append(
                "The agent could not read some letters of {} and lost them: each is written as \\ufffd. Amend those."
            )
        if self._known is None and (letters := self._unsure | self._escaped):
            found.append(
                f"The agent wrote {_some(letters)} as UTF-8 in {{}}, whose own encoding Patchbay does not know. "
                f"It is written as Western text, with an escape such as \\u4e2d for each other letter. "
                f"To use the right encoding, {_NAME_IT}"
            )
        elif self._known and self._escaped:
            found.append(
                f"{{}} is stored as {self._known.name}, which cannot hold {_some(self._escaped)}, so an escape such "
                "as \\u4e2d stands for each letter. Amend those, or save the file as UTF-8 and ask again. "
                f"If it has another encoding, {_NAME_IT}"
            )
        if self._known and self._unsure:
            found.append(f"New text in {{}} may be {self._known.name}, or {_some(self._unsure)} in UTF-8. Look at it.")
        return " ".join(found)

    def _was_put_in(self, text: str, word: re.Match[bytes], start: int) -> bool:
        """Part of a legacy word can read as UTF-8 by chance, but hardly two wide letters, or all that is new in it."""
        data, end = word.string, start + len(text.encode())
        if _LOST in text or (len(text) > 1 and text[0] >= "\u0800"):
            return True
        if data[start - 1] == data[end - 1]:  # It may as well be legacy text that starts one byte earlier.
            return False
        head, tail = data[word.start() : start], data[end : word.end()]
        if len(text) > self._most_by_chance:
            return all(not part or part in self._edges for part in (head, tail))
        return head + tail in self._old_words and (head + data[end : end + _CONTEXT]).strip() in self._before

    @cached_property
    def _edges(self) -> set[bytes]:
        """Each start and end of an old word."""
        cuts = ((word, cut) for word in self._old_words for cut in range(min(len(word), _LONGEST_EDGE) + 1))
        return {part for word, cut in cuts for part in (word[:cut], word[len(word) - cut :])}

    def _encoded(self, text: str) -> bytes:
        # Two bytes of UTF-8 can also be one letter of Chinese or Korean.
        other_reading = self._known and self._known != _UTF8 and self._known.decode(text.encode())
        if other_reading and max(text) < "\u0800" and len(other_reading) == len(text):
            self._unsure[text] = None
            return text.encode()
        return b"".join(map(self._letter, text))

    def _letter(self, letter: str) -> bytes:
        if letter == _LOST:
            self._has_lost = True
            return rb"\ufffd"
        try:
            data = (self._known or WESTERN).encode(letter, "")
        except PatchbayError:
            self._escaped[letter] = None
            return json.dumps(letter)[1:-1].encode()
        if self._known is None:
            self._unsure[letter] = None
        return data


def _some(letters: dict[str, None]) -> str:
    return repr("".join(letters)[:20])
