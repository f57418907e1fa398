"""A run as a file that any editor can open: its diff, answer or log."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from patchbay.records import Hunk, Record
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.deciding.session import FinishReport
from patchbay.runs.host import Host
from patchbay.service.report import as_comments, findings, headline, preview_of
from patchbay.settings.folders import private_opener, project_key
from patchbay.store.store import Store
from patchbay.text.printable import printable
from patchbay.text.unified import hunk_number

Page = Literal["diff", "answer", "log"]
_HINT = "Code actions here accept or reject it: all of it, or the hunk at the cursor."


def write_page(host: Host, record: Record, page: Page | None = None) -> Path:
    page = page or ("diff" if record.patch else "answer" if record.output and not record.error else "log")
    if page == "log":
        return Path(record.log or "")
    path = host.store.folder_of(record.id) / (f"{record.id}.diff" if page == "diff" else f"{record.id}.md")
    return _written(path, _diff(host, record) if page == "diff" else printable(record.output))


def write_preview(store: Store, root: Path, done: FinishReport) -> Path:
    return _written(store.folder_of("previews") / f"{project_key(root)}.diff", preview_of(done))


def _written(path: Path, text: str) -> Path:
    data = text.encode(errors="replace")
    # An editor that has it open would ask about a file that changed under it.
    if not path.exists() or path.read_bytes() != data:
        with open(path, "wb", opener=private_opener) as file:
            file.write(data)
    return path


def run_of_diff(path: Path) -> str | None:
    return path.stem if path.suffix == ".diff" and path.stem == path.parent.name else None


def hunk_in_diff(record: Record, lines: Sequence[str], cursor: int) -> Hunk | None:
    """The hunk whose block holds that line of the page. A file's header belongs to its first hunk."""
    file, number = -1, None
    for text in lines[: cursor + 1]:
        file += text.startswith("diff --git ")
        number = None if text.startswith("diff --git ") else hunk_number(text) or number
    paths = list(dict.fromkeys(hunk.path for hunk in record.hunks))
    in_file = (hunk for hunk in record.hunks if 0 <= file < len(paths) and hunk.path == paths[file])
    return next((hunk for hunk in in_file if number in (None, hunk.id)), None)


def _diff(host: Host, record: Record) -> str:
    failed = record.verification.output[-2000:] if record.verification and not record.verification.passed else ""
    notes = [headline(record), record.message, record.error, *findings(record), failed, *record.warnings, _HINT]
    return as_comments(notes) + proposal_to_show(host, record).drawn()
