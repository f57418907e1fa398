"""A proposal's hunks, drawn one by one."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import takewhile

from rich.text import Text

from patchbay.cli.output import console, print_diff
from patchbay.records import Hunk, Record
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.host import Host
from patchbay.text.patches import hunk_number
from patchbay.text.printable import with_controls_shown

_KINDS = {"create": "new file", "delete": "deleted", "replace": "replaced whole"}
_LINE_STYLES = {"+": "green", "-": "red", "\\": "dim"}


class DrawnHunks:
    def __init__(self, host: Host, record: Record) -> None:
        self._record = record
        self._blocks: dict[int, list[str]] = {}  # Each starts with its `@@` line.
        block: list[str] = []
        for line in proposal_to_show(host, record).drawn().removesuffix("\n").split("\n"):
            if line.startswith("diff --git "):
                block = []
            elif number := hunk_number(line):
                block = self._blocks.setdefault(number, [])
            block.append(line)

    def has_text(self, hunk: Hunk) -> bool:
        return hunk.id in self._blocks

    def line_of(self, hunk: Hunk) -> int:
        """Where its change starts in the proposed text."""
        head, *lines = self._blocks.get(hunk.id, [""])
        if (span := re.search(r"\+(\d+)(?:,(\d+))?", head)) is None:
            return 1
        unchanged = len(list(takewhile(lambda line: line.startswith(" "), lines)))
        return max(1, int(span[1]) + min(unchanged, int(span[2] or 1) - 1))  # A deletion may be at the file's end.

    def print_hunk(self, hunk: Hunk, most_lines: int | None = None) -> int:
        """Returns how many lines it has."""
        lines = self._blocks.get(hunk.id, [])[1:]
        console.print(self._title(hunk))
        for line in lines[:most_lines]:
            style = "dim" if hunk_number(line) else _LINE_STYLES.get(line[:1])
            console.print(with_controls_shown(line.removesuffix("\r")), style=style)
        if most_lines is not None and len(lines) > most_lines:
            console.print(f"… {len(lines) - most_lines} more lines: /diff shows them", style="yellow")
        return len(lines)

    def print_all(self, ids: Collection[int], most_lines: int | None = None) -> None:
        if not console.is_terminal:
            print_diff(self._record.patch)
            return
        hunks = [hunk for hunk in self._record.hunks if hunk.id in ids]
        for shown, hunk in enumerate(hunks):
            if most_lines is not None and most_lines <= 0:
                console.print(f"… {len(hunks) - shown} more hunks: /diff shows them", style="yellow")
                break
            printed = self.print_hunk(hunk, most_lines)
            most_lines = None if most_lines is None else most_lines - printed - 2
        console.print()

    def _title(self, hunk: Hunk) -> Text:
        place = f"{hunk.path}:{self.line_of(hunk)}" if hunk.kind == "text" else hunk.path
        what = {"rename": f"renamed from {hunk.old_text}", "mode": hunk.new_text, **_KINDS}.get(hunk.kind)
        lacks = "no text to show" if hunk.kind in _KINDS and not self.has_text(hunk) else None
        ignored = "ignored by git" if hunk.path in self._record.ignored else None
        notes = [f"hunk {hunk.id}", what, ignored, lacks, None if hunk.state == "pending" else hunk.state]
        return Text.assemble(
            (f"\n{with_controls_shown(place)}", "bold"),
            (with_controls_shown(f"  {', '.join(filter(None, notes))}"), "cyan"),
        )
