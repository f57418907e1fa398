"""A run's private version of the project: an overlay in memory, which becomes a real folder when one is needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import GitError
from patchbay.git.repository import Repository
from patchbay.process.cancel import Cancel
from patchbay.process.platform.names import is_one_file, respell
from patchbay.records import FileChange, FileState
from patchbay.settings.model import Settings
from patchbay.text.encoding import Decoded, UnsavedFiles, apparent_encoding, decode
from patchbay.text.notebooks.notebook import as_cells
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Launch, Needs
from patchbay.workspace.copy_files import Overlay, WarmFolder
from patchbay.workspace.disk import resolve_path
from patchbay.workspace.exclusions import Exclusions, excluded_error
from patchbay.workspace.held import HeldFolder, make_first_folder, update_idle_folder
from patchbay.workspace.history.git_use import GitUse, trace_variables
from patchbay.workspace.history.reading import GitReader
from patchbay.workspace.history.set_aside import SetAside, separate
from patchbay.workspace.ignored.kinds import kind_of
from patchbay.workspace.launcher import Launcher
from patchbay.workspace.mirror import HELD_BACK
from patchbay.workspace.pool import used_folders
from patchbay.workspace.repository import configured_encoding
from patchbay.workspace.sandbox import AgentSandbox, Sandbox, choose_sandbox
from patchbay.workspace.sandbox.bubblewrap import surviving_interrupts

ABOUT_THE_COPY = (
    "You work in a private copy of the project. Your edits reach the user as a proposal, and the messages of your "
    "commits become its message. Nothing else that you do with git here, such as a rebase or a push, reaches them."
)

_NAMES_IN_A_WARNING = 20
_MANY_FILES = 10


def _ignore(_: str) -> None:
    pass


class _RealFiles(NamedTuple):
    held: HeldFolder
    files: WarmFolder
    launcher: Launcher


class Copy:
    """A `Workspace`, to be used as a context manager.

    `buffers` are unsaved files, by their paths from the root. `hold_back` are gitignore patterns for files that
    stay out of the folder without counting as deleted. Under bubblewrap, commands find the `hidden` folders empty.
    `vouched` are ignored files that count as the project's, because this conversation made them.
    """

    # Whether the folder and `scratch` outlast the block, for an agent program that lives on in them.
    keeps_folder = False
    # Whether a kept folder follows change notices. Starting them costs more than they save in a single run.
    uses_notices = True

    def __init__(
        self,
        root: Path,
        settings: Settings,
        buffers: Mapping[str, bytes] = {},
        cancel: Cancel | None = None,
        progress: Callable[[str], None] = _ignore,
        hold_back: Sequence[str] = (),
        hidden: Sequence[Path] = (),
        vouched: Collection[str] = (),
    ) -> None:
        self.root, self._hidden, self._lock = Path(root).resolve(), hidden, threading.RLock()
        self._held: HeldFolder | None = None
        self._scratch_blocks = 0
        self.conversation = os.urandom(8).hex()  # What its commands install is for no other.
        self.start_again(settings, buffers, cancel, progress, hold_back, vouched)

    def start_again(
        self,
        settings: Settings,
        buffers: Mapping[str, bytes] = {},
        cancel: Cancel | None = None,
        progress: Callable[[str], None] = _ignore,
        hold_back: Sequence[str] = (),
        vouched: Collection[str] = (),
    ) -> None:
        """Begin anew from the present project, after the last `with` block. An agent that holds this copy keeps it."""
        self.exclusions = Exclusions(self.root, settings.exclude, settings.include)
        self._settings, self.hold_back = settings, hold_back
        self._cancel, self._progress = cancel or Cancel(), progress
        vars(self).pop("_sandbox", None)
        self._encodings = buffers.encodings if isinstance(buffers, UnsavedFiles) else {}
        self._start_empty()
        self._real_files: _RealFiles | None = None
        self._is_folder_due = self._is_for_a_team = self._lets_agents_out = False
        # Whether the last `changes` deletes most of the project, as a clean-up that is part-way would also do.
        self.has_lost_most = False
        self._notes: dict[str, set[str]] = {}  # A warning, with {} for the files that it names.
        if settings.sandbox != "auto":
            _ = self._sandbox  # One that was asked for and is missing is an error before anything is spent.
        self._open_files = set(buffers)
        self._vouched = {place for path in vouched for place in (path, *disk.parents_of(path))}
        for path in vouched:
            with suppress(PatchbayError):
                self.read(path)  # What the overlay has read goes into the folder.
        for path, state in buffers.saved_instead.items() if isinstance(buffers, UnsavedFiles) else ():
            with suppress(PatchbayError):
                self._overlay.pinned[self._plain(path, follow_last=False)] = state
        for path, data in buffers.items():
            with suppress(PatchbayError):
                self._overlay.pin_buffer(self.resolve(path), data)
        self._buffer_paths = list(self._overlay.pinned)
        self._is_folder_due = self.has_folder

    def catch_up(self, buffers: Mapping[str, bytes], vouched: Collection[str] = ()) -> None:
        """Within the block: make a kept folder the project as it is now, with nothing changed."""
        self.__exit__()
        self.start_again(self._settings, buffers, hold_back=self.hold_back, vouched=vouched)
        self._real()

    def project_changes(self) -> set[str]:
        """The files of the real project that may have been written, made or removed since they were copied."""
        return self._real().held.mirror.source.changed() if self.has_folder else set(self._overlay.pinned)

    def forget_files(self) -> None:
        """Free the memory of a copy that waits for its next run."""
        self._start_empty()
        self._cancel, self._progress = Cancel(), _ignore

    def _start_empty(self) -> None:
        self._overlay = Overlay(self.exclusions)
        self._written: dict[str, FileState | None] = {}
        self._inherited: dict[str, FileState | None] = {}
        self._set_aside: SetAside | None = None

    def pin(self, paths: Iterable[str]) -> None:
        """Keep those files as they are now, unless they were taken already."""
        with self._lock:
            for path in paths if self._real_files is None else ():
                with suppress(PatchbayError):
                    self._overlay.read(self._plain(path, follow_last=False))

    def __enter__(self) -> Self:
        _open.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        _open.discard(self)
        with self._lock:
            if real := self._real_files:
                real.launcher.end_run()
                if self.keeps_folder:
                    real.held.scratch_files.note(self.conversation, real.files.root, real.files.unproposed)
            self._real_files, self._is_folder_due = None, False
            if not self.keeps_folder:
                self.release_folder()
            elif self._held:
                self._held.rest(self._lock)

    def release_folder(self) -> None:
        """Give the folder back to the pool. No program may be using it any longer."""
        with self._lock:
            held, self._held, self._real_files, self._is_folder_due = self._held, None, None, False
            if held:
                held.release()

    @property
    def has_folder(self) -> bool:
        return self._held is not None

    @property
    def has_installed(self) -> bool:
        """Whether its folder holds dependencies that the project lacks."""
        return self._held is not None and (self._held.has_downloads or self._held.ignored_files.has_installed)

    @property
    def sandbox(self) -> str | None:
        return self._sandbox.name if self._sandbox else None

    @property
    def warnings(self) -> list[str]:
        """What the user should hear about this copy. The list is complete after `changes`."""
        return [text.replace("{}", _named(paths)) for text, paths in self._notes.items()]

    def confines(self, starter: CommandStarter) -> bool:
        is_held = starter == "patchbay" or self.holds_agents()
        return is_held and self._sandbox is not None and starter in self._sandbox.confines

    def resolve(self, path: str) -> str:
        return self._plain(path, follow_last=True)

    def nearest_folder(self, folder: str) -> str:
        """That one or, if it is no part of the project, as a build's folder is not, the nearest above it."""
        return next((one for one in (folder, *disk.parents_of(folder)) if not self.exclusions.excludes(one, True)), "")

    def read(self, path: str) -> FileState | None:
        return self._files.read(self._plain(path, follow_last=False))

    def peek(self, path: str) -> FileState | None:
        return self._files.peek(path)

    def decode(self, path: str, data: bytes) -> Decoded | None:
        in_editor = self._encodings.get(path)
        if in_editor and data.isascii() and (text := in_editor.decode(data)) is not None:
            return Decoded(text, in_editor)  # An edit that removes the last other letter does not make it UTF-8.
        if (decoded := decode(data, in_editor)) and decoded.is_guess:
            decoded = decode(data, configured_encoding(self.root, path) or apparent_encoding(data))
        return as_cells(path, decoded, data)

    def write(self, path: str, state: FileState | None) -> None:
        if not (plain := self._plain(path, follow_last=False)):
            raise PatchbayError(f"{path!r} is the project's root. Name a file.")
        disk.check_size(plain, len(state.data) if state else 0)
        self._files.write(plain, state)
        self._written[plain] = state

    def paths(self, under: str = "") -> list[str]:
        with self._lock:
            return sorted(self._files.paths(self.resolve(under)))

    def apply(self, changes: Iterable[FileChange]) -> None:
        """Lay changes over the files. They count in `changes` like any other write."""
        states: dict[str, FileState | None] = {}
        for change in changes:
            if change.renamed_from and is_one_file(self.root, change.source, change.path):
                respell(self.folder(), change.path)
            elif change.renamed_from:
                states.setdefault(change.renamed_from, None)
            states[change.path] = change.after
        for path, state in _deletions_first(states):
            self.write(path, state)

    def mark_inherited(self) -> None:
        """What has been written so far is not the work of the agent that comes next, so its stash may not lose it."""
        self._inherited = dict(self._written)

    def changes(self) -> list[FileChange]:
        """The edits to the project as it was at the start, buffers included. See `set_aside` for what is not."""
        with self._lock:
            return self._changes()

    def changes_so_far(self) -> list[FileChange] | None:
        """A look from another thread while an agent works, which leaves no trace. None if it has to wait."""
        if not self._lock.acquire(blocking=False):
            return None
        before = deepcopy(self._notes), self._set_aside, self.has_lost_most
        try:
            return None if self._is_folder_due or self._scratch_blocks else self._changes()
        finally:
            self._notes, self._set_aside, self.has_lost_most = before
            if self._real_files:
                self._real_files.files.last_differences = None
            self._lock.release()

    def _changes(self) -> list[FileChange]:
        found: Iterable[FileChange] = (change for change in self._files.changes() if change.before != change.after)
        real, self._set_aside = self._real_files, None
        if real and not self._is_for_a_team and (use := self._git_use()):
            found, self._set_aside = separate(use, list(found), self._inherited, real.files.unchanged)
        changes, size = [], 0
        for change in found:
            if self.exclusions.is_in_submodule(change.path):
                self._drop(change.path, "inside a submodule or nested repository, which is a project of its own")
                continue
            changes.append(change)
            size += sum(len(state.data) for state in (change.before, change.after) if state)
            if len(changes) > limits.PROPOSAL_FILES or size > limits.PROPOSAL_BYTES:
                raise PatchbayError(
                    f"The change is larger than {limits.PROPOSAL_FILES:,} files or "
                    f"{limits.PROPOSAL_BYTES // limits.MIB} MiB. Ask for less, or put generated files in .gitignore."
                )
        self.has_lost_most = real is not None and _deletes_most(changes, len(real.held.mirror.tree.files.known))
        if real and real.launcher.exposes_project:
            warning = (
                "The real project changed during the run: {}. Unless that was you, the agent wrote outside its copy."
            )
            self._note(warning, self.project_changes())
        return sorted(changes, key=lambda change: change.path)

    def set_aside(self) -> SetAside | None:
        """What the last `changes` left out, because git brought it from other history or wiped out uncommitted work."""
        return self._set_aside

    def commit_message(self) -> str | None:
        """The message of the commits that the agent itself has added in the folder."""
        return use.reflog.message() if (use := self._git_use()) else None

    @property
    def note_on_git(self) -> str:
        """What git in the folder cannot show, if the user did not ask for that."""
        return self._real_files.held.note_on_git if self._real_files else ""

    def git_reader(self) -> GitReader | None:
        def unsaved() -> set[str]:
            return {*self._buffer_paths, *(change.path for change in self._files.changes())}

        has_git = Repository.at(self.root) is not None
        return GitReader(self.exclusions, self._settings.history, unsaved, self._report) if has_git else None

    def commit_the_start(self) -> None:
        """Give the folder a repository whose only commit, on `main`, is the start of this run.

        All other history there is then a team's, so nothing is set aside.
        """
        self._is_for_a_team = True
        self._real().held.make_repository(self.root, like=None)

    @contextmanager
    def scratch_writes(self) -> Iterator[None]:
        """What is written during the block is no part of `changes` afterwards."""
        with self._lock:
            real, self._scratch_blocks = self._real(), self._scratch_blocks + 1
        try:
            with real.files.scratch_writes(), real.launcher.checking():
                yield
        finally:
            self._scratch_blocks -= 1

    def folder(self) -> Path:
        return self._real().files.root

    def visible_folder(self) -> Path:
        return self._real().launcher.visible_folder

    def scratch(self) -> Path:
        held = self._held
        return (held if held and not self._is_folder_due else self._real().held).scratch

    def holds_agents(self, with_own_sandbox: bool = False) -> bool:
        if not isinstance(sandbox := self._sandbox, AgentSandbox):
            return False
        if with_own_sandbox and not (self._lets_agents_out or sandbox.can_nest()):
            with self._lock:
                self._lets_agents_out = True
                if real := self._real_files:
                    self._real_files = real._replace(launcher=self._launcher(real.held, real.files))
        return not self._lets_agents_out

    def launch_agent(self, argv: Sequence[str], env: Mapping[str, str], needs: Needs | None = None) -> Launch:
        if self._sandbox and not self.holds_agents() and self._settings.sandbox != "auto":
            self._note(
                "The {} sandbox holds checks and a model's commands. The agent ran outside it.", [self._sandbox.name]
            )
        with self._launching() as launcher:
            return launcher.agent(argv, env, needs or Needs())

    def launch_in_terminal(self, argv: Sequence[str], env: Mapping[str, str], needs: Needs) -> Launch:
        launch = self.launch_agent(argv, env, replace(needs, in_terminal=True))
        return surviving_interrupts(launch) if self.sandbox == "bubblewrap" and self.holds_agents() else launch

    def launch_outside(self, argv: Sequence[str], env: Mapping[str, str]) -> Launch:
        with self._launching() as launcher:
            return launcher.outside(argv, env)

    def still_serves(self, launch: Launch) -> bool:
        with self._lock:
            return self.has_folder and self._real().launcher.still_serves(launch)

    def launch_confined(self, argv: Sequence[str], network: bool = False, passed_on: Mapping[str, str] = {}) -> Launch:
        """The variables in `passed_on` reach the command even if they are credentials."""
        with self._launching() as launcher:
            return launcher.confined(argv, network, {**passed_on, **trace_variables(launcher.visible_folder)})

    @contextmanager
    def _launching(self) -> Iterator[Launcher]:
        with self._lock:
            real = self._real()
            yield real.launcher
            self._note(
                "Left out of the copy (too large, so a build starts afresh): {}.", real.held.ignored_files.too_large
            )
            refused = "Missing from the copy, as the system refused to link them: {}. Turn on Windows' Developer Mode."
            self._note(refused, real.held.ignored_files.refused_links)

    @cached_property
    def _sandbox(self) -> Sandbox | None:
        return choose_sandbox(self._settings)

    @property
    def _files(self) -> Overlay | WarmFolder:
        real = self._real() if self._is_folder_due else self._real_files
        return real.files if real else self._overlay

    def _real(self) -> _RealFiles:
        """Turn the overlay into a folder, if that has not happened yet in this run."""
        with self._lock:
            if self._real_files is None:
                if self._held and not self._held.slot.is_intact():
                    self.release_folder()
                self._held = self._held or HeldFolder(self.root)
                with disk.explained("copy the project to", str(self._held.slot.path)):
                    self._real_files = self._fill(self._held)
                self._is_folder_due = False
            return self._real_files

    def _fill(self, held: HeldFolder) -> _RealFiles:
        self._cancel.check()
        if self.keeps_folder and self.uses_notices:
            held.mirror.use_notices()
        held.update(self.exclusions, self._overlay.pinned, self.hold_back, self._report, self._settings.history)
        files = WarmFolder(held.mirror, self.exclusions, held.ignored_files.paths, self._drop)
        files.is_for_an_agent = True
        if self.keeps_folder:
            files.unproposed = held.scratch_files.bring_back(self.conversation, files.root, self.exclusions)
        for path, state in _deletions_first(self._overlay.written):
            files.write(path, state)
        for path, reason in held.mirror.left_out.items():
            if reason != HELD_BACK and kind_of(self.root, path) != "dependencies":
                self._note(f"Left out of the copy ({reason}): {{}}.", [path])
        return _RealFiles(held, files, self._launcher(held, files))

    def _launcher(self, held: HeldFolder, files: WarmFolder) -> Launcher:
        parts = (self._settings, self._sandbox, self.exclusions, held, files)
        return Launcher(*parts, self.conversation, self._report, self._hidden, self.holds_agents())

    def _git_use(self) -> GitUse | None:
        real = self._real_files
        with suppress(GitError):  # Its repository is the agent's to damage.
            return real and real.held.mirror.start.git_use({real.files.root, real.launcher.visible_folder})
        return None

    def _report(self, text: str) -> None:
        self._cancel.check()
        self._progress(text)

    def _plain(self, path: str, follow_last: bool) -> str:
        return self._allowed(resolve_path(path, [self.root, self._files.root], self._link_target, follow_last))

    def _link_target(self, path: str) -> str | None:
        target = self._files.link_target(path)
        if target is not None:
            self._allowed(path)
        return target

    def _allowed(self, path: str) -> str:
        is_folder = self._files.is_folder(path)
        if self.exclusions.excludes(path, is_folder) and (
            self.exclusions.forbids(path, is_folder) or self._is_users(path)
        ):
            raise excluded_error(path)
        return path

    def _is_users(self, ignored: str) -> bool:
        """Whether an ignored name is taken by the user or by a tool. Any other is the agent's to use."""
        if ignored in self._vouched:
            return False
        is_in_a_tools = any(
            kind_of(self.root, up) in ("dependencies", "tracked build") for up in disk.parents_of(ignored)
        )
        return is_in_a_tools or ignored in self._open_files or os.path.lexists(self.root / ignored)

    def _drop(self, path: str, reason: str) -> None:
        self._note(f"Left out of the change ({reason}): {{}}.", [path])

    def _note(self, text: str, names: Collection[str]) -> None:
        if names:
            self._notes.setdefault(text, set()).update(names)


_open: set[Copy] = set()


def pin_in_open_copies(root: Path, paths: Collection[str]) -> None:
    """Before those files get lines that no run is to see. A copy in memory reads a file only when it is asked for."""
    for copy in (copy for copy in tuple(_open) if copy.root == root):
        copy.pin(paths)


def warm(root: Path, settings: Settings, hold_back: Sequence[str] = ()) -> None:
    """Bring the project's folder up to date ahead of the next run, or make one if that run would wait long for it."""
    exclusions = Exclusions(Path(root).resolve(), settings.exclude, settings.include)
    if used_folders(exclusions.root):
        update_idle_folder(exclusions)
    elif settings.live_agents.spare:
        make_first_folder(exclusions, hold_back, settings.history)


def _deletions_first(states: Mapping[str, FileState | None]) -> list[tuple[str, FileState | None]]:
    """In an order that lets a file take the place of a folder, and a folder that of a file."""
    return sorted(states.items(), key=lambda item: item[1] is not None)


def _deletes_most(changes: Sequence[FileChange], files: int) -> bool:
    gone, new = sum(not change.after for change in changes), sum(not change.before for change in changes)
    return gone - new > max(1, files // 2) and gone >= min(files, _MANY_FILES)


def _named(paths: Collection[str]) -> str:
    more = len(paths) - _NAMES_IN_A_WARNING
    return ", ".join(sorted(paths)[:_NAMES_IN_A_WARNING]) + (f" and {more:,} more" if more > 0 else "")
