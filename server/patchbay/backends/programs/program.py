"""The base of every backend that starts a program: finding it, supervising it, and reading its failures."""

from __future__ import annotations

import os
import re
import tempfile
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.auth import backend_environment, explaining_withheld
from patchbay.backends.interface import Backend, Emit, LiveAgent, Readiness, Turn, TurnOutcome, Workplace
from patchbay.backends.programs.call import Call, ResumePoint
from patchbay.backends.programs.needs import need_what_is_named, servers_outside
from patchbay.backends.programs.output import json_object, tail
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.backends.programs.providers import provider_of
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.child import Finished, run_child
from patchbay.process.network import for_a_program, host_of
from patchbay.process.platform.programs import find_program
from patchbay.settings.check import Seconds
from patchbay.settings.folders import state_folder
from patchbay.workspace.base import Launch, Needs, Workspace
from patchbay.workspace.disk import remove

_PROBE_SECONDS = 15
_ANSWER_SECONDS = 30  # One run asks several times. Only a yes is kept, so that a new login counts at once.
_CONFIRMED_ANSWER_SECONDS = 900
_answers: dict[tuple[str, int], tuple[float, Finished]] = {}
PROCESS_OPTIONS = {"env": Mapping[str, str], "extra_args": tuple[str, ...], "timeout": Seconds}


class Program(Backend):
    """An adapter gives `command`, and reads the outcome in `on_event` or `on_line`, then in `conclude`."""

    names_causes = True
    name: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {**PROCESS_OPTIONS, "cli_path": str, "base_url": str}
    provider: ClassVar[str] = ""  # Whose address `base_url` is, if that does not depend on the model.
    unlogged: ClassVar[tuple[str, ...]] = ()  # The starts of lines that would only swell the log.
    # Globs for the files that the program makes for itself in a project. New ones are removed after each call.
    own_leftovers: ClassVar[tuple[str, ...]] = ()
    # What its own terminal interface can signal of a turn. None if Patchbay does not start that interface.
    signals: ClassVar[Literal["start and end", "end"] | None] = None
    continuing_words: ClassVar[Sequence[str]] = ("--continue", "-c")  # They have that go on with its last session.

    @abstractmethod
    def command(self, call: Call) -> list[str]:
        """The command line. It may also set the call's `stdin` and `env`."""

    def is_known(self) -> bool:
        """Whether `declare` says all that it needs, so that a sandbox can withhold the network and other keys."""
        return True

    def declare(self, call: Call) -> None:
        """Fill in `call.needs`, just before the program starts in a sandbox. It may also set the call's `env`."""

    def has_own_sandbox(self, files: Workspace) -> bool:
        """Whether its user relies on that, so that ours must make way if the two do not work together."""
        return False

    def terminal_command(self, call: Call, signal: list[str]) -> list[str]:
        """That of its own interface, which is to run `signal` with a `SignalKind`. It may set the call's `env`."""
        raise NotImplementedError

    def terminal_arguments(self, call: Call, words: Sequence[str]) -> list[str]:
        """Those that the user has added, as they have to be in a copy."""
        return list(words)

    def is_users_turn(self, about: Mapping[str, Any]) -> bool:
        """Whether a signal that says this is about the user's own exchange with it."""
        return True

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        """A JSON object that the program printed. Raising PatchbayError ends the program and fails the call."""

    def on_line(self, call: Call, line: str) -> None:
        if not line.startswith(self.unlogged):
            call.note(line)
        if (event := json_object(line)) is None:
            return
        try:
            self.on_event(call, event)
        except (AttributeError, KeyError, TypeError) as error:  # Another version's event need not cost the run.
            call.note(f"That event was not understood: {error!r}")

    def conclude(self, call: Call, ended: Finished) -> None:
        """Read whatever the program left, once it has ended."""

    def open(self, workplace: Workplace) -> LiveAgent:
        return _ProgramAgent(workplace, self)

    def environment(self) -> dict[str, str]:
        return dict(backend_environment(self.config.agent_specific, self.provider or provider_of(self.config.model)))

    def credentials(self) -> Readiness:
        """Whether anything could pay, given that the program is there."""
        return Readiness(True)

    def locate(self) -> str | None:
        """The program, when no `cli_path` names it. What `patchbay install` put in place comes before the PATH."""
        return installed_program(self.name) or self.which(PACKAGES[self.name].program)

    def how_to_install(self) -> str:
        return f"Run `patchbay install {self.name}`, or set backends.{self.name}.cli_path."

    def home(self) -> Path:
        return Path(self.environment().get("HOME") or Path.home())

    def which(self, program: str) -> str | None:
        return find_program(os.path.expanduser(program), self.environment().get("PATH"))

    def program(self) -> str:
        named = self.option("cli_path")
        if found := self.which(named) if named else self.locate():
            return found
        cause = f"{named} is not a program that can be run" if named else f"{self.name} is not installed"
        raise PatchbayError(f"{cause}. {self.how_to_install()}")

    def readiness(self) -> Readiness:
        try:
            self.program()
            return explaining_withheld(
                self.credentials(), self.config.agent_specific, self.provider or provider_of(self.config.model)
            )
        except PatchbayError as error:
            return Readiness(False, str(error))

    def probe(self, env: Mapping[str, str], *arguments: str) -> Finished:
        """Ask the program about itself, away from any project's configuration."""
        argv = (self.program(), *arguments)
        key = self.name, hash((argv, frozenset(env.items())))
        until, answer = _answers.get(key, (0, None))
        if answer is None or until < time.monotonic():
            answer = run_child(argv, cwd=state_folder(), env=env, timeout=_PROBE_SECONDS)
            if answer.status == 0:
                _answers[key] = time.monotonic() + _ANSWER_SECONDS, answer
        return answer

    def judge_probes(self, call: Call) -> None:
        """A turn that went well bears out what the program said of its login, so the next turn need not ask again."""
        for key, (_, answer) in list(_answers.items()):
            if key[0] == self.name:
                _answers[key] = time.monotonic() + (0 if call.error else _CONFIRMED_ANSWER_SECONDS), answer

    def own_file(self, call: Call, key: str) -> str | None:
        """The file that an option names, as the program sees it. A relative path starts at the project's root."""
        if not (named := self.option(key)):
            return None
        path = Path(named).expanduser()
        if call.workplace.is_copy and not (path.is_absolute() or call.workplace.trusted):
            raise PatchbayError(
                f"backends.{self.name}.{key} names the project's own {named}, which could run code or redirect a key. "
                "Run `patchbay trust`, or give a full path.",
                "untrusted",
            )
        if not (call.files.folder() / path).is_file():
            raise PatchbayError(f"backends.{self.name}.{key} names {named}, which is not a file. Correct it.")
        return str(call.files.visible_folder() / path)

    def flags(self, **flags: str) -> list[str]:
        """`--flag=value` for each option that is set: in one word, no value can pass for a flag."""
        values = {flag: self.option(key) for key, flag in flags.items()}
        return [
            f"{flag}={','.join(value) if isinstance(value, tuple) else value}"
            for flag, value in values.items()
            if value is not None
        ]

    def new_call(
        self, turn: Turn, workplace: Workplace, emit: Emit, scratch: Path, resumed: ResumePoint | None
    ) -> Call:
        env = for_a_program(self.environment() | dict(workplace.teamwork.env) | self.option("env", {}))
        call = Call(turn, workplace, emit, self.model_for(turn.debug), scratch, env, resumed, self.readiness().auth)
        call.is_held = workplace.files.holds_agents(self.has_own_sandbox(workplace.files))
        door = workplace.files.scratch() / f"{scratch.name}.door"
        call.needs = Needs(
            self.config.agent_type, self.is_known(), workplace.start, shared=[*workplace.teamwork.folders], door=door
        )
        call.mcp_servers = servers_outside(call, workplace.mcp_servers) if self.takes_mcp_servers else {}
        return call

    def needs(self, call: Call) -> Needs:
        """What the user has put into this backend's own settings is meant for it."""
        if call.is_held and call.needs.is_known:
            self.declare(call)
            call.needs.credentials += self.option("env", {})
            need_what_is_named(call, {key: value for key, value in self.config.agent_specific.items() if key != "env"})
            words = " ".join(self.option("extra_args", ()))
            call.needs.hosts += filter(None, map(host_of, re.findall(r"https?://[^\s\"']+", words)))
        return call.needs

    def leftovers_in(self, folder: Path) -> set[Path]:
        found = (path for pattern in self.own_leftovers for path in folder.glob(pattern))
        return {path for path in found if path.parent.resolve().is_relative_to(folder.resolve())}

    def launch(self, call: Call, argv: Sequence[str]) -> Launch:
        needs = self.needs(call)
        return call.files.launch_agent(argv, call.env, needs)

    def converse(self, call: Call) -> None:
        """Run the program to its end."""
        launch = self.launch(call, self.command(call))
        launch.gateway.open()
        with closing(launch.gateway), call.attending(launch.gateway):
            ended = run_child(
                launch.argv,
                cwd=launch.cwd,
                env=launch.env,
                stdin=call.stdin.encode(errors="replace"),
                timeout=self.option("timeout"),
                cancel=call.turn.cancel,
                on_stdout=lambda line: self.on_line(call, line),
                on_stderr=call.note,
            )
        self.conclude(call, ended)
        if ended.timed_out:
            raise self.timed_out(call)
        if call.error is None and (ended.status or not call.finished):
            how = f"exited with status {ended.status}" if ended.status else "ended without a result"
            call.error = f"{self.config.agent_type} {how}: {tail(ended.stderr) or tail(ended.stdout) or 'no output'}"

    def timed_out(self, call: Call) -> PatchbayError:
        name, call.has_begun = self.config.agent_type, True
        return PatchbayError(f"{name} timed out after {self.option('timeout'):g} s. Raise backends.{name}.timeout.")


class _ProgramAgent(LiveAgent):
    """It starts the program for each turn. The program keeps the conversation in its own files, if it can."""

    def __init__(self, workplace: Workplace, program: Program) -> None:
        super().__init__(workplace)
        self._program = program

    def take_turn(self, turn: Turn, emit: Emit) -> TurnOutcome:
        resumed = ResumePoint.to_resume(turn, self.workplace)
        call = self._call(turn, emit, resumed)
        # If it failed before it did anything, it may have lost the conversation. The stored turns still have that.
        if resumed and call.error and not call.has_begun:
            call.note(f"Starting afresh. {call.error}")
            call = self._call(turn, emit, None)
        return call.outcome()

    def _call(self, turn: Turn, emit: Emit, resumed: ResumePoint | None) -> Call:
        program, files = self._program, self.workplace.files
        leftovers = program.leftovers_in(files.folder())
        with tempfile.TemporaryDirectory(prefix="call-", dir=files.scratch(), ignore_cleanup_errors=True) as scratch:
            call = program.new_call(turn, self.workplace, emit, Path(scratch), resumed)
            try:
                program.converse(call)
            except Stopped:
                raise
            except PatchbayError as error:
                call.error, call.error_code = str(error), error.problem.code
            finally:
                for path in program.leftovers_in(files.folder()) - leftovers:
                    with suppress(OSError):
                        remove(path)
        return call


def as_task(prompt: str) -> str:
    """The prompt, safe from programs that take a leading `/` or `!` for a command of their own."""
    return f"The task:\n\n{prompt}" if prompt.lstrip().startswith(("/", "!")) else prompt
