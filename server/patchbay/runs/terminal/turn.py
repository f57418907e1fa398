"""One turn in the terminal as a run, which waits while the agent works, and then judges what it has changed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from patchbay import limits
from patchbay.errors import Problem
from patchbay.landing.combine import Conflict
from patchbay.records import FileChange, Record
from patchbay.runs.checking.formatting import formatted
from patchbay.runs.checking.offer import offer_a_check
from patchbay.runs.checking.verdict import Judge
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.runner import OnEnd, Runner
from patchbay.runs.talking.continuation import write_merged
from patchbay.workspace.copy import Copy


class TerminalTurn:
    def __init__(self, runner: Runner, request: Request, name: str, on_end: OnEnd) -> None:
        self._name, self._is_over = name, threading.Event()
        self._conclusion: Callable[[], Sequence[FileChange]] = tuple
        self.has_prompt = False
        self.run = runner.start(request, self._work, on_end=on_end, is_under_way=True)

    def note_prompt(self, prompt: str) -> None:
        if prompt := prompt.strip()[: limits.OUTPUT_BYTES]:
            if not self.has_prompt:
                self.has_prompt, self.run.record.prompt = True, prompt
                self.run.remember(replace(self.run.request, prompt=prompt))
            self.run.dialogue.note("user", prompt)
            self.run.host.publish(self.run.record)

    def end(self, changes: list[FileChange], own_copy: Copy | None) -> Record:
        """Without `own_copy`, in which the agent may be at work again, the check gets a second copy."""
        self._conclusion = lambda: self._judged(changes, own_copy)
        self.run.unfinished_work = changes
        self._is_over.set()
        return self.run.result()

    def _work(self, run: Run) -> Sequence[FileChange]:
        run.record.backend = self._name
        run.host.publish(run.record)
        run.stage(f"{self._name} is in a terminal")
        with run.cancel.paused(), run.cancel.on_stop(self._is_over.set):
            self._is_over.wait()
        if words := "\n\n".join(run.dialogue.take_steering()):
            run.warn(Problem("not_delivered", f"{self._name} hears only its terminal, so say this there: {words}"))
        return self._conclusion()

    def _judged(self, changes: list[FileChange], own_copy: Copy | None) -> list[FileChange]:
        run, verify = self.run, self.run.settings.verify
        if not changes:
            return changes
        if not (verify.command or verify.format or verify.reviewer):
            offer_a_check(run)
            return changes
        judge = Judge(run)

        def judged(copy: Copy, changes: list[FileChange]) -> list[FileChange]:
            paths = {change.path for change in changes}
            changes = [change for change in formatted(run, copy, changes) if change.path in paths]
            judge.objection(copy, changes, attempt=1)
            judge.conclude(copy, changes)
            return changes

        if own_copy:
            return judged(own_copy, changes)
        run.buffers = run.host.editor.buffers()
        with run.copy(judge.held_back) as copy, suppress(Conflict):
            for change in changes:
                write_merged(copy, change)
            return judged(copy, copy.changes())
        run.warn(Problem("needs_review", "The change meets an edit of yours, so it could not be checked."))
        return changes
