"""Whether a command that a model chose may run. Every backend and suite asks here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from patchbay.errors import PatchbayError
from patchbay.settings.model import ToolSettings
from patchbay.tools.allowlist import vetted
from patchbay.workspace.base import CommandStarter, Workspace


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

    def for_any_command(self) -> Ruling:
        if self.read_only:
            return Ruling("deny", "outside a copy, a question runs no commands")
        if self.settings.shell is False:
            return Ruling("deny", "tools.shell is false")
        if self.settings.shell or self.files.confines(self.starter):
            return Ruling("allow")
        return Ruling("ask", "no sandbox confines its commands. Set tools.shell to true to allow them")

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
        return self.for_any_command()
