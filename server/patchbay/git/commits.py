"""The commits that Patchbay makes in the user's repository: on a session's ref, and on the user's branch.

The session's ref gets a commit for each landing, made without touching HEAD, the index or the stash.
"""

from __future__ import annotations

import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from patchbay.errors import PatchbayError, UsageError
from patchbay.git.command import NO_HOOKS, SLOW_SECONDS, UTF8_MESSAGE, Git, GitError
from patchbay.git.repository import (
    TREE,
    BranchRename,
    Repository,
    TreeEntry,
    git_status,
    in_gits_spelling,
    object_id,
    pathspecs,
)
from patchbay.process.background import thread_pool
from patchbay.process.caller import at_callers_terminal
from patchbay.records import LINK, FileChange
from patchbay.text.printable import printable

# The commit that HEAD was at. When HEAD has moved since the ref's last commit, the session goes on from there.
_BASE = "Patchbay-Base"
RUN_TRAILER, LANDING_TRAILER = "Patchbay-Run", "Patchbay-Landing"
_LAST_TRAILERS = re.compile(rf"\n{LANDING_TRAILER}: \w+-(\d+)\n{_BASE}: (?:none|([0-9a-f]+))\n\Z".encode())
_TRAILER = re.compile(r"[\w-]+: \S")
_OWN_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Patchbay"), ("EMAIL", "patchbay@localhost"))
}

# For each project: where HEAD was at this process's latest landing, and that landing's commit.
_last_landing: dict[Path, tuple[str | None, str]] = {}


class LandingCommit(NamedTuple):
    id: str
    base: str | None  # Where HEAD was when it landed.
    message: str


def session_ref(branch: str) -> str:
    """The short name. `/` is escaped, or the sessions of branches `a` and `a/b` could not both exist."""
    return "patchbay/" + branch.replace("%", "%25").replace("/", "%2F")


def with_trailers(message: str, trailers: Iterable[str]) -> str:
    """A message that is fit to commit. Git sees only a last paragraph as trailers, so ours join those that it has."""
    text, lines = printable(message).strip(), [" ".join(printable(line).split()) for line in trailers]
    earlier, _, last = text.rpartition("\n\n")
    has_own = earlier and all(_TRAILER.match(line) for line in last.split("\n"))
    added = [line for line in dict.fromkeys(lines) if line not in last.split("\n")]
    return "\n".join([text, *([] if has_own or not added else [""]), *added, ""])


def present_name(branch: str, since: float, renames: Iterable[BranchRename]) -> str:
    """What the branch that had this name at that time is called now."""
    later = (rename for rename in sorted(renames) if rename.old_name == branch and rename.time >= int(since))
    return next((rename.present_name for rename in later), branch)


def landing_commits(repository: Repository, commits: Iterable[str]) -> dict[int, LandingCommit]:
    """The given commits that git still has, by the number of their landing."""
    found = {}
    for commit, data in filter(None, repository.objects(commits)):
        if trailers := _LAST_TRAILERS.search(data):
            message = data.partition(b"\n\n")[2].decode(errors="replace")
            found[int(trailers[1])] = LandingCommit(commit, trailers[2].decode() if trailers[2] else None, message)
    return found


def latest_landing(repository: Repository, branch: str) -> tuple[str, str] | None:
    """The last commit on that branch's session ref, and its run."""
    tip = repository.objects([f"refs/{session_ref(branch)}"])[0]
    run = re.search(rf"(?m)^{RUN_TRAILER}: (\w+)$".encode(), tip[1]) if tip else None
    return (tip[0], run[1].decode()) if tip and run else None


def commit_landing(
    repository: Repository, branch: str, changes: Sequence[FileChange], message: str, trailers: Sequence[str]
) -> str:
    """Commit exactly `changes`, after a checkpoint of the user's own edits to those files if there are any."""
    ref, changes = f"refs/{session_ref(branch)}", in_gits_spelling(repository, changes)
    with thread_pool(1) as thread:  # Each of these steps is a process.
        blobs = thread.submit(repository.store_all, {change.path: change.after for change in changes if change.after})
        head, tip, parent = _where_to_commit(repository, ref)
        tree = TreeEditor(repository, parent, [path for change in changes for path in (change.source, change.path)])

    before: dict[str, TreeEntry | None] = {}
    after: dict[str, TreeEntry | None] = {}
    for change in changes:
        before[change.path] = after[change.source] = None
    for change in changes:
        old, new, known = change.before, change.after, tree.get(change.source)
        if old and new and known and LINK not in (known.mode, old.mode) and old.mode == new.mode:
            # The mode on disk may mean nothing (core.fileMode, Windows), so one that did not change stays as committed.
            old, new = replace(old, mode=known.mode), replace(new, mode=known.mode)
        stored = after[change.path] = TreeEntry(new.mode, blobs.result()[change.path].oid) if new else None
        # Unless filters are at work, a file that is as committed needs no call.
        if old and new and stored and known and stored.holds(new.data) and known.holds(old.data):
            before[change.source] = TreeEntry(old.mode, known.oid)
        else:
            before[change.source] = repository.store(old, change.source) if old else None

    commit = _add_commits(
        repository, tree, parent, before, after, with_trailers(message, [*trailers, f"{_BASE}: {head or 'none'}"])
    )
    # The reflog keeps the commits that are left behind when the session moves to a new HEAD.
    repository.git.run(*NO_HOOKS, "update-ref", "--create-reflog", "-m", "landing", ref, commit, tip or "")
    _last_landing[repository.root] = head, commit
    return commit


def drop_landings(
    repository: Repository, branch: str, commits: Sequence[LandingCommit], dropped: Collection[str], run: str
) -> dict[str, str]:
    """Leave nothing of those commits in the ref or its reflog, as they may hold text that the user never saved.

    `commits` are all of the ref's landings, oldest first. Those that rest on a dropped one are made again, and their
    new ids are returned by the old ones. If none is left, an empty commit names `run`, for `latest_landing`.
    """
    tips, broken, new_ids = dict[str | None, str](), set[str | None](), dict[str, str]()
    for commit in commits:
        if commit.id in dropped:
            broken.add(commit.base)
            continue
        parent = tips.pop(commit.base, commit.base)
        if commit.base in broken:
            new_ids[commit.id] = _replayed(repository, commit, parent)
        tips[commit.base] = new_ids.get(commit.id, commit.id)
    if not tips:  # It has no parent, or it would keep alive what the user later removes from the branch.
        message = with_trailers("Nothing has landed since the session was finished", [f"{RUN_TRAILER}: {run}"])
        tips[None] = _commit(repository, repository.git.text("mktree"), None, message)
    ref = f"refs/{session_ref(branch)}"
    repository.git.run(*NO_HOOKS, "update-ref", "-d", ref)
    for tip in tips.values():
        repository.git.run(*NO_HOOKS, "update-ref", "--create-reflog", "-m", "finishing", ref, tip)
    return new_ids


def find_commit(repository: Repository, branch: str, trailer: str, value: str) -> str | None:
    """The session's commit with that trailer, if it is among the latest."""
    listed = repository.git.text(
        "log", "-20", "--no-show-signature", f"--format=%H %(trailers:key={trailer},valueonly,separator=%x20)",
        f"refs/{session_ref(branch)}", "--", ok=(0, 128),
    )  # fmt: skip
    return next((line.split()[0] for line in listed.split("\n") if line.split()[1:] == [value]), None)


def _where_to_commit(repository: Repository, ref: str) -> tuple[str | None, str | None, str | None]:
    """HEAD, the ref's last commit, and the next one's parent. That is the last commit, unless HEAD has moved since."""
    head, tip = repository.read_ref("HEAD"), repository.read_ref(ref)
    if head and (head, tip) == _last_landing.get(repository.root):  # This saves a process in most landings.
        return head, tip, tip
    head_object, tip_object = repository.objects(["HEAD", ref])
    head, tip = (found[0] if found else None for found in (head_object, tip_object))
    goes_on = tip_object and re.search(rf"^{_BASE}: {head or 'none'}\n\Z".encode(), tip_object[1], re.MULTILINE)
    return head, tip, tip if goes_on else head


def _replayed(repository: Repository, commit: LandingCommit, parent: str | None) -> str:
    paths = repository.git.fields("diff-tree", "-r", "-z", "--name-only", f"{commit.id}^", commit.id)
    before, after = ({**dict.fromkeys(paths), **repository.committed(at, paths)} for at in (f"{commit.id}^", commit.id))
    return _add_commits(repository, TreeEditor(repository, parent, paths), parent, before, after, commit.message)


def _add_commits(
    repository: Repository, tree: TreeEditor, parent: str | None, before: Entries, after: Entries, message: str
) -> str:
    """A landing's commit, after its checkpoint if it needs one. `tree` is that of `parent`."""
    # A first commit needs a parent to be compared with.
    if parent is None or any(tree.get(path) != entry for path, entry in before.items()):
        tree.add_version(before)
    tree.add_version(after)
    *checkpoints, landed = tree.write()
    for checkpoint in checkpoints:
        base_trailer = message.splitlines()[-1]
        parent = _commit(repository, checkpoint, parent, with_trailers("Checkpoint: your own edits", [base_trailer]))
    return _commit(repository, landed, parent, message)


def _commit(repository: Repository, tree: str, parent: str | None, message: str) -> str:
    try:
        return repository.commit_tree(tree, parent, message)
    except GitError:  # The user has no identity, and a private ref needs none of theirs.
        return repository.commit_tree(tree, parent, message, _OWN_IDENTITY)


# --- Commits on the user's own branch that take nothing along of what the user has staged or left uncommitted.


def message_to_amend(repository: Repository) -> str:
    """HEAD's message. Raises PatchbayError if that commit is pushed or is a merge."""
    if (head := repository.head()) is None:
        raise PatchbayError("There is no commit to amend yet. Finish without amend.")
    containing = ("--count=1", "--format=%(refname:short)", f"--contains={head}", "refs/remotes")
    if remote := repository.git.text("for-each-ref", *containing):
        raise PatchbayError(f"The last commit has been pushed to {remote}. Finish without amend, or with fixup.")
    return _message_of(repository, head, "%B", "amend")


def subject_to_fix_up(repository: Repository, name: str) -> str:
    """The subject of the named commit. Raises PatchbayError if a rebase could not fold a commit into it."""
    commit = repository.git.text(
        "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}", ok=(0, 1, 128)
    )
    if not commit or not repository.head() or repository.git.text("rev-list", "-1", commit, "^HEAD", "--"):
        raise UsageError(f"`fixup` is {name!r}, which is no commit of this branch. `git log --oneline` lists them.")
    return _message_of(repository, commit, "%s", "fixup")


def _message_of(repository: Repository, commit: str, part: str, option: str) -> str:
    options = ("-1", "--no-show-signature", "--encoding=UTF-8", f"--format=%P%n{part}")
    parents, _, message = repository.git.run("log", *options, commit, "--").decode(errors="replace").partition("\n")
    if " " in parents:
        raise PatchbayError(f"Commit {commit[:10]} is a merge, which would hide the change. Finish without {option}.")
    return message.strip()


def commit_on_branch(
    repository: Repository, files: Entries, staged: Entries, message: str, hooks: bool, amend: bool
) -> str:
    """Commit HEAD with `files` set, and leave `staged` in the index. On a refusal nothing has changed."""
    head = repository.head()
    editor = TreeEditor(repository, head, files)
    editor.add_version(files)
    (tree,) = editor.write()
    was_staged = repository.staged(staged)
    # The index goes first: after a crash in between, the change is staged, and not seemingly reverted.
    _stage(repository, staged, len(tree))
    try:
        if hooks or amend:
            commit = _commit_from_own_index(repository, head, tree, message, hooks, amend)
        else:
            commit = _commit_plainly(repository, head, tree, message)
    except PatchbayError:
        _stage(repository, {path: was_staged.get(path) for path in staged}, len(tree))
        raise
    # Without the files' times in the index, plumbing and shell prompts would call them modified.
    repository.git.run("update-index", "-q", "--refresh", ok=(0, 1, 128))
    return commit


def _stage(repository: Repository, entries: Entries, oid_length: int) -> None:
    git = repository.git
    hidden = {path: flags for path, flags in repository.hidden(entries).items() if entries.get(path)}
    gone = TreeEntry(0, "0" * oid_length)
    # Removals come first, as a file may take the place of a folder.
    ordered = sorted(((entry or gone, path) for path, entry in entries.items()), key=lambda pair: pair[0].mode)
    listing = "".join(f"{entry.mode:o} {entry.oid}\t{path}\0" for entry, path in ordered if path not in hidden)
    git.run("update-index", "-z", "--index-info", stdin=os.fsencode(listing))
    for entry, path in (pair for pair in ordered if pair[1] in hidden):
        # A new entry has no flags. They are set in the same call, so that the file is never seen without them.
        marks = (word for flag in hidden[path] for word in (flag, f"./{path}"))
        git.run("update-index", "--cacheinfo", f"{entry.mode:o},{entry.oid},{path}", *marks)


def _commit_plainly(repository: Repository, head: str | None, tree: str, message: str) -> str:
    commit = repository.commit_tree(tree, head, message)
    repository.git.run(*NO_HOOKS, "update-ref", "-m", "commit: patchbay", "HEAD", commit, head or "")
    return commit


def commit_as_usual(git: Git, message: str, hooks: bool, amend: bool = False, options: Sequence[str] = ()) -> None:
    """`git commit`. With `hooks`, it is also signed if the user's commits are."""
    # Hooks run git too, and expect it as it usually is.
    usual = git.with_env(
        dict.fromkeys(("GIT_LITERAL_PATHSPECS", "GIT_OPTIONAL_LOCKS"))
        | {name: os.environ.get(name, "") for name in ("LC_ALL", "LANGUAGE")}
    )
    command = (*options, "commit") if hooks else (*NO_HOOKS, "commit", "--no-gpg-sign")
    flags = ("-q", "--cleanup=whitespace", "--file=-", "--amend" if amend else "--no-amend")
    text = message.encode(errors="replace")
    at_callers_terminal(partial(usual.run, *UTF8_MESSAGE, *command, *flags, stdin=text, seconds=SLOW_SECONDS))


def _commit_from_own_index(
    repository: Repository, head: str | None, tree: str, message: str, hooks: bool, amend: bool
) -> str:
    """A real `git commit`, from an index of its own that holds `tree` and nothing else."""
    with tempfile.TemporaryDirectory(prefix="patchbay-") as folder:
        index = Path(folder, "index")
        if (repository.git_dir / "index").exists():  # For its file times and sparse bits.
            shutil.copy2(repository.git_dir / "index", index)
        git = repository.git.with_env({"GIT_INDEX_FILE": str(index)})
        git.run("read-tree", "--reset", "-i", tree)
        changed = git_status(git, "-uall", "--ignore-submodules=dirty")
        uncommitted = {path for path, letters in changed if letters[1] != " "}
        if repository.head() != head:
            raise PatchbayError("HEAD moved while the commit was being made. Try again.")
        commit_as_usual(git, message, hooks, amend)
    commit = repository.head() or ""
    added = repository.git.fields("diff-tree", "-r", "-z", "--name-only", tree, commit)
    if swept := sorted(uncommitted.intersection(added)):
        back = ("HEAD", head, commit) if head else ("-d", "HEAD", commit)
        repository.git.run("update-ref", "-m", "patchbay: a hook added uncommitted work", *back)
        raise PatchbayError(
            f"A commit hook added your uncommitted changes in {', '.join(swept)}, so the commit was taken back. "
            "Commit them first, use `patchbay finish --squash` if they are a later run's, or set git.hooks to false."
        )
    if added:  # A formatter's work, say. The user's index must follow it.
        committed = repository.committed(commit, added)
        _stage(repository, {path: committed.get(path) for path in added}, len(tree))
    return commit


# --- New trees from old, rebuilt only along the changed paths, so that the cost does not grow with the project.

_KINDS = {TREE: "tree", 0o160000: "commit"}

Entries = Mapping[str, TreeEntry | None]  # None is no file.


class TreeEditor:
    """The tree of a commit, or an empty one, in which `paths` can be read and set."""

    def __init__(self, repository: Repository, commit: str | None, paths: Iterable[str]) -> None:
        self._git = repository.git
        self._listings: list[str] = []
        self._roots: list[int] = []
        self._expected: set[str] = set()
        self._folders: dict[str, dict[str, TreeEntry]] = {"": {}}
        for path in paths:
            while path := posixpath.dirname(path):
                self._folders[path] = {}
        if commit is None:
            return
        names = [f"{folder}/" if folder else "." for folder in self._folders]
        for line in self._git.fields("ls-tree", "-z", "-t", commit, *(pathspecs(names) or ["-r"])):
            info, path = line.split("\t", 1)
            folder, name = posixpath.split(path)
            if folder in self._folders:
                self._folders[folder][name] = TreeEntry(int(info[:6], 8), info.split()[2])

    def get(self, path: str) -> TreeEntry | None:
        folder, name = posixpath.split(path)
        entry = self._folders[folder].get(name)
        return entry if entry and entry.mode != TREE else None

    def add_version(self, files: Entries) -> None:
        """Make a version of the tree with those files; None removes one."""
        for path, entry in files.items():
            if entry or self.get(path):
                self._set(path, entry)
        for folder in sorted(self._folders, key=len, reverse=True)[:-1]:
            if entries := self._folders[folder]:
                self._expected.add(oid := _tree_id(entries))
                self._set(folder, TreeEntry(TREE, oid))
                self._listings.append(_listing(entries))
            elif not self.get(folder):  # Git has no empty folders; a file may have taken this one's name.
                self._set(folder, None)
        self._roots.append(len(self._listings))
        self._listings.append(_listing(self._folders[""]))

    def write(self) -> list[str]:
        """Store every version, in one call, and return their ids."""
        listings = os.fsencode("".join(f"{listing}\0" for listing in self._listings))
        # A partial clone lacks some of the blobs, and must not fetch them for this.
        made = self._git.text("mktree", "-z", "--missing", "--batch", stdin=listings).split()
        if not self._expected <= set(made):
            raise PatchbayError("git stored a folder under another id than expected. This is a bug: please report it.")
        return [made[index] for index in self._roots]

    def _set(self, path: str, entry: TreeEntry | None) -> None:
        folder, name = posixpath.split(path)
        if entry:
            self._folders[folder][name] = entry
        else:
            self._folders[folder].pop(name, None)


def _listing(entries: Mapping[str, TreeEntry]) -> str:
    return "".join(f"{e.mode:o} {_KINDS.get(e.mode, 'blob')} {e.oid}\t{name}\0" for name, e in entries.items())


def _tree_id(entries: Mapping[str, TreeEntry]) -> str:
    """Worked out here because the folder above needs it, and asking git would take a process for each."""
    order = sorted(entries, key=lambda name: os.fsencode(name + "/" * (entries[name].mode == TREE)))
    data = b"".join(b"%o %s\0%s" % (entries[n].mode, os.fsencode(n), bytes.fromhex(entries[n].oid)) for n in order)
    return object_id("tree", data, entries[order[0]].oid)
