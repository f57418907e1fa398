"""What the pages say, and how code actions find again what a line of one stands for."""

from __future__ import annotations

import re
import textwrap
import time
from collections.abc import Iterable, Iterator, Sequence

from patchbay.backends.factory import BackendListing
from patchbay.records import Question, Record
from patchbay.runs.talking.turns import ConversationSummary
from patchbay.service.readiness import ProjectStatus
from patchbay.service.report import as_comments, count, findings, headline, money, opening_words, todo_list
from patchbay.text.lines import to_lf
from patchbay.text.printable import brief, printable, with_controls_shown

_WIDTH = 72  # Helix does not wrap lines, and this leaves room for its gutter in 80 columns.
_RUN_MARK = re.compile(r"## .* \(run ([0-9a-f]+)\)\s*$")
_NEXT_TURN = "## Your next turn: write it below, then take a code action"
_BACKEND_MARK = re.compile(r"- `([^`]+)`")


def diff_head(record: Record) -> str:
    failed = record.verification.output[-2000:] if record.verification and record.verification.state == "failed" else ""
    words = "\n".join(f"> {line}" for line in _wrapped(record.output.strip()))
    subject = None if (record.message or "").strip() in record.output else record.message
    hint = "Code actions here accept or reject it: all of it, or the hunk at the cursor."
    before_accepting = [record.error, *findings(record), failed, *record.warnings]
    return as_comments([headline(record), subject, words, todo_list(record), *before_accepting, hint])


def answer_page(record: Record) -> str:
    return _blocks([record.output, todo_list(record), f"---\n{headline(record)}"])


def question_page(record: Record, question: Question) -> str:
    quoted = _exactly if question.kind == "permission" else lambda text: "\n".join(_wrapped(text))
    options = "\n".join(f"- {quoted(option['label'])}" for option in question.options)
    how = "Choose with a code action, or answer" if options else "Answer"
    hint = f"{how} in your own words: write\n`# AI: ...` here or in any file, and take the code action there."
    return _blocks([f"# {record.backend} asks", quoted(question.text), options, f"---\n{hint}"])


def conversation_page(turns: Sequence[Record]) -> str:
    hint = "Code actions on a turn show its diff, or rewind to it."
    blocks = (block for number, turn in enumerate(turns, 1) for block in _turn(number, turn))
    return _blocks([hint, *blocks, _NEXT_TURN]) + "\n"


def next_turn_in(lines: Sequence[str]) -> str:
    """What the user has written at the end of a conversation's page. Only the last such heading is surely ours."""
    heading = max((number for number, line in enumerate(lines) if line.rstrip() == _NEXT_TURN), default=len(lines))
    return to_lf("".join(lines[heading + 1 :])).strip()


def conversations_page(conversations: Sequence[ConversationSummary]) -> str:
    return _blocks(["A code action on a conversation opens it.", *map(_listed, conversations)])


def runs_page(records: Iterable[Record]) -> str:
    listed = (f"## {brief(opening_words(each), 50)} (run {each.id})\n{headline(each)}" for each in records)
    return _blocks(["A code action on a run opens it.", *listed])


def status_page(status: ProjectStatus, diagnosis: str) -> str:
    spent = f"Today has cost {money(status.cost_today or 0)}."
    return _blocks([f"{spent} The session has {count(status.unfinished, 'run')} to finish.", diagnosis])


def backends_page(backends: Iterable[BackendListing]) -> str:
    ready = "\n".join(f"- `{each['name']}`: {each['description']}" for each in backends if each["available"])
    return _blocks(["These backends are ready. A code action on one hands the conversation over.", ready])


def run_at(lines: Sequence[str], cursor: int) -> str | None:
    """The run whose heading stands at that line or above it."""
    return next((found[1] for line in lines[cursor::-1] if (found := _RUN_MARK.match(line))), None)


def backend_at(line: str) -> str | None:
    return found[1] if (found := _BACKEND_MARK.match(line)) else None


def _listed(conversation: ConversationSummary) -> str:
    when = time.strftime("%d %b %H:%M", time.localtime(conversation["updated"]))
    facts = [conversation["backend"], count(len(conversation["runs"]), "turn"), f"cost {money(conversation['cost'])}"]
    return f"## {brief(conversation['title'], 50)} (run {conversation['runs'][-1]})\n{', '.join(facts)}, {when}"


def _turn(number: int, record: Record) -> Iterator[str | None]:
    yield f"## Turn {number} (run {record.id})"
    for remark in record.dialogue or [{"speaker": "user", "text": record.prompt}]:
        yield f"**{'You' if remark['speaker'] == 'user' else record.backend}:** {remark['text']}"
    yield record.plan and f"**The plan as you approved it:**\n{record.plan}"
    yield record.output and f"**{record.backend}:** {record.output}"
    yield todo_list(record)
    yield " ".join(filter(None, [headline(record), record.error, *findings(record)]))


def _blocks(blocks: Iterable[str | None]) -> str:
    return printable("\n\n".join(block.strip("\n") for block in blocks if block)) + "\n"


def _wrapped(text: str) -> Iterator[str]:
    for line in printable(text).splitlines():
        yield from textwrap.wrap(line, _WIDTH, break_long_words=False, break_on_hyphens=False) or [""]


def _exactly(text: str) -> str:
    """For what the user is to allow: no character is left out or lies past the window's edge."""
    lines = with_controls_shown(text).replace("\t", "\\t").split("\n")
    return "\n".join("\n↪".join(textwrap.wrap(line, _WIDTH, drop_whitespace=False)) for line in lines)
