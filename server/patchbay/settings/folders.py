"""Where Patchbay keeps things: the platform's user folders, never the project."""

import contextlib
import hashlib
import os
import shutil
from pathlib import Path

import platformdirs

from patchbay.errors import PatchbayError

_NEXT_TO_NOTHING = 64 * 1024  # Bytes.


def config_folder() -> Path:
    """The user's settings."""
    return platformdirs.user_config_path("patchbay", appauthor=False)


def state_folder() -> Path:
    """Records, logs and trust."""
    return private_folder(platformdirs.user_state_path("patchbay", appauthor=False))


def engines_folder(root: Path) -> Path:
    """The socket and the key of a project's engine. No sandbox shows it."""
    return state_folder() / "engines" / project_key(root)


def scratch_folder(conversation: str) -> Path:
    """What a conversation's agent has made for itself, such as a database, while no copy holds that."""
    return cache_folder().resolve() / "scratch" / conversation


def cache_folder() -> Path:
    """Copies of projects: safe to delete while nothing runs."""
    return private_folder(platformdirs.user_cache_path("patchbay", appauthor=False))


def data_folder() -> Path:
    """Agent programs that `patchbay install` put in place."""
    return platformdirs.user_data_path("patchbay", appauthor=False)


def private_folder(path: Path) -> Path:
    """`path`, made if need be, for the user's eyes only."""
    # If that fails, on a full disk say, so does the first write there, where the error can be explained.
    with contextlib.suppress(OSError):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def private_opener(name: str, flags: int) -> int:
    """For `open`: a new file is for the user's eyes only."""
    return os.open(name, flags, 0o600)


def project_key(root: Path) -> str:
    """A file name that stands for a project."""
    return hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


def is_disk_full(folder: Path) -> bool:
    """For explaining a failed write: git and SQLite do not always say that this is why."""
    try:
        return shutil.disk_usage(folder).free < _NEXT_TO_NOTHING
    except OSError:
        return False


def disk_full(folder: Path) -> PatchbayError:
    return PatchbayError(f"The disk that holds {folder} is full. Free some disk space, then try again.", "disk_full")
