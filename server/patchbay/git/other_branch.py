"""A commit on a branch that is not checked out. The user's files, index and HEAD play no part in it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError
from patchbay.git.command import NO_HOOKS, SLOW_SECONDS, Git, GitError
from patchbay.git.commits import Entries, TreeEditor, commit_as_usual
from patchbay.git.repository import Repository
from patchbay.settings.project import git_folders

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")


def check_branch_name(repository: Repository, branch: str) -> None:
    git, ref = repository.git, f"refs/heads/{branch}"
    is_special = branch in ("HEAD", "@") or branch.startswith(("-", "refs/")) or not branch.isprintable()
    if is_special or git.text("check-ref-format", "--normalize", ref, ok=(0, 1)) != ref:
        raise UsageError(f"Git takes no branch named {branch!r}. Choose a name such as fix/login.")
    for other in git.text("for-each-ref", "--format=%(refname:strip=2)", "refs/heads").splitlines():
        if other.startswith(f"{branch}/") or branch.startswith(f"{other}/"):
            raise UsageError(f"Git cannot have a branch {branch} beside your branch {other}. Choose another name.")


def check_not_checked_out(repository: Repository, branch: str) -> None:
    """A commit there would look like an edit that takes it back. A rebase holds its branch too."""
    ref, common = f"refs/heads/{branch}", git_folders(repository.root)[-1]
    trees = (tree.splitlines() for tree in repository.git.text("worktree", "list", "--porcelain").split("\n\n"))
    if folder := next((lines[0].removeprefix("worktree ") for lines in trees if f"branch {ref}" in lines), None):
        raise PatchbayError(
            f"Branch {branch} is checked out in {folder}. Switch away from it there, or choose another.", "other_branch"
        )
    rebased = (file for pattern in ("", "worktrees/*/") for file in common.glob(f"{pattern}rebase-*/head-name"))
    if any(os.fsdecode(file.read_bytes()).strip() == ref for file in rebased):
        raise PatchbayError(f"Branch {branch} is being rebased. Complete that, or choose another.", "other_branch")


def branch_moved(branch: str) -> PatchbayError:
    message = f"Branch {branch} has moved meanwhile, so nothing was committed. Look at `git log {branch}`"
    return PatchbayError(f"{message}, and accept again to commit on top of that.", "branch_moved")


def commit_on(
    repository: Repository,
    branch: str,
    parent: str,
    files: Entries,
    message: str,
    dependencies: Callable[[], Collection[str]] | None,
) -> str:
    """Commit `parent` with `files` set. `dependencies` are ignored folders for the hooks; with None, no hook runs."""
    git, ref, is_new = repository.git, f"refs/heads/{branch}", repository.tip(branch) is None
    editor = TreeEditor(repository, parent, files)
    editor.add_version(files)
    (tree,) = editor.write()
    hooks = repository.root / git.text("rev-parse", "--git-path", "hooks")
    has_hooks = dependencies is not None and (
        any(os.access(hooks / name, os.X_OK) for name in _COMMIT_HOOKS)
        or bool(git.run("config", "--get-regexp", r"^hook\..*\.command$", ok=(0, 1)))
    )
    # A relative `core.hooksPath` would be looked for in the checkout, and git may ignore that folder.
    options = () if hooks == git_folders(repository.root)[-1] / "hooks" else ("-c", f"core.hooksPath={hooks}")
    with _work_tree(repository, ref) as own:
        own.run("read-tree", "--reset", *(["-u"] if has_hooks else []), tree, seconds=SLOW_SECONDS)
        for folder in dependencies() if dependencies and has_hooks else ():
            _lend(repository.root / folder, own.folder / folder)
        if is_new:
            git.run(*NO_HOOKS, "update-ref", "-m", "branch: Created from HEAD", ref, parent, "")
        try:
            if repository.tip(branch) != parent:
                raise branch_moved(branch)
            _commit(own, options, files, message, hooks=dependencies is not None, may_be_reformatted=has_hooks)
        except PatchbayError as error:
            if repository.tip(branch) != parent:
                raise branch_moved(branch) from None
            if is_new:
                git.run(*NO_HOOKS, "update-ref", "-d", ref, parent)
            raise PatchbayError(str(error), "commit_refused") from None
    return repository.tip(branch) or ""


def push_command(repository: Repository, branch: str) -> list[str]:
    remotes = repository.git.text("remote").split()
    own = repository.git.text("config", f"branch.{branch}.remote", ok=(0, 1))
    return ["git", "push", "-u", own or ("origin" if "origin" in remotes or not remotes else remotes[0]), branch]


def _commit(
    git: Git, options: tuple[str, ...], files: Entries, message: str, hooks: bool, may_be_reformatted: bool
) -> None:
    try:
        commit_as_usual(git, message, hooks, options=options)
    except GitError:
        if not (may_be_reformatted and (changed := files.keys() & git.fields("diff", "--name-only", "-z"))):
            raise
        # A hook reformatted the files and then failed, to have them added again.
        git.run("update-index", "-z", "--stdin", stdin=os.fsencode("".join(f"{path}\0" for path in changed)))
        commit_as_usual(git, message, hooks, options=options)


@contextmanager
def _work_tree(repository: Repository, ref: str) -> Iterator[Git]:
    """An empty work tree on that branch. Git is not told of it, or after a crash the branch would stay taken.

    Its own git folder lies in the repository's, so that `includeIf "gitdir:…"` gives it the same identity and key.
    """
    with (
        tempfile.TemporaryDirectory(prefix="patchbay-", dir=git_folders(repository.root)[-1]) as own,
        tempfile.TemporaryDirectory(prefix="patchbay-", ignore_cleanup_errors=True) as folder,
    ):
        Path(own, "commondir").write_bytes(b"..\n")
        Path(own, "HEAD").write_bytes(b"ref: refs/heads/.invalid\n")
        Path(own, "reftable").mkdir()
        (tree := Path(folder).resolve() / (repository.root.name or "project")).mkdir()
        (tree / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(own))
        (git := Git(tree)).run(*NO_HOOKS, "symbolic-ref", "HEAD", ref)
        yield git


def _lend(real: Path, place: Path) -> None:
    """Entry by entry: a link is no folder, so `node_modules/` in .gitignore would not cover it."""
    with suppress(OSError):
        place.mkdir()
        for entry in real.iterdir():
            (place / entry.name).symlink_to(entry, entry.is_dir())
