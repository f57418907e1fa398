"""One turn in the terminal as a run, which waits while the agent works, and then judges what it has changed."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from patchbay import limits
from patchbay.errors import Problem
from patchbay.records import FileChange, Record
from patchbay.runs.checking.judge import Judge, formatted
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.runner import Runner
from patchbay.workspace.copy import Copy

_WAIT_FOR_THE_CHECK = 10  # Seconds, for which the agent's interface stands still. It then goes on in the background.


class TerminalTurn:
    def __init__(self, runner: Runner, request: Request, name: str) -> None:
        self._name, self._is_over = name, threading.Event()
        self._conclusion: Callable[[], Sequence[FileChange]] = tuple
        self.has_prompt = False
        self.run = runner.start(request, self._work, is_in_terminal=True)

    def note_prompt(self, prompt: str) -> None:
        if prompt := prompt.strip()[: limits.OUTPUT_BYTES]:
            if not self.has_prompt:
                self.has_prompt, self.run.record.prompt = True, prompt
                self.run.remember(replace(self.run.request, prompt=prompt))
            self.run.dialogue.note("user", prompt)
            self.run.host.publish(self.run.record)

    def end(self, changes: list[FileChange], copy: Copy) -> Record:
        """The agent may be at work in `copy` again, so nothing here writes to it."""
        self._conclusion = lambda: self._judged(changes, copy)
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

    def _judged(self, changes: list[FileChange], own: Copy) -> list[FileChange]:
        run, verify = self.run, self.run.settings.verify
        if not run.inheritance.is_changed_by(changes):
            return changes
        judge = Judge(run)
        if not (changes and (verify.format or verify.reviewer)):
            judge.propose_and_check(own, changes, patience=_WAIT_FOR_THE_CHECK)
            return changes
        with run.copy(judge.held_back) as second:
            for change in changes:
                second.write(change.path, change.after)
            tidy = {change.path: change.after for change in formatted(run, second, changes)}
            changes = [replace(change, after=tidy.get(change.path, change.after)) for change in changes]
            patience = math.inf if verify.reviewer else _WAIT_FOR_THE_CHECK
            if judge.propose_and_check(own, changes, patience=patience):
                judge.objection(second, changes)
        return changes
