"""The base of the programs that stay alive between turns. The process is a cache of the conversation."""

from __future__ import annotations

import os
import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from filelock import FileLock

from patchbay.backends.interface import Emit, LiveAgent, Readiness, Turn, TurnOutcome, Workplace
from patchbay.backends.programs.call import Call, ResumePoint
from patchbay.backends.programs.dialogue import Dialogue, ProgramEnded, Wire
from patchbay.backends.programs.output import read_text
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import after_delay
from patchbay.process.cancel import Cancel
from patchbay.workspace.base import Launch
from patchbay.workspace.disk import identity_of, make_folder, remove

GRACE_SECONDS = 2.0  # For a program to end its turn, or to exit, before it is killed.
_LOOK_AGAIN = 0.05


class LiveProgram(Program):
    """An adapter gives `command`, and a `Dialogue` that speaks the program's protocol. `converse` is not used.

    `command` is asked before every turn. When its words, `call.env` or the text of a `call.file` differ
    from those of the running process, a new process is started. So it should use only what a process cannot change
    later, and leave the prompt, `read_only` and the session to the dialogue.

    A process takes a turn only if `Turn.resume` is one that its own last turn gave, through `call.keep_resume_point`.
    For any other, as after a rewind, a new process is opened with `call.resumed`, and must go back to that point's
    `mark`. So two turns must never give equal points. With no `Turn.resume`, or if a resumed turn fails before
    `call.has_begun`, a new process begins a new session, and `call.prompt` retells the conversation.

    A turn that is stopped after it used a tool ends its process, and so all that the turn started.
    """

    asks_permission = True
    stays_alive = True
    server_flags: tuple[str, ...] = ()  # If there are any, `extra_args` may have no others.

    @abstractmethod
    def dialogue(self, wire: Wire) -> Dialogue:
        """For a process that has just been started."""

    def session_arguments(self, call: Call) -> list[str]:
        """What follows `command` for a program that is told of `call.resumed` on its command line."""
        return []

    def readiness(self) -> Readiness:
        given = (word.partition("=")[0] for word in self.option("extra_args", ()) if word.startswith("-"))
        if self.server_flags and (flag := next((flag for flag in given if flag not in self.server_flags), None)):
            takes = f"Its server takes only {', '.join(self.server_flags)}"
            return Readiness(False, f"backends.{self.name}.extra_args has {flag}. {takes}, so take that out.")
        return super().readiness()

    def open(self, workplace: Workplace) -> LiveAgent:
        return _LiveProgramAgent(workplace, self) if self.stays_alive else super().open(workplace)


@dataclass
class _RunningProgram:
    dialogue: Dialogue
    launch: Launch
    started_with: object
    stands_at: set[ResumePoint | None]  # What it can go on from. None is a session in which nothing was said.
    folder: Path  # Kept, because the program may be stopped when its run is long over.
    leftovers_before: set[Path]


class _LiveProgramAgent(LiveAgent):
    outlives_run = True

    def __init__(self, workplace: Workplace, program: LiveProgram) -> None:
        super().__init__(workplace)
        self._program = program
        self._running: _RunningProgram | None = None
        self._scratch: Path | None = None
        self._scratch_name = f"agent-{os.urandom(6).hex()}"
        self._lock = threading.Lock()  # A turn may come, or the agent be closed, while it is being prepared.
        self._preparing = Cancel()

    def prepare(self) -> None:
        # Whatever fails here fails again in the turn, which has somebody to tell.
        with self._lock, suppress(PatchbayError):
            if self._running is None:
                call = self._new_call(Turn("", cancel=self._preparing), lambda _: None, None)
                with self._tidied():
                    self._start(call, self._program.command(call), self._preparing)

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        halt = Cancel()  # By the turn's cancel, or by the backend's own time limit.
        with ExitStack() as stack:
            stack.enter_context(turn.cancel.on_stop(halt.stop))
            if seconds := self._program.option("timeout"):
                stack.enter_context(turn.cancel.countdown(seconds, halt.stop))
            with halt.on_stop(self._preparing.stop):
                stack.enter_context(self._lock)
            turn.cancel.check()
            resumed = ResumePoint.to_resume(turn, self.workplace)
            call = self._attempt(turn, emit, resumed, halt)
            # If it failed before it did anything, it may have lost the conversation. The stored turns still have that.
            if resumed and call.error and call.error_code == "failed" and not call.has_begun:
                call.note(f"Starting afresh. {call.error}")
                call = self._attempt(turn, emit, None, halt)
        self._program.judge_probes(call)
        return call.outcome()

    def close(self) -> None:
        self._preparing.stop()
        with self._lock:
            self._stop()
            if self._scratch:
                with suppress(OSError):
                    remove(self._scratch)

    def _attempt(self, turn: Turn, emit: Emit, resumed: ResumePoint | None, halt: Cancel) -> Call:
        if self._running and not self.workplace.files.still_serves(self._running.launch):
            self._stop()
        call = self._new_call(turn, emit, resumed)
        try:
            with self._tidied():
                self._converse(call, halt)
        except PatchbayError as error:
            if isinstance(error, Stopped) and not halt.reason:
                raise
            call.error, call.error_code = str(error), error.problem.code
        finally:
            # A stopped turn's commands may have left processes behind. A Python caller need not call `cleanup`.
            if (halt.reason and call.has_used_tools) or not self.workplace.is_copy:
                self._stop()
        turn.cancel.check()
        if halt.reason:
            call.error, call.error_code = str(self._program.timed_out(call)), "failed"
        return call

    def _new_call(self, turn: Turn, emit: Emit, resumed: ResumePoint | None) -> Call:
        self._scratch = self.workplace.files.scratch() / self._scratch_name
        if self._scratch.is_symlink():
            self._scratch.unlink()
        self._scratch.mkdir(mode=0o700, exist_ok=True)
        return self._program.new_call(turn, self.workplace, emit, self._scratch, resumed)

    def _converse(self, call: Call, halt: Cancel) -> None:
        argv, running = self._program.command(call), self._running
        if (
            running
            and running.dialogue.wire.is_alive
            and running.started_with == _given(call, argv)
            and call.resumed in running.stands_at
        ):
            try:
                return self._talk(running, call, halt)
            except ProgramEnded as error:
                if call.has_begun or halt.reason:
                    raise
                call.note(f"Starting it again. {error}")  # It had died just before the turn.
        self._stop()
        return self._talk(self._start(call, argv, halt), call, halt)

    def _start(self, call: Call, argv: list[str], halt: Cancel) -> _RunningProgram:
        halt.check()
        program, started_with = self._program, _given(call, argv)
        leftovers = program.leftovers_in(folder := call.files.folder())
        launch = program.launch(call, [*argv, *program.session_arguments(call)])
        with _alone_at_first(call.database, argv[0], halt):
            dialogue = program.dialogue(Wire(launch))
            running = self._running = _RunningProgram(dialogue, launch, started_with, set(), folder, leftovers)
            with halt.on_stop(dialogue.wire.kill), dialogue.attending():
                dialogue.open(call)
        running.stands_at = {call.resumed}
        return running

    def _talk(self, running: _RunningProgram, call: Call, halt: Cancel) -> None:
        dialogue, running.stands_at = running.dialogue, call.resume_points
        with ExitStack() as grace, dialogue.attending(), call.attending(running.launch.gateway):

            def interrupt() -> None:
                grace.callback(after_delay(GRACE_SECONDS, dialogue.wire.kill))
                dialogue.interrupt(call)

            with halt.on_stop(partial(dialogue.wire.post, interrupt)):
                dialogue.take_turn(call)

    @contextmanager
    def _tidied(self) -> Iterator[None]:
        """After an exception nobody knows what the program is doing, so it is killed."""
        try:
            yield
        except BaseException:
            self._stop(grace_seconds=0)
            raise
        self._remove_leftovers()

    def _stop(self, grace_seconds: float = GRACE_SECONDS) -> None:
        if self._running:
            self._running.dialogue.close(grace_seconds)
            self._remove_leftovers()
            self._running = None

    def _remove_leftovers(self) -> None:
        if (running := self._running) is None:
            return
        place = self.workplace
        for path in self._program.leftovers_in(running.folder) - running.leftovers_before:
            # The copy follows the project, where the user may have made such a file since.
            if not (place.is_copy and os.path.lexists(place.files.root / path.relative_to(running.folder))):
                with suppress(OSError):
                    remove(path)


def _given(call: Call, argv: list[str]) -> object:
    make_folder(call.files.folder(), call.workplace.start)
    start = identity_of(call.files.folder() / call.workplace.start)  # A process stays in a folder that was removed.
    return argv, dict(call.env), dict(call.needs.outside), dict(call.written), call.model, call.auth, start


@contextmanager
def _alone_at_first(database: Path | None, program: str, halt: Cancel) -> Iterator[None]:
    """A program makes or migrates its tables as it starts, and fails if another is doing so at that moment."""
    if database is None:
        yield
        return
    lock, note = FileLock(f"{database}.lock"), Path(f"{database}.ready")
    edition = repr((identity_of(database), identity_of(Path(program))))
    with ExitStack() as alone:
        while read_text(note) != edition and not lock.is_locked:
            halt.check()
            with suppress(TimeoutError):
                alone.enter_context(lock.acquire(timeout=_LOOK_AGAIN))
        if is_ready := read_text(note) == edition:
            alone.close()
        yield
        if not is_ready:
            note.write_text(edition, encoding="ascii")
