"""A run while it is under way."""

from __future__ import annotations

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay import limits
from patchbay.backends.interface import (
    Event,
    ListedTodo,
    Logged,
    OfferedCommands,
    Said,
    Served,
    TurnOutcome,
    UsedTool,
    Warned,
)
from patchbay.errors import PatchbayError, Problem, Remedy, Stopped
from patchbay.landing.editor import Buffer
from patchbay.landing.present import Present
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.child import TextTail
from patchbay.process.secrets import Redactor
from patchbay.records import Auth, Feedback, FileChange, FileState, OutputKind, Record
from patchbay.runs.deciding.base import base_of
from patchbay.runs.deciding.commit_message import message_from_summary
from patchbay.runs.host import Host
from patchbay.runs.listener import StartedRun
from patchbay.runs.log import RunLog
from patchbay.runs.meter import Meter, total_cost
from patchbay.runs.request import Request
from patchbay.runs.talking.dialogue import UserDialogue
from patchbay.runs.talking.inheritance import Inheritance, ignored_files_as_landed
from patchbay.runs.talking.turns import has_reached_an_agent
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved
from patchbay.store.database import pack_changes
from patchbay.text.encoding import Encoding, UnsavedFiles
from patchbay.text.models.replies import closing_json, sendable_json
from patchbay.text.printable import printable
from patchbay.workspace import disk
from patchbay.workspace.copy import Copy
from patchbay.workspace.history.archive import is_news

SET_ASIDE_FILE = "set-aside"  # In the run's folder.
_LOOK_AGAIN = 0.1  # Seconds.
_PROMPT_KEPT = 256 * 1024  # In the record, which is sent on every change. The request keeps all of it.


@dataclass(frozen=True)
class TurnResult:
    outcome: TurnOutcome
    changes: list[FileChange]  # The copy's, afterwards.
    error: Problem | None = None
    committed: str | None = None  # The message of the commits that the agent made in its copy.


class Run(StartedRun):
    """What its agents say and do reaches the record only through these methods."""

    def __init__(
        self,
        host: Host,
        request: Request,
        resolved: Resolved,
        buffers: Mapping[Path, Buffer],
        parent: Run | None = None,
    ) -> None:
        """`buffers` are the editor's when the request was made. `parent` is the race or team that this is part of."""
        self.host, self.request, self.resolved, self.buffers, self.parent = host, request, resolved, buffers, parent
        self.settings: Settings = resolved.settings
        self.cancel = Cancel()
        self.meter: Meter = Meter(
            host.store.costs, self.cancel, self.settings.budget_usd, parent.meter if parent else None
        )
        self.redact = Redactor(os.environ, *self.settings.tables_of_secrets())
        named = request.conversation if request.names_conversation and not parent else None
        name = named if named and not host.store.turns(named) else secrets.token_hex(4)
        client = "" if request.is_detached or host.leaving.reason else host.client
        record = Record(
            id=name,
            project=str(request.root),
            prompt=request.prompt[:_PROMPT_KEPT],
            backend=(request.backend or self.settings.backend).partition(":")[0],
            kind=request.kind,
            review=request.review or self.settings.review,
            path=request.path,
            job=request.job,
            started=time.time(),
            refines=request.refines,
            conversation=name if parent else request.conversation or name,
            parent=parent.record.id if parent else None,
            client=parent.record.client if parent else client,
        )
        super().__init__(record)
        self.said = TextTail()  # The agent's words as they came, for a turn that never gets to its end.
        self.dialogue = UserDialogue(self)
        # Of its conversation, oldest first, with those that were rewound. A part shares those of its parent.
        self.earlier_turns: Sequence[Record] = parent.earlier_turns if parent else ()
        self.seen_landing: int = parent.seen_landing if parent else 0
        self.inheritance = Inheritance()
        self.proposed: list[FileChange] | None = None  # The copy's changes from which its proposal was made.
        self.unfinished_work: Sequence[FileChange] = ()  # What was in the copy when the work broke off.
        self.has_committed = self.is_repairing = self._was_at_a_tool = False
        self._of_the_proposal: Sequence[str | Problem] = ()  # The warnings that a repair takes with it.
        self._is_file_allowed, self._cost_told = request.path is None, 0.0
        self.folder = host.store.folder_of(self.record.id)
        self.log = RunLog(self.folder / "log.txt", self.redact)
        self.record.log = str(self.log.path)

    @property
    def turn_before(self) -> Record | None:
        """The conversation's latest turn that reached an agent, and was not rewound."""
        turns = reversed(self.earlier_turns)
        return next((turn for turn in turns if has_reached_an_agent(turn) and not turn.rewound), None)

    def is_heard_up_to(self, turn: Record | None) -> bool:
        """An agent that has heard a later turn, which was then rewound, cannot forget it."""
        return turn is next(filter(has_reached_an_agent, reversed(self.earlier_turns)), None)

    def go_on_from(self, turns: Sequence[Record], buffers: Mapping[Path, Buffer], seen_landing: int) -> None:
        self.earlier_turns, self.buffers, self.seen_landing = turns, buffers, seen_landing

    def is_decided(self) -> bool:
        """Whether the user has begun to decide or amend its proposal."""
        self.host.store.catch_up(self.record)
        return self.record.has_decision() or self.record.superseded

    def lands_by_itself(self) -> bool:
        """Not once its editor has left: the change may rest on text that only that editor had."""
        is_wanted = self.record.review == "apply" and not self.host.editor.has_left
        return is_wanted and self.parent is None and not self.is_decided()

    def holds_up_next_turn(self) -> bool:
        waiting = self.host.store.turns(self.record.conversation, ["running"]) if self.parent is None else []
        return waiting[-1:] not in ([], [self.record.id]) or (self.parent is None and self.dialogue.has_steering)

    @contextmanager
    def timeout_paused(self) -> Iterator[None]:
        """Stop the clock for a wait that is not the agent's: a question, or a check."""
        with self.cancel.paused(), self.parent.cancel.paused() if self.parent else nullcontext():
            yield

    @contextmanager
    def repairing(self) -> Iterator[None]:
        """A decision of the user's stops the run during the block."""
        is_over = threading.Event()

        def watch() -> None:
            while not is_over.wait(_LOOK_AGAIN):
                if self.is_decided():
                    return self.cancel.stop(Stopped("You have decided on the change."))
            return None

        self.is_repairing = True
        in_background(watch)
        try:
            yield
        finally:
            self.is_repairing = False
            is_over.set()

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
        """A private copy of the project as it is when the turn starts. `kept` is its conversation's."""
        root, path = self.request.root, self.request.path
        unsaved, present = self.unsaved(), Present(root, self.host.editor, self.buffers)
        vouched = self.record.vouched = ignored_files_as_landed(self.host.store, self.earlier_turns, present)
        hold_back = () if self.resolved.trusted else hold_back
        if kept:
            kept.start_again(self.settings, unsaved, self.cancel, self.stage, hold_back, vouched=vouched)
        with kept or Copy(root, self.settings, unsaved, self.cancel, self.stage, hold_back, vouched=vouched) as copy:
            if path and not self._is_file_allowed:
                copy.read(path)  # An excluded file fails here, before anything of it is copied, stored or sent.
                self._is_file_allowed = True
                self.remember(self.request)
            if (folder := self.request.folder) and (inside := copy.nearest_folder(folder)) != folder:
                self.request = replace(self.request, folder=inside)
            if self.record.onto:
                copy.folder()  # In memory it would read each file when that is asked for, with what was saved by then.
            try:
                yield copy
            except Exception:
                with suppress(PatchbayError):
                    self.unfinished_work = copy.changes()
                raise
            finally:
                self.note_warnings_of(copy)

    def unsaved(self) -> UnsavedFiles:
        base = base_of(self.host, self.request.root, self.record.onto, self.buffers)
        return base.unsaved(self.request.path, self.warn)

    def encoding_of(self, path: str) -> Encoding | None:
        return Present(self.request.root, self.host.editor, self.buffers).encoding_of(path)

    def credit(self, backend: str, auth: Auth | None, model: str | None) -> None:
        """That backend is the run's author from now on."""
        self.record.backend, self.record.auth, self.record.model = backend, auth, model

    def take(self, result: TurnResult) -> None:
        """Write the result of a turn by the run's author into the record."""
        record, outcome = self.record, result.outcome
        record.model, record.auth, record.output = outcome.model, outcome.auth, outcome.output[-limits.OUTPUT_BYTES :]
        record.structured = sendable_json(outcome.structured or closing_json(record.output))
        self.count_cost()
        if outcome.steps is not None:
            record.steps = (record.steps or 0) + outcome.steps
        if result.error:
            self.cancel.check()
        # A commit describes its whole change, and a repair's summary does not.
        elif not (self.is_repairing or record.kind == "ask" or outcome.plan or record.message):
            summary = record.structured.get("code_changes_summary") if isinstance(record.structured, dict) else None
            given = (outcome.commit_message or result.committed or "").strip()
            record.message = given or message_from_summary(str(summary or outcome.summary or "")) or None
            self.has_committed = bool(result.committed)

    def changes_of(self, result: TurnResult) -> list[FileChange]:
        """Record a turn outside a conversation, and return its changes. If the turn failed, that fails the run."""
        self.take(result)
        if result.error:
            raise PatchbayError(result.error.message, result.error.code)
        return result.changes

    def follow(self, event: Event) -> None:
        match event:
            case Said(text):
                self.emit("text", text)
            case UsedTool(text):
                self.emit("tool", text)
            case Warned(text):
                self.warn(text)
            case Served(text):
                self.announce(Problem("dev_server", text))
                self.host.publish(self.record)
            case Logged(text):
                self.log.line(text)
            case OfferedCommands(names):
                self.record.slash_commands = [printable(name) for name in names]
            case ListedTodo(items):
                self.record.todo = [{**item, "text": printable(item["text"])} for item in items]
                self.host.publish(self.record)

    def note_proposed(self, changes: Sequence[FileChange], warnings: Sequence[str | Problem]) -> None:
        self.record.retract(*self._of_the_proposal)
        self.proposed, self._of_the_proposal = list(changes), list(map(self._shown, warnings))
        self.record.warn(*self._of_the_proposal)

    def note_installed(self, name: str | None) -> None:
        """What an earlier turn installed stays with the hunks that this one carries."""
        earlier = self.inheritance.earlier
        self.record.installed = name or (earlier.installed if earlier and self.inheritance.changes else None)

    def note_cost(self) -> None:
        """Clients hear of it about once a second while the agent works."""
        if self.meter.cost != self.record.cost and time.time() - max(self.record.started, self._cost_told) >= 1:
            self._cost_told = time.time()
            self.count_cost()
            self.host.publish(self.record)

    def count_cost(self) -> None:
        self.record.cost = self.meter.cost
        self.record.conversation_cost = total_cost(turn.cost for turn in (*self.earlier_turns, self.record))

    def note_feedback(self, feedback: Feedback) -> None:
        self.record.feedback = feedback
        if feedback.validity == "unknown":
            self.warn(f"The reviewer's verdict is unknown. {feedback.feedback}")

    def note_warnings_of(self, copy: Copy) -> None:
        for warning in copy.warnings:
            self.warn(warning)
        if copy.note_on_git and is_news(copy.root, copy.note_on_git):
            self.warn(copy.note_on_git)
        if (aside := copy.set_aside()) and self.record.kind != "ask":
            disk.write_state(self.folder, SET_ASIDE_FILE, FileState(pack_changes(aside.changes)))
            self.record.set_aside_at = self.inheritance.seen_landing
            after_all = Remedy("Propose It After All", "patchbay.reopen", {"id": self.record.id, "set_aside": True})
            self.warn(Problem("history_changed", aside.message, (after_all,)))
        if copy.has_lost_most:
            self.warn(Problem("needs_review", "The change deletes most of the project, so it waits for review."))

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
        self.record.warn(self._shown(warning))

    def announce(self, problem: Problem) -> None:
        """A warning that cannot wait for the run's end, as when money is about to be spent."""
        self.warn(problem)
        self.host.listener.notice(self.record.id, self.told(problem).message)

    def told(self, problem: Problem) -> Problem:
        """The problem without secrets: its words end up in the logs of editors, and may quote a program."""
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

    def _shown(self, warning: str | Problem) -> str | Problem:
        return self.told(warning) if isinstance(warning, Problem) else self.redact(printable(warning))

    def _show(self, kind: OutputKind, text: str) -> None:
        if text:
            if kind == "text":
                self.said.add("\n\n" + text if self._was_at_a_tool and self.said else text)
            self._was_at_a_tool = kind != "text"
            self.host.listener.output(self.record.id, kind, text)


# Returns the changes against the project as it was at the start; a PatchbayError fails the run.
Work = Callable[[Run], Sequence[FileChange]]
