"""An agent's version of a file, with only the changes that it meant."""

from collections.abc import Sequence

from patchbay.text.encoding import LATIN_1, Decoded, Encoding, decode
from patchbay.text.lines import has_mixed_ends, split_lines, with_line_end
from patchbay.text.merge import Piece, apply_in_style, pieces
from patchbay.text.recoding import Recoded, recode


def conform(before: bytes, after: bytes, named: Encoding | None = None) -> Recoded:
    """`after` in the encoding, BOM and line ends of `before`. `named` is what the editor or the project says of it."""
    old, new = decode(before), decode(after)
    if old is None or new is None:
        return Recoded(after)
    if recoded := recode(before, after, named):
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
