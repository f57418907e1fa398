"""A warm folder's files: what was put there, what has happened to it since, and putting it right again."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from patchbay.records import FileState
from patchbay.workspace import disk
from patchbay.workspace.stamps import Stamps, stamp_of


@dataclass(frozen=True)
class Survey:
    touched: set[str]  # Files that were put here, and may have changed or be gone.
    strays: set[str]  # Outermost entries that were not put here.


class Tree:
    def __init__(self, root: Path, files: Stamps, folders: dict[str, int], reserved: set[str]) -> None:
        """What stands at the `reserved` paths is not ours, but stays until the project has a file there."""
        self.root, self.files, self.folders, self.reserved = root, files, folders, reserved
        self._unstamped: set[str] = set()

    def survey(self) -> Survey:
        strays, lost = self._survey_folders()
        touched = self.files.touched()
        if lost:  # Through a link that took a folder's place, its files may look as they did.
            touched |= {path for path in self.files.known if path.rpartition("/")[0] in lost}
        return Survey(touched, strays)

    def remove_strays(self) -> None:
        self.reserved.clear()
        for path in self._survey_folders()[0]:
            disk.remove(self.root / path)

    def give_up(self, path: str) -> None:
        """End a reservation."""
        if path in self.reserved:
            self.reserved.remove(path)
            if disk.is_reachable(self.root, path):
                self.drop({path})

    def tidy(self) -> set[str]:
        """Remove all that is not as it was put. Returns the files that are thereby missing."""
        survey = self.survey()
        for path in survey.strays:
            self._remove_stray(path)
        for folder, stamp in sorted(self.folders.items()):
            if stamp_of(disk.status_of(f"{self.root}/{folder}")) != stamp:
                (self.root / folder).mkdir(exist_ok=True)
                (self.root / folder).chmod(0o755)
                self._unstamped.add(folder)
        self.drop(survey.touched)
        return survey.touched

    def drop(self, paths: set[str]) -> None:
        """Remove files, and the folders that they leave empty."""
        self.files.forget(paths)
        for path in paths:
            disk.remove(self.root / path)
        for folder in sorted({parent for path in paths for parent in disk.parents_of(path)}, reverse=True):
            try:
                os.rmdir(self.root / folder)
                self.folders.pop(folder, None)
            except OSError:
                self._unstamped.add(folder)

    def put(self, path: str, state: FileState) -> int:
        """Returns the size, as `put_stream` does."""
        disk.create(Path(self._make_way(path)), state)
        return self._stamp(path)

    def put_stream(self, path: str, source: IO[bytes], mode: int) -> int:
        with disk.open_new(self._make_way(path), mode) as target:
            shutil.copyfileobj(source, target)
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

    def _remove_stray(self, path: str) -> None:
        if path in self.reserved:
            return
        if any(disk.is_below(kept, path) for kept in self.reserved) and disk.is_folder(
            disk.status_of(self.root / path)
        ):
            for name in os.listdir(self.root / path):
                self._remove_stray(f"{path}/{name}")
        else:
            disk.remove(self.root / path)

    def _make_way(self, path: str) -> str:
        for reserved in [kept for kept in self.reserved if disk.is_below(path, kept) or disk.is_below(kept, path)]:
            self.give_up(reserved)
        parent = path.rpartition("/")[0]
        if parent and parent not in self.folders:
            os.makedirs(self.root / parent, 0o755, exist_ok=True)
            self.folders.update(dict.fromkeys(disk.parents_of(path), 0))
            self._unstamped.update(disk.parents_of(path))
        self._unstamped.add(parent)
        if path in self.files.known:
            disk.remove(self.root / path)
        return f"{self.root}/{path}"

    def _stamp(self, path: str) -> int:
        status = os.lstat(f"{self.root}/{path}")
        self.files.record(path, status)
        return status.st_size

    def _survey_folders(self) -> tuple[set[str], set[str]]:
        """The strays, and the folders that are folders no longer. Only a folder whose stamp changed is listed."""
        if not disk.is_folder(disk.status_of(self.root)):
            disk.remove(self.root)
            self.root.mkdir(parents=True)
        strays, lost = set[str](), set[str]()
        for folder in ("", *sorted(self.folders)):  # Parents first.
            status = disk.status_of(f"{self.root}/{folder}")
            if folder.rpartition("/")[0] in lost:
                lost.add(folder)
            elif not disk.is_folder(status):
                lost.add(folder)
                strays.update([folder] if status else [])
            elif stamp_of(status) != self.folders.get(folder):
                disk.unlock(self.root / folder, status)
                strays.update(self._unknown(folder))
        return strays, lost

    def _unknown(self, folder: str) -> Iterable[str]:
        with os.scandir(self.root / folder) as entries:
            for entry in entries:
                path = disk.join(folder, entry.name)
                if path not in self.folders and (path not in self.files.known or entry.is_dir(follow_symlinks=False)):
                    yield path
