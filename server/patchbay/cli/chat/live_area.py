"""The lines above the cursor, which are redrawn in place: the turn under way, or what waits for the user."""

from __future__ import annotations

import textwrap
import time

from patchbay.cli.chat.session import ChatSession
from patchbay.cli.output import console
from patchbay.records import Record
from patchbay.runs.deciding.proposals import BROKEN_OFF
from patchbay.service.report import count, todo_list
from patchbay.text.printable import with_controls_shown

StyledText = tuple[str, str]  # A style of prompt_toolkit, and the text.
FAINT = "ansibrightblack"
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_VERDICTS = {
    "running": "the check is running",
    "passed": "check passed",
    "failed": "check FAILED",
    "not_checked": "NOT CHECKED: /check",
}
_MOST_ROWS = 8  # Of words, and of the to-do list. What does not fit on the screen cannot be erased again.


def live_area(session: ChatSession) -> list[StyledText]:
    lines: list[StyledText] = [("", "")]
    if session.runs and not session.question:
        lines = _turn_under_way(session)
    elif not session.runs and session.proposal:
        if (check := session.proposal.verification) and check.state == "running":
            lines += [(FAINT, line) for line in session.inbox.check_lines]
        lines.append(_waiting(session.proposal))
    mark = ("bold ansiyellow", "? ") if session.question else ("bold ansicyan", "> ")
    return [*((style, f"{with_controls_shown(text)}\n") for style, text in lines), mark]


def placeholder(session: ChatSession) -> list[StyledText]:
    if session.runs and not (session.is_only_checking and session.proposal):
        return [(FAINT, "your answer" if session.question else "type to steer")]
    if session.proposal is None:
        return []
    accept = "/accept --force" if session.proposal.status in BROKEN_OFF else "/accept"
    return [(FAINT, f"Enter to review, {accept}, /reject, or say what to change")]


def _turn_under_way(session: ChatSession) -> list[StyledText]:
    run = session.runs[0]
    words = textwrap.wrap(session.words.open_line[-20_000:], console.width - 1)[-_MOST_ROWS:]
    seconds = time.time() - run.record.started
    stage = "Stopping" if run.cancel.reason else session.inbox.stages.get(run.record.id, "Starting")
    return [
        *(("", row) for row in [*words, ""]),
        *([(FAINT, line) for line in session.inbox.check_lines] if run.record.hunks else _todo_rows(run.record)),
        (FAINT, f"{_SPINNER[int(seconds * 10) % len(_SPINNER)]} {stage} · {seconds:.0f} s · Ctrl+C stops it"),
    ]


def _todo_rows(record: Record) -> list[StyledText]:
    """Of a long list, the part that the agent is at."""
    states = [item["status"] for item in record.todo]
    start = max(0, min(states.count("completed") - 1, len(states) - _MOST_ROWS))
    rows = list(zip(states, todo_list(record).split("\n"), strict=False))[start : start + _MOST_ROWS]
    return [("bold" if state == "in_progress" else FAINT, row) for state, row in rows]


def _waiting(proposal: Record) -> StyledText:
    facts, check = [f"{count(len(proposal.hunk_ids('pending', 'conflict')), 'hunk')} to review"], proposal.verification
    if conflicts := proposal.hunk_ids("conflict"):
        facts.append(f"{len(conflicts)} in conflict")
    if proposal.status in BROKEN_OFF:
        facts.append("from a turn that broke off")
    if check:
        facts.append("the check is stale: /check" if check.stale else _VERDICTS[check.state])
    if check and check.flaky:
        facts.append("flaky")
    return "ansiyellow", " · ".join(facts)
