"""The user's repository at one moment: its refs, its index and the few settings that a copy takes over."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from patchbay.git.command import Git
from patchbay.git.own_repository import initialize, isolated_git, write_lines
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.patterns import lines_of
from patchbay.workspace.repository import reader, stamps_of

SUBMODULE = "160000"
# Not the stash, notes or Patchbay's session refs, which hold what was never meant to be history.
_REFS = ("refs/heads", "refs/tags", "refs/remotes")
_REF_FORMAT = "%(refname) %(objectname) %(objecttype)%(*objecttype) %(symref)"
_SETTINGS = (
    r"^(core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode|abbrev)|extensions\.objectformat"
    r"|branch\..*\.(remote|merge)|remote\..*\.fetch)$"
)
_STATE_FILES = ("HEAD", "index", "config", "packed-refs", "reftable/tables.list", "shallow", "MERGE_HEAD")


class IndexEntry(NamedTuple):
    path: str
    mode: str
    oid: str
    stage: str
    is_overlooked: bool  # Git is told not to look at the file, as in a sparse checkout.


@dataclass(frozen=True)
class Snapshot:
    root: Path
    common_folder: Path
    is_sha256: bool
    branch: str  # Its full name. Empty if HEAD is detached.
    head: str  # Empty before the first commit.
    refs: Mapping[str, str]
    symbolic_refs: Mapping[str, str]
    merge_heads: Sequence[str]
    shallow: Sequence[str]
    index: Sequence[IndexEntry]
    settings: Mapping[str, str]

    @property
    def tips(self) -> set[str]:
        return {self.head, *self.refs.values(), *self.merge_heads} - {""}

    @property
    def is_partial(self) -> bool:
        """Whether it is a clone that fetches some objects only when they are needed."""
        return any((self.common_folder / "objects/pack").glob("*.promisor"))

    def write_refs(self, folder: Path) -> None:
        write_lines(folder / "packed-refs", [f"{oid} {name}" for name, oid in self.refs.items()])
        for name, target in self.symbolic_refs.items():
            write_lines(folder / name, [f"ref: {target}"])
        write_lines(folder / "HEAD", [f"ref: {self.branch}" if self.branch else self.head])
        write_lines(folder / "MERGE_HEAD", self.merge_heads)
        write_lines(folder / "shallow", self.shallow)

    def object_reader(self, folder: Path) -> Git:
        """A new repository that reads the user's objects. Having no remote, it cannot fetch what a clone lacks."""
        disk.remove(folder)
        initialize(folder, self.is_sha256)
        write_lines(folder / "objects/info/alternates", [str(self.common_folder / "objects")])
        write_lines(folder / "shallow", self.shallow)
        return isolated_git(folder, folder)


def take_snapshot(root: Path) -> Snapshot:
    """Raises GitError if git cannot read the repository."""
    git, refs, symbolic_refs = users_git(root), {}, {}
    for line in filter(None, git.text("for-each-ref", f"--format={_REF_FORMAT}", *_REFS).split("\n")):
        name, oid, kind, target = line.split(" ")
        if target:
            symbolic_refs[name] = target
        elif kind in ("commit", "tagcommit"):  # A tag can also name a bare file, which has no path to judge it by.
            refs[name] = oid
    branch = git.text("symbolic-ref", "-q", "HEAD", ok=(0, 1))
    settings, folders = _settings(git), git_folders(root)
    return Snapshot(
        root=root,
        common_folder=folders[-1],
        is_sha256=settings.pop("extensions.objectformat", "") == "sha256",
        branch=branch,
        head=refs.get(branch, "") if branch else git.text("rev-parse", "--verify", "HEAD"),
        refs=refs,
        symbolic_refs={name: target for name, target in symbolic_refs.items() if target in refs},
        merge_heads=[line for line in lines_of(folders[0] / "MERGE_HEAD") if re.fullmatch("[0-9a-f]+", line)],
        shallow=list(filter(None, lines_of(folders[-1] / "shallow"))),
        index=index_of(git),
        settings=settings,
    )


def users_git(root: Path) -> Git:
    """git in the user's repository. It reaches no remote and starts no file monitor."""
    no_monitor = {"GIT_CONFIG_PARAMETERS": "'core.fsmonitor='"}
    return reader(root).with_env({"GIT_ALLOW_PROTOCOL": "none", **no_monitor})


def index_of(git: Git) -> list[IndexEntry]:
    entries = []
    for line in git.fields("ls-files", "-z", "--stage", "-v"):
        facts, _, path = line.partition("\t")
        mark, mode, oid, stage = facts.split()
        entries.append(IndexEntry(path, mode, oid, stage, mark not in "HM"))
    return entries


def repository_stamps(root: Path) -> list[int]:
    """Stamps that change whenever a snapshot would. Git renames a ref into place, which changes its folder's stamp."""
    folders = git_folders(root)
    files = [folder / name for folder in folders for name in (*_STATE_FILES, "info/attributes")]
    files += [Path(inner) for folder in folders[-1:] for top in _REFS for inner, _, _ in os.walk(folder / top)]
    return list(stamps_of(files).values())


def _settings(git: Git) -> dict[str, str]:
    """The settings that a copy takes over. With these, git knows each branch's upstream, but no address."""
    found: dict[str, str] = {}
    for field in git.fields("config", "-z", "--get-regexp", _SETTINGS, ok=(0, 1)):
        name, has_value, value = field.partition("\n")
        if not (name.endswith(".fetch") and name in found):
            found[name] = value if has_value else "true"
    return {
        name: value
        for name, value in found.items()
        if not name.endswith(".remote") or value == "." or f"remote.{value}.fetch" in found
    }
