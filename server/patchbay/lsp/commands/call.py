"""One call of a command, and which run and project it means."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from patchbay.landing.editor import Buffer
from patchbay.lsp import arguments
from patchbay.lsp.connection import Connection
from patchbay.lsp.requests import path_of
from patchbay.lsp.showing.pages import PageAddress
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Record
from patchbay.runs.run import Run

_FOR_THE_RUNNING = ("answer", "cancel", "steer")
_FOR_WORDS, _PAGES_OF_A_CHANGE = ("show", "refine"), ("diff", "proposed", "log")


class CommandCall:
    """`buffers` are the editor's at the moment of the call."""

    def __init__(self, connection: Connection, buffers: Mapping[Path, Buffer]) -> None:
        self.connection, self.buffers = connection, buffers
        self.service, self.announcer = connection.service, connection.announcer
        self.abandoned = Cancel()  # The editor has cancelled its request.

    def follow(self, run: Run, argument: arguments.Argument) -> Record:
        if argument.wait:
            with self.abandoned.on_stop(run.cancel.stop):
                run.done.wait()
        return run.record

    def decide(
        self,
        record: Record,
        argument: arguments.Argument,
        decide: Callable[[Record], Record],
        announce: Callable[[Record], Record] | None = None,
    ) -> Record:
        done = in_background(lambda: (announce or self.announcer.outcome)(decide(record)), finish_before_exit=True)
        return done.result() if argument.wait else record

    def page(self, where: arguments.Argument) -> PageAddress | None:
        return self.connection.page_at(path_of(where.uri)) if where.uri else None

    def find(self, command: str, run: arguments.RunArgument) -> Record:
        """On a page it is that page's run, if the command is about what the page shows."""
        page = None if run.id is not None or command in _FOR_THE_RUNNING else self.page(run)
        named = page.run if page and (page.kind in _PAGES_OF_A_CHANGE or command in _FOR_WORDS) else run.id
        return self.service.find(command, named, self.roots(run), self._place(run))

    def revision(self, record: Record, given: arguments.RejectArgument | arguments.AmendArgument) -> int | None:
        """A plain editor's command cannot say which one its user saw, but the page that it has open does."""
        if given.revision is not None:
            return given.revision
        pages, here = self.connection.pages, self.page(given)
        if here and here.run == record.id and (revision := pages.revision_on(self._place(given))):
            return revision
        diff = pages.latest_diff(record.id)
        return pages.revision_on(diff) if diff and diff.resolve() in self.buffers else None

    def roots(self, where: arguments.Argument) -> list[Path]:
        return [self.project(where)] if self._place(where) else self.connection.projects()

    def project(self, where: arguments.Argument) -> Path:
        """Without a `uri`: that of this editor's newest run, else of its first folder."""
        if place := self._place(where):
            return self.connection.project(place)
        newest = next(self.service.host.store.newest((), own=True), None)
        return Path(newest.project) if newest else next(iter(self.connection.projects()), Path.cwd())

    def _place(self, where: arguments.Argument) -> Path | None:
        """A file of ours that is no run's page, such as a preview, says nothing of where the user is."""
        path = path_of(where.uri) if where.uri else None
        return path if path and (self.page(where) or not self.service.host.store.holds(path)) else None
