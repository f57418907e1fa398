"""How agents that work at once reach each other: tools for a model, commands for a program."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass, field, replace
from functools import partial

from patchbay.backends.interface import Teamwork
from patchbay.process.cancel import Cancel
from patchbay.teams.mailbox import Mailbox
from patchbay.teams.remote import Remote
from patchbay.tools.tool import Tool, parameters
from patchbay.workspace.copy import Copy


@dataclass
class Channels:
    """One agent's: what to tell it, and what to give it."""

    name: str
    is_program: bool
    notes: list[str] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    teamwork: Teamwork = field(default_factory=Teamwork)

    def add_messaging(self, box: Mailbox, cancel: Cancel) -> None:
        if self.is_program:
            command = box.install_command()
            search_path = os.pathsep.join([str(command.parent), os.environ.get("PATH", os.defpath)])
            self.teamwork = replace(self.teamwork, env={"PATH": search_path}, message_command=str(command))
            path = shlex.quote(str(command))  # In full, as a login shell sets PATH anew.
            self.notes.append(
                f"To write to a teammate, run `{path} send NAME TEXT`; the NAME `all` reaches everyone. "
                f"To read what was sent to you, run `{path} read`; add `--wait SECONDS` to wait for a message."
            )
            return
        self.notes.append("Talk to your teammates with send_message and read_messages.")
        self.tools += [
            Tool(
                "send_message",
                "Send a message to a teammate.",
                parameters(to=("string", "A teammate's name, or all"), text="string"),
                box.send,
            ),
            Tool(
                "read_messages",
                "Read the messages that teammates have sent you since you last looked.",
                parameters(wait=("number?", "Seconds to wait for one")),
                partial(box.read, check=cancel.check),
            ),
        ]

    def add_remote(self, remote: Remote, copy: Copy) -> None:
        if self.is_program:
            remote.connect(self.name, copy)
            self.teamwork = replace(self.teamwork, shares_git=True)
            self.notes.append(
                "The team shares the git remote `origin`. "
                f"To offer your work, commit and run `git push origin {self.name}`. "
                "To build on a teammate's, commit and run `git pull --no-edit origin NAME`."
            )
            return
        self.notes.append("Offer your work with push_changes, and build on a teammate's with pull_changes.")
        self.tools += [
            Tool(
                "push_changes",
                "Put your files, as they are now, on your branch of the team's git remote.",
                parameters(message=("string", "The commit's message")),
                partial(remote.push, self.name, copy),
            ),
            Tool(
                "pull_changes",
                "Merge what a teammate has pushed into your files.",
                parameters(branch=("string", "The teammate's name")),
                partial(remote.pull, self.name, copy),
            ),
        ]
