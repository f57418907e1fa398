"""Where a check's folder has a path of its own, links let `../lib` lead where it does from the project."""

import os
from contextlib import suppress
from pathlib import Path

from patchbay.process.platform.files import make_link
from patchbay.workspace import disk

LEVELS = 2  # Of folders above the project.
_MOST_ENTRIES = 2000


def link_neighbours(root: Path, folder: Path, is_wanted: bool) -> None:
    """Whatever else stands beside the folder was left by an earlier check."""
    for real, twin, _ in zip((root, *root.parents), (folder, *folder.parents), range(LEVELS), strict=False):
        names = set[str]()
        with suppress(OSError):
            names = set(os.listdir(real.parent) if is_wanted else ()) - {real.name, twin.name, ".git"}
        if len(names) > _MOST_ENTRIES:
            names.clear()
        with os.scandir(twin.parent) as entries:
            present = {entry.name: entry.is_symlink() for entry in entries if entry.name != twin.name}
        kept = {name for name, is_link in present.items() if is_link and name in names}
        for name in present.keys() - kept:
            disk.remove(twin.parent / name)
        for name in names - kept:
            with suppress(OSError):  # Some disks have no links.
                link, target = f"{twin.parent}/{name}", str(real.parent / name)
                make_link(link, target, target) if os.path.isdir(target) else os.symlink(target, link)
