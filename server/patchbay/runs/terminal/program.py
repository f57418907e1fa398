"""The program that the user talks to in the terminal: an agent that Patchbay knows, or any command."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from patchbay.backends.factory import backend_for_runs, choose_backend, notes_on_paying
from patchbay.backends.interface import Turn
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.turn_signals import TurnSignals
from patchbay.errors import UsageError
from patchbay.records import FileChange
from patchbay.runs.assignment import workplace_for
from patchbay.settings.resolve import Resolved
from patchbay.workspace.base import Launch
from patchbay.workspace.copy import Copy
from patchbay.workspace.disk import is_below


class TerminalProgram:
    """With a `backend`, the `words` are more arguments for its program. Without, they are a whole command."""

    def __init__(self, resolved: Resolved, backend: str | None, words: Sequence[str]) -> None:
        self._resolved, self._words, self._litter = resolved, words, set[Path]()
        self.agent = None if words and not backend else _agent(resolved, backend)
        self.name = self.agent.name if self.agent else Path(words[0]).name
        self.held_back = sorted(self.agent.held_back) if self.agent and not resolved.trusted else []
        self.notes: list[str] = []  # For the user, before it starts.
        if self.agent and (readiness := self.agent.readiness()).available:  # If not, it offers to log in.
            self.notes = notes_on_paying(resolved.settings, backend, self.agent, readiness)

    def launch(self, copy: Copy, signals: TurnSignals) -> Launch:
        if self.agent is None:
            return copy.launch_in_terminal(self._words, os.environ)
        self._litter = self.agent.litter_in(copy.folder())
        call = self.agent.new_call(Turn(""), workplace_for(copy, self._resolved), lambda _: None, copy.scratch(), None)
        argv = self.agent.terminal_command(call, signals.command)
        return copy.launch_in_terminal([*argv, *self._words], call.env)

    def changes(self, copy: Copy) -> list[FileChange]:
        """Without the files that the agent has made for itself."""
        made = self.agent.litter_in(copy.folder()) - self._litter if self.agent else set()
        own = [path.relative_to(copy.folder()).as_posix() for path in made]
        return [change for change in copy.changes() if not any(is_below(change.path, path) for path in own)]


def _agent(resolved: Resolved, backend: str | None) -> Program:
    chosen = backend_for_runs(choose_backend(resolved.settings, backend))
    if not (isinstance(chosen, Program) and chosen.signals):
        raise UsageError(
            f"{chosen.config.agent_type} has no terminal interface that Patchbay knows. Name claude_code, codex, "
            "opencode or aider, give any command after `--`, or use `patchbay chat`."
        )
    chosen.program()  # One that is missing fails before anything is copied.
    return chosen
