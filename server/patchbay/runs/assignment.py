"""One backend at work for one run: its turns are checked against the limits, paid for, logged and recorded."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

from patchbay import limits
from patchbay.backends.factory import backend_for_runs, choose_backend, stray_options
from patchbay.backends.interface import (
    Backend,
    Event,
    LiveAgent,
    Logged,
    Said,
    Spent,
    Teamwork,
    Turn,
    TurnOutcome,
    UsedTool,
    Warned,
    Workplace,
)  # fmt: skip
from patchbay.errors import PatchbayError
from patchbay.records import Auth, FileChange
from patchbay.runs.checking.check import check_line, run_check
from patchbay.runs.deciding.commit_message import message_from_summary
from patchbay.runs.run import Run
from patchbay.settings.resolve import Resolved
from patchbay.text.patches import apply_patch
from patchbay.text.structured import closing_json, sendable_json
from patchbay.workspace.copy import Copy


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

    def __init__(self, run: Run, backend: Backend) -> None:
        self._run, self.backend, self.name = run, backend, backend.config.agent_type
        self.auth: Auth | None = None

    def check_ready(self) -> Assignment:
        for warning in stray_options(self._run.settings):
            self._run.warn(warning)
        readiness = self.backend.readiness()
        if not readiness.available:
            raise PatchbayError(readiness.reason or f"The backend {self.name} is not available.", "not_ready")
        if readiness.note:
            self._run.warn(readiness.note)
        self.auth = readiness.auth
        return self

    @classmethod
    def of(cls, run: Run, backend: str | None, model: str | None = None) -> Assignment:
        return cls(run, backend_for_runs(choose_backend(run.settings, backend, model)))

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
                f"The prompt with its selection is over the limit of {limits.PROMPT_BYTES // limits.MIB} MiB. "
                "Select less, or put the text in a file and name that."
            )
        timeout = max(1.0, run.settings.timeout - (time.time() - run.record.started))
        turn = replace(self.next_turn, prompt=prompt, debug=debug, budget_usd=run.meter.left, timeout=timeout)
        emit = partial(self._follow, call)
        emit(Spent(None))
        emit(Logged(prompt))
        try:
            outcome = self._agent.take_turn(turn, emit)
        finally:
            run.flush()
        emit(Spent(outcome.cost, outcome.usage))
        # The selection's lines have moved by the next turn.
        self.next_turn = replace(self.next_turn, resume=outcome.resume or turn.resume, selection=None)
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
            raise PatchbayError(outcome.error, outcome.error_code)
        # A commit describes its whole change, and a repair's summary does not.
        if not (is_repair or self.next_turn.read_only):
            record.message = record.message or self._message(outcome)
        return self._changes_with_patch(outcome, so_far)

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
