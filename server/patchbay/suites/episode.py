"""One task's run. It is an ordinary run, whose work is to hold a copy open while an agent acts on it."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, Stopped
from patchbay.records import FileChange, Record
from patchbay.runs.host import Host
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.runner import Runner
from patchbay.settings.model import CheckSettings, GitSettings, Settings
from patchbay.settings.resolve import Resolved
from patchbay.store.store import Store
from patchbay.suites.hidden import answers_to, lay
from patchbay.suites.tasks import Task
from patchbay.workspace.copy import Copy


class Episode:
    """The task's repo/ is the run's project, in a temporary folder that has nothing else near it."""

    def __init__(self, task: Task, settings: Settings, store: Store, agent: str) -> None:
        timeout = task.timeout or settings.timeout
        check = CheckSettings(task.test, timeout=timeout, network=settings.verify.network)
        self.settings = replace(settings, timeout=timeout, verify=check, git=GitSettings("off"))
        self.changes: list[FileChange] = []
        self._agent, self._hidden = agent, answers_to(task)
        self._copy: Copy | None = None
        self._failure: PatchbayError | None = None
        self._opened, self._over, self._busy = threading.Event(), threading.Event(), threading.RLock()
        self._stage = tempfile.TemporaryDirectory(prefix="patchbay-task-", ignore_cleanup_errors=True)
        self.root = Path(self._stage.name).resolve()
        lay(self.root, task.contents().repo)
        host = Host(settings=lambda _: Resolved(self.settings, True, []), store=store)
        request = Request(self.root, task.problem, review="preview")
        self.run: Run = Runner(host).start(request, self._work, on_end=lambda record: self._ended(host, record))
        self._opened.wait()

    @contextmanager
    def copy(self) -> Iterator[Copy]:
        """It stays open during the block. Raises if the run has been stopped, or is over."""
        with self._busy:
            if self._copy is None:
                raise Stopped(self.run.record.error or "This task is over. Call reset() to start it again.")
            self.run.cancel.check()
            yield self._copy

    def finish(self, failure: PatchbayError | None = None) -> None:
        """End the run, and wait for its record to be complete."""
        self._failure = self._failure or failure
        self._over.set()
        self.run.done.wait()

    def close(self) -> None:
        self.run.cancel.stop()
        self.run.done.wait()
        self._stage.cleanup()

    def _work(self, run: Run) -> list[FileChange]:
        run.record.backend = run.redact(self._agent)
        copy = Copy(self.root, run.settings, cancel=run.cancel, progress=run.stage, hidden=self._hidden)
        with copy, run.cancel.on_stop(self._over.set):
            self._copy = copy
            self._opened.set()
            self._over.wait()
            with self._busy:
                self._copy = None
            self.changes = copy.changes()
        run.cancel.check()
        if self._failure:
            raise self._failure
        return self.changes

    def _ended(self, host: Host, record: Record) -> None:
        self._opened.set()
        if record.status == "proposed":  # It has nowhere to land.
            record.decide(record.hunk_ids("pending"), "rejected")
            host.publish(record)
