"""Running a command that a model chose."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.process.platform.programs import posix_argv
from patchbay.text.printable import printable
from patchbay.tools.allowlist import vetted
from patchbay.tools.output import OutputLimits
from patchbay.workspace.base import Workspace

SHELL_SECONDS = 120
_LONGEST_WAIT = 86_400


class CommandFailed(PatchbayError):
    """It ran, and its exit status is not zero."""


@dataclass(frozen=True)
class Shell:
    files: Workspace
    limits: OutputLimits
    cancel: Cancel
    timeout: float
    allowed: Sequence[str] | None  # None allows any.

    def run_shell(self, command: str, timeout: float | None = None, network: bool = False) -> str:
        if not command.strip() or "\0" in command:
            raise PatchbayError("The command is empty, or holds a NUL character.")
        if timeout is not None and not 0 < timeout <= _LONGEST_WAIT:
            raise PatchbayError(f"timeout must be more than 0 seconds, and at most {_LONGEST_WAIT}.")
        script = command if self.allowed is None else vetted(command, self.allowed, self.files)
        launch = self.files.launch_confined(posix_argv(script), network)
        seconds = timeout or self.timeout
        done = run_child(
            launch.argv, cwd=launch.cwd, env=launch.env, timeout=seconds, cancel=self.cancel, merge_stderr=True
        )
        output = self.limits.tail(printable(done.stdout))
        if done.timed_out:
            raise PatchbayError(f"The command timed out after {seconds:g} seconds.\n{output}".rstrip("\n"))
        report = f"Exit code: {done.status}\n{output}"
        if done.status:
            raise CommandFailed(report)
        return report
