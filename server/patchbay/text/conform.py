"""An agent's version of a file, with only the changes that it meant."""

from collections.abc import Sequence

from patchbay.text.encoding import decode
from patchbay.text.lines import has_mixed_ends, split_lines, to_lf, with_line_end
from patchbay.text.merge import Piece, apply_in_style, pieces


def conform(before: bytes, after: bytes, path: str) -> bytes:
    """`after` in the encoding, BOM and line ends of `before`. Raises PatchbayError if that cannot hold it."""
    old = decode(before)
    new = decode(after, old.encoding) if old and before else None
    if old is None or new is None or (old.encoding.is_unicode and not new.encoding.is_unicode):
        return after
    base, lines = split_lines(old.text), split_lines(new.text)
    if "\ufffd" in new.text and not old.encoding.is_unicode:
        # The agent read a legacy file as UTF-8 and wrote back what it could not decode as U+FFFD.
        originals = {to_lf(old.encoding.encode(line, path).decode(errors="replace")): line for line in base}
        lines = [originals.get(to_lf(line), line) if "\ufffd" in line else line for line in lines]
    changes = pieces(base, lines)
    if has_mixed_ends(old.text) and not has_mixed_ends(new.text):
        changes = [_with_ends_of(base, piece) for piece in changes]
    return old.encoding.encode("".join(apply_in_style(base, changes)), path)


def _with_ends_of(base: Sequence[str], piece: Piece) -> Piece:
    """The piece, with each line ended like the line that it replaces or follows."""
    lines = []
    for number, line in enumerate(piece.lines, piece.start):
        model = base[max(0, min(number, piece.end - 1))]
        lines.append(with_line_end(line, model[len(model.rstrip("\r\n")) :] or "\n"))
    return piece._replace(lines=lines)
