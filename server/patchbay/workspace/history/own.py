"""The `.git` in a copy. An agent may do as it likes with it, so it is put back for each run and never trusted."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from patchbay.git.command import GitError
from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.history import layout
from patchbay.workspace.history.template import CopiedProject, RepositoryTemplate
from patchbay.workspace.repository import is_repository
from patchbay.workspace.stamps import stamp_of

_FILES_OF_THE_START = ("HEAD", "config", "info/attributes", layout.MAIN, "index")
_WRITTEN_HERE = ("info/exclude", "objects/info/alternates")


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
        return note

    def is_there(self) -> bool:
        return os.path.lexists(self._folder / "HEAD")

    def ignore(self, pattern: str) -> None:
        if listed := _text_in(self._folder, "info/exclude"):
            disk.write_state(self._folder, "info/exclude", FileState(os.fsencode(f"{listed}\n{pattern}\n")))

    def commit_message(self) -> str | None:
        """Of the commits that were made here."""
        if (head := _head_of(self._folder)) is None or head == _head_of(self._source):
            return None
        # Only the objects are taken from the agent's repository: its configuration could name programs to run.
        git = layout.isolated_git(self._source, self._tree).with_env(
            {"GIT_ALTERNATE_OBJECT_DIRECTORIES": ".git/objects"}
        )

        def messages(*revisions: str) -> list[str]:
            listed = git.run("log", "-z", "--format=%B", *revisions, "--", ok=(0, 128))
            return [message.strip() for message in listed.decode(errors="replace").split("\0")]

        made = dict.fromkeys(messages("--reverse", "--no-merges", head, "--not", "--all"))
        amended = messages("-1", "HEAD")
        return "\n\n".join(text for text in made if text and text not in amended) or None

    def _copy(self, files: Sequence[str], ignored: Sequence[str]) -> None:
        disk.remove(self._folder)
        for name in layout.FOLDERS:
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


def _head_of(repository: Path) -> str | None:
    head = _text_in(repository, "HEAD")
    if (ref := head.removeprefix("ref: ")) != head:
        packed = f"\n{_text_in(repository, 'packed-refs')}\n".partition(f" {ref}\n")[0].rpartition("\n")[2]
        head = _text_in(repository, ref) or packed
    return head if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", head) else None


def _text_in(repository: Path, name: str) -> str:
    above, path = repository.parent, f"{repository.name}/{name}"
    state = disk.read_state(above, path) if disk.is_reachable(above, path) else None
    return os.fsdecode(state.data).strip() if state else ""
