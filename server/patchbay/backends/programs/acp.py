"""Any agent that speaks the Agent Client Protocol, started by its command."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, ClassVar

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.opencode import OpenCode, configs_kept
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.cancel import Cancel
from patchbay.process.child import start_child
from patchbay.settings.model import CommandLine
from patchbay.tools.policy import CommandPolicy


class AcpBackend(Program):
    name = "acp"
    description = "Any Agent Client Protocol agent, such as `opencode acp` or `gemini --acp`"
    capabilities = frozenset({"streaming"})
    # The command could be any agent, so these are the files of those that are known.
    held_back = (*OpenCode.held_back, ".gemini/", ".qwen/", ".codex/", ".claude/settings*.json", ".mcp.json")
    own_litter = OpenCode.own_litter
    options: ClassVar[Mapping[str, Any]] = {
        **{key: kind for key, kind in Program.options.items() if key != "base_url"},
        "command": CommandLine,
        "mode": str,
        "auth_method": str,
    }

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
        return [self.program(), *self._words()[1:], *self.option("extra_args", ())]

    def converse(self, call: Call) -> None:
        from patchbay.backends.programs.acp_client import AcpClient

        launch, clock = self.launch(call), Cancel()
        with ExitStack() as stack:
            stack.enter_context(configs_kept(call.files.folder()))
            child = stack.enter_context(
                start_child(launch.argv, cwd=launch.cwd, env=launch.env, cancel=call.turn.cancel)
            )
            stack.enter_context(clock.on_stop(child.kill))
            if seconds := self.option("timeout"):
                stack.enter_context(clock.after(seconds, Stopped()))
            policy = CommandPolicy(call.workplace.tools, call.files, "agent", call.turn.read_only)
            try:
                AcpClient(call, child, self.config.agent_specific, policy).run()
            except PatchbayError:
                call.turn.cancel.check()
                if clock.reason:
                    raise self.timed_out(call) from None
                raise

    def _words(self) -> list[str]:
        """A string is split as a shell would, but no shell runs."""
        command = self.option("command", ())
        try:
            return shlex.split(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise PatchbayError(f"backends.acp.command cannot be read: {error}.") from None
