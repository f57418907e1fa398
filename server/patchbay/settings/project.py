"""Which project a path belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def find_root(path: Path) -> Path | None:
    """The innermost work tree that holds `path`."""
    ceilings = {Path(name) for name in os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep) if name}
    for folder in (path, *path.parents):
        if folder in ceilings and folder != path:
            break
        if os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD"):
            return folder
    return None


def project_of(path: Path, folders: Iterable[Path] = ()) -> Path:
    """The innermost work tree that holds `path`, else the innermost of `folders`, else its own folder."""
    holding = [folder for folder in folders if folder == path or folder in path.parents]
    own = path if path.is_dir() else path.parent
    return find_root(path) or max(holding, key=lambda folder: len(folder.parts), default=own)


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


def repository_behind(root: Path) -> Path | None:
    """For a linked worktree: the main one, or else the bare repository.

    Any folder can claim to be one, so the repository has to name it too.
    """
    with suppress(OSError, ValueError):
        own, common = git_folders(root)
        named = own / os.fsdecode((own / "gitdir").read_bytes()).strip()
        if own.parent == common / "worktrees" and named.parent.resolve() == root.resolve():
            return common.parent if common.name == ".git" else common
    return None
