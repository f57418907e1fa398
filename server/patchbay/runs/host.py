"""What a client brings to the run path: an editor, settings and someone to tell, beside what all clients share."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchbay.landing.editor import Editor
from patchbay.process.cancel import Cancel
from patchbay.records import Record
from patchbay.runs.checking.queue import Checks
from patchbay.runs.listener import Listener
from patchbay.runs.talking.live import Conversations
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.store.store import Store

# Words for a run under way. They are plain data, as an engine of another version may have that run.
Message = Mapping[str, Any]


@dataclass(frozen=True)
class Host:
    editor: Editor = field(default_factory=Editor)
    listener: Listener = field(default_factory=Listener)
    settings: Callable[[Path], Resolved] = resolve_settings
    store: Store = field(default_factory=Store)
    conversations: Conversations = field(default_factory=Conversations)
    checks: Checks = field(default_factory=Checks)
    client: str = field(default_factory=lambda: secrets.token_hex(6))
    since: float = field(default_factory=time.time)  # When that client came.
    leaving: Cancel = field(default_factory=Cancel)
    tell_elsewhere: Callable[[Record, Message], bool] = lambda *_: False  # Whether another engine had the run.
    known_projects: set[Path] = field(default_factory=set)  # Those already searched for an earlier path.
    plans_looked_for: dict[str, tuple[int, int]] = field(default_factory=dict)  # By run: the landing, its files' stamp.

    @property
    def editors_name(self) -> str:
        """By which others tell whether the process with this client's buffers is still alive."""
        return self.editor.name or self.store.locks.owner()

    def publish(self, record: Record) -> Record:
        self.store.save(record)
        self.listener.changed(record)
        while self.store.catch_up(record):  # Another thread's word may have overtaken ours, and the last must be true.
            self.listener.changed(record)
        return record
