"""What the chat leaves in the terminal's scrollback: prompts, the agent's words, each turn's end, and hunks."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING

from rich.text import Text

from patchbay.cli.output import console, errors, print_diff
from patchbay.cli.runs import print_problem, print_warnings
from patchbay.records import Hunk, Record
from patchbay.service.report import findings, headline, money, telling_output
from patchbay.text.patches import hunk_number
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_PLAN_MARKS = ("<proposed_plan>", "</proposed_plan>")
_MARKED = re.compile(
    r"`(?P<code>[^`]+)`|(?<![\w*/])\*\*(?P<bold>[^\s*/][^*]*)(?<!\s)\*\*(?![\w*/])"
    r"|(?<![\w\])])\[(?P<label>[^][]+)\]\((?P<address>[^\s()]+)\)"
)
_CHECK_LINES_SHOWN = 20
_VERDICT_STYLES = {"running": "", "passed": "green", "failed": "red", "not_checked": "yellow"}


class StreamedWords:
    """Words come in pieces and are printed by the line. A terminal gets Markdown drawn, and a pipe as it is."""

    def __init__(self) -> None:
        self.open_line = ""
        self._pieces: list[str] = []
        self._is_in_code = False

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        *lines, self.open_line = (self.open_line + piece).split("\n")
        for line in lines:
            self._print(with_controls_shown(line.removesuffix("\r")))

    def end_line(self) -> None:
        if self.open_line:
            self.add("\n")

    def unsaid(self, text: str) -> str:
        """The paragraphs of `text` that have not come in pieces. Not every backend streams all its words."""
        said = "".join("".join(self._pieces).split())
        paragraphs = text.split("\n\n")
        return "\n\n".join(
            each for each in paragraphs if any("".join(line.split()) not in said for line in each.split("\n"))
        )

    def _print(self, line: str) -> None:
        is_fence = line.lstrip().startswith("```")
        self._is_in_code ^= is_fence
        if line.strip() in _PLAN_MARKS and not self._is_in_code:
            return
        if not console.is_terminal:
            console.print(line)
        elif is_fence:
            console.print(line.strip(" `"), style="dim")
        elif self._is_in_code:
            console.print(line, style="cyan")
        else:
            console.print(_drawn(line), soft_wrap=False)


def _drawn(line: str) -> Text:
    """Only marks that can mean nothing else are taken out: `a**b` and `__init__` stay, and so does a link's address."""
    heading = re.match(r"#{1,6} +", line)
    rest = re.sub(r"^(\s*)[-*+] ", r"\1• ", line[heading.end() if heading else 0 :])
    text, at = Text(style="bold" if heading else ""), 0
    for found in _MARKED.finditer(rest):
        text.append(rest[at : found.start()])
        if found["code"]:
            text.append(found["code"], "cyan")
        elif found["bold"]:
            text.append_text(Text.assemble(_drawn(found["bold"]), style="bold"))
        else:
            text.append(found["label"], "underline").append(f" ({found['address']})", "dim")
        at = found.end()
    return text.append(rest[at:])


def _print_words(text: str) -> None:
    if text.strip():
        StreamedWords().add(f"{text.strip()}\n")


def print_note(text: str) -> None:
    errors.print(with_controls_shown(text), style="dim", soft_wrap=not errors.is_terminal)


def print_prompt(text: str) -> None:
    errors.print(Text.assemble(("\n> ", "bold cyan"), (with_controls_shown(text).replace("\n", "\n  "), "bold")))


def print_tool_line(text: str) -> None:
    line = Text(f"  · {with_controls_shown(' '.join(text.split()))}", style="dim")
    line.truncate(errors.width, overflow="ellipsis")
    errors.print(line)


def outcome_of(record: Record) -> str:
    """The run's headline without the cost, which the chat gives once for each turn."""
    return headline(replace(record, cost=None, conversation_cost=None))


def print_verdicts(record: Record) -> None:
    check = record.verification
    if check and not check.stale and (output := telling_output(record)):
        print_note("\n".join(output.split("\n")[-_CHECK_LINES_SHOWN:]))
    style = "" if check is None else "yellow" if check.stale or check.flaky else _VERDICT_STYLES[check.state]
    for finding in findings(record):
        errors.print(with_controls_shown(finding), style=style)
        style = ""


def print_ending(record: Record, warnings: Sequence[str]) -> None:
    print_verdicts(record)
    print_warnings(record, warnings)
    if record.failure:
        print_problem(record.failure, record)
    said = "Stopped." if record.status == "cancelled" else ""
    if record.status in ("proposed", "applied"):
        errors.print(with_controls_shown(outcome_of(record)))
    costs = f"turn {money(record.cost)} · conversation {money(record.conversation_cost)}"
    is_priced = record.cost is not None or record.conversation_cost is not None
    facts = [record.backend, f"{record.seconds or 0:.1f} s", costs if is_priced else "cost unknown"]
    print_note(f"{said} {' · '.join(facts)}".strip())


def print_earlier_turn(record: Record) -> None:
    if not record.dialogue:
        print_prompt(record.prompt)
    for remark in record.dialogue:
        (_print_words if remark["speaker"] == "agent" else print_prompt)(remark["text"])
    _print_words(record.output)
    if record.status not in ("answered", "no_change"):
        print_note(outcome_of(record))


# A proposal's hunks, drawn one by one.

_KINDS = {"create": "new file", "delete": "deleted", "replace": "replaced whole"}
_LINE_STYLES = {"+": "green", "-": "red", "\\": "dim"}


class DrawnHunks:
    def __init__(self, service: Service, record: Record) -> None:
        self._record = record
        self._blocks: dict[int, list[str]] = {}  # Each starts with its `@@` line.
        block: list[str] = []
        for line in service.drawn(record).removesuffix("\n").split("\n"):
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
