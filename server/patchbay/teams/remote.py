"""A scratch git remote that the agents of one team share. It knows nothing of the user's repository."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from patchbay.errors import PatchbayError, unknown
from patchbay.git.command import Git
from patchbay.git.commits import TreeEditor
from patchbay.git.repository import Repository, TreeEntry
from patchbay.landing.combine import Conflict
from patchbay.records import FileChange
from patchbay.teams.changes import difference, merge_into
from patchbay.workspace.copy import Copy

_OWN_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = ("-c", "user.name=Patchbay", "-c", "user.email=patchbay@localhost")


class Remote:
    """An agent program reaches it with git. A model reaches it with `push` and `pull`.

    Those two never run git in the model's copy: it could have named a program in that repository's configuration.
    """

    def __init__(self, folder: Path, start: Copy) -> None:
        folder.mkdir()
        self._folder, self._repository = folder, Repository(folder)
        self._git = self._repository.git = Git(folder, _OWN_CONFIG)
        self._git.run("init", "-q", "--bare", "--template=", "--object-format=sha1")
        self._git.run("symbolic-ref", "HEAD", "refs/heads/main")
        start.commit_the_start()
        self._git.run("fetch", "-q", str(start.folder()), "main:main")
        self._start = self._git.text("rev-parse", "main")
        self._heads: dict[str, list[str]] = {}  # For each model, the commits that its files rest on.

    def connect(self, name: str, copy: Copy) -> None:
        """Before a program starts: put its repository on branch `name`, from the start that all share."""
        copy.commit_the_start()
        git = Git(copy.folder(), _OWN_CONFIG)
        git.run("remote", "add", "origin", str(self._folder))
        git.run("fetch", "-q", "origin", "main")
        git.run("reset", "-q", self._start)
        git.run("checkout", "-q", "-b", name)
        git.run("config", "pull.rebase", "false")
        git.run("config", "push.default", "current")

    def push(self, name: str, copy: Copy, message: str) -> str:
        files = {c.path: self._repository.store(c.after) if c.after else None for c in copy.changes()}
        editor = TreeEditor(self._repository, self._start, files)
        editor.add_version(files)
        [tree] = editor.write()
        parents = [word for head in self._heads.get(name, [self._start]) for word in ("-p", head)]
        commit = self._git.text(*_IDENTITY, "commit-tree", *parents, tree, stdin=message.encode(errors="replace"))
        self._git.run("update-ref", f"refs/heads/{name}", commit)
        self._heads[name] = [commit]
        return f"Pushed to the branch {name}."

    def pull(self, name: str, copy: Copy, branch: str) -> str:
        listed = self._git.text("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        tips = dict(line.split(" ") for line in listed.splitlines())
        if branch not in tips:
            raise PatchbayError(f"{unknown('branch', branch, tips)} A teammate's is there once they have pushed.")
        common = self._newest_common(
            self._git.text("rev-list", "--topo-order", tips[branch]).split(), self.history(name)
        )
        changes = difference(self._changes_at(common, copy), self._changes_at(tips[branch], copy))
        try:
            merge_into(copy, changes)
        except Conflict as conflict:
            raise PatchbayError(
                f"Nothing was pulled: you and {branch} changed the same lines of {', '.join(conflict.paths)}."
            ) from None
        self._heads[name] = [*dict.fromkeys([*self._heads.get(name, [self._start]), tips[branch]])]
        return f"Merged {branch}. Changed: {', '.join(change.path for change in changes) or 'nothing'}."

    def history(self, name: str, copy: Copy | None = None) -> list[str]:
        """The commits that an agent's files rest on, newest first. Give the `copy` of a program."""
        git = Git(copy.folder(), _OWN_CONFIG) if copy else self._git
        heads = ["HEAD"] if copy else self._heads.get(name, [self._start])
        return git.text("rev-list", "--topo-order", *heads, "--", ok=(0, 128)).split()

    def unshared(
        self, changes: Sequence[FileChange], history: Sequence[str], others: Iterable[str], copy: Copy
    ) -> list[FileChange]:
        """An agent's changes since the last commit that it has in common with the others."""
        return difference(self._changes_at(self._newest_common(history, others), copy), changes)

    def _newest_common(self, history: Sequence[str], others: Iterable[str]) -> str:
        known = set(others)
        return next((c for c in history if c in known and self._repository.objects([c])[0]), self._start)

    def _changes_at(self, commit: str, copy: Copy) -> list[FileChange]:
        """From the start to that commit, but for what `copy` may not hold."""
        fields = self._git.fields("diff-tree", "-r", "-z", "--no-renames", self._start, commit)
        sides: tuple[dict[str, TreeEntry], dict[str, TreeEntry]] = ({}, {})
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = facts[1:].split()
            if not copy.exclusions.excludes(path):
                sides[0][path], sides[1][path] = TreeEntry(int(old_mode, 8), old), TreeEntry(int(new_mode, 8), new)
        before, after = map(self._repository.files, sides)
        return [FileChange(path, before.get(path), after.get(path)) for path in sides[0]]
