"""Whether a command that a model chose may run. Every backend and suite asks here."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from patchbay.errors import PatchbayError
from patchbay.settings.model import ToolSettings
from patchbay.tools.allowlist import vetted
from patchbay.workspace.base import CommandStarter, Workspace

_JOB = re.compile(
    r"""((uv|poetry|pdm|hatch)\ run\ |(pnpm|bundle)\ exec\ |npx\ |python3?\ -m\ )*
    (pytest|unittest|tox|ruff|mypy|pyright|black|flake8|pylint|jest|vitest|mocha|tsc|eslint|prettier|rspec|rubocop|ctest
    |(npm|pnpm|yarn|bun)\ (test|run\ \w[\w:-]*)|(make|just|mvn|gradle|\./gradlew)\ \w[\w:-]*
    |(cargo|go|dotnet|swift|mix)\ (test|build|check|clippy|fmt|vet))(?=\ |$)""",
    re.VERBOSE,
)


class Ruling(NamedTuple):
    """`ask` means that only the user could allow it. Where nobody can be asked, that is a refusal."""

    kind: Literal["allow", "deny", "ask"]
    reason: str = ""


@dataclass(frozen=True)
class CommandPolicy:
    settings: ToolSettings
    files: Workspace
    starter: CommandStarter
    read_only: bool = False
    check_command: str | None = None
    free_commands: Sequence[str] = ()  # Their starts.

    def for_any_command(self) -> Ruling:
        if self.read_only:
            return Ruling("deny", "outside a copy, a question runs no commands")
        if self.settings.shell is False:
            return Ruling("deny", "tools.shell is false")
        if self.settings.shell or self.files.confines(self.starter):
            return Ruling("allow")
        return Ruling("ask", "no sandbox confines its commands. Add it to allow.commands, or set tools.shell to true")

    def for_command(self, command: str | None) -> Ruling:
        """`command` is a line for the shell, or None if the agent does not say what it would run."""
        if command and command.strip().removesuffix(" 2>&1") == self.check_command:
            ruling = self.for_any_command()
            return ruling if ruling.kind == "deny" else Ruling("allow")
        if self.settings.allowed_commands is not None:
            if command is None:
                return Ruling("deny", "it does not name its command, so tools.allowed_commands cannot be applied")
            try:
                vetted(command, self.settings.allowed_commands, self.files)
            except PatchbayError as error:
                return Ruling("deny", f"{error} See tools.allowed_commands")
        ruling = self.for_any_command()
        return Ruling("allow") if ruling.kind == "ask" and self._starts_with(command, self.free_commands) else ruling

    def prefix_of(self, command: str) -> str | None:
        """The start of a plain command that names one job, such as `uv run pytest`, for the user to allow whole."""
        found = _JOB.match(command)
        return found[0] if found and self._starts_with(command, [found[0]]) else None

    def _starts_with(self, command: str | None, prefixes: Sequence[str]) -> bool:
        """Each of its parts does, and names no path outside the project."""
        with suppress(PatchbayError):
            return bool(command and prefixes and vetted(command, prefixes, self.files))
        return False
