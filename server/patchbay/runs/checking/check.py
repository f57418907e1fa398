"""Running the project's check, in its own folder or in an agent's copy, and letting the user watch it."""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from patchbay.errors import PatchbayError
from patchbay.process.background import after_delay
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.process.platform.programs import shell_argv
from patchbay.process.secrets import REDACTED, Redactor
from patchbay.runs.log import Redact, RunLog
from patchbay.settings.model import CheckSettings, CommandLine
from patchbay.text.printable import printable
from patchbay.workspace.base import Launch
from patchbay.workspace.copy import Copy

_OUTPUT_KEPT = 16_000  # Characters, from the end, where test runners sum up.
_GATHERED_FOR = 0.05  # Seconds. A message for each line would flood an editor.


@dataclass(frozen=True)
class CheckResult:
    status: int | None  # None if it timed out.
    output: str

    @property
    def passed(self) -> bool:
        return self.status == 0


@dataclass(frozen=True)
class CheckCommands:
    """The commands of `verify` in one folder. Their output may go to a model, so it passes through `mask`."""

    verify: CheckSettings
    launch: Callable[[Sequence[str]], Launch]
    mask: Callable[[str], str]
    cancel: Cancel
    on_line: Callable[[str], None] | None = None

    @classmethod
    def in_copy(cls, copy: Copy, verify: CheckSettings, cancel: Cancel) -> CheckCommands:
        passed_on: Mapping[str, str] = {name: os.environ[name] for name in verify.env if name in os.environ}
        return cls(
            verify, lambda argv: copy.launch_confined(argv, verify.network, passed_on), Redactor(passed_on), cancel
        )

    def check(self) -> CheckResult:
        if self.verify.setup and not (setup := self.run(self.verify.setup)).passed:
            return replace(setup, output=f"verify.setup failed:\n{setup.output}")
        return self.run(self.verify.command or ())

    def run(self, command: CommandLine) -> CheckResult:
        launch, timeout = self.launch(shell_argv(command)), self.verify.timeout
        finished = run_child(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            timeout=timeout,
            cancel=self.cancel,
            on_stdout=self.on_line,
            merge_stderr=True,
        )
        # Masked before the last cut, which could halve a secret.
        output = printable(self.mask(finished.stdout[-2 * _OUTPUT_KEPT :]))[-_OUTPUT_KEPT:]
        if finished.status and output.startswith(("bwrap: ", "sandbox-exec: ")):  # No change to the code can mend that.
            raise PatchbayError(f"It could not start ({output.strip()}). Correct verify.command or verify.setup.")
        if finished.timed_out:
            return CheckResult(None, f"{output}\nThe check timed out after {timeout:g} s (verify.timeout).")
        return CheckResult(finished.status, output or (f"Exit status {finished.status}." if finished.status else ""))


def run_check(copy: Copy, verify: CheckSettings, cancel: Cancel) -> tuple[bool, str]:
    """An agent's own try: whether it passes, and its output. It is no verdict, and leaves no trace in the changes."""
    with cancel.paused(), copy.scratch_writes():
        result = CheckCommands.in_copy(copy, verify, cancel).check()
    return result.passed, result.output


def check_line(verify: CheckSettings) -> str | None:
    """The check as an agent would type it."""
    command = verify.command
    return (command.strip() if isinstance(command, str) else shlex.join(command or ())) or None


class CheckProgress:
    """`doing` is what the next check is for, in words for the user."""

    def __init__(
        self, log: RunLog, redact: Redact, on_stage: Callable[[str], None], on_output: Callable[[str], None]
    ) -> None:
        self._log, self._redact, self._on_stage, self._on_output = log, redact, on_stage, on_output
        self.doing = "Running the check"
        self._lines: list[str] = []
        self._lock = threading.Lock()

    def stage(self, text: str) -> None:
        self._log.line(f"== {text}")
        self._on_stage(text)

    def waiting(self) -> None:
        self.stage("Waiting for another check")

    @contextmanager
    def running(self, secrets: Collection[str]) -> Iterator[tuple[Redact, Callable[[str], None]]]:
        """Gives what masks the check's secrets, and what takes each line of its output."""

        def mask(text: str) -> str:
            for secret in sorted(secrets, key=len, reverse=True):
                text = text.replace(secret, REDACTED)
            return self._redact(text)

        def show() -> None:
            with self._lock:
                lines, self._lines = self._lines, []
                if lines and (shown := self._log.line(printable(mask("".join(lines))))):
                    self._on_output(shown)

        def add(line: str) -> None:
            with self._lock:
                self._lines.append(line)
                if len(self._lines) == 1:
                    after_delay(_GATHERED_FOR, show)

        self.stage(self.doing)
        try:
            yield mask, add
        finally:
            show()
