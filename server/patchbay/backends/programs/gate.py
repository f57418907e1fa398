"""Ruling on what an agent program asks to do, and telling the user of each refusal that was not theirs."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.backends.permissions import Permissions
from patchbay.backends.programs.call import Call
from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.tools.commands import Ruling

# A model may name the shell too, so one from any other folder is a program like the rest.
_SHELL = re.compile(r"((/usr(/local)?|/opt/homebrew|/run/current-system/sw)?/bin/)?(ba|z)?sh")


@dataclass(frozen=True)
class Gate:
    """Each ruling is `allow`, or `deny` with a reason for the agent. Getting one may mean waiting for the user."""

    agent: str  # Its name, to begin a sentence.
    call: Call
    withdrawn: Cancel
    leaves_own_sandbox: bool = (
        False  # Whether what is allowed escapes one that the user has set up, inside ours or not.
    )

    def refuse(self, what: str, reason: str) -> Ruling:
        self.call.warn(f"{self.agent} was refused {what[:300]}: {reason}.")
        return Ruling("deny", reason)

    def for_command(
        self, line: str | None, title: str = "", needs_no_answer: bool = False, is_its_way_to_read: bool = False
    ) -> Ruling:
        """`needs_no_answer`, as by the agent's own settings, spares the question. It overrules no refusal."""
        permissions = self._permissions
        if is_its_way_to_read:  # So it needs commands for a question too.
            permissions = replace(permissions, turn=replace(permissions.turn, read_only=False))
        ruling = permissions.policy.for_command(line)
        if ruling.kind == "deny":
            return self.refuse(line or title, ruling.reason)
        if needs_no_answer:
            return Ruling("allow")
        return self._told(line or title, permissions.for_command(line, title))

    def for_mcp_tool(self, server: str, tool: str, arguments: object) -> Ruling:
        return self._told(f"the tool {tool} of {server}", self._permissions.for_mcp_tool(server, tool, arguments))

    def for_own_rule(self, line: str) -> Ruling:
        ruling = self.for_command(line, needs_no_answer=True)
        return self._told(line, self._permissions.for_own_rule(line)) if ruling.kind == "allow" else ruling

    def for_outside(self, action: str) -> Ruling:
        return self._told(f"to {action}", self._permissions.for_outside(action))

    def for_action(self, action: str) -> Ruling:
        return self._told(f"to {action}", self._permissions.for_action(action))

    def for_change(self, paths: Sequence[str], is_free_in_project: bool) -> Ruling:
        named, root = ", ".join(map(self.named, paths)) or "files that it does not name", self.call.files.root
        outside = self.outside(paths)
        if self.call.turn.read_only:
            return self.refuse(f"to change {named}", "a question changes nothing")
        if root != self.call.folder and any(Path(os.path.realpath(path)).is_relative_to(root) for path in outside):
            reason = f"that file is the user's own, and the copy to work in is {self.call.folder}"
            return self.refuse(f"to change {named}", reason)
        if not is_free_in_project:
            return self.for_action(f"change {named}")
        return self.for_outside(f"change {named}") if outside else Ruling("allow")

    def outside(self, paths: Sequence[str]) -> list[str]:
        """Those that are not among the copy's files, as full paths. Links are followed."""
        return [str(self.call.start / path) for path in paths if self._in_copy(path) is None]

    def named(self, path: str) -> str:
        inside = self._in_copy(path)
        return f"{self.call.start / path} (outside the project)" if inside is None else inside

    def _in_copy(self, path: str) -> str | None:
        try:
            plain = self.call.files.resolve((self.call.start / path).relative_to(self.call.folder).as_posix())
        except (PatchbayError, ValueError):
            return None
        return None if os.path.isabs(plain) else plain

    @property
    def _permissions(self) -> Permissions:
        permissions = self.call.permissions(self.withdrawn)
        return replace(permissions, starter="unknown") if self.leaves_own_sandbox else permissions

    def _told(self, what: str, ruling: Ruling) -> Ruling:
        """Where there is a run, it says by itself that nobody could answer."""
        return self.refuse(what, ruling.reason) if ruling.kind == "deny" and not self.call.workplace.is_copy else ruling


def shell_line(words: Sequence[str]) -> str:
    """A command's words as a line for the shell, without the `bash -lc` that agents put around one."""
    match words:
        case [shell, "-c" | "-lc", line] if _SHELL.fullmatch(shell):
            return line
    return shlex.join(words)
