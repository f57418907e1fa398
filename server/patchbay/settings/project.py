"""Which project a path belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterable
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
