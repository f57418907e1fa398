"""A warm folder's files: what was put there, what has happened to it since, and putting it right again."""

from __future__ import annotations

import filecmp
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from patchbay.process.platform.files import copy_to_new_file, is_real_folder
from patchbay.process.platform.names import folded, has_other_spellings, stored_path
from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.stamps import Stamps, stamp_of

_FOLDER_MODE = 0o755


@dataclass(frozen=True)
class Survey:
    touched: set[str]  # Files that were put here, and may have changed or be gone.
    strays: set[str]  # Outermost entries that were not put here.


class Differences(NamedTuple):
    """How a warm folder differs from the start of its run."""

    touched: set[str]  # Files of the start.
    new: set[str]  # Files that neither the project nor the copy ignores, and an agent's source under an ignored name.
    ignored: set[str]  # The outermost of the other new entries.


class Tree:
    def __init__(self, root: Path, files: Stamps, folders: dict[str, int], reserved: set[str]) -> None:
        """What stands at the `reserved` paths is not ours, but stays until the project has a file there."""
        self.root, self.files, self.folders, self.reserved = root, files, folders, reserved
        self._notices = files.notices
        self._altered_folders: set[str] = set()
        self._unstamped: set[str] = set()
        # The old names of entries that a program has renamed to one that this disk takes for the same.
        self.respelled: set[str] = set()

    def survey(self) -> Survey:
        return self._survey(self._notices.paths())

    def mend_notices(self) -> None:
        """If the notices were lost, scan now, so that the next survey need not."""
        if self._notices.are_wanted and self._notices.paths() is None:
            self.survey()

    def remove_strays(self) -> None:
        self.reserved.clear()
        strays, lost = self._survey_folders(self.folders)
        self._altered_folders |= lost
        for path in strays:
            disk.remove(self.root / path)

    def give_up(self, path: str) -> None:
        """End a reservation."""
        if path in self.reserved:
            self.reserved.remove(path)
            if disk.is_reachable(self.root, path):
                disk.remove(self.root / path)
                self.drop({path})

    def tidy(self) -> set[str]:
        """Remove all that is not as it was put. Returns the files that are thereby missing, to be put or dropped."""
        survey = self._survey(self._notices.take())
        for path in survey.strays:
            self._remove_stray(path)
        for folder in sorted(self._altered_folders & self.folders.keys()):
            if not disk.is_folder(status := disk.status_of(self.root / folder)):
                (self.root / folder).mkdir()
                self._notices.lose()
            if status is None or stat.S_IMODE(status.st_mode) != _FOLDER_MODE:
                (self.root / folder).chmod(_FOLDER_MODE)
            self._unstamped.add(folder)
        self._altered_folders.clear()
        self.respelled.clear()
        self._remove(survey.touched)
        return survey.touched

    def drop(self, paths: set[str]) -> None:
        """Remove files, and the folders that they leave empty."""
        self._remove(self.files.known.keys() & paths)
        for folder in sorted({parent for path in paths for parent in disk.parents_of(path)}, reverse=True):
            try:
                os.rmdir(self.root / folder)
                self.folders.pop(folder, None)
            except OSError:
                self._unstamped.add(folder)

    def put(self, path: str, state: FileState) -> int | None:
        """Write a file. Returns its size, or None if it was already so."""
        if path in self.files.known and disk.read_state(self.root, path, any_size=True) == state:
            return None
        disk.create(Path(self._make_way(path)), state)
        return self._stamp(path)

    def put_from(self, project: Path, path: str, status: os.stat_result | None, keeps_time: bool) -> int | None:
        """Copy the project's file without holding it in memory. Returns its size, or None if it was already so."""
        mode = disk.mode_of(status)
        if mode == LINK and (state := disk.read_state(project, path)):
            return self.put(path, state)
        if mode is None or mode == LINK:
            raise FileNotFoundError(path)
        if path in self.files.known and _have_same_content(project / path, self.root / path):
            return None
        copy_to_new_file(f"{project}/{path}", target := self._make_way(path), disk.permissions_for(mode))
        if keeps_time and status:
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        return self._stamp(path)

    def stamp_folders(self) -> bool:
        """Note the folders as they now are. Returns whether any had changed."""
        changed = self._unstamped & self.folders.keys()
        self.folders.update({folder: stamp_of(disk.status_of(self.root / folder)) for folder in changed})
        # Without a stamp, a folder is listed by whoever holds it next, who then finds what was reserved.
        around_reserved = {parent for path in self.reserved for parent in disk.parents_of(path)}
        self.folders.update(dict.fromkeys(around_reserved & self.folders.keys(), 0))
        self._unstamped.clear()
        return bool(changed)

    def _survey(self, noticed: set[str] | None) -> Survey:
        if noticed is None:
            self._notices.start_afresh()
            for folder in self.folders if self._notices.are_wanted else ():
                self._notices.watch(folder)
            strays, lost = self._survey_folders(self.folders)
        else:
            for path in noticed:  # A living program may have made it just before its folder was stamped.
                is_ours = path in self.files.known or path in self.folders
                if not is_ours and (parent := path.rpartition("/")[0]) in self.folders:
                    self.folders[parent] = 0
            places = noticed | self.reserved
            around = {folder for path in places for folder in (path, *disk.parents_of(path)) if folder in self.folders}
            strays, lost = self._survey_folders(around)
        self.respelled = self._old_spellings_of(strays)
        for old in self.respelled:  # Everything below it seems to be there still, and is in fact below the stray.
            strays -= {path for path in strays if disk.is_below(path, old)}
            lost |= {folder for folder in self.folders if disk.is_below(folder, old)}
        self._altered_folders |= lost
        touched = self.files.touched(noticed) | (self.respelled & self.files.known.keys())
        if lost:  # Through a link that took a folder's place, its files may look as they did.
            touched |= {path for path in self.files.known if path.rpartition("/")[0] in lost}
            self._notices.lose()
        if noticed is None:
            self._notices.add(touched | strays)
        return Survey(touched, strays)

    def _remove(self, files: set[str]) -> None:
        self.files.forget(files)
        for path in files:
            disk.remove(self.root / path)

    def _remove_stray(self, path: str) -> None:
        if path in self.reserved or path == ".git":  # The start sees to its repository.
            return
        if any(disk.is_below(kept, path) for kept in self.reserved) and disk.is_folder(
            disk.status_of(self.root / path)
        ):
            for entry in disk.entries_in(self.root / path):
                self._remove_stray(f"{path}/{entry.name}")
        else:
            disk.remove(self.root / path)

    def _make_way(self, path: str) -> str:
        for kept in tuple(self.reserved):
            if disk.is_below(path, kept) or disk.is_below(kept, path):
                self.give_up(kept)
        parent = path.rpartition("/")[0]
        if parent and parent not in self.folders:
            if stored_path(self.root, parent) != parent:
                raise FileExistsError(parent)
            os.makedirs(self.root / parent, _FOLDER_MODE, exist_ok=True)
            self.folders.update(dict.fromkeys(disk.parents_of(path), 0))
            self._unstamped.update(disk.parents_of(path))
            self._notices.watch_around(path)
        self._unstamped.add(parent)
        if path in self.files.known:
            disk.remove(self.root / path)
        return f"{self.root}/{path}"

    def _stamp(self, path: str) -> int:
        status = os.lstat(f"{self.root}/{path}")
        self.files.record(path, status)
        return status.st_size

    def _survey_folders(self, folders: Iterable[str]) -> tuple[set[str], set[str]]:
        """The strays, and the folders that are folders no longer. Only a folder whose stamp changed is listed."""
        if not disk.is_folder(disk.status_of(self.root)):
            disk.remove(self.root)
            self.root.mkdir(parents=True)
        strays, lost = set[str](), set[str]()
        for folder in ("", *sorted(folders)):  # Parents first.
            status = disk.status_of(f"{self.root}/{folder}")
            if folder.rpartition("/")[0] in lost:
                lost.add(folder)
            elif not disk.is_folder(status):
                lost.add(folder)
                strays.update([folder] if status else [])
            elif stamp_of(status) != self.folders.get(folder):
                disk.unlock(self.root / folder, status)
                strays.update(self._unknown(folder))
                self._altered_folders.add(folder)
        return strays, lost

    def _old_spellings_of(self, strays: set[str]) -> set[str]:
        new = strays.difference(self.folders, self.files.known)
        if not (doubtful := {folded(path): path for path in new if has_other_spellings(self.root, path)}):
            return set()
        twins = ((old, doubtful.get(folded(old))) for old in (*self.folders, *self.files.known))
        return {old for old, path in twins if path and stored_path(self.root, old) == stored_path(self.root, path)}

    def _unknown(self, folder: str) -> Iterable[str]:
        for entry in disk.entries_in(self.root / folder):
            path = disk.join(folder, entry.name)
            if path not in self.folders and (path not in self.files.known or is_real_folder(entry)):
                yield path


def _have_same_content(one: Path, other: Path) -> bool:
    if disk.mode_of(disk.status_of(one)) != disk.mode_of(disk.status_of(other)):
        return False
    filecmp.clear_cache()  # It trusts sizes and modification times.
    return filecmp.cmp(one, other, shallow=False)
