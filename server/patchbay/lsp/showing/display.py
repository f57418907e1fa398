"""Keeping the editor up to date with every run: notifications for our own client, diagnostics for the others."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypedDict

from lsprotocol import types

from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.client import Client
from patchbay.lsp.showing.board import Board, BoardEntry
from patchbay.process.background import after_delay
from patchbay.records import FINDINGS_SOURCE, Finding, Hunk, OutputEvent, OutputKind, Record
from patchbay.runs.listener import Listener
from patchbay.service.report import todo_progress
from patchbay.text.printable import printable, with_controls_shown

SOURCE = "patchbay"
_PREVIEW_LINES = 12
_AFTER_TYPING = 0.3  # Seconds.


class StageEvent(TypedDict):
    id: str
    text: str


class HunkPlace(TypedDict):
    """The lines, from zero, that a run's hunk would replace. It inserts before `start` if there are none."""

    id: str
    hunk: int
    start: int
    end: int


class Display(Listener):
    def __init__(
        self,
        client: Client,
        documents: Documents,
        board: Board,
        on_change: Callable[[Record], None],
        on_notice: Callable[[str, str], None],
        on_end: Callable[[Record], None],
    ) -> None:
        self._client, self._documents, self._board = client, documents, board
        self._on_change, self._on_notice, self._on_end = on_change, on_notice, on_end
        self.client_name = ""
        self.progress, self.findings = Progress(client), ReviewFindings()
        self._noticed: set[str] = set()
        self._marking = threading.Lock()
        self._marked: set[Path] = set()
        self._due: set[Path] = set()

    def notice(self, run: str, text: str) -> None:
        """Each text is shown once in an editor: every run's own warnings repeat it."""
        if text not in self._noticed:
            self._noticed.add(text)
            self._on_notice(run, text)

    def is_elsewhere(self, record: Record) -> bool:
        """Whether another editor or terminal has started it. It is then drawn here, and announced there."""
        return record.client not in ("", self.client_name)

    def ended(self, record: Record, follow_up: str | None) -> None:
        self._on_end(record)

    def changed(self, record: Record) -> None:
        paths = self._board.update(record) | self.findings.update(record)
        if self._client.hides_progress and record.client != self.client_name:  # Each step would be a message.
            pass
        elif record.status == "running" and record.parent is None:
            self.progress.begin(record.id, "Starting")
            self.progress.note(record.id, "Waiting for your answer" if record.question else todo_progress(record))
        elif record.parent is None and record.verification and record.verification.state == "running":
            self.progress.begin(record.id, "Checking")
        else:
            self.progress.end(record.id, record.status.replace("_", " "))
        if self._client.is_ours:
            whose = {"elsewhere": self.is_elsewhere(record), "detached": not record.client}
            self._client.notify("patchbay/run", record.to_json() | whose)
        for path in paths:
            self.mark(path)
        self._on_change(record)

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if self._client.is_ours:
            self._client.notify("patchbay/output", OutputEvent(id=run, kind=kind, text=text))
        if kind == "tool":
            self.progress.report(run, text)
        elif kind == "check" and text.strip() and not self._client.hides_progress:  # It would drown all messages.
            self.progress.report(run, f"Check: {text.strip().splitlines()[-1]}")

    def stage(self, run: str, text: str) -> None:
        if self._client.is_ours:
            self._client.notify("patchbay/stage", StageEvent(id=run, text=text))
        self.progress.report(run, text)

    def places(self, uri: str) -> list[HunkPlace]:
        with self._documents.changed:
            if (document := self._documents.get(uri)) is None:
                return []
            lines = list(document.whole.text.lines)
        return [
            HunkPlace(id=entry.record.id, hunk=hunk.id, start=own.start, end=own.stop)
            for entry in self._board.concerning(document.path)
            for hunk, place in entry.exact_places(document.path, lines)
            if (own := document.own_lines(place)) is not None
        ]

    def mark_soon(self, path: Path) -> None:
        """The file's text has changed, and with it the places of its hunks and findings."""
        if path not in self._due and (self._proposals_to_mark(path) or self.findings.in_file(path)):
            self._due.add(path)
            after_delay(_AFTER_TYPING, lambda: self.mark(path))

    def mark(self, path: Path) -> None:
        """Show that file's undecided hunks, and what a review found in it, as diagnostics."""
        self._due.discard(path)
        with self._marking:
            entries = self._proposals_to_mark(path)
            if not (entries or self.findings.in_file(path) or path in self._marked):
                return
            with self._documents.changed:
                document = self._documents.by_path().get(path)
                lines = list(document.text.lines) if document else None
            marks = [
                (partial(_diagnostic, entry.record, hunk, entry.ranks[hunk.id]), place)
                for entry in entries
                for hunk, place in entry.open_hunks(path, entry.bases[path] if lines is None else lines)
                if hunk.kind != "create"
            ]
            marks += [
                (partial(_finding_diagnostic, found), place) for found, place in self.findings.placed(path, lines)
            ]
            (self._marked.add if marks else self._marked.discard)(path)
            if document is None:
                self._publish(self._client.uri_of(path), [mark(place) for mark, place in marks])
            for part in list(document.parts) if document else ():
                placed = ((mark, part.own_lines(place)) for mark, place in marks)
                self._publish(part.uri, [mark(own) for mark, own in placed if own is not None])

    def _proposals_to_mark(self, path: Path) -> list[BoardEntry]:
        """Our own client draws their hunks itself."""
        return [] if self._client.is_ours else [entry for entry in self._board.concerning(path) if path in entry.bases]

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        params = types.PublishDiagnosticsParams(uri=uri, diagnostics=diagnostics)
        self._client.notify(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS, params)


def _diagnostic(record: Record, hunk: Hunk, rank: str, lines: range) -> types.Diagnostic:
    if hunk.state == "conflict":
        says, severity = "meets your own change, which was kept", types.DiagnosticSeverity.Warning
    else:
        says, severity = "is proposed", types.DiagnosticSeverity.Information
    if hunk.kind == "text":
        old, new = hunk.old_text.splitlines(), hunk.new_text.splitlines()
        preview = [*_previewed("-", old), *_previewed("+", new)]
    else:
        preview = [f"{hunk.kind} {hunk.path}"]
    start, end = (types.Position(line=line, character=0) for line in (lines.start, lines.stop))
    return types.Diagnostic(
        range=types.Range(start=start, end=end),
        message="\n".join([f"Hunk {rank} by {record.backend} {says}:", *preview]),
        severity=severity,
        source=SOURCE,
        data={"id": record.id, "hunk": hunk.id},
    )


def _previewed(sign: str, lines: list[str]) -> list[str]:
    more = [f"{sign} … and {len(lines) - _PREVIEW_LINES} more: see the diff"] if len(lines) > _PREVIEW_LINES else []
    return [*(f"{sign} {with_controls_shown(line)}" for line in lines[:_PREVIEW_LINES]), *more]


# What each project's newest review found, for as long as those lines are there.

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "information": types.DiagnosticSeverity.Information,
}


class ReviewFindings:
    def __init__(self) -> None:
        self._reviews: dict[Path, Record] = {}  # By project.

    def update(self, record: Record) -> set[Path]:
        """Returns the files whose findings have changed."""
        root = Path(record.project)
        known = self._reviews.get(root, record)
        if record.job != "review" or record.status != "answered" or record.started < known.started:
            return set()
        self._reviews[root] = copy.copy(record)
        return {root / finding["path"] for finding in (*known.findings, *record.findings)}

    def review_of(self, root: Path) -> Record | None:
        review = self._reviews.get(root)
        return review if review and review.findings else None

    def in_file(self, path: Path) -> list[Finding]:
        reviews = list(self._reviews.items())
        return [finding for root, review in reviews for finding in review.findings if root / finding["path"] == path]

    def placed(self, path: Path, lines: Sequence[str] | None) -> Iterator[tuple[Finding, range]]:
        """Each goes to the nearest line that reads as its own did. `lines` is None for a closed file."""
        for finding in self.in_file(path):
            line, text = finding["line"] - 1, finding["text"].strip()
            same = [n for n, now in enumerate(lines) if now[:500].strip() == text] if lines is not None else [line]
            if same:
                nearest = min((abs(number - line), number) for number in same)[1]
                yield finding, range(nearest, nearest + 1)


def _finding_diagnostic(finding: Finding, lines: range) -> types.Diagnostic:
    text = finding["text"]
    start = types.Position(line=lines.start, character=len(text) - len(text.lstrip(" \t")))
    end = types.Position(line=lines.start, character=len(text.encode()))  # LSP clips it to the line's end.
    return types.Diagnostic(
        range=types.Range(start=start, end=end),
        message=finding["message"],
        severity=_SEVERITIES[finding["severity"]],
        source=FINDINGS_SOURCE,
    )


# Progress in the editor for each run under way, with a Cancel button.

_PREFIX = "patchbay-"


class Progress:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._messages: dict[str, str] = {}
        self._notes: dict[str, str | None] = {}
        self._numbers = count()  # A token serves only once, and a run can be checked again.
        self._tokens: dict[str, str] = {}
        self._begun: set[str] = set()
        self._borrowed: set[str] | None = None

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """The check at finishing reports under the name of a run that is over."""
        self._borrowed = runs = set[str]()
        try:
            yield
        finally:
            self._borrowed = None
            for run in runs:
                self.end(run, "checked")

    def begin(self, run: str, message: str) -> None:
        with self._lock:
            if run in self._messages:
                return
            self._messages[run] = message
            token = self._tokens[run] = f"{_PREFIX}{run}-{next(self._numbers)}"
        if not self._client.has_progress:
            return
        params = types.WorkDoneProgressCreateParams(token=token)
        reply = self._client.request(types.WINDOW_WORK_DONE_PROGRESS_CREATE, params)
        reply.add_done_callback(lambda done: self._created(run, token, done))

    def note(self, run: str, state: str | None) -> None:
        """Report a state that comes with every change of the record, but only when it is new."""
        before, self._notes[run] = self._notes.get(run), state
        if state != before:
            self.report(run, state or "Working")

    def report(self, run: str, message: str) -> None:
        message = " ".join(printable(message).split())[:100].replace("](", "] (")
        if (runs := self._borrowed) is not None and run not in self._messages:
            runs.add(run)
            self.begin(run, message)
        with self._lock:
            if run in self._messages:
                self._messages[run] = message
                if self._client.hides_progress:
                    self._client.say(message)
            if run in self._begun:
                self._send(self._tokens[run], types.WorkDoneProgressReport(message=message, cancellable=True))

    def end(self, run: str, message: str) -> None:
        with self._lock:
            self._messages.pop(run, None)
            self._notes.pop(run, None)
            if (token := self._tokens.pop(run, None)) and run in self._begun:
                self._begun.remove(run)
                self._send(token, types.WorkDoneProgressEnd(message=message))

    def _created(self, run: str, token: str, reply: Future[Any]) -> None:
        if reply.exception():
            return
        with self._lock:
            message = self._messages[run] if self._tokens.get(run) == token else None
            self._send(token, types.WorkDoneProgressBegin(title="Patchbay", message=message, cancellable=True))
            if message is None:  # It was over before the editor was ready.
                self._send(token, types.WorkDoneProgressEnd())
            else:
                self._begun.add(run)

    def _send(self, token: str, value: object) -> None:
        self._client.notify(types.PROGRESS, types.ProgressParams(token=token, value=value))


def run_of_token(token: int | str) -> str:
    return str(token).removeprefix(_PREFIX).partition("-")[0]
