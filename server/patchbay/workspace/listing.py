"""The files that make up a project: tracked or untracked, and neither ignored nor excluded."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache

from patchbay.git.command import GitError
from patchbay.process.platform.files import is_real_folder
from patchbay.process.platform.names import StoredNames, stored_path
from patchbay.workspace import disk
from patchbay.workspace.exclusions import EXCLUDE_FILE, JUNK, Exclusions
from patchbay.workspace.repository import is_repository, reader


def project_files(exclusions: Exclusions, under: str = "") -> set[str]:
    """The files below a folder, those of submodules included."""
    owner = next((above for above in (under, *disk.parents_of(under)) if is_repository(exclusions.root / above)), "")
    return files_among(exclusions, candidates(exclusions, owner, under))


def candidates(exclusions: Exclusions, owner: str = "", under: str = "") -> list[str]:
    """What the repository in the folder `owner` lists, or a walk finds: also excluded, missing and nested things."""
    if is_repository(exclusions.root / owner):
        inner = under[len(owner) :].lstrip("/")
        with suppress(GitError):
            listed = reader(exclusions.root / owner).fields(
                *("-c", "core.fsmonitor=", "ls-files", "-z", "--cached", "--others", "--exclude-standard"),
                *(f"--exclude={pattern}" for pattern in (*JUNK, f"!{EXCLUDE_FILE}")),
                *(["--", inner] if inner else []),
            )
            return [f"{owner}/{path}" for path in listed] if owner else listed
    return list(walk(exclusions, under or owner))


def files_among(exclusions: Exclusions, listed: Iterable[str], known: Container[str] = ()) -> set[str]:
    """The files that `listed` stands for. Those in `known` are taken without a look.

    They are named as the disk has them. Where that ignores case or Unicode form, git may have other names.
    """
    root, names_in = exclusions.root, cache(lambda folder: set(os.listdir(folder)))
    stored_folder = cache(lambda folder: folder and stored_path(root, folder, names_in))
    reachable = cache(lambda folder: disk.is_reachable(root, disk.join(folder, "file")))
    stored_names, files = StoredNames(names_in), set()
    for name in listed:
        if name in known:
            files.add(name)
            continue
        folder, _, last = name.rstrip("/").rpartition("/")
        path = disk.join(stored_folder(folder), stored_names.of(f"{root}/{folder}", last))
        status = disk.status_of(f"{root}/{path}")
        nested = disk.is_folder(status)
        if status is None or exclusions.forbids(path, nested) or not reachable(path.rpartition("/")[0]):
            continue
        if disk.mode_of(status):
            files.add(path)
        elif nested and is_repository(root / path):
            files |= files_among(exclusions, candidates(exclusions, path), known)
    return files


def walk(exclusions: Exclusions, under: str) -> Iterator[str]:
    """The entries below a folder that are not ignored, found without git."""
    if not disk.is_folder(disk.status_of(exclusions.root / under)):
        yield under
        return
    with suppress(OSError), os.scandir(exclusions.root / under) as entries:
        for entry in entries:
            path, is_folder = disk.join(under, entry.name), is_real_folder(entry)
            if entry.name != EXCLUDE_FILE and exclusions.ignores(path, is_folder):
                continue
            if not is_folder:
                yield path
            elif not exclusions.forbids(path, is_folder):
                yield from walk(exclusions, path)
