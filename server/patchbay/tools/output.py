"""Keeping what a tool returns to a size that a model can use."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from patchbay.text.lines import split_lines


@dataclass(frozen=True)
class OutputLimits:
    lines: int = 2000
    bytes: int = 50_000
    shortens_data: bool = True  # Whether embedded data is shown as a mark, which edits then have to keep.

    def fitting(self, lines: Iterable[str]) -> list[str]:
        """The first lines, as many as fit whole."""
        kept, room = [], self.bytes
        for line in islice(lines, self.lines):
            room -= len(_encoded(line))
            if room < 0:
                break
            kept.append(line)
        return kept

    def head(self, text: str, advice: str = "") -> str:
        lines = split_lines(text)
        kept = self.fitting(lines)
        if len(kept) == len(lines):
            return text
        shown = "".join(kept) or _encoded(text)[: self.bytes].decode(errors="ignore") + "\n"
        return f"{shown}[Output truncated: {len(kept)} of {len(lines)} lines shown. {advice}".rstrip() + "]"

    def tail(self, text: str) -> str:
        """The end, where a command says how it went."""
        lines = split_lines(text)
        kept = self.fitting(reversed(lines))
        if len(kept) == len(lines):
            return text
        shown = "".join(reversed(kept)) or _encoded(text)[-self.bytes :].decode(errors="ignore")
        return f"[Output truncated: the last {len(kept) or 1} of {len(lines)} lines follow.]\n{shown}"


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
