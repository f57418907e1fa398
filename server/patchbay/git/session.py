"""The session's ref: a commit for each landing, made without touching HEAD, the index or the stash."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from patchbay.git.command import NO_HOOKS, GitError
from patchbay.git.repository import BranchRename, Repository, TreeEntry
from patchbay.git.spelling import in_gits_spelling
from patchbay.git.trees import Entries, TreeEditor
from patchbay.records import LINK, FileChange
from patchbay.text.printable import printable

# The commit that HEAD was at. When HEAD has moved since the ref's last commit, the session goes on from there.
_BASE = "Patchbay-Base"
RUN_TRAILER, LANDING_TRAILER = "Patchbay-Run", "Patchbay-Landing"
_LAST_TRAILERS = re.compile(rf"\n{LANDING_TRAILER}: \w+-(\d+)\n{_BASE}: (?:none|([0-9a-f]+))\n\Z".encode())
_TRAILER = re.compile(r"[\w-]+: \S")
_STAND_IN = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Patchbay"), ("EMAIL", "patchbay@localhost"))
}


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
    """Those of the commits that git still has, by the number of their landing."""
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
    with ThreadPoolExecutor(1) as thread:  # Each of these steps is a process.
        blobs = thread.submit(repository.store_all, {change.path: change.after for change in changes if change.after})
        head, tip = repository.objects(["HEAD", ref])
        base = head[0] if head else "none"
        goes_on = tip and re.search(rf"^{_BASE}: {base}\n\Z".encode(), tip[1], re.MULTILINE)
        parent = tip[0] if tip and goes_on else head[0] if head else None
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
        repository, tree, parent, before, after, with_trailers(message, [*trailers, f"{_BASE}: {base}"])
    )
    # The reflog keeps the commits that are left behind when the session moves to a new HEAD.
    repository.git.run(*NO_HOOKS, "update-ref", "--create-reflog", "-m", "landing", ref, commit, tip[0] if tip else "")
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
        return repository.commit_tree(tree, parent, message, _STAND_IN)
