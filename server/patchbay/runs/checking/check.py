"""The project's own check, run in a copy."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child, shell_argv
from patchbay.records import FileChange
from patchbay.settings.model import CheckSettings, CommandLine
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy

_OUTPUT_KEPT = 16_000  # Characters, from the end, where test runners sum up.
_TEST_FILE = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata)/|(^|/)(test_[^/]*|conftest\.py|tests?\.\w+)$"
    r"|[._](tests?|spec)\.\w+$|[a-z0-9]Tests?\.\w+$"
)


def run_check(
    copy: Copy, verify: CheckSettings, cancel: Cancel, without: Sequence[FileChange] = ()
) -> tuple[bool, str]:
    """Whether the check passes, and its output. It leaves no trace in the copy, and nor does undoing `without`."""
    with copy.scratch_writes():
        copy.apply([change.reversed() for change in without])
        if verify.setup:
            passed, output = run_confined(copy, verify.setup, verify, cancel)
            if not passed:
                return False, f"verify.setup failed:\n{output}"
        return run_confined(copy, verify.command or (), verify, cancel)


def check_line(verify: CheckSettings) -> str | None:
    """The check as an agent would type it."""
    command = verify.command
    return (command.strip() if isinstance(command, str) else shlex.join(command or ())) or None


def edited_tests(changes: Sequence[FileChange]) -> list[str]:
    return [change.path for change in changes if _TEST_FILE.search(change.path)]


def run_confined(copy: Copy, command: CommandLine, verify: CheckSettings, cancel: Cancel) -> tuple[bool, str]:
    launch = copy.launch_confined(shell_argv(command), network=verify.network)
    finished = run_child(
        launch.argv, cwd=launch.cwd, env=launch.env, timeout=verify.timeout, cancel=cancel, merge_stderr=True
    )
    output = printable(finished.stdout[-_OUTPUT_KEPT:])
    if finished.status and output.startswith("bwrap: "):  # No change to the code can mend that.
        raise PatchbayError(f"It could not start ({output.strip()}). Correct verify.command or verify.setup.")
    if finished.timed_out:
        return False, f"{output}\nThe check timed out after {verify.timeout:g} s (verify.timeout)."
    return finished.status == 0, output or (f"Exit status {finished.status}." if finished.status else "")
