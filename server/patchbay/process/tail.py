"""The end of a text that arrives in pieces, and may never stop."""

from patchbay import limits


class TextTail:
    def __init__(self) -> None:
        self._data = bytearray()

    def add(self, piece: str | bytes) -> None:
        self._data += piece.encode(errors="replace") if isinstance(piece, str) else piece
        del self._data[: -limits.OUTPUT_BYTES]

    def __str__(self) -> str:
        return self._data.decode(errors="replace")
