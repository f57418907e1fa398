"""The `shell` backend: any command that edits the files in its folder."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any, ClassVar

from patchbay.backends.causes import cause_of_words
from patchbay.backends.interface import Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.program import PROCESS_OPTIONS, Program
from patchbay.errors import PatchbayError
from patchbay.process.child import Finished
from patchbay.process.platform.programs import is_for_cmd, plain_words, shell_argv
from patchbay.settings.model import CommandLine

PLACEHOLDER = "{prompt}"
_VARIABLE_BYTES = 120_000  # Linux takes 128 KiB in one variable or argument.
# The variable as one word, by the kind of quotes that the placeholder stands in.
_REFERENCES = {"": '"${PATCHBAY_PROBLEM}"', '"': "${PATCHBAY_PROBLEM}", "'": "'\"${PATCHBAY_PROBLEM}\"'"}


class ShellBackend(Program):
    description = "Any command, run in the copy with the prompt on stdin"
    capabilities = frozenset({"streaming"})
    starts_in_users_folder = True
    options: ClassVar[Mapping[str, Any]] = {**PROCESS_OPTIONS, "command": CommandLine}

    def readiness(self) -> Readiness:
        command = self.option("command")
        if not (command.strip() if isinstance(command, str) else command):
            return Readiness(False, "It has no command. Set backends.shell.command, or use `shell:<command>`.")
        return Readiness(True)

    def is_known(self) -> bool:
        return False

    def command(self, call: Call) -> list[str]:
        command = self.option("command")
        call.stdin = call.prompt
        call.env["PATCHBAY_TASK_ID"] = call.turn.run_id or call.scratch.name
        call.env["PATCHBAY_WORKSPACE"] = str(call.folder)
        call.env["PATCHBAY_PROMPT_FILE"] = call.file("prompt.md", call.prompt)
        call.env.pop("PATCHBAY_PROBLEM", None)
        problem = call.prompt.encode(errors="replace")
        if len(problem) <= _VARIABLE_BYTES and b"\0" not in problem:
            call.env["PATCHBAY_PROBLEM"] = problem.decode()
        elif PLACEHOLDER in "".join(command):
            raise PatchbayError(
                f"This prompt does not fit in {PLACEHOLDER}. Have the command read stdin or $PATCHBAY_PROMPT_FILE."
            )
        extra = self.option("extra_args", ())
        if isinstance(command, str) and is_for_cmd(command) and (extra or PLACEHOLDER in command):
            command = plain_words(command)  # cmd has no way to keep a prompt from being read as commands.
        if isinstance(command, str):
            return shell_argv(" ".join([_refer_to_prompt(command), *map(shlex.quote, extra)]))
        return [*(part.replace(PLACEHOLDER, call.env.get("PATCHBAY_PROBLEM", "")) for part in command), *extra]

    def on_line(self, call: Call, line: str) -> None:
        call.say(line)

    def conclude(self, call: Call, ended: Finished) -> None:
        call.finished, call.output = True, ended.stdout
        call.error_code = cause_of_words(ended.stderr.strip() or ended.stdout) if ended.status else "failed"


def _refer_to_prompt(script: str) -> str:
    """`script` with a variable for each placeholder: the shell never parses the prompt, however it was quoted."""
    parts, quotes = [], [""]  # One for each `$(` that is open.
    for token in re.findall(r"\{prompt\}|\$\(|\\[^']|.", script, re.DOTALL):
        quote = quotes[-1]
        parts.append(_REFERENCES[quote] if token == PLACEHOLDER else token)
        escaped = quote != "'" and parts[-2:-1] == ["\\"]
        if token in ("'", '"') and quote in ("", token) and not escaped:
            quotes[-1] = "" if quote else token
        elif token == "$(" and quote != "'":
            quotes.append("")
        elif token == ")" and not quote and len(quotes) > 1:
            quotes.pop()
    return "".join(parts)
