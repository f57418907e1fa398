"""Writing to a terminal or a pipe. What users and models wrote stays text: no markup, no control codes."""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, cast

from patchbay.errors import UsageError
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from rich.console import Console


@cache
def load_console(stderr: bool) -> Console:
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=stderr)


class _LoadedOnUse:
    """rich would take a third of the program's start. A command loads it while the engine is at work."""

    def __init__(self, stderr: bool) -> None:
        self._stderr = stderr

    def __getattr__(self, name: str) -> object:
        return getattr(load_console(self._stderr), name)


console, errors = cast("Console", _LoadedOnUse(stderr=False)), cast("Console", _LoadedOnUse(stderr=True))

_DIFF_STYLES = (("diff ", "bold"), ("+++", "bold"), ("---", "bold"), ("@@", "cyan"), ("+", "green"), ("-", "red"))
_UNWRAPPED = 1000


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_limit_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=int, default=20, help="how many (default: 20)")


def checked_limit(args: argparse.Namespace) -> int:
    if args.limit < 1:
        raise UsageError("--limit must be at least 1.")
    return int(args.limit)


def when(timestamp: float) -> str:
    return time.strftime("%m-%d %H:%M", time.localtime(timestamp))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_styled(*parts: str | tuple[str, str]) -> None:
    """One line on standard error. A part may come with its style."""
    from rich.text import Text

    errors.print(Text.assemble(*parts))


def print_error(message: str) -> None:
    print_styled(("error: ", "bold red"), with_controls_shown(message))


def print_warning(message: str) -> None:
    print_styled(("warning: ", "bold yellow"), with_controls_shown(message))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(
            *(
                cell if isinstance(cell, Text) else Text(with_controls_shown("" if cell is None else str(cell)))
                for cell in row
            )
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
    for line in with_controls_shown(patch).removesuffix("\n").split("\n"):
        console.print(line, style=next((style for start, style in _DIFF_STYLES if line.startswith(start)), None))
