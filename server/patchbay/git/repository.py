"""Reading the user's repository, and adding objects to it."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from patchbay.git.command import UTF8_MESSAGE, Git, git_program, load_gitpython
from patchbay.process.platform.names import folded, stored_name, stored_path
from patchbay.records import LINK, FileChange, FileState
from patchbay.settings.project import find_root

if TYPE_CHECKING:
    from git import Reference

DETACHED = "HEAD"  # No branch can have this name.
# What an operation leaves while it is under way. Git is asked for the refs, as with reftable they are no files.
_MARKER_FILES = {"MERGE_HEAD": "merge", "rebase-merge": "rebase", "rebase-apply": "rebase", "BISECT_LOG": "bisect"}
_MARKER_REFS = {"CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}
_HIDING_FLAGS = {"S": ["--skip-worktree"], "s": ["--skip-worktree", "--assume-unchanged"], "h": ["--assume-unchanged"]}
TREE = 0o40000  # The mode of a folder.
_LONGEST_PATHSPECS = 8000  # Characters.
_OBJECT_ID = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64})$")
# What GitPython raises for a ref that it cannot read. Git is then asked, and has the last word.
_UNREADABLE_REF = (ValueError, TypeError, AssertionError, IndexError, OSError, ImportError)


@dataclass(frozen=True, slots=True)
class TreeEntry:
    """What a tree or the index holds for one name."""

    mode: int
    oid: str

    def holds(self, data: bytes) -> bool:
        return object_id("blob", data, self.oid) == self.oid


class BranchRename(NamedTuple):
    time: int
    old_name: str
    present_name: str


def object_id(kind: str, data: bytes, like: str) -> str:
    """The id that git gives an object, in the repository that the id `like` is from."""
    algorithm = hashlib.sha1 if len(like) == 40 else hashlib.sha256
    return algorithm(b"%s %d\0%s" % (kind.encode(), len(data), data), usedforsecurity=False).hexdigest()


def pathspecs(paths: Collection[str]) -> list[str]:
    """Arguments that limit a command to those paths, or none if they are many: the caller then filters its output.

    Git compares every file with every argument, and a command line has a limit.
    """
    return ["--", *paths] if sum(map(len, paths)) <= _LONGEST_PATHSPECS else []


def git_status(git: Git, *options: str) -> list[tuple[str, str]]:
    """Each path that `git status` lists, with its two letters: for the index, then for the work tree."""
    return [(line[3:], line[:2]) for line in git.fields("status", "--porcelain", "-z", "--no-renames", *options)]


class Repository:
    def __init__(self, root: Path, git: Git | None = None) -> None:
        self.root = root
        self.git = git or Git(root)

    @classmethod
    def at(cls, root: Path) -> Repository | None:
        return cls(root) if git_program() and find_root(root) == root else None

    @cached_property
    def git_dir(self) -> Path:
        plain = self.root / ".git"
        return plain if plain.is_dir() else Path(self.git.text("rev-parse", "--absolute-git-dir"))

    def branch(self) -> str:
        """The checked-out branch, born or not, or DETACHED."""
        ref = self._branch_by_gitpython()
        name = str(ref.path) if ref else self.git.text("symbolic-ref", "-q", "HEAD", ok=(0, 1))
        return name.removeprefix("refs/heads/") or DETACHED

    def renames(self) -> list[BranchRename]:
        """Every renaming of a branch, with the name that it has now. `git branch -m` takes the reflog along."""
        options = ("-g", "--branches", "--no-show-signature", "--date=unix", "--grep-reflog=^Branch: renamed ")
        listed = self.git.text("log", *options, "--format=%gD %gs", ok=(0, 128))
        found = re.findall(r"(?m)^(?:refs/heads/)?(\S+)@\{(\d+)\} Branch: renamed refs/heads/(\S+) to ", listed)
        return [BranchRename(int(time), old, present) for present, time, old in found]

    def head(self) -> str | None:
        """The id of the checked-out commit. None before the first commit."""
        return self.read_ref("HEAD") or self.git.text("rev-parse", "-q", "--verify", "HEAD^{commit}", ok=(0, 1)) or None

    def tip(self, branch: str) -> str | None:
        """The branch's commit. None if there is no such branch."""
        ref = f"refs/heads/{branch}"
        return self.read_ref(ref) or self.git.text("rev-parse", "-q", "--verify", ref, ok=(0, 1)) or None

    def read_ref(self, name: str) -> str | None:
        """The id that HEAD or a full ref names, without starting git. None if that cannot be told from the files."""
        if branch := self._branch_by_gitpython():
            with suppress(*_UNREADABLE_REF):
                return branch.dereference_recursive(branch.repo, branch.path if name == "HEAD" else name)
        return None

    def _branch_by_gitpython(self) -> Reference | None:
        """The branch, read from the files, which is far quicker than git. None if detached, or with a reftable."""
        with suppress(*_UNREADABLE_REF):
            load_gitpython(git_program() or "git")
            from git import HEAD

            ref = HEAD(self._ref_folders).reference
            # GitPython ends a name at any kind of space, while git allows all but the plain one.
            is_complete = (self.git_dir / "HEAD").stat().st_size == len(os.fsencode(f"ref: {ref.path}\n"))
            return ref if is_complete and not ref.name.startswith(".") else None
        return None

    @cached_property
    def _ref_folders(self) -> Any:
        """All that GitPython's refs need of a `Repo`. A real one obeys GIT_COMMON_DIR, and knows no SHA-256 ids."""
        pointer = self.git_dir / "commondir"  # In a linked work tree.
        common = self.git_dir / os.fsdecode(pointer.read_bytes().strip()) if pointer.exists() else self.git_dir
        return SimpleNamespace(git_dir=self.git_dir, common_dir=common, re_hexsha_only=_OBJECT_ID)

    def operation_under_way(self) -> str | None:
        found = [name for marker, name in _MARKER_FILES.items() if (self.git_dir / marker).exists()]
        found += compress(_MARKER_REFS.values(), self.objects(_MARKER_REFS))
        if found:
            return found[0]
        # `stash pop` and `merge --squash` leave their conflicts without a marker.
        return "merge" if self.git.run("ls-files", "--unmerged") else None

    def uncommitted(self, paths: Iterable[str] = ()) -> set[str]:
        """The paths at which the work tree or the index differs from HEAD: of those that are given, if any are."""
        wanted = set(paths)
        return {path for path, _ in git_status(self.git, "-uall", *pathspecs(wanted)) if not wanted or path in wanted}

    def hidden(self, paths: Collection[str] = ()) -> dict[str, list[str]]:
        """The files whose local changes, such as a password, git overlooks, with the options of `update-index`."""
        listed = self.git.fields("ls-files", "-z", "-v", *pathspecs(paths))
        return {line[2:]: _HIDING_FLAGS[line[0]] for line in listed if line[0] in _HIDING_FLAGS}

    def ignored(self, paths: Collection[str]) -> set[str]:
        """The given paths that git ignores. A file that is in the index does not count."""
        git = self.git.with_env({"GIT_LITERAL_PATHSPECS": None})  # This command takes no patterns, and refuses that.
        names = os.fsencode("".join(f"./{path}\0" for path in paths))
        found = {name[2:] for name in git.fields("check-ignore", "-z", "--stdin", "--no-index", stdin=names, ok=(0, 1))}
        return found.difference(self.staged(found))

    def last_commit_time(self) -> int:
        """When HEAD was committed; 0 before the first commit."""
        return int(self.git.text("log", "-1", "--no-show-signature", "--format=%ct", ok=(0, 128)) or 0)

    def put_away(self, branch: str, since: float) -> set[str]:
        """The files that a stash, or a commit of that branch which HEAD lacks, has changed since then."""
        stashes = self.git.text("rev-list", "-g", "--ignore-missing", "refs/stash", "--", ok=(0, 128, 129)).split()
        options = ("--no-show-signature", "--format=", "-z", "--name-only", "--no-renames", "-c", "--root")
        revisions = ("--ignore-missing", f"--max-age={int(since)}", *stashes, f"refs/heads/{branch}", "^HEAD")
        return set(self.git.fields("log", *options, *revisions, "--"))

    def objects(self, names: Iterable[str]) -> list[tuple[str, bytes] | None]:
        """The id and content of each named object, in one call; None where there is none."""
        names = list(names)
        output = self.git.run("cat-file", "--batch", stdin=os.fsencode("".join(f"{name}\n" for name in names)))
        found: list[tuple[str, bytes] | None] = []
        position = 0
        for _ in names:
            start = output.index(b"\n", position) + 1
            header = re.fullmatch(rb"([0-9a-f]+) \w+ (\d+)\n", output[position:start])
            found.append((header[1].decode(), output[start : start + int(header[2])]) if header else None)
            position = start + int(header[2]) + 1 if header else start
        return found

    def files(self, entries: Mapping[str, TreeEntry]) -> dict[str, FileState]:
        """The files behind those entries, as git stores them."""
        found = self.objects(entry.oid for entry in entries.values())
        pairs = zip(entries.items(), found, strict=True)
        return {path: FileState(blob[1], entry.mode) for (path, entry), blob in pairs if blob}

    def checked_out(self, entry: TreeEntry, path: str) -> FileState:
        """The file as the user would see it at that path, after git's filters: not an LFS pointer, nor ciphertext."""
        how = ("blob",) if entry.mode == LINK else ("--filters", f"--path={path}")
        return FileState(self.git.run("cat-file", *how, entry.oid), entry.mode)

    def committed(self, commit: str | None, paths: Iterable[str]) -> dict[str, TreeEntry]:
        if commit is None or not (wanted := set(paths)):
            return {}
        listed = (line.split("\t", 1) for line in self.git.fields("ls-tree", "-z", "-r", commit, *pathspecs(wanted)))
        blobs = ((info, path) for info, path in listed if path in wanted and " blob " in info)
        return {path: TreeEntry(int(info[:6], 8), info.split()[2]) for info, path in blobs}

    def staged(self, paths: Iterable[str]) -> dict[str, TreeEntry]:
        if not (wanted := set(paths)):
            return {}
        listed = (line.split("\t", 1) for line in self.git.fields("ls-files", "-z", "--stage", *pathspecs(wanted)))
        return {path: TreeEntry(int(info[:6], 8), info.split()[1]) for info, path in listed if path in wanted}

    def store(self, state: FileState, path: str | None = None) -> TreeEntry:
        """Add a blob. With `path` it is that file's working content, and passes through git's filters first."""
        filters = f"--path={path}" if path and state.mode != LINK else "--no-filters"
        command = ("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin", filters)
        return TreeEntry(state.mode, self.git.text(*command, stdin=state.data))

    def store_all(self, files: Mapping[str, FileState]) -> dict[str, TreeEntry]:
        """Add a blob for each file, as `store` does. All that have this content on disk take one call together."""
        saved = [path for path, state in files.items() if len(files) > 1 and self._is_saved(path, state)]
        command = ("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths")
        oids = self.git.text(*command, stdin=os.fsencode("\n".join(saved))).split() if saved else []
        found = {path: TreeEntry(files[path].mode, oid) for path, oid in zip(saved, oids, strict=True)}
        # Other content is a filter's work, or the file was saved again meanwhile.
        found = {path: entry for path, entry in found.items() if entry.holds(files[path].data)}
        return {path: found.get(path) or self.store(state, path) for path, state in files.items()}

    def _is_saved(self, path: str, state: FileState) -> bool:
        file, is_plain_name = self.root / path, path.isprintable() and not path.startswith('"')
        with suppress(OSError):
            return is_plain_name and state.mode != LINK and file.is_file() and file.read_bytes() == state.data
        return False

    def commit_tree(self, tree: str, parent: str | None, message: str, env: Mapping[str, str] | None = None) -> str:
        """Add a commit that no ref names yet. No hook runs, and nothing is signed."""
        command = (*UTF8_MESSAGE, "commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), tree)
        return self.git.with_env(env or {}).text(*command, stdin=message.encode(errors="replace"))


# --- Git's names for files, where the disk has others: after `mv README.md readme.md` on macOS, git sees no change.


def in_gits_spelling(repository: Repository, changes: Sequence[FileChange]) -> list[FileChange]:
    """The changes under git's names. Under the disk's, a commit would gain a second file or folder."""
    names = gits_names(repository, {path for change in changes for path in (change.source, change.path)})
    # Where a run has changed the spelling of a file or a folder, both are meant.
    pairs = [(change.source, change.path) for change in changes if folded(change.source) == folded(change.path)]
    meant = tuple(_up_to_the_difference(*pair[::way]) for pair in pairs if len(set(pair)) > 1 for way in (1, -1))
    names |= {path: path for path in names if f"{path}/".startswith(meant)}
    return [
        replace(change, path=names[change.path], renamed_from=change.renamed_from and names[change.renamed_from])
        for change in changes
    ]


def _up_to_the_difference(old: str, new: str) -> str:
    end = new.find("/", len(posixpath.commonprefix([old, new])))
    return f"{new}/" if end < 0 else new[: end + 1]


def gits_names(repository: Repository, paths: Collection[str]) -> dict[str, str]:
    root = repository.root
    may_differ = stored_name(root, ".GIT") == ".git" or not all(map(str.isascii, paths))
    if not (paths and may_differ) or repository.staged(paths).keys() >= set(paths):
        return {path: path for path in paths}
    tracked = set(repository.git.fields("ls-files", "-z"))
    folders = tracked
    while folders := set(map(posixpath.dirname, folders)) - tracked:
        tracked = tracked | folders
    by_folded = {folded(path): path for path in tracked}

    def name_of(path: str) -> str:
        twin = path if path in tracked else by_folded.get(folded(path))
        if twin and (stored_path(root, twin) == path or not ((root / path).exists() or (root / twin).exists())):
            return twin
        folder, name = posixpath.split(path)
        return posixpath.join(folder and name_of(folder), name)

    return {path: name_of(path) for path in paths}
