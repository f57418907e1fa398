"""The project's installed dependencies in a copy. What a conversation installs there is for that conversation alone."""

from __future__ import annotations

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.settings.folders import project_key
from patchbay.workspace import disk
from patchbay.workspace.ignored.folders import (
    CACHE,
    Cloner,
    caches_in,
    digest_of,
    digest_of_packages,
    entries_of,
    size_of,
)
from patchbay.workspace.ignored.placements import Placement, Placements, Terms
from patchbay.workspace.pool import installations_folder

INSTALLED = "installed"  # The layer that agents and commands share.
NOBODY = ""  # The conversation of an agent that is started ahead of one.

_MOST_MEASURED = 100_000
_MOST_COMPARED = 2000  # Entries of a clone, besides the lists of its packages.


class Installed:
    def __init__(self, placements: Placements) -> None:
        self._placements = placements
        self.downloads = placements.home / "downloads"  # What package managers add to their caches.

    def altered(self) -> dict[str, bytes]:
        """The folders that something was installed into, each with a digest of what it now holds."""
        folders = self._placements.of_kind("dependencies")
        return {path: now for path, one in folders.items() if (now := self._digest(path, one)) != one.as_given}

    def renew(self, found: Collection[str], terms: Terms, conversation: str) -> None:
        """Bring the dependency folders up to date. Nothing that one check has installed is left for the next."""
        placements = self._placements
        is_anothers = placements.notes.get("conversation", NOBODY) not in (conversation, NOBODY)
        for path, placement in placements.of_kind("dependencies").items():
            if path not in found and (is_anothers or terms.is_check or placement.way != "made here"):
                placements.remove(path)
        spoiled = set(self.altered() if terms.is_check else ())
        if is_anothers:  # A clone may have been edited anywhere, which only comparing it would show.
            spoiled |= {path for path, one in placements.of_kind("dependencies").items() if self._may_be_edited(one)}
            disk.remove(self.downloads)
        for path in found:
            origin, had = {0: digest_of_packages(placements.original_of(path))}, placements.by_path.get(path)
            withheld = placements.withheld_in(path, "dependencies", terms)
            if not had or (had.origin, had.withheld) != (origin, withheld) or path in spoiled:
                self._take(path, Placement("dependencies", "layered", origin, withheld=withheld), terms)
            elif terms.is_check and had.way == "cloned" and (caches := caches_in(placements.place_of(path))):
                placements.clone(path, had, terms, caches)
        placements.notes["conversation"] = conversation

    def _take(self, path: str, placement: Placement, terms: Terms) -> None:
        placements, original = self._placements, self._placements.original_of(path)
        if terms.can_layer(original):
            placements.layer(path, placement, [INSTALLED])
        else:
            had, placement.way = placements.by_path.get(path), "cloned"
            same = had if had and had.origin == placement.origin else None
            placement.size = same.size if same else size_of(entries_of(original, _MOST_MEASURED))
            placements.clone(path, placement, terms)
        placement.as_given = self._digest(path, placement)

    def _may_be_edited(self, placement: Placement) -> bool:
        return placement.way != "layered" or self._placements.is_written(placement)

    def _digest(self, path: str, placement: Placement) -> bytes:
        if placement.way == "layered":
            written = entries_of(self._placements.layer_of(placement) / INSTALLED, None, CACHE)
            return digest_of(entry for entry in written if not disk.is_folder(entry[1]))
        place = self._placements.place_of(path)
        return digest_of_packages(place) + digest_of(entries_of(place, _MOST_COMPARED, CACHE))


# --- The dependencies that a proposal's agent installed, kept for that proposal's checks after the agent has gone.

MOST_KEPT = 20
_LIST = "list.json"  # The folders and their size. Its time is that of the last use.

# A digest of the user's packages, and for each entry that the agent changed, one of the user's.
_Installation = tuple[str, dict[str, str]]


def keep(placements: Placements, altered: Mapping[str, bytes], downloads: Path | None) -> str | None:
    """Save the `altered` folders and the package managers' `downloads`. Returns a name made from their content."""
    downloaded = [entry for entry in entries_of(downloads, None) if disk.mode_of(entry[1])] if downloads else []
    if not (altered or downloaded):
        return None
    facts = [
        (str(placements.original_of(path)), placements.by_path[path].origin, altered[path]) for path in sorted(altered)
    ]
    name = hashlib.sha256(ascii((facts, digest_of(downloaded))).encode()).hexdigest()[:32]
    with suppress(PatchbayError):
        _listed(name)
        return name
    installations_folder().mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=installations_folder()))
    try:
        folders = {path: _keep_folder(placements, path, draft / "files" / path) for path in altered}
        if downloads and downloaded:
            copy_folder(downloads, draft / "downloads")
        size = size_of(entry for entry in entries_of(draft, None) if entry[1].st_nlink == 1)
        (draft / _LIST).write_text(json.dumps([folders, size]))
        disk.remove(installations_folder() / name)
        draft.rename(installations_folder() / name)
    finally:
        disk.remove(draft)
    _prune()
    return name


def kept_folders(name: str, root: Path) -> dict[str, Path]:
    """The saved folders, by their paths in the project, with what the user has installed since."""
    home, folders = installations_folder() / name, {}
    for path, (origin, written) in _listed(name).items():
        folders[path], own = home / "files" / path, (root / path).resolve()
        if (now := digest_of_packages(own).hex()) != origin and own.is_dir():
            folders[path] = _merged(path, own, folders[path], written, home / project_key(Path(path)) / now)
    return folders


def _listed(name: str) -> dict[str, _Installation]:
    home = installations_folder() / name
    with suppress(OSError, ValueError):
        folders = dict(json.loads((home / _LIST).read_text())[0])
        (home / _LIST).touch()
        if all((home / "files" / path).is_dir() for path in folders):
            return folders
    raise PatchbayError(
        "The dependencies that this change installed are no longer in Patchbay's cache. "
        "Refine the run and ask the agent to install them again, or accept it and install them yourself."
    )


def _merged(path: str, own: Path, kept: Path, written: Mapping[str, str], target: Path) -> Path:
    """The user's folder with the agent's packages, but for those that the user has installed too."""
    if not target.is_dir():
        disk.remove(target.parent)
        draft = target.with_name("draft")
        _link(own, draft, path)
        users = {_package_of(inner) for inner, before in written.items() if _digest(own / inner) != before}
        for inner in (inner for inner in written if _package_of(inner) not in users):
            if all(disk.is_folder(status) for at in disk.parents_of(inner) if (status := disk.status_of(draft / at))):
                disk.remove(draft / inner)
                if os.path.lexists(kept / inner):
                    _link(kept / inner, draft / inner, f"{path}/{inner}")
        draft.rename(target)
    return target


def _package_of(inner: str) -> str:
    return re.sub(r"(?s)^.*?site-packages/([^/.-]+).*|^((?:[@.][^/]+/|bin/)?[^/]+).*", r"\1\2", inner).lower()


def _digest(entry: Path) -> str:
    return digest_of(entries_of(entry, None, CACHE)).hex()


def _link(source: Path, target: Path, path: str, left_out: Collection[str] = ()) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    linker = Cloner({}, lambda inner, _: inner[len(path) + 1 :] in left_out, lambda _: None)
    linker.shares_from = 0
    linker.clone(str(source), str(target), path)


def kept_downloads(name: str) -> Path:
    return installations_folder() / name / "downloads"


def copy_folder(source: Path, target: Path) -> None:
    """Copy it over the target, whose other files stay."""
    cloner = _cloner({})
    cloner.is_from_layer = True
    if source.is_dir():
        cloner.clone(str(source), str(target), "")


def _keep_folder(placements: Placements, path: str, target: Path) -> _Installation:
    """Save the folder as the project's would be after the installation. Unchanged files are hard links."""
    placement, original, place = placements.by_path[path], placements.original_of(path), placements.place_of(path)
    origin = digest_of_packages(original.resolve()).hex()
    _link(original, target, path, set(placement.withheld))
    cloner = _cloner({placements.place_of(""): placements.original_of("")})
    cloner.are_dependencies, cloner.is_from_layer = True, placement.way == "layered"
    cloner.clone(str(placements.layer_of(placement) / INSTALLED if cloner.is_from_layer else place), str(target), path)
    if not disk.is_folder(disk.status_of(target)):  # The agent has removed it, or left a link.
        disk.remove(target)
        target.mkdir()
    written = (inner[len(path) + 1 :] for inner in cloner.written if inner != path and "__pycache__" not in inner)
    return origin, {inner: _digest(original / inner) for inner in written}


def _cloner(moved: Mapping[Path, Path]) -> Cloner:
    return Cloner(moved, lambda _path, _is_folder: False, lambda _: None)


def _prune() -> None:
    """Remove the saved installations that are past the limits. The last one used stays, whatever its size."""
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
