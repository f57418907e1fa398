"""The one name that a file has, on disks that also take other spellings for it.

The disk is asked, not the system: macOS has disks that tell case apart, and Linux has some that do not.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path
from unicodedata import normalize

from patchbay.process.platform import _WINDOWS

# Windows drops a last dot or space, reads `:` as a stream of the file before it, and keeps some names for devices.
_DEVICE = r"\A(?:con|prn|aux|nul|(?:com|lpt)\d) *(?:\.|\Z)"
_RESERVED = re.compile(rf'[<>:"|?*\x00-\x1f]|[. ]\Z|{_DEVICE}', re.IGNORECASE)


def is_reserved(name: str) -> bool:
    return _WINDOWS and name != ".." and _RESERVED.search(name) is not None


def folded(name: str) -> str:
    """Equal for all spellings that any disk takes for one."""
    return normalize("NFD", name.casefold())


def has_other_spellings(folder: Path | str, name: str) -> bool:
    """Whether the disk may know that entry by another name too."""
    others = {name.swapcase(), normalize("NFC", name), normalize("NFD", name)} - {name}
    return _WINDOWS or any(os.access(f"{folder}/{other}", os.F_OK, follow_symlinks=False) for other in others)


def stored_name(folder: Path | str, name: str, list_folder: Callable[[str], Collection[str]] = os.listdir) -> str:
    """What the folder calls the entry that `name` leads to. Without one, it is `name`."""
    return _name_in_listing(folder, name, list_folder) if has_other_spellings(folder, name) else name


class StoredNames:
    """`stored_name` for many entries. A folder that tells case apart for one name does so for all."""

    def __init__(self, list_folder: Callable[[str], Collection[str]]) -> None:
        self._list_folder = list_folder
        self._telling_case_apart: set[str] = set()

    def of(self, folder: str, name: str) -> str:
        if name.isascii() and folder in self._telling_case_apart:
            return name
        if has_other_spellings(folder, name):
            return _name_in_listing(folder, name, self._list_folder)
        if name.isascii() and name != name.swapcase() and os.path.lexists(f"{folder}/{name}"):
            self._telling_case_apart.add(folder)
        return name


def _name_in_listing(folder: Path | str, name: str, list_folder: Callable[[str], Collection[str]]) -> str:
    try:
        status, names = os.lstat(os.path.join(folder, name)), list_folder(str(folder))
        if name in names:
            return name
        alike = [other for other in names if folded(other) == folded(name)]
        if len(alike) == 1:
            return alike[0]
        # A short name, such as ENV~1, looks like nothing.
        same = (other for other in alike or names if os.path.samestat(status, os.lstat(os.path.join(folder, other))))
        return next(same, name)
    except OSError:
        return name


def stored_path(root: Path | str, path: str, list_folder: Callable[[str], Collection[str]] = os.listdir) -> str:
    """`stored_name` for each part of a path from `root`."""
    done: list[str] = []
    for name in path.split("/"):
        done.append(stored_name(os.path.join(root, *done), name, list_folder))
    return "/".join(done)


def is_one_file(root: Path, path: str, other: str) -> bool:
    """Whether those are two spellings of a file that exists."""
    return path != other and folded(path) == folded(other) and stored_path(root, path) == stored_path(root, other)


def respell(root: Path, path: str) -> None:
    """Have the disk spell each part of the path like that."""
    folder = root
    for name in path.split("/"):
        if (stored := stored_name(folder, name)) != name:
            between = folder / f"{name}.{os.urandom(4).hex()}"  # Some disks do nothing for a rename to the same entry.
            os.rename(folder / stored, between)
            os.rename(between, folder / name)
        folder /= name


def true_path(path: os.PathLike[str] | str) -> Path:
    """Absolute, without links, and spelled as the disk has it. Only on Windows does `realpath` do all three."""
    real = os.path.realpath(path)
    return Path(real if _WINDOWS else f"/{stored_path('/', real[1:])}")
