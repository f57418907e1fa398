"""The session's ref: a commit for each landing, made without touching HEAD, the index or the stash."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from patchbay.git.command import NO_HOOKS, GitError
from patchbay.git.repository import BranchRename, Repository, TreeEntry
from patchbay.git.spelling import in_gits_spelling
from patchbay.git.trees import TreeEditor
from patchbay.records import LINK, FileChange
from patchbay.text.printable import printable

# The commit that HEAD was at. When HEAD has moved since the ref's last commit, the session goes on from there.
_BASE = "Patchbay-Base"
_BASE_LINE = rf"\n{_BASE}: ([0-9a-f]+)\n\Z".encode()
RUN_TRAILER = "Patchbay-Run"
_TRAILER = re.compile(r"[\w-]+: \S")
_STAND_IN = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Patchbay"), ("EMAIL", "patchbay@localhost"))
}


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


def bases_of(repository: Repository, commits: Sequence[str]) -> list[str | None]:
    """For each commit of a session, where HEAD was when it landed. None if it is gone, or there was no HEAD."""
    found = (commit and re.search(_BASE_LINE, commit[1]) for commit in repository.objects(commits))
    return [base[1].decode() if base else None for base in found]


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
    with ThreadPoolExecutor(2) as threads:  # Each of these steps is a process.
        blobs = {
            change.path: threads.submit(repository.store, change.after, change.path)
            for change in changes
            if change.after
        }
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
        stored = after[change.path] = TreeEntry(new.mode, blobs[change.path].result().oid) if new else None
        # Unless filters are at work, a file that is as committed needs no call.
        if old and new and stored and known and stored.holds(new.data) and known.holds(old.data):
            before[change.source] = TreeEntry(old.mode, known.oid)
        else:
            before[change.source] = repository.store(old, change.source) if old else None

    # A first commit needs a parent to be compared with.
    if parent is None or any(tree.get(path) != entry for path, entry in before.items()):
        tree.add_version(before)
    tree.add_version(after)
    *checkpoints, landed = tree.write()
    for checkpoint in checkpoints:
        parent = _commit(
            repository, checkpoint, parent, with_trailers("Checkpoint: your own edits", [f"{_BASE}: {base}"])
        )
    commit = _commit(repository, landed, parent, with_trailers(message, [*trailers, f"{_BASE}: {base}"]))
    # The reflog keeps the commits that are left behind when the session moves to a new HEAD.
    repository.git.run(*NO_HOOKS, "update-ref", "--create-reflog", "-m", "landing", ref, commit, tip[0] if tip else "")
    return commit


def find_commit(repository: Repository, branch: str, trailer: str, value: str) -> str | None:
    """The session's commit with that trailer, if it is among the latest."""
    listed = repository.git.text(
        "log", "-20", "--no-show-signature", f"--format=%H %(trailers:key={trailer},valueonly,separator=%x20)",
        f"refs/{session_ref(branch)}", "--", ok=(0, 128),
    )  # fmt: skip
    return next((line.split()[0] for line in listed.split("\n") if line.split()[1:] == [value]), None)


def _commit(repository: Repository, tree: str, parent: str | None, message: str) -> str:
    try:
        return repository.commit_tree(tree, parent, message)
    except GitError:  # The user has no identity, and a private ref needs none of theirs.
        return repository.commit_tree(tree, parent, message, _STAND_IN)
