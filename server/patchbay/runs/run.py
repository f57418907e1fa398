"""A run while it is under way."""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.editor import Buffer
from patchbay.landing.present import Present
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import Redactor
from patchbay.records import FileChange, OutputKind, Record
from patchbay.runs.host import Host
from patchbay.runs.log import RunLog
from patchbay.runs.meter import Meter
from patchbay.runs.request import Request
from patchbay.runs.talking.dialogue import UserDialogue
from patchbay.runs.talking.turns import has_reached_an_agent
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy
from patchbay.workspace.history.archive import is_news

_PROMPT_KEPT = 256 * 1024  # In the record, which is sent on every change. The request keeps it whole.


class Run:
    def __init__(
        self, host: Host, request: Request, resolved: Resolved, buffers: Mapping[Path, Buffer], whole: Run | None = None
    ) -> None:
        """`buffers` are the editor's when the request was made. `whole` is the race or team that this is part of."""
        request = replace(request, session=None, seen={})  # Those come of its own turns.
        self.host, self.request, self.resolved, self.buffers, self.whole = host, request, resolved, buffers, whole
        self.settings: Settings = resolved.settings
        self.cancel, self.done = Cancel(), threading.Event()
        self.meter: Meter = Meter(
            host.store.costs, self.cancel, self.settings.budget_usd, whole.meter if whole else None
        )
        self.redact = Redactor(os.environ, *_configured_secrets(self.settings))
        name = secrets.token_hex(4)
        self.record: Record = Record(
            id=name,
            project=str(request.root),
            prompt=request.prompt[:_PROMPT_KEPT],
            backend=(request.backend or self.settings.backend).partition(":")[0],
            kind=request.kind,
            path=request.path,
            job=request.job,
            started=time.time(),
            refines=request.refines,
            conversation=name if whole else request.conversation or name,
            parent=whole.record.id if whole else None,
        )
        self.dialogue = UserDialogue(self)
        self.earlier_turns: Sequence[Record] = ()  # Of its conversation, oldest first, with those that were rewound.
        self.follow_up: Run | None = None  # The turn that was started for steering which came too late.
        self.inherited_work: Sequence[FileChange] = ()  # What was in the copy before the agent began.
        self.unfinished_work: Sequence[FileChange] = ()  # What was in the copy when the work broke off.
        self.withdraws_earlier = False  # Its backend took back all of the proposal that it refines.
        self._is_file_allowed = request.path is None
        self.folder = host.store.folder_of(self.record.id)
        self.log = RunLog(self.folder / "log.txt", self.redact)
        self.record.log = str(self.log.path)

    @property
    def turn_before(self) -> Record | None:
        """The latest of its conversation that an agent has heard, and that still counts."""
        turns = reversed(self.earlier_turns)
        return next((turn for turn in turns if has_reached_an_agent(turn) and not turn.rewound), None)

    def wait_until_idle(self) -> Run:
        """Until its end or its next question. Returns the run that has come so far: itself, or its follow-up."""
        with self.dialogue.changed:
            self.dialogue.changed.wait_for(lambda: self.record.question is not None or self.dialogue.is_over)
            if not self.dialogue.is_over:
                return self
        self.done.wait()
        return self.follow_up.wait_until_idle() if self.follow_up else self

    def result(self) -> Record:
        """Wait for the run's end. Ctrl+C cancels it, and is raised once it has stopped."""
        try:
            self.done.wait()
        except KeyboardInterrupt:
            self.cancel.stop()
            self.done.wait()
            raise
        return self.record

    @contextmanager
    def copy(self, hold_back: Sequence[str] = (), kept: Copy | None = None) -> Iterator[Copy]:
        """A private copy of the project as it was when the request was made. `kept` is its conversation's."""
        root, path = self.request.root, self.request.path
        unsaved = Present(root, self.host.editor, self.buffers).unsaved(path, self.warn)
        hold_back = () if self.resolved.trusted else hold_back
        if kept:
            kept.start_again(self.settings, unsaved, self.cancel, self.stage, hold_back)
        with kept or Copy(root, self.settings, unsaved, self.cancel, self.stage, hold_back) as copy:
            if path and not self._is_file_allowed:
                copy.read(path)  # An excluded file fails here, before anything of it is copied, stored or sent.
                self._is_file_allowed = True
                self.remember(self.request)
            try:
                yield copy
            except Exception:
                with suppress(PatchbayError):
                    changes = copy.changes()
                    self.unfinished_work = () if changes == self.inherited_work else changes
                raise
            finally:
                for warning in copy.warnings:
                    self.warn(warning)
                if copy.note_on_git and is_news(root, copy.note_on_git):
                    self.warn(copy.note_on_git)
                self.warn_if_most_is_deleted(copy)

    def warn_if_most_is_deleted(self, copy: Copy) -> None:
        if copy.has_lost_most:
            self.warn(Problem("needs_review", "The change deletes most of the project, so it waits for review."))

    def warn_if_decided_since(self, earlier: Record) -> None:
        """`earlier` is the proposal that this run's change builds on, as it was when the run took it over."""
        now = self.host.store.get(earlier.id) or earlier
        if now.hunk_ids("rejected") != earlier.hunk_ids("rejected") or now.revision != earlier.revision:
            message = f"It goes on from run {earlier.id}, which you have rejected or amended since. Review it first."
            self.warn(Problem("needs_review", message))

    def emit(self, kind: OutputKind, text: str) -> None:
        if kind == "text":
            self._show(kind, self.log.stream(text))
        else:
            self.flush()
            self._show(kind, self.log.line(text))

    def flush(self) -> None:
        self._show("text", self.log.end_stream())

    def stage(self, text: str) -> None:
        self.flush()
        self.log.line(f"== {text}")
        self.host.listener.stage(self.record.id, self.redact(text))

    def warn(self, warning: str | Problem) -> None:
        self.record.warn(self.told(warning) if isinstance(warning, Problem) else self.redact(printable(warning)))

    def announce(self, problem: Problem) -> None:
        """A warning that cannot wait for the run's end, because money is about to be spent."""
        self.warn(problem)
        self.host.listener.notice(self.record.id, self.told(problem).message)

    def told(self, problem: Problem) -> Problem:
        """Its words end up in the logs of editors, and may quote a program."""
        return replace(problem, message=self.redact(printable(problem.message)))

    def remember(self, request: Request) -> None:
        """Keep what a later `refine` needs."""
        self.request = request
        self.host.store.save_request(self.record.id, self.stored_request())

    def stored_request(self) -> dict[str, object]:
        """What quotes the file is left out until the file is known not to be excluded."""
        return (
            self.request if self._is_file_allowed else replace(self.request, selection=None, diagnostics=())
        ).to_json()

    def _show(self, kind: OutputKind, text: str) -> None:
        if text:
            self.host.listener.output(self.record.id, kind, text)


def _configured_secrets(settings: Settings) -> list[dict[str, str]]:
    tables = [table for options in settings.backends.values() for table in (options, *options.values())]
    tables += [table for server in settings.mcp_servers.values() for table in (server.env, server.headers)]
    return [
        {str(name): value for name, value in table.items() if isinstance(value, str)}
        for table in tables
        if isinstance(table, Mapping)
    ]
