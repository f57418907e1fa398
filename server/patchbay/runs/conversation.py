"""A conversation: the runs that go on from one another, with one copy and one live agent.

The stored turns are the truth. The live agent only remembers them better, so it may be dropped between any two runs.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING

from patchbay.backends.interface import CodingAgentConfig, LiveAgent, Turn
from patchbay.records import Record
from patchbay.runs.prompt import fenced, sections
from patchbay.store.store import Store
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy

if TYPE_CHECKING:
    from patchbay.runs.assignment import Assignment
    from patchbay.runs.run import Run

_LIVE_CONVERSATIONS = 4
_TURNS_TOLD, _REPLY_TOLD = 8, 16_000  # The latest turns, and the characters at the end of each reply.


class Conversation:
    """One run at a time holds it. The copy is the same object in every run, and starts from the present text."""

    def __init__(self) -> None:
        self.copy: Copy | None = None
        self._agent: LiveAgent | None = None
        self._config: CodingAgentConfig | None = None
        self._last_run: str | None = None

    @property
    def is_live(self) -> bool:
        return self._agent is not None

    @contextmanager
    def continued_by(self, run: Run, author: Assignment, copy: Copy, turn: Turn) -> Iterator[None]:
        """Give the author the agent that took the last turn, if that is the turn which this run goes on from."""
        workplace, config = author.workplace(copy), author.backend.config
        if self._agent and (self._agent.workplace, self._config, self._last_run) != (
            workplace,
            config,
            run.request.refines,
        ):
            self.drop_agent()
        self._agent = agent = self._agent or author.backend.open(workplace)
        self.copy, self._config, self._last_run = copy, config, run.record.id
        author.begin(copy, agent, replace(turn, resume=run.request.session))
        try:
            yield
        except BaseException:  # It may have been stopped between a tool call and its result.
            self.drop_agent()
            raise
        if not agent.outlives_run or run.cancel.reason:
            self.drop_agent()
        if author.next_turn.resume:
            run.remember(replace(run.request, session=author.next_turn.resume))

    def drop_agent(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            agent.close()


class Conversations:
    """Those that have a live agent, and that no run holds."""

    def __init__(self) -> None:
        self._idle: dict[str, Conversation] = {}  # The longest idle first.
        self._lock = threading.Lock()

    @contextmanager
    def held(self, name: str) -> Iterator[Conversation]:
        """If another run holds it, this one gets an agent and a copy of its own."""
        with self._lock:
            conversation = self._idle.pop(name, None) or Conversation()
        try:
            yield conversation
        finally:
            if conversation.is_live and conversation.copy:
                conversation.copy.forget_files()
                with self._lock:
                    replaced, self._idle[name] = self._idle.pop(name, None), conversation
                    surplus = [self._idle.pop(other) for other in list(self._idle)[:-_LIVE_CONVERSATIONS]]
                for other in filter(None, [replaced, *surplus]):
                    other.drop_agent()

    def drop_agents(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, {}
        for conversation in idle.values():
            conversation.drop_agent()


def stored_turns(store: Store, last: str | None) -> Iterator[Record]:
    """That run and those that it goes on from, newest first."""
    while last and (record := store.get(last)):
        yield record
        last = record.refines


def told_history(store: Store, last: str | None) -> str:
    """The agent's side of the conversation. The user's side is in every prompt, as the task and its feedback."""
    replies = [printable(record.output).strip() for record in islice(stored_turns(store, last), _TURNS_TOLD)]
    told = "\n\n".join(fenced(reply[-_REPLY_TOLD:]) for reply in reversed(replies) if reply)
    return sections(("Your earlier replies, oldest first", told)) if told else ""
