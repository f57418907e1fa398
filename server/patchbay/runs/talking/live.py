"""The conversations that keep their agent and their copy between runs.

They are a cache of the stored turns: their number and their idle time are bounded, and any may be dropped.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from patchbay.backends.interface import Backend, CodingAgentConfig, LiveAgent, Workplace
from patchbay.process.background import after_delay, in_background
from patchbay.process.caller import callers_mark
from patchbay.process.cancel import Cancel
from patchbay.settings.model import LiveAgentSettings
from patchbay.workspace.copy import Copy
from patchbay.workspace.ignored.installed import NOBODY
from patchbay.workspace.pool import has_idle_folder

_SPARE = ""  # The name of the conversation that nobody has begun yet.
_WAIT_FOR_SPARE = 1.0  # Seconds. After that, another conversation's folder is the quicker way.
_LOOK_AGAIN = 0.05


class Conversation:
    """One run at a time holds it. The copy is the same object in every run, and starts from the present text."""

    def __init__(self) -> None:
        self.copy: Copy | None = None
        self._agent: LiveAgent | None = None
        self._config: CodingAgentConfig | None = None
        self._works_in_folder = False
        self.name = NOBODY
        self._started_for = ""  # The mark of the caller whose keys the agent has.
        self._last_run: str | None = None  # The one whose turn the agent took last.

    def agent_for(self, backend: Backend, workplace: Workplace, follows: str | None, run: str | None) -> LiveAgent:
        """The one that it has, if that has heard the conversation up to the run which `run` follows."""
        wanted = (workplace, backend.config, follows, callers_mark())
        if self._agent and (self._agent.workplace, self._config, self._last_run, self._started_for) != wanted:
            self.drop_agent()
        self._agent, self._started_for = self._agent or backend.open(workplace), callers_mark()
        self._config, self._works_in_folder, self._last_run = backend.config, backend.needs_folder, run
        if self.copy:
            self.copy.uses_notices = backend.needs_folder and self._agent.outlives_run
        self._works_in_folder |= any(server.command for server in workplace.mcp_servers.values())
        return self._agent

    def work_in(self, copy: Copy) -> None:
        self.copy, copy.keeps_folder, copy.conversation = copy, True, self.name

    def has_folder_of(self, root: Path) -> bool:
        return self.copy is not None and self.copy.has_folder and self.copy.root == root

    def come_to_rest(self) -> bool:
        """Let go of all that the next run does not need. Returns whether there is an agent to keep."""
        if not (self._agent and self._agent.outlives_run and self.copy):
            self.close()
            return False
        if not (self._works_in_folder or self.copy.has_installed):
            self.copy.release_folder()
        self.copy.forget_files()
        return True

    def drop_agent(self) -> None:
        agent, self._agent = self._agent, None
        if agent:
            agent.close()

    def close(self) -> None:
        try:
            self.drop_agent()
        finally:
            if self.copy:
                self.copy.release_folder()


@dataclass(frozen=True)
class _Idle:
    conversation: Conversation
    call_off_expiry: Callable[[], None]


class Conversations:
    """Those that no run holds."""

    def __init__(self) -> None:
        self._idle: dict[str, _Idle] = {}  # The longest idle first.
        self._preparing: tuple[Path, Future[None]] | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    @contextmanager
    def held(
        self, name: str, root: Path, bounds: LiveAgentSettings, cancel: Cancel, needs_folder: bool
    ) -> Iterator[Conversation]:
        conversation = self._take(name)
        if conversation is None and needs_folder:
            conversation = self._one_with_a_folder(root, cancel)
        conversation = conversation or Conversation()
        conversation.name = name
        if conversation.copy:  # A spare's, which is to have this conversation's scratch files from its first use.
            conversation.work_in(conversation.copy)
        try:
            yield conversation
        finally:
            self._put_back(name, conversation, bounds)

    def prepare_spare(self, root: Path, bounds: LiveAgentSettings, start: Callable[[Conversation], None]) -> None:
        """In the background. There is one spare, for the project that asked last."""

        def prepare() -> None:
            conversation = Conversation()
            try:
                start(conversation)
            finally:
                if conversation.has_folder_of(root):
                    self._put_back(_SPARE, conversation, bounds)
                else:
                    conversation.close()

        with self._lock:
            spare, is_preparing = self._idle.get(_SPARE), self._preparing and not self._preparing[1].done()
            if not (self._is_closed or is_preparing or (spare and spare.conversation.has_folder_of(root))):
                self._preparing = root, in_background(prepare)

    @property
    def has_agents(self) -> bool:
        return bool(self._idle)

    def drop_agents(self) -> None:
        for name in list(self._idle):
            self._drop(name)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.drop_agents()
        if self._preparing:
            wait([self._preparing[1]], _WAIT_FOR_SPARE)

    def _one_with_a_folder(self, root: Path, cancel: Cancel) -> Conversation | None:
        """The spare; else a warm folder is set free, as copying a large project takes longer than any resuming."""
        preparing = [self._preparing[1]] if self._preparing and self._preparing[0] == root else []
        wait(preparing, _WAIT_FOR_SPARE)
        while True:
            is_prepared = all(future.done() for future in preparing)
            with self._lock:
                holders = [name for name, idle in self._idle.items() if idle.conversation.has_folder_of(root)]
            if _SPARE in holders:
                return self._take(_SPARE)
            if has_idle_folder(root) or (is_prepared and not holders):
                return None
            if holders:
                self._drop(holders[0])
                return None
            cancel.sleep(_LOOK_AGAIN)

    def _take(self, name: str, only: Conversation | None = None) -> Conversation | None:
        with self._lock:
            if (idle := self._idle.get(name)) is None or only not in (None, idle.conversation):
                return None
            del self._idle[name]
        idle.call_off_expiry()
        return idle.conversation

    def _drop(self, name: str, only: Conversation | None = None) -> None:
        if conversation := self._take(name, only):
            conversation.close()

    def _put_back(self, name: str, conversation: Conversation, bounds: LiveAgentSettings) -> None:
        if not conversation.come_to_rest():
            return
        idle = _Idle(conversation, after_delay(bounds.idle_seconds, lambda: self._drop(name, conversation)))
        with self._lock:
            replaced, self._idle[name] = self._idle.pop(name, None), idle
            begun = [other for other in self._idle if other != _SPARE]
            surplus = list(self._idle) if self._is_closed else begun[: max(0, len(begun) - bounds.count)]
        if replaced:
            replaced.call_off_expiry()
            replaced.conversation.close()
        for other in surplus:  # Nobody should wait while an agent is ended.
            in_background(partial(self._drop, other), finish_before_exit=True)
