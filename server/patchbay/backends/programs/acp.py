"""Any agent that speaks the Agent Client Protocol, started by its command."""

from __future__ import annotations

import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.interface import CodingAgentConfig
from patchbay.backends.programs.acp_dialogue import AcpDialogue
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.claude_code import ClaudeCode
from patchbay.backends.programs.codex import Codex
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.needs import entries_outside, need_services
from patchbay.backends.programs.opencode import OpenCode
from patchbay.backends.programs.opencode_files import config_in
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.wire import Wire
from patchbay.errors import PatchbayError
from patchbay.process.platform.programs import split_command
from patchbay.settings.model import CommandLine
from patchbay.workspace.base import Workspace

_ADAPTERS: Mapping[str, type[Program]] = {"opencode": OpenCode, "claude_code": ClaudeCode, "codex": Codex}
_KNOWN = {
    "opencode": "opencode", "opencode-ai": "opencode", "gemini": "gemini_cli", "gemini-cli": "gemini_cli",
    "claude-agent-acp": "claude_code", "claude-code-acp": "claude_code", "codex-acp": "codex",
}  # fmt: skip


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

    def is_known(self) -> bool:
        return self._known_as() is not None

    def has_own_sandbox(self, files: Workspace) -> bool:
        known = _ADAPTERS.get(self._known_as() or "")
        return known is not None and known(self.config).has_own_sandbox(files)

    def declare(self, call: Call) -> None:
        call.needs.name = name = self._known_as() or ""
        if known := _ADAPTERS.get(name):
            known(self.config).declare(call)
            return
        folder = Path(call.env.get("GEMINI_CLI_HOME") or self.home(), ".gemini")
        settings = config_in(folder / "settings.json")
        settings["mcpServers"] = entries_outside(call, settings.get("mcpServers"))
        need_services(call, ["gemini", *(["vertex"] if call.env.get("GOOGLE_GENAI_USE_VERTEXAI") else [])])
        call.needs.hosts.append("www.googleapis.com")  # It looks up whose login it is.
        call.needs.state.append(folder)
        call.needs.files[folder / "settings.json"] = json.dumps(settings).encode()
        call.needs.logins.append(folder / "oauth_creds.json")
        call.needs.kept += [folder / "tmp", folder / "history"]

    def _known_as(self) -> str | None:
        """By its program or, after a starter such as `npx`, by its package."""
        names = (Path(word).name.partition("@")[0] for word in self._words()[:3])
        return next((_KNOWN[name] for name in names if name in _KNOWN), None)

    def dialogue(self, wire: Wire) -> Dialogue:
        return AcpDialogue(self, wire)

    def _words(self) -> list[str]:
        """A string is split as a shell would, but no shell runs."""
        command = self.option("command", ())
        try:
            return split_command(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise PatchbayError(f"backends.acp.command cannot be read: {error}.") from None
