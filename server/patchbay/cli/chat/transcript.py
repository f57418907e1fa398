"""What the chat leaves in the terminal's scrollback: prompts, the agent's words and tool lines, and each turn's end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from patchbay.cli.output import console, errors
from patchbay.cli.remedies import print_problem, print_warnings
from patchbay.records import Record
from patchbay.service.report import findings, headline, money, telling_output
from patchbay.text.printable import with_controls_shown

_PLAN_MARKS = ("<proposed_plan>", "</proposed_plan>")
_CHECK_LINES_SHOWN = 20
_VERDICT_STYLES = {"running": "", "passed": "green", "failed": "red", "not_checked": "yellow"}


class StreamedWords:
    """Words come in pieces and are printed by the line. Markdown is coloured, but none of its characters is hidden."""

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
        if line.lstrip().startswith("```"):
            self._is_in_code = not self._is_in_code
            console.print(line, style="dim")
        elif self._is_in_code:
            console.print(line, style="cyan")
        elif line.strip() not in _PLAN_MARKS:
            text = Text(line)
            text.highlight_regex(r"^#+ .*|\*\*[^*]+\*\*", "bold")
            text.highlight_regex(r"`[^`]+`", "cyan")
            console.print(text, soft_wrap=not console.is_terminal)


def print_words(text: str) -> None:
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
    """Without the cost, which the chat gives once for each turn."""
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
        (print_words if remark["speaker"] == "agent" else print_prompt)(remark["text"])
    print_words(record.output)
    if record.status not in ("answered", "no_change"):
        print_note(outcome_of(record))
