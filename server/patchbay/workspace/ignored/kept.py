"""The dependencies that a proposal's agent installed, kept for that proposal's checks after the agent has gone."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.workspace import disk
from patchbay.workspace.ignored.cloning import Cloner
from patchbay.workspace.ignored.installed import INSTALLED
from patchbay.workspace.ignored.loans import Loans
from patchbay.workspace.ignored.surveys import digest_of, entries_of, size_of
from patchbay.workspace.pool import installations_folder

MOST_KEPT = 20
_LIST = "list.json"  # The folders and their size. Its time is that of the last use.


def keep(loans: Loans, altered: Mapping[str, bytes], downloads: Path | None) -> str | None:
    """Returns a name that stands for their content. `downloads` is what package managers added to their caches."""
    downloaded = [entry for entry in entries_of(downloads, None) if disk.mode_of(entry[1])] if downloads else []
    if not (altered or downloaded):
        return None
    facts = [(str(loans.original_of(path)), loans.by_path[path].origin, altered[path]) for path in sorted(altered)]
    name = hashlib.sha256(ascii((facts, digest_of(downloaded))).encode()).hexdigest()[:32]
    with suppress(PatchbayError):
        kept_folders(name)
        return name
    installations_folder().mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=installations_folder()))
    try:
        for path in altered:
            _keep_folder(loans, path, draft / "files" / path)
        if downloads and downloaded:
            copy_folder(downloads, draft / "downloads")
        size = size_of(entry for entry in entries_of(draft, None) if entry[1].st_nlink == 1)
        (draft / _LIST).write_text(json.dumps([sorted(altered), size]))
        disk.remove(installations_folder() / name)
        draft.rename(installations_folder() / name)
    finally:
        disk.remove(draft)
    _prune()
    return name


def kept_folders(name: str) -> dict[str, Path]:
    """By the path in the project that each one takes the place of."""
    home = installations_folder() / name
    with suppress(OSError, ValueError):
        folders = {path: home / "files" / path for path in json.loads((home / _LIST).read_text())[0]}
        (home / _LIST).touch()
        if all(folder.is_dir() for folder in folders.values()):
            return folders
    raise PatchbayError(
        "The dependencies that this change installed are no longer in Patchbay's cache. "
        "Refine the run and ask the agent to install them again, or accept it and install them yourself."
    )


def kept_downloads(name: str) -> Path:
    return installations_folder() / name / "downloads"


def copy_folder(source: Path, target: Path) -> None:
    """What the target has besides stays."""
    cloner = _cloner({})
    cloner.is_from_layer = True
    if source.is_dir():
        cloner.clone(str(source), str(target), "")


def _keep_folder(loans: Loans, path: str, target: Path) -> None:
    """As the project's own would be after the installation. Files that are as in the project are links to those."""
    loan, original, place = loans.by_path[path], loans.original_of(path), loans.place_of(path)
    withheld = {f"{path}/{inner}" for inner in loan.withheld}
    target.parent.mkdir(parents=True, exist_ok=True)
    linker = Cloner({}, lambda inner, _: inner in withheld, lambda _: None)
    linker.shares_from = 0
    linker.clone(str(original), str(target), path)
    cloner = _cloner({loans.place_of(""): loans.original_of("")})
    cloner.are_dependencies, cloner.is_from_layer = True, loan.way == "layered"
    cloner.clone(str(loans.layer_of(loan) / INSTALLED if cloner.is_from_layer else place), str(target), path)
    if not disk.is_folder(disk.status_of(target)):  # The agent has removed it, or left a link.
        disk.remove(target)
        target.mkdir()


def _cloner(moved: Mapping[Path, Path]) -> Cloner:
    return Cloner(moved, lambda _path, _is_folder: False, lambda _: None)


def _prune() -> None:
    """The one that was used last stays whatever its size."""
    total = 0
    with suppress(OSError, ValueError):
        homes = sorted(installations_folder().iterdir(), key=_last_use, reverse=True)
        for rank, home in enumerate(homes):
            total += json.loads((home / _LIST).read_text())[1] if (home / _LIST).exists() else 0
            if rank >= MOST_KEPT or (rank and total > limits.COPIES_BYTES // 2):
                (home / _LIST).unlink(missing_ok=True)
                disk.remove(home)


def _last_use(home: Path) -> float:
    return os.path.getmtime(home / _LIST if (home / _LIST).exists() else home)
