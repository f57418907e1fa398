"""The little that a copy needs to know about the user's repository, which it only ever reads."""

import os
from contextlib import suppress
from pathlib import Path

from patchbay.git.command import Git


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def reader(root: Path) -> Git:
    """git in this very folder, never in a repository above it."""
    return Git(root, {"GIT_CEILING_DIRECTORIES": str(root.parent)})


def git_folders(root: Path) -> list[Path]:
    """The work tree's own git folder and then, for a linked worktree, the one that it shares."""
    folders = []
    with suppress(OSError):
        own = root / ".git"
        if not own.is_dir():
            own = root / os.fsdecode(own.read_bytes()).removeprefix("gitdir:").strip()
        folders.append(own.resolve(strict=True))
        folders.append((own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve(strict=True))
    return folders
