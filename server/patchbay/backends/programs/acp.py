"""Any agent that speaks the Agent Client Protocol, started by its command."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any, ClassVar

from patchbay.backends.interface import CodingAgentConfig
from patchbay.backends.programs.acp_dialogue import AcpDialogue
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.opencode import OpenCode
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.wire import Wire
from patchbay.errors import PatchbayError
from patchbay.process.platform.programs import split_command
from patchbay.settings.model import CommandLine


class AcpBackend(LiveProgram):
    name = "acp"
    description = "Any Agent Client Protocol agent, such as `opencode acp` or `gemini --acp`"
    capabilities = frozenset({"streaming"})
    # The command could be any agent, so these are the files of those that are known.
    held_back = (*OpenCode.held_back, ".gemini/", ".qwen/", ".codex/", ".claude/settings*.json", ".mcp.json")
    own_litter = OpenCode.own_litter
    takes_images = True  # Unless the agent says otherwise once it runs.
    takes_mcp_servers = True
    options: ClassVar[Mapping[str, Any]] = {
        **{key: kind for key, kind in Program.options.items() if key != "base_url"},
        "command": CommandLine,
        "mode": str,
        "auth_method": str,
    }

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._password = secrets.token_urlsafe()  # `opencode acp` also listens on a port, which any user can reach.

    def locate(self) -> str | None:
        if not (words := self._words()):
            raise PatchbayError('acp has no command. Set backends.acp.command, for example to "opencode acp".')
        ours = (
            installed_program(name) for name, package in PACKAGES.items() if words[0] == package.program != "python"
        )
        if found := next(ours, None) or self.which(words[0]):
            return found
        raise PatchbayError(f"{words[0]} is not installed. {self.how_to_install()}")

    def how_to_install(self) -> str:
        return "Install it (`patchbay install` has opencode and gemini_cli), or set backends.acp.cli_path."

    def command(self, call: Call) -> list[str]:
        call.env.setdefault("OPENCODE_SERVER_PASSWORD", self._password)
        return [self.program(), *self._words()[1:], *self.option("extra_args", ())]

    def dialogue(self, wire: Wire) -> Dialogue:
        return AcpDialogue(self, wire)

    def _words(self) -> list[str]:
        """A string is split as a shell would, but no shell runs."""
        command = self.option("command", ())
        try:
            return split_command(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise PatchbayError(f"backends.acp.command cannot be read: {error}.") from None
