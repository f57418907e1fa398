"""One backend at work for one run: its turns are checked against the limits, paid for, logged and recorded."""

from __future__ import annotations

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay import limits
from patchbay.backends.factory import backend_for_runs, choose_backend, notes_on_paying, stray_options
from patchbay.backends.interface import (
    Backend,
    Event,
    ListedTodo,
    LiveAgent,
    Logged,
    OfferedCommands,
    Remembered,
    Said,
    Spent,
    Teamwork,
    Turn,
    TurnOutcome,
    UsedTool,
    Warned,
    Workplace,
)
from patchbay.errors import PatchbayError, Problem, ProblemCode
from patchbay.records import Auth, FileChange
from patchbay.runs.checking.check import check_line, run_check
from patchbay.runs.deciding.commit_message import message_from_summary
from patchbay.runs.instructions import instructions_for
from patchbay.runs.prompt import compose
from patchbay.runs.run import Run
from patchbay.settings.resolve import Resolved
from patchbay.text.patches import apply_patch
from patchbay.text.printable import printable
from patchbay.text.structured import closing_json, sendable_json
from patchbay.workspace.copy import Copy

_UNAVAILABLE: dict[ProblemCode, re.Pattern[str]] = {
    "usage_limit": re.compile(
        r"usage.?limit|rate.?limit|hit your limit|quota|credit balance|too many requests|\(429\)", re.IGNORECASE
    ),
    "outage": re.compile(r"overloaded|service.?unavailable|bad gateway|\(5(0[0234]|29)\)", re.IGNORECASE),
}


def check_can_be_copied(root: Path, who: str) -> None:
    if root in (Path.home().resolve(), Path(root.anchor)):
        raise PatchbayError(
            f"{who} needs a copy of the project, and here that is all of {root}. "
            "Move the file to a folder of its own, or use an API backend."
        )


def workplace_for(copy: Copy, resolved: Resolved, teamwork: Teamwork | None = None) -> Workplace:
    settings = resolved.settings
    return Workplace(
        copy,
        resolved.trusted,
        settings.tools,
        settings.prices,
        teamwork or Teamwork(),
        check_command=check_line(settings.verify),
        mcp_servers=settings.mcp_servers,
    )


class Assignment:
    """Made before the copy, so that a backend that is not ready fails the run before anything is copied or spent."""

    def __init__(self, run: Run, backend: Backend, asked_for: str | None = None) -> None:
        self._run, self.backend, self.name, self.asked_for = run, backend, backend.config.agent_type, asked_for
        self.auth: Auth | None = None
        self.remembered: str | None = None  # By which a later run can go on from this one's turns.
        self.proposed_plan: str | None = None  # In its last turn.

    def check_ready(self) -> Assignment:
        for warning in stray_options(self._run.settings):
            self._run.warn(warning)
        readiness = self.backend.readiness()
        if not readiness.available:
            raise PatchbayError(readiness.reason or f"The backend {self.name} is not available.", "not_ready")
        for note in notes_on_paying(self._run.settings, self.asked_for, self.backend, readiness):
            self._run.announce(Problem("who_pays", note))
        self.auth = readiness.auth
        return self

    @classmethod
    def of(cls, run: Run, backend: str | None, model: str | None = None) -> Assignment:
        return cls(run, backend_for_runs(choose_backend(run.settings, backend, model)), backend)

    def take_charge(self) -> None:
        """Become the run's author, if the backend is ready."""
        run = self._run
        self.check_ready()
        if self.backend.needs_folder:
            check_can_be_copied(run.request.root, self.name)
        run.record.backend, run.record.auth = self.name, self.auth
        run.record.model = self.backend.model_for(run.request.debug) or None

    def workplace(self, copy: Copy, teamwork: Teamwork | None = None) -> Workplace:
        return workplace_for(copy, self._run.resolved, teamwork)

    def first_turn(self, copy: Copy) -> Turn:
        """All but its prompt."""
        run, request = self._run, self._run.request
        return Turn(
            "",
            run_id=run.record.id,
            cancel=run.cancel,
            path=request.path,
            selection=request.selection,
            read_only=request.kind == "ask",
            run_check=partial(run_check, copy, run.settings.verify, run.cancel)
            if run.settings.verify.command
            else None,
            user=run.dialogue,
        )

    def begin(self, copy: Copy, agent: LiveAgent, turn: Turn) -> None:
        self._copy, self._agent, self.next_turn = copy, agent, turn

    @contextmanager
    def with_new_agent(self, copy: Copy, turn: Turn | None = None, teamwork: Teamwork | None = None) -> Iterator[None]:
        """For work outside a conversation: the agent lasts as long as the block."""
        with closing(self.backend.open(self.workplace(copy, teamwork))) as agent:
            self.begin(copy, agent, turn or self.first_turn(copy))
            yield

    def take_turn(self, prompt: str, debug: bool = False) -> TurnOutcome:
        run, call = self._run, f"{self._run.record.id}-{secrets.token_hex(4)}"
        run.cancel.check()
        run.meter.check()
        if len(prompt.encode(errors="replace")) > limits.PROMPT_BYTES:
            raise PatchbayError(
                f"The prompt with its selection and attachments is over the limit of "
                f"{limits.PROMPT_BYTES // limits.MIB} MiB. Select less, or put the text in a file and name that."
            )
        timeout = max(1.0, run.cancel.seconds_left or run.settings.timeout)
        turn = replace(self.next_turn, prompt=prompt, debug=debug, budget_usd=run.meter.left, timeout=timeout)
        emit = partial(self._follow, call)
        emit(Spent(None))
        emit(Logged(prompt if turn.resume else turn.prompt_with_history))
        try:
            outcome = self._agent.take_turn(turn, emit)
        finally:
            run.flush()
        emit(Spent(outcome.cost, outcome.usage))
        self.remembered, self.proposed_plan = outcome.resume or self.remembered, outcome.plan
        # The selection's lines have moved by the next turn.
        self.next_turn = replace(self.next_turn, resume=self.remembered, selection=None)
        if outcome.log:
            emit(Logged(outcome.log))
        return outcome

    def work(
        self, prompt: str, so_far: Sequence[FileChange] = (), debug: bool = False, is_repair: bool = False
    ) -> list[FileChange]:
        """A turn as the run's author, whose reply goes into the record.

        `so_far` is the copy's changes before the turn; the result is its changes afterwards.
        """
        run, record = self._run, self._run.record
        outcome = self.take_turn(prompt, debug)
        record.model, record.auth = outcome.model or self.backend.model_for(debug) or None, outcome.auth or self.auth
        record.output = outcome.output[-limits.OUTPUT_BYTES :]
        record.structured = sendable_json(outcome.structured or closing_json(record.output))
        if outcome.steps is not None:
            record.steps = (record.steps or 0) + outcome.steps
        if outcome.error is not None:
            with suppress(PatchbayError):  # What it did get done is kept with the failed run.
                self._changes_with_patch(outcome, so_far)
            run.cancel.check()
            raise PatchbayError(outcome.error, self._code_of(outcome))
        # A commit describes its whole change, and a repair's summary does not.
        if not (is_repair or self.next_turn.read_only or outcome.plan):
            record.message = record.message or self._message(outcome)
        return self._changes_with_patch(outcome, so_far)

    def mend(self, objection: str, so_far: Sequence[FileChange]) -> list[FileChange]:
        prompt = compose(self._run.request, self._copy, self.instructions(self._copy), [objection])
        return self.work(prompt, so_far, debug=True, is_repair=True)

    def instructions(self, copy: Copy) -> dict[str, str]:
        """Those of the project that this backend does not read by itself."""
        run = self._run
        return instructions_for(run.request.path, copy, self.backend.own_instructions(run.resolved.trusted), run.warn)

    def _code_of(self, outcome: TurnOutcome) -> ProblemCode:
        """Of most programs' failures, their words are all that is known."""
        if outcome.error_code != "failed" or not self.backend.needs_folder:
            return outcome.error_code
        return next((code for code, words in _UNAVAILABLE.items() if words.search(outcome.error or "")), "failed")

    def _follow(self, call: str, event: Event) -> None:
        match event:
            case Said(text):
                self._run.emit("text", text)
            case UsedTool(text):
                self._run.emit("tool", text)
            case Spent(cost, usage):
                self._run.meter.charge(call, self.name, cost, usage)
            case Warned(text):
                self._run.warn(text)
            case Logged(text):
                self._run.log.line(text)
            case Remembered(resume):
                self.remembered = resume
            case OfferedCommands(names):
                self._run.record.slash_commands = [printable(name) for name in names]
            case ListedTodo(items):
                self._run.record.todo = [{**item, "text": printable(item["text"])} for item in items]
                self._run.host.publish(self._run.record)

    def _changes_with_patch(self, outcome: TurnOutcome, so_far: Sequence[FileChange]) -> list[FileChange]:
        if self.next_turn.read_only:
            return []
        changes = self._copy.changes()
        # A patch counts only if the backend did not also make it in the copy.
        if outcome.patch and outcome.patch.strip() and changes == list(so_far):
            self._copy.apply(apply_patch(outcome.patch, self._copy.read))
            return self._copy.changes()
        return changes

    def _message(self, outcome: TurnOutcome) -> str | None:
        native = self._copy.commit_message() if "native_git" in self.backend.capabilities else None
        structured = self._run.record.structured
        summary = structured.get("code_changes_summary") if isinstance(structured, dict) else None
        given = (outcome.commit_message or native or "").strip()
        return given or message_from_summary(str(summary or outcome.summary or "")) or None
