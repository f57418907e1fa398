"""Pages: files in a run's folder, by which any editor can show that run.

runs/ID/ID.diff, ID.md, log.txt                            its diff, answer and log
runs/ID/question.md, conversation.md, ...                  the other pages to read
runs/ID/editable/proposed/PATH, editable/plan/QUESTION.md  the pages that the user may change
"""

from __future__ import annotations

import itertools
import re
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, cast
from urllib.parse import quote
from zlib import crc32

from patchbay.landing.editor import Buffer
from patchbay.landing.finishing.report import FinishReport
from patchbay.records import BackendListing, ConversationSummary, Hunk, Question, Record
from patchbay.service.replies import InboxEntry, ProjectStatus
from patchbay.service.report import (
    as_comments,
    count,
    findings,
    headline,
    money,
    opening_words,
    preview_of,
    todo_list,
    what_it_needs,
)
from patchbay.settings.folders import private_folder, private_opener, project_key
from patchbay.store.store import Store
from patchbay.text.comments import find_prompt
from patchbay.text.lines import to_lf
from patchbay.text.patches import hunk_number
from patchbay.text.printable import brief, printable, with_controls_shown

Page = Literal[
    "diff", "answer", "log", "question", "conversation", "conversations", "runs", "backends", "status", "proposed",
    "inbox",
]  # fmt: skip
PageKind = Page | Literal["plan"]

_ADDRESS = re.compile(
    r"/runs/(?P<run>[0-9a-f]+)/(?:editable/(?P<editable>proposed|plan)/(?P<file>.+)"
    r"|(?P<stem>(?P=run)|log|question|conversations?|runs|backends|status|inbox)(?:-\d+)?\.(?P<suffix>diff|md|txt))$",
    re.DOTALL,
)
_FIRST_PROPOSED_LINE = re.compile(r"@@ \S+ \+(\d+)")


@dataclass(frozen=True)
class PageAddress:
    run: str
    kind: PageKind
    file: str | None = None  # Which of the proposal's, on a `proposed` page.


class Shelf(NamedTuple):
    """Where pages are kept, which of them are open, and what draws a run's diff."""

    store: Store
    buffers: Callable[[], Mapping[Path, Buffer]]
    drawn: Callable[[Record], str]


def page_at(store: Store, path: Path) -> PageAddress | None:
    if not (found := _ADDRESS.search(path.as_posix())) or not store.holds(path):
        return None
    kind = found["editable"] or found["stem"]
    if kind == found["run"]:
        kind = "diff" if found["suffix"] == "diff" else "answer"
    return PageAddress(found["run"], cast(PageKind, kind), found["file"] if kind == "proposed" else None)


def write_page(shelf: Shelf, record: Record, page: Page | None = None) -> Path:
    """The run's diff, answer or log: by default, the first of them that it has."""
    page = page or ("diff" if record.patch else "answer" if record.output and not record.error else "log")
    if page == "log":
        return Path(record.log or "")
    if page == "diff":
        return write_to_read(shelf, record, f"{record.id}.diff", _diff(shelf, record))
    return write_to_read(shelf, record, f"{record.id}.md", _answer_page(record))


def rewrite_diff(shelf: Shelf, record: Record, page: Path) -> None:
    _written(page, _diff(shelf, record))


def _diff(shelf: Shelf, record: Record) -> str:
    return _diff_head(record) + shelf.drawn(record)


def write_message(store: Store, run: str, text: str) -> Path:
    return _written(store.folder_of(run) / f"message-{crc32(text.encode(errors='replace')):x}.md", printable(text))


def write_to_read(shelf: Shelf, record: Record, name: str, text: str) -> Path:
    """A page that is open with other text keeps it, and this one gets a number: Helix never reads a file again."""
    first, buffers = shelf.store.folder_of(record.id) / name, shelf.buffers()
    paths = (first.with_stem(f"{first.stem}-{number}") if number > 1 else first for number in itertools.count(1))
    is_free = (path for path in paths if not (held := buffers.get(path.resolve())) or to_lf(held.text) == to_lf(text))
    return _written(next(is_free), text)


def write_proposed(store: Store, record: Record, file: str, text: str) -> Path:
    return _written(store.folder_of(record.id) / "editable/proposed" / file, text)


def plan_path(store: Store, record: Record, plan: Question) -> Path:
    return store.folder_of(record.id) / "editable/plan" / f"{quote(plan.id, safe='')}.md"


def write_plan(store: Store, record: Record, plan: Question) -> Path:
    """An existing page is left alone, as the user may have edited it."""
    path = plan_path(store, record, plan)
    return path if path.exists() else _written(path, f"{plan.text.rstrip()}\n")


def write_preview(store: Store, root: Path, done: FinishReport) -> Path:
    return _written(store.folder_of("previews") / f"{project_key(root)}.diff", preview_of(done))


def _written(path: Path, text: str) -> Path:
    data = text.encode(errors="replace")
    # An editor that has it open would ask about a file that changed under it.
    if not path.exists() or path.read_bytes() != data:
        private_folder(path.parent)
        with open(path, "wb", opener=private_opener) as file:
            file.write(data)
    return path


def hunk_in_diff(record: Record, lines: Sequence[str], cursor: int) -> Hunk | None:
    """The hunk whose block holds that line of the page. A file's header belongs to its first hunk."""
    file, number = -1, None
    for text in lines[: cursor + 1]:
        file += text.startswith("diff --git ")
        number = None if text.startswith("diff --git ") else hunk_number(text) or number
    paths = list(dict.fromkeys(hunk.path for hunk in record.hunks))
    in_file = (hunk for hunk in record.hunks if 0 <= file < len(paths) and hunk.path == paths[file])
    return next((hunk for hunk in in_file if number in (None, hunk.id)), None)


def proposed_line(record: Record, page: PageAddress, lines: Sequence[str], cursor: int) -> tuple[str, int] | None:
    """The file and the line of its proposed text, from one, that the page shows at the cursor or just above it."""
    if page.file:
        return page.file, max(1, sum(1 for _ in _not_typed(lines[: cursor + 1])))
    if page.kind != "diff" or (hunk := hunk_in_diff(record, lines, cursor)) is None:
        return None
    shown = 0
    for text in _not_typed(lines[cursor::-1]):
        if found := _FIRST_PROPOSED_LINE.match(text):
            return hunk.path, max(1, int(found[1]) + max(0, shown - 1))
        if text.startswith("diff --git "):
            break
        shown += text.startswith((" ", "+"))
    return hunk.path, 1


def _not_typed(lines: Sequence[str]) -> Iterator[str]:
    """The lines without the prompts that the user has put on lines of their own."""
    return (text for text in lines if not (comment := find_prompt(text)) or comment.rest)


# What the pages say, and how code actions find again what a line of one stands for.

_WIDTH = 72  # Helix does not wrap lines, and this leaves room for its gutter in 80 columns.
_RUN_MARK = re.compile(r"## .* \(run ([0-9a-f]+)\)\s*$")
_NEXT_TURN = "## Your next turn: write it below, then take a code action"
_BACKEND_MARK = re.compile(r"- `([^`]+)`")


def _diff_head(record: Record) -> str:
    failed = record.verification.output[-2000:] if record.verification and record.verification.state == "failed" else ""
    words = "\n".join(f"> {line}" for line in _wrapped(record.output.strip()))
    subject = None if (record.message or "").strip() in record.output else record.message
    hint = "Code actions here accept or reject it: all of it, or the hunk at the cursor."
    before_accepting = [record.error, *findings(record), failed, *record.warnings]
    return as_comments([headline(record), subject, words, todo_list(record), *before_accepting, hint])


def _answer_page(record: Record) -> str:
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


def inbox_page(entries: Sequence[InboxEntry]) -> str:
    listed = (f"## {brief(each['title'], 50)} (run {each['run']})\n{what_it_needs(each)}" for each in entries)
    return _blocks(["A code action on a conversation opens it." if entries else "Nothing needs you.", *listed])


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
    """Wrap what the user is to allow, so that no character is left out or lies past the window's edge."""
    lines = with_controls_shown(text).replace("\t", "\\t").split("\n")
    return "\n".join("\n↪".join(textwrap.wrap(line, _WIDTH, drop_whitespace=False)) for line in lines)
