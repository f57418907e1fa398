"""One backend at work in one copy, for one or more calls."""

from __future__ import annotations

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from patchbay import limits
from patchbay.backends.base import CodingAgentInterface, CodingResult
from patchbay.backends.context import RunContext
from patchbay.backends.factory import choose_backend, create_isolated, stray_options
from patchbay.errors import PatchbayError
from patchbay.records import Auth, FileChange
from patchbay.runs.commit_message import message_from_summary
from patchbay.runs.run import Run
from patchbay.text.patches import apply_patch
from patchbay.text.structured import closing_json, sendable_json
from patchbay.workspace.copy import Copy


class Assignment:
    """Made before the copy, so that a backend that is not ready fails the run before anything is copied or spent."""

    def __init__(self, run: Run, backend: str | None, model: str | None = None) -> None:
        self._run = run
        self.config = choose_backend(run.settings, backend, model)
        self.agent: CodingAgentInterface = create_isolated(self.config)
        self.auth: Auth | None = None

    def check_ready(self) -> Assignment:
        for warning in stray_options(self._run.settings):
            self._run.warn(warning)
        readiness = self.agent.readiness()
        if not readiness.available:
            raise PatchbayError(readiness.reason or f"The backend {self.config.agent_type} is not available.")
        if readiness.note:
            self._run.warn(readiness.note)
        self.auth = readiness.auth
        return self

    @contextmanager
    def working_in(self, copy: Copy, **context: Any) -> Iterator[None]:
        """`context` sets fields of the backend's RunContext."""
        run, self._copy = self._run, copy
        usual = RunContext(
            run_id=run.record.id,
            cancel=run.cancel,
            path=run.request.path,
            selection=run.request.selection,
            trusted=run.resolved.trusted,
            tools=run.settings.tools,
            prices=run.settings.prices,
            emit=run.emit,
            log=run.note,
            warn=run.warn,
        )
        self.agent.attach(copy, replace(usual, **context))
        try:
            self.agent.initialize(str(copy.folder() if self.agent.needs_folder else copy.root))
            yield
        finally:
            self.agent.cleanup()

    def call(self, prompt: str, debug: bool = False) -> CodingResult:
        """The backend's result, paid for and logged. A later call resumes its conversation where it can."""
        run, context = self._run, self.agent.context
        run.cancel.check()
        run.meter.check()
        if len(prompt.encode(errors="replace")) > limits.PROMPT_BYTES:
            raise PatchbayError(
                f"The prompt with its selection is over the limit of {limits.PROMPT_BYTES // limits.MIB} MiB. "
                "Select less, or put the text in a file and name that."
            )
        context.spent = partial(run.meter.charge, f"{run.record.id}-{secrets.token_hex(4)}", self.config.agent_type)
        context.budget_usd = run.meter.left
        context.timeout = max(1.0, run.settings.timeout - (time.time() - run.record.started))
        context.spent(None, None)
        run.log.line(prompt)
        try:
            result = self.agent.generate_code(prompt, debug)
        finally:
            run.flush()
        context.spent(result.cost, result.usage)
        context.resume = result.metadata.get("session") or context.resume
        if result.log:
            run.log.line(result.log)
        return result

    def work(
        self, prompt: str, so_far: Sequence[FileChange] = (), debug: bool = False, is_repair: bool = False
    ) -> list[FileChange]:
        """Call the backend as the run's author, whose reply goes into the record.

        `so_far` is the copy's changes before the call; the result is its changes afterwards.
        """
        run, record = self._run, self._run.record
        result = self.call(prompt, debug)
        record.model = result.metadata.get("model") or self.agent.model_for(debug) or None
        record.auth = result.metadata.get("auth") or self.auth
        record.output = (result.output or "")[-limits.OUTPUT_BYTES :]
        record.structured = sendable_json(result.metadata.get("structured") or closing_json(record.output))
        if result.steps is not None:
            record.steps = (record.steps or 0) + result.steps
        if not result.success:
            with suppress(PatchbayError):  # What it did get done is kept with the failed run.
                self._changes_with_patch(result, so_far)
            run.cancel.check()
            raise PatchbayError(result.error or f"{self.config.agent_type} failed without saying why. See the log.")
        if not is_repair:  # A commit describes its whole change, and a repair's summary does not.
            record.message = record.message or self._message(result)
        return self._changes_with_patch(result, so_far)

    def _changes_with_patch(self, result: CodingResult, so_far: Sequence[FileChange]) -> list[FileChange]:
        if self.agent.context.read_only:
            return []
        changes = self._copy.changes()
        # A patch counts only if the backend did not also make it in the copy.
        if result.patch and result.patch.strip() and changes == list(so_far):
            self._copy.apply(apply_patch(result.patch, self._copy.read))
            return self._copy.changes()
        return changes

    def _message(self, result: CodingResult) -> str | None:
        if self.agent.context.read_only:
            return None
        native = self._copy.commit_message() if self.agent.supports_native_git() else None
        structured = self._run.record.structured
        summary = structured.get("code_changes_summary") if isinstance(structured, dict) else None
        given = (result.commit_message or native or "").strip()
        return given or message_from_summary(str(summary or result.metadata.get("summary") or "")) or None
