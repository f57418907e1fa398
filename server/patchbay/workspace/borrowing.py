"""The dependency folders that a warm folder has borrowed, for as long as one copy holds it."""

from __future__ import annotations

import os
from collections.abc import Iterable, KeysView
from contextlib import suppress

from patchbay.workspace import disk
from patchbay.workspace.dependencies import dependency_folders, link_in, may_lend, nested_candidates
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import literal
from patchbay.workspace.stamps import stamp_of


class Borrowed:
    """Their places outlast a run, because removing one would take the mount from under a living agent."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._are_mounted = False
        self._links: dict[str, dict[str, tuple[int, int]]] = {}  # For each, what was made for it, with its stamps.
        self._candidates: dict[str, list[str]] = {}  # By the folder that holds them.
        self.usual: list[str] = []  # Those that every program gets, whether or not it lives in one.

    @property
    def paths(self) -> KeysView[str]:
        return self._links.keys()

    def renew(self, exclusions: Exclusions, are_mounted: bool) -> None:
        """After the mirror's update: give back what the project no longer lends, and borrow what it now does."""
        for path in list(self._links):
            if are_mounted != self._are_mounted or not self._is_as_borrowed(exclusions, path):
                del self._links[path]
                self._mirror.tree.give_up(path)
        self._are_mounted = are_mounted
        self.usual = sorted(dependency_folders(exclusions, self._mirror.tree.folders, self._nested()))
        self.add(self.usual)

    def add(self, paths: Iterable[str]) -> None:
        root, folder = self._mirror.source.root, self._mirror.tree.root
        for path in paths:
            if not self._links.keys().isdisjoint([path, *disk.parents_of(path)]) or os.path.lexists(folder / path):
                continue
            if any(disk.link_target(folder, parent) for parent in disk.parents_of(path)):
                continue
            self._links[path] = {}
            self._mirror.tree.reserved.add(path)
            self._mirror.start.ignore(literal(path))
            with suppress(OSError):  # Windows may refuse links; the command then says what it misses.
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                if self._are_mounted:  # Made now, and not by the sandbox, so that we know which one it mounts on.
                    (folder / path).mkdir() if (root / path).is_dir() else (folder / path).touch()
                else:
                    self._links[path] = {made: self._stamps(made) for made in list(link_in(root, folder, path))}

    def _nested(self) -> list[str]:
        """Only the folders in which something was noticed are looked at again."""
        source, folders = self._mirror.source, self._mirror.tree.folders
        if source.noticed is None:
            self._candidates.clear()
        for path in source.noticed or ():
            self._candidates.pop(path.rpartition("/")[0], None)
        for folder in folders.keys() - self._candidates.keys():
            self._candidates[folder] = nested_candidates(source.root, folder)
        return [path for folder, paths in self._candidates.items() if paths and folder in folders for path in paths]

    def _is_as_borrowed(self, exclusions: Exclusions, path: str) -> bool:
        tree = self._mirror.tree
        if path not in tree.reserved or not (exclusions.root / path).exists() or not may_lend(exclusions, path):
            return False
        if self._are_mounted:
            is_link = disk.link_target(tree.root, path) is not None
            return not is_link and disk.is_folder(disk.status_of(tree.root / path)) == (exclusions.root / path).is_dir()
        links = self._links[path]
        return bool(links) and all(self._stamps(made) == stamps for made, stamps in links.items())

    def _stamps(self, path: str) -> tuple[int, int]:
        return self._mirror.source.stamp(path), stamp_of(disk.status_of(self._mirror.tree.root / path))
