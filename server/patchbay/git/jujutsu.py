"""Committing in a repository that git shares with Jujutsu."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import REPOSITORY_VARIABLES
from patchbay.git.repository import Repository
from patchbay.process.child import run_child

_WORKING_CHANGE = ("log", "--no-graph", "--revisions=@", "--template=change_id")


@contextmanager
def keeping_working_change(repository: Repository) -> Iterator[None]:
    """For a block that moves HEAD. Left alone, jj would start a new working change and leave the user's behind."""
    root, before = repository.root, None
    with suppress(PatchbayError):
        before = (root / ".jj").is_dir() and _jj(root, *_WORKING_CHANGE)
    yield
    with suppress(PatchbayError):  # No step touches a file, and the commit stands in any case.
        if before and (started := _jj(root, *_WORKING_CHANGE)) != before:
            _jj(root, "rebase", "--source", before, "--destination", repository.head() or "")
            _jj(root, "restore", "--from", started, "--into", before)
            _jj(root, "edit", before)
            _jj(root, "abandon", f"present({started})")


def _jj(root: Path, *words: str) -> str:
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    ended = run_child(["jj", "--color=never", *words], cwd=root, env=env, timeout=limits.GIT_SECONDS)
    if ended.status:
        raise PatchbayError(ended.stderr)
    return ended.stdout.strip()
