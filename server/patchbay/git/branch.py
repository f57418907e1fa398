"""Commits on the user's own branch that take nothing along of what the user has staged or left uncommitted."""

from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError
from patchbay.git.command import NO_HOOKS, UTF8_MESSAGE, Git
from patchbay.git.repository import Repository, TreeEntry
from patchbay.git.trees import Entries, TreeEditor


def message_to_amend(repository: Repository) -> str:
    """HEAD's. Raises PatchbayError if that commit is not to be amended."""
    if (head := repository.head()) is None:
        raise PatchbayError("There is no commit to amend yet. Finish without amend.")
    containing = ("--count=1", "--format=%(refname:short)", f"--contains={head}", "refs/remotes")
    if remote := repository.git.text("for-each-ref", *containing):
        raise PatchbayError(f"The last commit has been pushed to {remote}. Finish without amend, or with fixup.")
    return _message_of(repository, head, "%B", "amend")


def subject_to_fix_up(repository: Repository, name: str) -> str:
    """Of the commit with that name. Raises PatchbayError if a rebase could not fold a commit into it."""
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
    git, hidden = (
        repository.git,
        {path: flags for path, flags in repository.hidden(entries).items() if entries.get(path)},
    )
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
        users = _uncommitted(git)
        if repository.head() != head:
            raise PatchbayError("HEAD moved while the commit was being made. Try again.")
        # Hooks run git too, and expect it as it usually is.
        usual = git.with_env(
            dict.fromkeys(("GIT_LITERAL_PATHSPECS", "GIT_OPTIONAL_LOCKS"))
            | {name: os.environ.get(name, "") for name in ("LC_ALL", "LANGUAGE")}
        )
        command = ("commit",) if hooks else (*NO_HOOKS, "commit", "--no-gpg-sign")
        options = ("-q", "--cleanup=whitespace", "--file=-", "--amend" if amend else "--no-amend")
        usual.run(*UTF8_MESSAGE, *command, *options, stdin=message.encode(errors="replace"))
    commit = repository.head() or ""
    added = repository.git.fields("diff-tree", "-r", "-z", "--name-only", tree, commit)
    if swept := sorted(users.intersection(added)):
        back = ("HEAD", head, commit) if head else ("-d", "HEAD", commit)
        repository.git.run("update-ref", "-m", "patchbay: a hook added uncommitted work", *back)
        raise PatchbayError(
            f"A commit hook added your uncommitted changes in {', '.join(swept)}, so the commit was taken back. "
            "Commit them first, finish with squash if they are a later run's, or set git.hooks to false."
        )
    if added:  # A formatter's work, say. The user's index must follow it.
        committed = repository.committed(commit, added)
        _stage(repository, {path: committed.get(path) for path in added}, len(tree))
    return commit


def _uncommitted(git: Git) -> set[str]:
    """The paths at which the work tree differs from the index."""
    listed = git.fields("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=dirty")
    return {line[3:] for line in listed if line[1] != " "}
