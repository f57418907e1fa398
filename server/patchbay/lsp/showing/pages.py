"""Pages: files in a run's folder, by which any editor can show that run.

runs/ID/ID.diff, ID.md, log.txt                            its diff, answer and log
runs/ID/question.md, conversation.md, ...                  the other pages to read
runs/ID/editable/proposed/PATH, editable/plan/QUESTION.md  the pages that the user may change
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, cast
from urllib.parse import quote
from zlib import crc32

from patchbay.lsp.showing.page_texts import answer_page, diff_head
from patchbay.records import Hunk, Question, Record
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.deciding.session import FinishReport
from patchbay.runs.host import Host
from patchbay.service.report import preview_of
from patchbay.settings.folders import private_folder, private_opener, project_key
from patchbay.store.store import Store
from patchbay.text.comments import find_prompt
from patchbay.text.lines import to_lf
from patchbay.text.patches import hunk_number
from patchbay.text.printable import printable

Page = Literal[
    "diff", "answer", "log", "question", "conversation", "conversations", "runs", "backends", "status", "proposed"
]
PageKind = Page | Literal["plan"]

_ADDRESS = re.compile(
    r"/runs/(?P<run>[0-9a-f]+)/(?:editable/(?P<editable>proposed|plan)/(?P<file>.+)"
    r"|(?P<stem>(?P=run)|log|question|conversations?|runs|backends|status)(?:-\d+)?\.(?P<suffix>diff|md|txt))$",
    re.DOTALL,
)
_FIRST_PROPOSED_LINE = re.compile(r"@@ \S+ \+(\d+)")


@dataclass(frozen=True)
class PageAddress:
    run: str
    kind: PageKind
    file: str | None = None  # Which of the proposal's, on a `proposed` page.


def page_at(store: Store, path: Path) -> PageAddress | None:
    if not (found := _ADDRESS.search(path.as_posix())) or not store.holds(path):
        return None
    kind = found["editable"] or found["stem"]
    if kind == found["run"]:
        kind = "diff" if found["suffix"] == "diff" else "answer"
    return PageAddress(found["run"], cast(PageKind, kind), found["file"] if kind == "proposed" else None)


def write_page(host: Host, record: Record, page: Page | None = None) -> Path:
    """The run's diff, answer or log: by default, the first of them that it has."""
    page = page or ("diff" if record.patch else "answer" if record.output and not record.error else "log")
    if page == "log":
        return Path(record.log or "")
    if page == "diff":
        return write_to_read(host, record, f"{record.id}.diff", _diff(host, record))
    return write_to_read(host, record, f"{record.id}.md", answer_page(record))


def rewrite_diff(host: Host, record: Record, page: Path) -> None:
    _written(page, _diff(host, record))


def _diff(host: Host, record: Record) -> str:
    return diff_head(record) + proposal_to_show(host, record).drawn()


def write_message(store: Store, run: str, text: str) -> Path:
    return _written(store.folder_of(run) / f"message-{crc32(text.encode(errors='replace')):x}.md", printable(text))


def write_to_read(host: Host, record: Record, name: str, text: str) -> Path:
    """A page that is open with other text keeps it, and this one gets a number: Helix never reads a file again."""
    first, buffers = host.store.folder_of(record.id) / name, host.editor.buffers()
    paths = (first.with_stem(f"{first.stem}-{number}") if number > 1 else first for number in count(1))
    is_free = (path for path in paths if not (held := buffers.get(path.resolve())) or to_lf(held.text) == to_lf(text))
    return _written(next(is_free), text)


def write_proposed(store: Store, record: Record, file: str, text: str) -> Path:
    return _written(store.folder_of(record.id) / "editable/proposed" / file, text)


def plan_path(store: Store, record: Record, plan: Question) -> Path:
    return store.folder_of(record.id) / "editable/plan" / f"{quote(plan.id, safe='')}.md"


def write_plan(store: Store, record: Record, plan: Question) -> Path:
    """Once it is there, it is the user's."""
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
    """Without the prompts that the user has put on lines of their own."""
    return (text for text in lines if not (comment := find_prompt(text)) or comment.rest)
