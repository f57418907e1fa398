"""The `.git` in a copy. An agent may do as it likes with it, so it is put back for each run and never trusted."""

from __future__ import annotations

import marshal
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.git.command import Git, GitError
from patchbay.git.own_repository import (
    FOLDERS,
    MAIN,
    initialize,
    isolated_git,
    joined,
    missing_in,
    write_lines,
    write_stand_in,
)
from patchbay.git.repository import git_status, object_id
from patchbay.records import FileState
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.history.archive import (
    STAND_IN,
    Archive,
    HistoryNotReady,
    HistoryUnavailable,
    Withheld,
    copy_objects,
    is_abandoned,
    is_being_updated,
    rules_digest,
    without_empty,
)
from patchbay.workspace.history.git_use import TRACE, GitUse, Reflog, commands_in
from patchbay.workspace.history.snapshot import (
    SUBMODULE,
    IndexEntry,
    Snapshot,
    index_of,
    repository_stamps,
    take_snapshot,
    users_git,
)
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.repository import is_repository
from patchbay.workspace.stamps import stamp_of

_FILES_OF_THE_START = ("HEAD", "config", "info/attributes", MAIN, "index")
_WRITTEN_HERE = ("info/exclude", "objects/info/alternates")
_TRACE_FOLDER = os.path.dirname(TRACE)


class OwnRepository:
    """It imitates the user's repository. Where there is none, its one commit is the start, as recorded in `store`."""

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
        """What the agent did with git, or None if it neither committed nor wrote files. `roots` name the folder.

        The None takes no git process to find out.
        """
        commands, log = commands_in(_text_in(self._folder, TRACE), roots), _text_in(self._folder, "logs/HEAD")
        if not (log or any(command.name in ("merge", "pull") or command.pathspecs_to_wipe() for command in commands)):
            return None
        # Only the objects are taken from the agent's repository: its configuration could name programs to run.
        git = isolated_git(self._source, self._tree).with_env({"GIT_ALTERNATE_OBJECT_DIRECTORIES": ".git/objects"})
        reflog = Reflog(log, commands, git, users_merge=_commit_at(self._source, "MERGE_HEAD"))
        reflog.add_merge(_commit_at(self._folder, "MERGE_HEAD"))
        reflog.add_pick(_commit_at(self._folder, "REBASE_HEAD"))
        for command in commands:
            if command.name == "merge" and command.has("--squash") and command.words:
                reflog.add_squash(_commit_at(self._folder, f"refs/heads/{command.words[-1]}") or command.words[-1])
        return GitUse(git, commands, reflog)

    def _copy(self, files: Sequence[str], ignored: Sequence[str]) -> None:
        disk.remove(self._folder)
        for name in (*FOLDERS, _TRACE_FOLDER):
            (self._folder / name).mkdir(parents=True)
        for name in files:  # The index keeps its time, by which git knows which entries to doubt.
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._source / name, self._folder / name)
        for name, lines in zip(_WRITTEN_HERE, (ignored, [str(self._source / "objects")]), strict=True):
            (self._folder / name).write_bytes(joined(lines))

    def _stamps(self, files: Sequence[str]) -> object:
        """A value that changes with any of the repository's files but the index."""
        if not disk.is_folder(status := disk.status_of(self._folder)) or not os.access(self._folder, os.R_OK):
            return None
        folders = sorted({folder for name in files for folder in disk.parents_of(name)})
        names = (name for name in (*FOLDERS, *folders, *files, *_WRITTEN_HERE) if name != "index")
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


# --- The repository that a copy's own is made from, and whose objects it reads. No sandboxed program can alter it.

_WITHOUT_HISTORY = "The last commit's files. The history is left out of this copy"
_NOT_FETCHED = "The user's partial clone has not fetched this content.\n"


@dataclass(frozen=True)
class CopiedProject:
    """What a folder was just made from."""

    exclusions: Exclusions
    rule_files: Sequence[str]
    history: str  # The setting.
    buffers: Mapping[str, FileState | None]
    left_out: Collection[str]
    report: Callable[[str], None]


class RepositoryTemplate:
    """`note` says what git there lacks, if the user did not ask for that."""

    def __init__(self, store: Path, tree: Path) -> None:
        self._store, self._tree = store, tree
        self.folder = store / "template"
        self._manifest = self.folder / "manifest"
        self.git = isolated_git(self.folder, tree)
        self.note = ""
        self.files: list[str] = []  # Those that a copy's own repository needs.

    def update(self, project: CopiedProject) -> object:
        """Returns what tells this edition from others. Raises GitError if the user's repository cannot be read."""
        root, rules = project.exclusions.root, rules_digest(project.exclusions, project.rule_files)
        basis = ascii((repository_stamps(root), rules, project.history, sorted(project.left_out)))
        with suppress(OSError, ValueError, EOFError, TypeError):
            made_on, is_provisional, watched, self.files, self.note = marshal.loads(self._manifest.read_bytes())
            if made_on == basis and watched == self._stamps(watched) and (is_being_updated(root) or not is_provisional):
                return stamp_of(disk.status_of(self._manifest))
        self.invalidate()
        is_provisional, special = self._make(project, take_snapshot(root), rules)
        self._manifest.write_bytes(marshal.dumps((basis, is_provisional, self._stamps(special), self.files, self.note)))
        return stamp_of(disk.status_of(self._manifest))

    def invalidate(self) -> None:
        self._manifest.unlink(missing_ok=True)

    def drop_old_objects(self) -> None:
        """Prune the record of the start, which git in the copy can read. An earlier version may be a secret by now."""
        self.invalidate()
        git = isolated_git(self._store, self._tree)
        if any((self._store / "objects/pack").glob("*.pack")):
            git.run("-c", "core.fsync=none", "repack", "-q", "-a", "-d", "-n", "--window=0")
        git.run("prune", "--expire=now")

    def _stamps(self, paths: Collection[str]) -> dict[str, int]:
        return {path: stamp_of(disk.status_of(f"{self._tree}/{path}")) for path in paths}

    def _make(self, project: CopiedProject, snapshot: Snapshot, rules: str) -> tuple[bool, set[str]]:
        """Returns whether the history is yet to come, and the files to watch."""
        copied = {entry.path: entry for entry in index_of(isolated_git(self._store, self._tree))}
        folder, archive = self.folder, Archive(snapshot, project.exclusions, rules, copied)
        self._initialize(snapshot)
        self.note, is_provisional = "", False
        has_history = project.history != "off" and bool(snapshot.tips)
        if has_history:
            try:
                with archive.up_to_date(project.history == "on", project.report):
                    archive.link_objects_into(folder)
            except HistoryUnavailable as reason:
                has_history, is_provisional = False, isinstance(reason, HistoryNotReady)
                self.note = f"Git in the copy shows the branch and what is uncommitted, but no history: {reason}."
        source = snapshot.object_reader(self._store / "reader")
        if is_abandoned(source, set(lines_of(self._store / "tips")) - {""}, snapshot.tips):
            self.drop_old_objects()
        write_lines(self._store / "tips", list(snapshot.tips))
        tree = snapshot.head and source.text("rev-parse", f"{snapshot.head}^{{tree}}")
        unlike = [entry for entry in snapshot.index if copied.get(entry.path) != entry]
        # The archive has all of HEAD that the user has.
        unarchived = tree if not has_history or snapshot.is_partial else ""
        self._add_present_objects(source, unlike, unarchived, project.exclusions, archive.withheld_now)
        disk.remove(self._store / "reader")  # It names the user's objects.
        (snapshot if has_history else self._without_history(snapshot, tree)).write_refs(folder)

        if not snapshot.is_sha256:
            shutil.copy2(self._store / "index", folder / "index")
        special = stage_as_the_user_has(self.git, snapshot, project.exclusions, copied, project.buffers)
        found = (file.relative_to(folder) for file in (*folder.iterdir(), *folder.glob("[ir]*/**/*")) if file.is_file())
        self.files = [file.as_posix() for file in found]
        return is_provisional, special

    def _initialize(self, snapshot: Snapshot) -> None:
        disk.remove(self.folder)
        initialize(self.folder, snapshot.is_sha256, snapshot.settings)
        # Git's own conversions apply as they do for the user. A filter is a program, and never runs.
        attributes = [*lines_of(snapshot.common_folder / "info/attributes"), "* -filter"]
        write_lines(self.folder / "info/attributes", attributes)
        if not snapshot.is_sha256:
            write_lines(self.folder / "objects/info/alternates", [str(self._store / "objects")])
        if snapshot.merge_heads:
            write_lines(self.folder / "MERGE_MSG", lines_of(git_folders(snapshot.root)[0] / "MERGE_MSG"))

    def _add_present_objects(
        self, source: Git, staged: Sequence[IndexEntry], tree: str, exclusions: Exclusions, withheld: Withheld
    ) -> None:
        """Add the objects of `tree` and `staged` that neither the archive nor the record of the start has."""
        listed = [
            re.split("[ \t]", line, maxsplit=3)
            for line in (source.fields("ls-tree", "-r", "-t", "-z", tree) if tree else ())
        ]
        trees = {tree, *(oid for _, kind, oid, _ in listed if kind == "tree")} - {""}
        blobs = [(oid, path) for _, kind, oid, path in listed if kind == "blob"]
        blobs += [(entry.oid, entry.path) for entry in staged if entry.mode != SUBMODULE]
        missing = missing_in(self.git, trees.union(oid for oid, _ in blobs))
        excluded = {oid: path for oid, path in blobs if oid in missing and exclusions.forbids(path)}
        stand_ins = dict.fromkeys(missing_in(source, missing) if missing else (), _NOT_FETCHED)
        stand_ins |= dict.fromkeys(missing & (withheld | without_empty(excluded)).keys(), STAND_IN)
        for oid, text in stand_ins.items():
            write_stand_in(self.folder, oid, text)
        copy_objects(source, list(missing - stand_ins.keys()), self.folder)

    def _without_history(self, snapshot: Snapshot, tree: str) -> Snapshot:
        head = tree and self.git.text("commit-tree", "-m", _WITHOUT_HISTORY, tree)
        refs = {snapshot.branch: head} if snapshot.branch and head else {}
        return replace(snapshot, head=head, refs=refs, symbolic_refs={}, merge_heads=[], shallow=[])


# --- The index of a copy: the user's entries, arranged so that git there finds just the changes that the user has.

_PATHS_IN_A_CALL = 200


def stage_as_the_user_has(
    git: Git,
    snapshot: Snapshot,
    exclusions: Exclusions,
    copied: Mapping[str, IndexEntry],
    buffers: Mapping[str, FileState | None],
) -> set[str]:
    """Returns the files whose next change calls for staging again.

    With SHA-1, the index begins as that of the `copied` files. An entry that is right already thus keeps the file's
    status, and git need not read the file.
    """
    root, begun = snapshot.root, {} if snapshot.is_sha256 else copied
    entries = {entry.path: entry for entry in snapshot.index}
    unlike = [entry for entry in snapshot.index if begun.get(entry.path, ())[:4] != entry[:4]]
    intended = _intended_for_adding(snapshot, copied)
    removed = (begun.keys() - entries.keys()) | {entry.path for entry in unlike} | intended
    lines = [f"0 {'0' * (64 if snapshot.is_sha256 else 40)}\t{path}" for path in removed]
    lines += [f"{e.mode} {e.oid} {e.stage}\t{e.path}" for e in unlike if e.path not in intended]
    git.run("update-index", "-z", "--index-info", stdin=joined(lines, "\0"))
    if intended:
        git.run("add", "-f", "-N", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=joined(intended, "\0"))

    merged = {path: entry for path, entry in entries.items() if entry.stage == "0"}
    # Git would take these for deleted.
    absent = {
        path
        for path, entry in merged.items()
        if path not in copied
        and (entry.is_overlooked or entry.mode == SUBMODULE or exclusions.forbids(path) or _is_there(snapshot, path))
    }
    # And these for changed, as the copy has none of the user's filters.
    filtered = _filtered(snapshot, {entry.path for entry in unlike} & merged.keys() & copied.keys())
    special = filtered | {path for path, entry in merged.items() if entry.is_overlooked and path in copied}
    unsaved = {path for path in special & buffers.keys() if buffers[path] != disk.read_state(root, path, any_size=True)}
    if overlooked := absent | (special - unsaved - _changed_for_the_user(snapshot, filtered)):
        git.run("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(overlooked, "\0"))
    if unlike:  # Files that differ only by a conversion are read once here, and not in every run.
        git.run("update-index", "-q", "--unmerged", "--refresh", ok=(0, 1))
    return special


def _is_there(snapshot: Snapshot, path: str) -> bool:
    return disk.is_reachable(snapshot.root, path) and disk.mode_of(disk.status_of(snapshot.root / path)) is not None


def _intended_for_adding(snapshot: Snapshot, copied: Collection[str]) -> set[str]:
    """The paths that were given to `git add -N`. A listing of the index shows them as empty files."""
    empty = snapshot.index and object_id("blob", b"", snapshot.index[0].oid)
    if not any(entry.oid == empty for entry in snapshot.index):
        return set()
    options = ("-z", "--name-only", "--no-renames", "--diff-filter=A", "--ignore-submodules")
    return {path for path in users_git(snapshot.root).fields("diff-files", *options) if path in copied}


def _filtered(snapshot: Snapshot, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    found = users_git(snapshot.root).fields("check-attr", "-z", "--stdin", "filter", stdin=joined(paths, "\0"))
    return {path for path, name in zip(found[::3], found[2::3], strict=True) if name not in ("unspecified", "unset")}


def _changed_for_the_user(snapshot: Snapshot, paths: Collection[str]) -> set[str]:
    if not paths:
        return set()
    limit = paths if len(paths) <= _PATHS_IN_A_CALL else ()
    listed = git_status(users_git(snapshot.root), "-uno", "--ignore-submodules", "--", *limit)
    return {path for path, letters in listed if letters[1] != " "}
