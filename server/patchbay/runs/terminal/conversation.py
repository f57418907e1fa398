"""A program's time in the terminal: its turns become runs, and between them its copy follows the user."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay import limits
from patchbay.backends.interface import Served
from patchbay.backends.programs.turn_signals import TurnSignal, TurnSignals
from patchbay.errors import PatchbayError, Problem
from patchbay.landing.present import Present
from patchbay.records import BROKEN_OFF, OPEN, FileChange, Record
from patchbay.runs.assignment import check_can_be_copied
from patchbay.runs.deciding.base import base_of, branch_of
from patchbay.runs.meter import check_daily_budget
from patchbay.runs.request import Request
from patchbay.runs.rescue import keep_work
from patchbay.runs.runner import Runner
from patchbay.runs.talking.inheritance import (
    Inheritance,
    about_history,
    about_verdict,
    ignored_files_as_landed,
    inherit,
    news_of_turns,
)
from patchbay.runs.talking.turn_input import has_these_files
from patchbay.runs.talking.turns import effective_run, turns_of
from patchbay.runs.terminal.program import TerminalProgram
from patchbay.runs.terminal.turn import TerminalTurn
from patchbay.text.encoding import UnsavedFiles
from patchbay.text.printable import with_controls_shown
from patchbay.text.subjects import subject_from
from patchbay.workspace.base import Launch
from patchbay.workspace.copy import Copy
from patchbay.workspace.pool import DYING_SECONDS

# Seconds.
_LOOK_FOR_SIGNALS = 0.03
_LOOK_AT_FILES = 1.0


class TerminalConversation:
    """`prepare` it, start the program in the terminal, `attend` to it there, and `close` it in any case."""

    def __init__(self, runner: Runner, request: Request, words: Sequence[str]) -> None:
        self._runner, self._host = runner, runner.host
        self._resolved = self._host.settings(request.root)
        self._program = TerminalProgram(self._resolved, request.backend, words, request.folder or "")
        self._request = replace(
            request,
            prompt=f"Work with {self._program.name} in a terminal",
            is_attended=True,
            is_detached=True,
            names_conversation=True,
            conversation=request.conversation or self._continued(request.root) or secrets.token_hex(4),
        )
        self._request = replace(self._request, branch=next(map(branch_of, reversed(self._turns())), None))
        self._turn: TerminalTurn | None = None
        self._proposed: list[FileChange] = []  # The copy's changes, as far as a run has them.
        self._kept: list[FileChange] = []  # For a rescue.
        self._followed: object = None  # What the copy was made from, apart from the saved files.
        self._inheritance = Inheritance()  # The proposal that the copy holds, as it was then.
        self._vouched: list[str] = []
        self._told: set[str] = set()
        self._closing, self._attending = ExitStack(), ExitStack()
        self._is_over, self._serving = threading.Event(), threading.Lock()
        self._is_open = False
        self.records: list[Record] = []  # Of the turns that have ended.

    def prepare(self) -> Launch:
        root, settings, listener = self._request.root, self._resolved.settings, self._host.listener
        check_can_be_copied(root, self._program.name)
        if self._program.agent:
            check_daily_budget(self._host.store.costs, settings)
        for note in self._program.notes:
            listener.notice("", note)
        with self._serving:
            self._followed = (unsaved := self._unsaved()), None
            copy = Copy(
                root, settings, unsaved, self._host.leaving, partial(listener.stage, ""), self._program.held_back
            )
            self._copy, copy.keeps_folder, copy.conversation = copy, True, self._request.conversation or ""
            self._closing.callback(copy.release_folder)
            self._closing.enter_context(copy)
            if self._turns():
                self._catch_up()
                self._told = set()
            self._signals = TurnSignals(copy.scratch() / "signals", self._program.is_users_turn)
            self._launch = self._program.launch(copy, self._signals)
            self._launch.gateway.open()
            self._closing.callback(self._launch.gateway.close)
            self._is_open = True
        return self._launch

    def attend(self, freeze: Callable[[bool], object]) -> None:
        """Until it is closed. `freeze` suspends the program with all that it has started, or lets them go on."""
        with self._serving:
            self._freeze, next_look = freeze, time.monotonic() + _LOOK_AT_FILES
            if not self._is_over.is_set():
                self._open_turn()
            while not self._is_over.wait(_LOOK_FOR_SIGNALS):
                for signal in self._signals.take():
                    self._answer(signal)
                if (began := time.monotonic()) > next_look:
                    with suppress(PatchbayError, OSError):  # What lasts comes up again at the turn's end.
                        self._look()
                    next_look = time.monotonic() + max(_LOOK_AT_FILES, 10 * (time.monotonic() - began))

    def close(self, status: int | None) -> None:
        """Make a proposal of what no turn has yet. Without the program's exit status, its terminal has gone."""
        self._is_over.set()
        with self._serving, self._closing:
            if not self._is_open:
                return
            self._is_open = False
            if status is None:
                time.sleep(DYING_SECONDS)
            last = next(reversed(list(self._signals.take())), None)
            is_new = self._program.changes(self._copy) != self._proposed
            if status != 0 and is_new:
                self._doubt(
                    f"{self._program.name} {'was cut off' if status is None else f'ended with status {status}'}"
                )
            elif is_new and self._signals.has_heard and (last is None or last.kind == "start"):
                self._doubt(f"{self._program.name} ended without finishing a turn")
            if self._turn or is_new or (self._copy.set_aside() and not self.records):
                self._end_turn(last)

    def _continued(self, root: Path) -> str | None:
        """An agent that is told to go on with its last session must find the files of that."""
        turns = self._host.store.newest([root]) if self._program.continues else ()
        return next((one.conversation for one in turns if one.backend == self._program.name and not one.parent), None)

    def _answer(self, signal: TurnSignal) -> None:
        """Nothing may be printed while the program has the terminal, so trouble is told through the program."""
        try:
            if signal.kind != "start":
                reply = _verdict_on(self._end_turn(signal))
            else:
                reply = self._catch_up_unless_written()
                self._open_turn().note_prompt(signal.prompt)
        except PatchbayError as error:
            reply = f"Patchbay: {error}"
        signal.reply(reply)

    def _look(self) -> None:
        if (changes := self._program.changes(self._copy)) != self._proposed:
            if changes != self._kept:
                (run := self._open_turn().run).inheritance = replace(self._inheritance, changes=self._proposed)
                keep_work(run, changes)
                self._kept = changes
        elif (agent := self._program.agent) and agent.signals == "end" and self._is_behind():
            self._catch_up_unless_written()

    def _catch_up_unless_written(self) -> str:
        """The agent may be at work. As long as it has written nothing, nothing can be lost."""
        self._freeze(True)
        try:
            if self._program.changes(self._copy) != self._proposed:
                return ""
            with self._program.keeping_own_files(self._copy):
                news = self._catch_up()
                is_served = self._copy.still_serves(self._launch)
            if not is_served:
                self._open_turn().run.warn(f"The copy's dependencies have changed. Start {self._program.name} again.")
            return news
        finally:
            self._freeze(False)

    def _open_turn(self) -> TerminalTurn:
        """A cancel ends a turn's run, and not the program, whose work then goes into another."""
        if self._turn is None or self._turn.run.cancel.reason:
            self._attending.close()
            self._turn, self._kept = TerminalTurn(self._runner, self._request, self._program.name), []
            run, gateway = self._turn.run, self._launch.gateway
            may_reach = partial(self._program.may_reach, self._copy, run.dialogue)
            self._attending.enter_context(gateway.attended(may_reach, lambda text: run.follow(Served(text))))
        return self._turn

    def _doubt(self, cause: str) -> None:
        self._open_turn().run.warn(Problem("needs_review", f"{cause}, so its change may be incomplete."))

    def _end_turn(self, signal: TurnSignal | None) -> Record:
        changes, turn = self._program.changes(self._copy), self._open_turn()
        run, is_new = turn.run, changes != self._proposed
        if signal:
            turn.note_prompt("" if turn.has_prompt else signal.prompt)
            run.record.output = signal.output[-limits.OUTPUT_BYTES :]
            if signal.broke_off and is_new:
                self._doubt("The turn broke off")
        if self._program.agent and (signal or is_new):
            run.meter.charge(run.record.id, self._program.name, None, None)  # Its interface tells no cost.
        run.record.vouched = self._vouched
        run.inheritance = replace(self._inheritance if is_new else Inheritance(), changes=self._proposed)
        run.note_warnings_of(self._copy)
        if is_new and changes:
            self._describe(turn, changes)
        self._turn, self._kept = None, []
        self._attending.close()
        record = turn.end(changes, self._copy)
        self._proposed = changes
        if record.hunks:  # Until the copy catches up, it holds this run's change, whatever becomes of that.
            replaces = [record.id, *record.carries]
            self._inheritance = Inheritance(record, changes, replaces, {}, self._inheritance.seen_landing)
        self.records.append(record)
        return record

    def _describe(self, turn: TerminalTurn, changes: Sequence[FileChange]) -> None:
        record = turn.run.record
        record.message = self._copy.commit_message()
        turn.run.has_committed = bool(record.message)
        if not (record.message or turn.has_prompt):
            record.message = subject_from(f"Update {', '.join(change.path for change in changes)}")
        if self._proposed:  # It is a note below the message of the change that it carries.
            record.message = record.message or subject_from(record.prompt)

    def _is_behind(self) -> bool:
        now = self._unsaved(), _decisions(self._pending())
        return now != self._followed or bool(self._copy.project_changes())

    def _catch_up(self) -> str:
        """Make the copy the user's present text with the undecided hunks. Returns what the agent should hear."""
        store, copy = self._host.store, self._copy
        seen_landing, pending, unsaved = store.landings.latest(copy.root), self._pending(), self._unsaved()
        self._vouched = ignored_files_as_landed(store, self._turns(), Present(copy.root, self._host.editor))
        copy.catch_up(unsaved, self._vouched)
        turns = [turn for turn in self._turns() if turn.hunks and not turn.rewound]
        told = [text for _, text in news_of_turns(store, turns, copy, refined=None)]
        told += about_history(self.records[-1] if self.records else None).values()
        told += filter(None, [about_verdict(pending)] if pending else [])
        nothing = Inheritance(seen_landing=seen_landing)
        self._inheritance = inherit(store, pending, copy, seen_landing) if pending else nothing
        self._proposed = self._program.changes(copy)
        self._followed = unsaved, _decisions(pending)
        unheard, self._told = [text for text in told if text not in self._told], set(told)
        return "\n\n".join(unheard)

    def _turns(self) -> list[Record]:
        turns = turns_of(self._host.store, self._request.conversation or "")
        return [turn for turn in turns if turn.status != "running"]

    def _pending(self) -> Record | None:
        """The conversation's open proposal, which an editor may have refined."""
        turns = (turn for turn in reversed(self._turns()) if not turn.rewound)
        last = next((turn for turn in turns if has_these_files(turn, self._request.branch)), None)
        latest = last and effective_run(self._host.store, last)
        return latest if latest and latest.hunks and latest.status in (*OPEN, *BROKEN_OFF) else None

    def _unsaved(self) -> UnsavedFiles:
        return base_of(self._host, self._request.root, self._request.branch).unsaved(None, lambda _: None)


def _decisions(record: Record | None) -> object:
    return record and (record.id, record.revision, record.hunk_ids("pending", "conflict"))


def _verdict_on(record: Record) -> str:
    said = [record.error] if record.error else []
    if record.hunks and not record.error:
        checked = f" {record.verification.in_words()}" if record.verification else ""
        where = "has landed" if record.status == "applied" else "waits for your review, in your editor or when you exit"
        said = [f"The change {where}.{checked}"]
    return "\n".join(f"Patchbay: {with_controls_shown(sentence)}" for sentence in (*said, *record.warnings))
