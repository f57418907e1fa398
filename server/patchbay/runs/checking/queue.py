"""The checks of a project, one at a time: what the user waits for goes first, and no known tree is checked twice."""

from __future__ import annotations

import hashlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

from patchbay.errors import PatchbayError, Stopped
from patchbay.process.caller import FLEETING_VARIABLES
from patchbay.process.cancel import Cancel
from patchbay.process.secrets import without_secrets
from patchbay.records import CheckBasis, CheckState, FileState
from patchbay.runs.checking.check import CheckCommands, CheckProgress
from patchbay.runs.checking.obstacles import obstacles
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.store.tables import TreeVerdict
from patchbay.workspace.check_folder import CheckFolder, release_check_folders
from patchbay.workspace.check_inputs import surroundings
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.stamps import FEW_FILES
from patchbay.workspace.trees import FileTree, ProjectTrees

QUICK_CHECK = 60  # Seconds. One that takes longer is not run unasked, and finishing asks before it waits for it.
_FILLS = 3  # Tries at filling the folder while nothing is being saved.


class Urgency(IntEnum):
    ASKED = 0  # The user has asked for it, or is finishing.
    NEW_CHANGE = 1
    SIDE_QUESTION = 2  # Whether it failed before, or whether the new tests prove anything.
    UNASKED = 3  # It gives way to any other, even once it has begun.


class OutOfDate(Stopped):
    """The check was dropped. Whoever wanted it looks again at what is to be checked."""


@dataclass(frozen=True)
class Subject:
    """What a check is about: the saved files with `replacements` laid over them, and all that surrounds those."""

    root: Path
    settings: Settings
    exclusions: Exclusions
    tree: FileTree
    surroundings: str
    replacements: Mapping[str, FileState | None] = field(default_factory=dict)
    installed: str | None = None

    def with_files(self, files: Mapping[str, FileState | None]) -> Subject:
        allowed = {path: state for path, state in files.items() if not self.exclusions.forbids(path)}
        return replace(self, tree=self.tree.with_files(allowed), replacements={**self.replacements, **allowed})

    @property
    def basis(self) -> CheckBasis:
        settings, verify = self.settings, self.settings.verify
        sandbox = (settings.sandbox, settings.sandbox_image, *settings.allow.read, *settings.allow.write)
        commands = (verify.command, verify.setup, verify.network, verify.env, *sandbox)
        return CheckBasis(self.tree.id, self.surroundings, _digest(commands))

    @property
    def key(self) -> str:
        names = {*without_secrets(os.environ), *self.settings.verify.env}.difference(FLEETING_VARIABLES)
        variables = [(name, os.environ.get(name)) for name in sorted(names)]
        return _digest((self.root, self.basis, self.installed, variables))


@dataclass(order=True)
class _Ticket:
    urgency: Urgency
    number: int
    cancel: Cancel = field(compare=False)
    has_begun: bool = field(default=False, compare=False)


class Checks:
    """A check runs in the thread that wants it, once it is that thread's turn."""

    def __init__(self) -> None:
        self._changed = threading.Condition()  # It guards the fields.
        self._tickets: dict[Path, list[_Ticket]] = {}
        self._numbers = itertools.count()
        self._wanted: dict[Cancel, str] = {}  # With the run that each is for.
        self._trees: dict[Path, ProjectTrees] = {}
        self.closing = Cancel()

    @property
    def is_busy(self) -> bool:
        return bool(self._wanted)

    def trees(self, root: Path) -> ProjectTrees:
        with self._changed:
            return self._trees.get(root) or self._trees.setdefault(root, ProjectTrees(root))

    def saved_files(self, root: Path, settings: Settings) -> Subject:
        exclusions = Exclusions(root, settings.exclude, settings.include)
        return Subject(root, settings, exclusions, self.trees(root).on_disk(exclusions), surroundings(root, settings))

    @contextmanager
    def wanted_for(self, run: str, cancel: Cancel) -> Iterator[Cancel]:
        """The signal for checks that end with `cancel`, when the run is `drop`ped, or when Patchbay closes."""
        own = Cancel()
        with self._changed:
            self._wanted[own] = run
        try:
            with cancel.on_stop(lambda: own.stop(cancel.reason)), self.closing.on_stop(own.stop):
                yield own
        finally:
            with self._changed:
                del self._wanted[own]
                self._changed.notify_all()

    def drop(self, run: str) -> None:
        """What is being checked for that run is no longer what would land."""
        self.cancel(run, OutOfDate())

    def cancel(self, run: str, reason: Stopped | None = None) -> bool:
        """Returns whether a check of that run was under way, or waiting."""
        with self._changed:
            found = [cancel for cancel, owner in self._wanted.items() if owner == run]
        for cancel in found:
            cancel.stop(reason)
        return bool(found)

    def prepare(self, store: Store, root: Path, settings: Settings) -> None:
        """While an agent works: do what its check would have to wait for in a large project. It says nothing."""
        with suppress(PatchbayError, OSError), self.wanted_for("", Cancel()) as cancel:
            if len(self.saved_files(root, settings).tree.base) > FEW_FILES:
                with self._turn(store, root, Urgency.SIDE_QUESTION, cancel, lambda: None):
                    CheckFolder(root, settings, cancel=cancel).prepare()

    def verdict(
        self,
        store: Store,
        subject_now: Callable[[], Subject],
        urgency: Urgency,
        cancel: Cancel,
        progress: CheckProgress,
        again: bool = False,
    ) -> tuple[Subject, TreeVerdict]:
        """`subject_now` is asked again at the head of the queue. With `again`, a stored verdict is not used."""
        subject = subject_now()
        known = None if again else store.verdicts.get(subject.key)
        if known is None:
            with self._turn(store, subject.root, urgency, cancel, progress.waiting):
                subject = subject_now()
                known = None if again else store.verdicts.get(subject.key)
                if known is None:
                    subject, known = self._check(store, subject, subject_now, cancel, progress)
        self.trees(subject.root).keep(subject.tree)
        return subject, known

    def close(self, seconds: float = 3) -> None:
        self.closing.stop()
        with self._changed:
            self._changed.wait_for(lambda: not self._wanted, seconds)
            trees = list(self._trees.values())
        for each in trees:
            each.close()
        for root in self._trees:
            release_check_folders(root)

    def _check(
        self, store: Store, subject: Subject, subject_now: Callable[[], Subject], cancel: Cancel, say: CheckProgress
    ) -> tuple[Subject, TreeVerdict]:
        """The folder is known to hold the subject only if that was the same before and after it was filled."""
        for _ in range(_FILLS):
            root, settings = subject.root, subject.settings
            with CheckFolder(root, settings, subject.replacements, subject.installed, cancel, say.stage) as folder:
                if (filled := subject).key != (subject := subject_now()).key:
                    continue
                with say.running(folder.secrets) as (mask, on_line):
                    began = time.monotonic()
                    result = CheckCommands(settings.verify, folder.launch, mask, cancel, on_line).check()
                seconds = time.monotonic() - began
                found = tuple(obstacles(result.status, result.output, settings.verify, folder))
            # A pass in spite of an obstacle was one of an earlier build.
            says_nothing = result.status is None or (result.passed and found)
            state: CheckState = "not_checked" if says_nothing else "passed" if result.passed else "failed"
            verdict = TreeVerdict(state, result.output, found, seconds, time.time())
            return filled, store.verdicts.add(root, filled.key, verdict)
        message = "The project's files kept changing. Stop what writes to them, or put its files in .gitignore."
        return subject, TreeVerdict("not_checked", message)

    @contextmanager
    def _turn(
        self, store: Store, root: Path, urgency: Urgency, cancel: Cancel, waiting: Callable[[], None]
    ) -> Iterator[None]:
        ticket = _Ticket(urgency, next(self._numbers), cancel)
        with self._changed:
            line = self._tickets.setdefault(root, [])
            ahead = list(line)
            line.append(ticket)
        try:
            for other in ahead:
                if other.has_begun and other.urgency == Urgency.UNASKED != urgency:
                    other.cancel.stop(OutOfDate())
            if ahead:
                waiting()
            with cancel.on_stop(self._wake), self._changed:
                self._changed.wait_for(lambda: cancel.reason or _is_next(ticket, line))
                cancel.check()
                ticket.has_begun = True
            # Two checks at once would meet in the tests' ports and databases.
            with store.locks.checking(root, cancel, waiting):
                yield
        finally:
            with self._changed:
                line.remove(ticket)
                self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()


def _is_next(ticket: _Ticket, line: list[_Ticket]) -> bool:
    return ticket is min(line) and not any(other.has_begun for other in line)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]
