"""What a caller of the run path brings: an editor, settings, and someone to tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from patchbay.git.repository import find_root
from patchbay.landing.editor import Editor
from patchbay.records import OutputKind, Record
from patchbay.runs.checking.queue import Checks
from patchbay.runs.talking.live import Conversations
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.store.store import Store


class Listener:
    """Called from worker threads. This one ignores everything."""

    def changed(self, record: Record) -> None:
        """A record was saved."""

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        """The backend said or did something, or a check printed some lines."""

    def stage(self, run: str, text: str) -> None:
        """The run has gone on to another step."""

    def notice(self, run: str, text: str) -> None:
        """One of the run's warnings, which the user should see at once."""


@dataclass(frozen=True)
class Host:
    editor: Editor = field(default_factory=Editor)
    listener: Listener = field(default_factory=Listener)
    settings: Callable[[Path], Resolved] = resolve_settings
    store: Store = field(default_factory=Store)
    conversations: Conversations = field(default_factory=Conversations)
    checks: Checks = field(default_factory=Checks)
    known_projects: set[Path] = field(default_factory=set)  # Those already searched for an earlier path.
    plans_looked_for: dict[str, tuple[int, int]] = field(default_factory=dict)  # By run: the landing, its files' stamp.

    def publish(self, record: Record) -> Record:
        self.store.save(record)
        self.listener.changed(record)
        while self.store.catch_up(record):  # Another thread's word may have overtaken ours, and the last must be true.
            self.listener.changed(record)
        return record


def project_of(path: Path, folders: Iterable[Path] = ()) -> Path:
    """The innermost work tree that holds `path`, else the innermost of `folders`, else its own folder."""
    holding = [folder for folder in folders if folder == path or folder in path.parents]
    own = path if path.is_dir() else path.parent
    return find_root(path) or max(holding, key=lambda folder: len(folder.parts), default=own)
