"""The program that the user talks to in the terminal: an agent that Patchbay knows, or any command."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from patchbay.backends.factory import backend_for_runs, choose_backend, notes_on_paying
from patchbay.backends.interface import Turn, User, Workplace
from patchbay.backends.permissions import Permissions
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.turn_signals import TurnSignals
from patchbay.backends.programs.walls import is_allowed
from patchbay.errors import UsageError
from patchbay.records import FileChange
from patchbay.runs.assignment import workplace_for
from patchbay.settings.resolve import Resolved
from patchbay.workspace import disk
from patchbay.workspace.base import Launch, Needs
from patchbay.workspace.copy import Copy


class TerminalProgram:
    """With a `backend`, the `words` are more arguments for its program. Without, they are a whole command."""

    def __init__(self, resolved: Resolved, backend: str | None, words: Sequence[str], folder: str) -> None:
        self._resolved, self._words, self._folder = resolved, words, folder
        self._of_the_project: set[str] = set()  # Files with the names of the agent's own, which can be proposed.
        self.agent = None if words and not backend else _agent(resolved, backend)
        self.name = self.agent.name if self.agent else Path(words[0]).name
        self.held_back = sorted(self.agent.held_back) if self.agent and not resolved.trusted else []
        self.continues = self.agent is not None and not set(words).isdisjoint(self.agent.continuing_words)
        self.notes: list[str] = []  # For the user, before it starts.
        if self.agent and (readiness := self.agent.readiness()).available:  # If not, it offers to log in.
            self.notes = notes_on_paying(resolved.settings, backend, self.agent, readiness)

    def launch(self, copy: Copy, signals: TurnSignals) -> Launch:
        self._folder = copy.nearest_folder(self._folder)
        if self.agent is None:
            return copy.launch_in_terminal(self._words, os.environ, Needs(self.name, start=self._folder))
        rules = copy.exclusions
        self._of_the_project = {
            path for path in self._leftovers_in(copy) if rules.is_tracked(path) or not rules.ignores(path)
        }
        call = self.agent.new_call(Turn(""), self._workplace(copy), lambda _: None, copy.scratch(), None)
        argv = self.agent.terminal_command(call, signals.command)
        needs = self.agent.needs(call)
        return copy.launch_in_terminal([*argv, *self.agent.terminal_arguments(call, self._words)], call.env, needs)

    def may_reach(self, copy: Copy, user: User, host: str) -> bool:
        permissions = Permissions(self._workplace(copy), Turn("", user=user), "agent")
        return is_allowed(permissions, host)

    def is_users_turn(self, about: Mapping[str, Any]) -> bool:
        return self.agent is not None and self.agent.is_users_turn(about)

    def changes(self, copy: Copy) -> list[FileChange]:
        """Without the files that the agent has made for itself."""
        own = self._own_paths(copy)
        return [change for change in copy.changes() if not any(disk.is_below(change.path, path) for path in own)]

    @contextmanager
    def keeping_own_files(self, copy: Copy) -> Iterator[None]:
        """For a block that renews the copy. They hold what the user has told the agent, such as not to ask again."""
        kept = {path: state for path in self._own_paths(copy) if (state := disk.read_state(copy.folder(), path))}
        yield
        for path, state in kept.items():
            disk.write_state(copy.folder(), path, state)

    def _workplace(self, copy: Copy) -> Workplace:
        return workplace_for(copy, self._resolved, None, self._folder)

    def _own_paths(self, copy: Copy) -> set[str]:
        return self._leftovers_in(copy) - self._of_the_project

    def _leftovers_in(self, copy: Copy) -> set[str]:
        found = self.agent.leftovers_in(copy.folder()) if self.agent else ()
        return {path.relative_to(copy.folder()).as_posix() for path in found}


def _agent(resolved: Resolved, backend: str | None) -> Program:
    chosen = backend_for_runs(choose_backend(resolved.settings, backend))
    if not (isinstance(chosen, Program) and chosen.signals):
        raise UsageError(
            f"{chosen.config.agent_type} has no terminal interface that Patchbay knows. Name claude_code, codex, "
            "opencode or aider, give any command after `--`, or use `patchbay chat`."
        )
    chosen.program()  # One that is missing fails before anything is copied.
    return chosen
