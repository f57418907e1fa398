"""The `.git` in a copy. An agent may do as it likes with it, so it is put back for each run and never trusted."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from patchbay.git.command import Git, GitError
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.history import layout
from patchbay.workspace.history.reflog import Reflog
from patchbay.workspace.history.template import CopiedProject, RepositoryTemplate
from patchbay.workspace.history.trace import TRACE, GitCommand, commands_in
from patchbay.workspace.repository import is_repository
from patchbay.workspace.stamps import stamp_of

_FILES_OF_THE_START = ("HEAD", "config", "info/attributes", layout.MAIN, "index")
_WRITTEN_HERE = ("info/exclude", "objects/info/alternates")
_TRACE_FOLDER = os.path.dirname(TRACE)


class GitUse(NamedTuple):
    """What an agent has done with git in this run."""

    git: Git  # Its refs and index are as the run began. It reads the agent's objects too.
    commands: Sequence[GitCommand]
    reflog: Reflog


class OwnRepository:
    """It is like the user's. Where they have none, its one commit is the start, as recorded in `store`."""

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._tree, self._folder = store, tree, tree / ".git"
        self.template = RepositoryTemplate(store, tree)
        self._source = store
        self._as_made: object = None
        self._index_as_made = 0

    def make(self, ignored: Sequence[str], project: CopiedProject | None, start: int) -> str:
        """`start` changes whenever the record of the start does. Returns a note on what git here cannot show."""
        self._source, note = self._store, ""
        files: Sequence[str] = _FILES_OF_THE_START
        edition: object = start
        if project and is_repository(project.exclusions.root):
            try:
                edition = self.template.update(project)
                self._source, files, note = self.template.folder, self.template.files, self.template.note
            except GitError as error:
                note = f"Git in the copy knows only the files as they are now, because {error}"
        if self._as_made != (edition, ignored, self._stamps(files)):
            self._copy(files, ignored)
            self._as_made = (edition, ignored, self._stamps(files))
        elif self._index_as_made != self._stamp("index"):  # Even `git status` writes it.
            disk.remove(self._folder / "index")
            shutil.copy2(self._source / "index", self._folder / "index")
        self._index_as_made = self._stamp("index")
        disk.remove(self._folder / _TRACE_FOLDER)
        (self._folder / _TRACE_FOLDER).mkdir()
        return note

    def is_there(self) -> bool:
        return os.path.lexists(self._folder / "HEAD")

    def ignore(self, pattern: str) -> None:
        if listed := _text_in(self._folder, "info/exclude"):
            disk.write_state(self._folder, "info/exclude", FileState(os.fsencode(f"{listed}\n{pattern}\n")))

    def use(self, roots: Collection[Path]) -> GitUse | None:
        """None unless git has committed or written files here, which takes no git to tell. `roots` name the folder."""
        commands, log = commands_in(_text_in(self._folder, TRACE), roots), _text_in(self._folder, "logs/HEAD")
        if not (log or any(command.name in ("merge", "pull") or command.pathspecs_to_wipe() for command in commands)):
            return None
        # Only the objects are taken from the agent's repository: its configuration could name programs to run.
        git = layout.isolated_git(self._source, self._tree).with_env(
            {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ".git/objects"}
        )
        reflog = Reflog(log, commands, git, users_merge=_commit_at(self._source, "MERGE_HEAD"))
        reflog.add_merge(_commit_at(self._folder, "MERGE_HEAD"))
        reflog.add_pick(_commit_at(self._folder, "REBASE_HEAD"))
        for command in commands:
            if command.name == "merge" and command.has("--squash") and command.words:
                reflog.add_squash(_commit_at(self._folder, f"refs/heads/{command.words[-1]}") or command.words[-1])
        return GitUse(git, commands, reflog)

    def _copy(self, files: Sequence[str], ignored: Sequence[str]) -> None:
        disk.remove(self._folder)
        for name in (*layout.FOLDERS, _TRACE_FOLDER):
            (self._folder / name).mkdir(parents=True)
        for name in files:  # The index keeps its time, by which git knows which entries to doubt.
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._source / name, self._folder / name)
        for name, lines in zip(_WRITTEN_HERE, (ignored, [str(self._source / "objects")]), strict=True):
            (self._folder / name).write_bytes(layout.joined(lines))

    def _stamps(self, files: Sequence[str]) -> object:
        """Of all but the index."""
        if not disk.is_folder(status := disk.status_of(self._folder)) or not os.access(self._folder, os.R_OK):
            return None
        folders = sorted({folder for name in files for folder in disk.parents_of(name)})
        names = (name for name in (*layout.FOLDERS, *folders, *files, *_WRITTEN_HERE) if name != "index")
        return status and status.st_mode, set(os.listdir(self._folder)), list(map(self._stamp, names))

    def _stamp(self, name: str) -> int:
        return stamp_of(disk.status_of(f"{self._folder}/{name}"))


def _commit_at(repository: Path, ref: str) -> str:
    found = re.match("[0-9a-f]{40,64}", _text_in(repository, ref))
    return found[0] if found else ""


def _text_in(repository: Path, name: str) -> str:
    above, path = repository.parent, f"{repository.name}/{name}"
    state = disk.read_state(above, path, any_size=True) if disk.is_reachable(above, path) else None
    return os.fsdecode(state.data).strip() if state else ""
