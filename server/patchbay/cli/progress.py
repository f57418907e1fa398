"""What is going on, on a terminal: the stage, and the last lines of a check."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from patchbay.cli.output import errors, load_console, print_warning
from patchbay.engine.client import Engines
from patchbay.records import OutputKind, Record
from patchbay.runs.listener import Listener
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from rich.text import Text

    from patchbay.service.service import Service

_CHECK_LINES = 6


class Spinner(Listener):
    """Shown only on a terminal."""

    def __init__(self, shows_tools: bool = True) -> None:
        self._shows_tools = shows_tools
        self.asking: dict[str, Record] = {}  # The runs that wait for an answer. In a race there may be several.
        self.saved: dict[str, Record] = {}  # Each run as it was last stored. Its own record keeps changing.
        self.noticed: set[str] = set()
        self.doing = "Starting"
        self.check_lines: Sequence[str] = ()
        self.is_asking_for_decision = False

    @cached_property
    def status(self) -> AbstractContextManager[object]:
        """It turns during the block."""
        if not sys.stderr.isatty():
            return nullcontext()
        from rich.status import Status

        return Status(self, console=load_console(True))

    def __rich__(self) -> Text:
        from rich.text import Text

        return Text.assemble(self.doing, *((f"\n{line}", "dim") for line in self.check_lines))

    def changed(self, record: Record) -> None:
        self.saved[record.id] = replace(record)
        if record.question:
            self.asking[record.id] = record
        else:
            self.asking.pop(record.id, None)

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if kind == "check":
            lines = [line for line in text.splitlines() if line.strip()][-_CHECK_LINES:]
            shown = (f"  {with_controls_shown(line.expandtabs())}"[: errors.width - 1] for line in lines)
            self.check_lines = [*self.check_lines, *shown][-_CHECK_LINES:]
        elif kind == "tool" and self._shows_tools and errors.is_terminal and not self.is_asking_for_decision:
            errors.print(f"  {with_controls_shown(text).strip()[:200]}", style="dim")

    def notice(self, run: str, text: str) -> None:
        if text not in self.noticed:
            self.noticed.add(text)
            print_warning(text)

    def stage(self, run: str, text: str) -> None:
        self.doing, self.check_lines = with_controls_shown(text), ()


def service_with(spinner: Spinner | None = None, stays_open: bool = False) -> Service:
    """Close it at the end of the command."""
    has_terminal = sys.stderr.isatty()
    return Engines(spinner or Spinner(), stays_open=stays_open, has_terminal=has_terminal).service


def spinner_of(service: Service) -> Spinner:
    assert isinstance(service.listener, Spinner)
    return service.listener


def showing(service: Service, doing: str) -> AbstractContextManager[object]:
    spinner_of(service).stage("", doing)
    return spinner_of(service).status
