"""Writing to a terminal or a pipe. What users and models wrote stays text: no markup, no control codes."""

from __future__ import annotations

import argparse
import json
import re
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
errors = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DIFF_STYLES = (("diff ", "bold"), ("+++", "bold"), ("---", "bold"), ("@@", "cyan"), ("+", "green"), ("-", "red"))
_UNWRAPPED = 1000


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_error(message: str) -> None:
    errors.print(Text.assemble(("error: ", "bold red"), plain(message)))


def print_warning(message: str) -> None:
    errors.print(Text.assemble(("warning: ", "bold yellow"), plain(message)))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(
            *(cell if isinstance(cell, Text) else Text(plain("" if cell is None else str(cell))) for cell in row)
        )
    if console.is_terminal:
        console.print(table)
        return
    for line in Console(width=_UNWRAPPED).render_lines(table, pad=False):
        console.print("".join(segment.text for segment in line).rstrip())


def print_diff(patch: str) -> None:
    if not console.is_terminal:  # As it is, for `git apply`.
        console.file.write(patch.encode(errors="replace").decode())
        console.file.flush()  # Or the summary, on standard error, would overtake it.
        return
    for line in plain(patch).removesuffix("\n").split("\n"):
        console.print(line, style=next((style for start, style in _DIFF_STYLES if line.startswith(start)), None))
