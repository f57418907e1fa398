"""The project's own check, run in a copy."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child, shell_argv
from patchbay.process.secrets import Redactor
from patchbay.records import FileChange
from patchbay.settings.model import CheckSettings, CommandLine
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy

_OUTPUT_KEPT = 16_000  # Characters, from the end, where test runners sum up.


@dataclass(frozen=True)
class CheckResult:
    status: int | None  # None if it timed out.
    output: str

    @property
    def passed(self) -> bool:
        return self.status == 0


def run_check(copy: Copy, verify: CheckSettings, cancel: Cancel) -> tuple[bool, str]:
    """Whether the check passes, and its output."""
    result = check_result(copy, verify, cancel)
    return result.passed, result.output


def check_result(copy: Copy, verify: CheckSettings, cancel: Cancel, without: Sequence[FileChange] = ()) -> CheckResult:
    """It leaves no trace in the copy's changes, and nor does undoing `without`."""
    with copy.scratch_writes():
        copy.apply([change.reversed() for change in without])
        if verify.setup and not (setup := run_confined(copy, verify.setup, verify, cancel)).passed:
            return CheckResult(setup.status, f"verify.setup failed:\n{setup.output}")
        return run_confined(copy, verify.command or (), verify, cancel)


def check_line(verify: CheckSettings) -> str | None:
    """The check as an agent would type it."""
    command = verify.command
    return (command.strip() if isinstance(command, str) else shlex.join(command or ())) or None


def run_confined(copy: Copy, command: CommandLine, verify: CheckSettings, cancel: Cancel) -> CheckResult:
    lent = {name: os.environ[name] for name in verify.env if name in os.environ}
    launch = copy.launch_confined(shell_argv(command), verify.network, lent)
    finished = run_child(
        launch.argv, cwd=launch.cwd, env=launch.env, timeout=verify.timeout, cancel=cancel, merge_stderr=True
    )
    # The output goes to the model, which `verify.env` does not let in on the secrets.
    output = Redactor(lent)(finished.stdout[-_OUTPUT_KEPT:]) if lent else finished.stdout[-_OUTPUT_KEPT:]
    output = printable(output)
    if finished.status and output.startswith(("bwrap: ", "sandbox-exec: ")):  # No change to the code can mend that.
        raise PatchbayError(f"It could not start ({output.strip()}). Correct verify.command or verify.setup.")
    if finished.timed_out:
        return CheckResult(None, f"{output}\nThe check timed out after {verify.timeout:g} s (verify.timeout).")
    return CheckResult(finished.status, output or (f"Exit status {finished.status}." if finished.status else ""))
