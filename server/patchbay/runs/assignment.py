"""One backend at work for one run: its turns are checked against the limits, paid for and logged."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay import limits
from patchbay.backends.causes import cause_of_words
from patchbay.backends.factory import backend_for_runs, choose_backend, notes_on_paying, stray_options
from patchbay.backends.interface import (
    Backend,
    Event,
    LiveAgent,
    Logged,
    Remembered,
    Spent,
    Teamwork,
    Turn,
    TurnOutcome,
    Workplace,
)
from patchbay.errors import PatchbayError, Problem
from patchbay.records import Auth, FileChange
from patchbay.runs.checking.agents_try import try_the_check
from patchbay.runs.checking.check import check_line
from patchbay.runs.prompt import instructions_for
from patchbay.runs.run import Run, TurnResult
from patchbay.settings.resolve import Resolved
from patchbay.text.patches import apply_patch
from patchbay.workspace.copy import Copy


def check_can_be_copied(root: Path, who: str) -> None:
    if root in (Path.home().resolve(), Path(root.anchor)):
        raise PatchbayError(
            f"{who} needs a copy of the project, and here that is all of {root}. "
            "Move the file to a folder of its own, or use an API backend."
        )


def workplace_for(
    copy: Copy, resolved: Resolved, backend: Backend | None, folder: str | None, teamwork: Teamwork | None = None
) -> Workplace:
    """`folder` is the user's."""
    settings = resolved.settings
    return Workplace(
        copy,
        resolved.trusted,
        settings.tools,
        settings.prices,
        teamwork or Teamwork(),
        check_command=check_line(settings.verify),
        mcp_servers=settings.mcp_servers,
        free_commands=settings.allow.commands,
        start=folder if folder and (backend is None or backend.starts_in_users_folder) else "",
    )


class Assignment:
    """Made before the copy, so that a backend that is not ready fails the run before anything is copied or spent."""

    def __init__(self, run: Run, backend: Backend, asked_for: str | None = None) -> None:
        self._run, self.backend, self.name, self.asked_for = run, backend, backend.config.agent_type, asked_for
        self.auth: Auth | None = None
        self.remembered: str | None = None  # By which a later run can go on from this one's turns.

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

    def as_author(self) -> tuple[Auth | None, str | None]:
        """Who would pay, and for which model. Raises PatchbayError unless the backend can work on this project."""
        self.check_ready()
        if self.backend.needs_folder:
            check_can_be_copied(self._run.request.root, self.name)
        return self.auth, self.backend.model_for(self._run.request.debug) or None

    def workplace(self, copy: Copy, teamwork: Teamwork | None = None) -> Workplace:
        return workplace_for(copy, self._run.resolved, self.backend, self._run.request.folder, teamwork)

    def turn(self, copy: Copy, prompt: str) -> Turn:
        run, request, verify = self._run, self._run.request, self._run.settings.verify
        return Turn(
            prompt,
            run_id=run.record.id,
            cancel=run.cancel,
            path=request.path,
            selection=request.selection,
            read_only=request.kind == "ask",
            run_check=partial(try_the_check, run, copy) if verify.command else None,
            user=run.dialogue,
        )

    def once(
        self, copy: Copy, turn: Turn, so_far: Sequence[FileChange] = (), teamwork: Teamwork | None = None
    ) -> TurnResult:
        """For work outside a conversation: the agent lasts for this one turn."""
        with closing(self.backend.open(self.workplace(copy, teamwork))) as agent:
            return self.work(agent, copy, turn, so_far)

    def work(self, agent: LiveAgent, copy: Copy, turn: Turn, so_far: Sequence[FileChange]) -> TurnResult:
        """`so_far` is the copy's changes before the turn. Raises only if the run is stopped, or is past a limit."""
        outcome = self._take_turn(agent, turn)
        model, auth = outcome.model or self.backend.model_for(turn.debug) or None, outcome.auth or self.auth
        outcome = replace(outcome, model=model, auth=auth)
        if outcome.error is not None:
            with suppress(PatchbayError):  # What it did get done is kept with the failed run.
                _changes_with_patch(copy, turn, outcome, so_far)
            is_named = self.backend.names_causes or outcome.error_code != "failed"
            code = outcome.error_code if is_named else cause_of_words(outcome.error)
            return TurnResult(outcome, [], Problem(code, outcome.error))
        committed = None if turn.read_only else copy.commit_message()
        return TurnResult(outcome, _changes_with_patch(copy, turn, outcome, so_far), committed=committed)

    def instructions(self, copy: Copy, path: str | None = None) -> dict[str, str]:
        """Those of the project that this backend does not read by itself."""
        run, request = self._run, self._run.request
        place = path or request.path or f"{request.folder or ''}/"
        return instructions_for(place, copy, self.backend.own_instructions(run.resolved.trusted), run.warn)

    def _take_turn(self, agent: LiveAgent, turn: Turn) -> TurnOutcome:
        run, call = self._run, f"{self._run.record.id}-{secrets.token_hex(4)}"
        run.cancel.check()
        run.meter.check()
        if len(turn.prompt.encode(errors="replace")) > limits.PROMPT_BYTES:
            raise PatchbayError(
                f"The prompt with its selection and attachments is over the limit of "
                f"{limits.PROMPT_BYTES // limits.MIB} MiB. Select less, or put the text in a file and name that."
            )
        timeout = max(1.0, run.cancel.seconds_left or run.settings.timeout)
        turn = replace(turn, budget_usd=run.meter.left, timeout=timeout)
        emit = partial(self._follow, call)
        emit(Spent(None))
        emit(Logged(turn.prompt if turn.resume else turn.prompt_with_history))
        try:
            outcome = agent.take_turn(turn, emit)
        finally:
            run.flush()
        emit(Spent(outcome.cost, outcome.usage))
        self.remembered = outcome.resume or self.remembered
        if outcome.log:
            emit(Logged(outcome.log))
        return outcome

    def _follow(self, call: str, event: Event) -> None:
        match event:
            case Spent(cost, usage):
                self._run.meter.charge(call, self.name, cost, usage)
                self._run.note_cost()
            case Remembered(resume):
                self.remembered = resume
            case _:
                self._run.follow(event)


def _changes_with_patch(copy: Copy, turn: Turn, outcome: TurnOutcome, so_far: Sequence[FileChange]) -> list[FileChange]:
    if turn.read_only:
        return []
    changes = copy.changes()
    # A patch counts only if the backend did not also make it in the copy.
    if outcome.patch and outcome.patch.strip() and changes == list(so_far):
        copy.apply(apply_patch(outcome.patch, copy.read))
        return copy.changes()
    return changes
