"""One backend's turns in a conversation. Each takes an input and gives a result, and writes no record."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from patchbay.records import FileChange
from patchbay.runs.assignment import Assignment
from patchbay.runs.run import TurnResult
from patchbay.runs.talking.briefing import FollowUp, briefed
from patchbay.runs.talking.live import Conversation
from patchbay.runs.talking.turn_input import TurnInput
from patchbay.store.tables import Memory
from patchbay.workspace.copy import Copy


class Talk:
    def __init__(self, run: str, given: TurnInput, conversation: Conversation, copy: Copy, author: Assignment) -> None:
        self._run, self._copy, self.author = run, copy, author
        memory = given.memory if given.memory and given.memory.backend == author.name else None
        self._resume = memory.resume if memory else None
        self._seen = memory.seen if memory else {}
        self._agent = conversation.agent_for(author.backend, author.workplace(copy), given.follows, run)

    @property
    def memory(self) -> Memory | None:
        """What the next run can go on from, however this one ends."""
        resume = self.author.remembered
        return Memory(self._run, self.author.name, resume, self._seen) if resume else None

    def turn(
        self,
        given: TurnInput,
        follow_up: FollowUp | None,
        so_far: Sequence[FileChange],
        debug: bool,
        has_fallback: bool,
    ) -> TurnResult:
        """`so_far` is the copy's changes before the turn."""
        turn, seen = briefed(given, follow_up, self.author, self._copy, self._seen if self._resume else {})
        turn = replace(turn, resume=self._resume, debug=debug, has_fallback=has_fallback)
        result = self.author.work(self._agent, self._copy, turn, so_far)
        self._resume, self._seen = self.author.remembered, self._seen if result.error else seen
        return result
