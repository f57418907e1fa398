"""Giving a warm folder the ignored files that commands need. That waits until a run starts its first program."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, KeysView, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.ignored.folders import GLANCE, LOOK, entries_of, size_of
from patchbay.workspace.ignored.installed import INSTALLED, Installed, copy_folder, keep, kept_downloads
from patchbay.workspace.ignored.kinds import (
    Kind,
    find_ignored,
    is_compiled,
    is_native_product,
    is_native_source,
    kind_of,
    may_provide,
)
from patchbay.workspace.ignored.placements import WITHHELD, Placements, Terms
from patchbay.workspace.ignored.products import PRODUCTS, EarlierBuilds, Products
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import literal
from patchbay.workspace.tree import Differences

_SECOND = 10**9
_ONE_WRITE = _SECOND // 20  # From a file's last byte to its renaming, at most.


class IgnoredFiles:
    """The ignored files of one warm folder. They outlast a run, as removing one would unmount it under a live agent."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror, self._placements = mirror, Placements(mirror)
        self._installed, self._products = Installed(self._placements), Products(self._placements, mirror)
        self._found: dict[str, Kind] = {}
        self._empty_folders: list[str] = []
        self.excluded: list[str] = []  # The project's excluded files, outside its ignored folders.
        self._depth: int | None = None  # Of this run's last look at the project's products.
        self.downloads, self.caches = self._installed.downloads, self._placements.home / "caches"

    @property
    def paths(self) -> KeysView[str]:
        return self._placements.by_path.keys()

    @property
    def dependencies(self) -> list[str]:
        return sorted(self._placements.of_kind("dependencies"))

    @property
    def usual(self) -> list[str]:
        """The project's own dependency folders."""
        return sorted(path for path, kind in self._found.items() if kind == "dependencies")

    @property
    def programs(self) -> list[str]:
        return sorted(self._placements.of_kind("program"))

    @property
    def withheld_in_programs(self) -> list[str]:
        programs = self._placements.of_kind("program")
        return [f"{path}/{inner}" for path, placement in programs.items() for inner in placement.withheld]

    @property
    def too_large(self) -> list[str]:
        return [path for path, placement in self._placements.by_path.items() if placement.way == "too large"]

    @property
    def refused_links(self) -> list[str]:
        return [path for placement in self._placements.by_path.values() for path in placement.refused_links]

    @property
    def has_installed(self) -> bool:
        """Whether the conversation would lose something with this folder."""
        return self._placements.is_loaded and bool(self._installed.altered())

    def layers(self, starter: CommandStarter) -> dict[str, list[Path]]:
        """For each folder that is mounted, its layers from the lowest. That starter's commands write to the last."""
        return {
            path: [
                self.original_of(path).resolve(),
                self._placements.layer_of(placement) / WITHHELD,
                self._placements.layer_of(placement) / (INSTALLED if placement.kind == "dependencies" else starter),
            ]
            for path, placement in sorted(self._placements.by_path.items())
            if placement.way == "layered"
        }

    def note_update(self) -> None:
        for path in self.paths - self._mirror.tree.reserved - set(self.too_large):  # The project has taken its place.
            del self._placements.by_path[path]
        self._depth = None

    def furnish(
        self,
        terms: Terms,
        differences: Callable[[], Differences],
        include: Sequence[str],
        conversation: str,
        is_in_a_hurry: bool,
    ) -> None:
        """Update the files before a program starts. Only a run's first call and first unhurried one are slow."""
        placements, is_start_of_run = self._placements, self._depth is None
        depth = GLANCE if is_in_a_hurry and placements.is_loaded else LOOK
        if is_start_of_run:
            placements.load(terms)
            found = find_ignored(self._mirror, terms.exclusions, include, terms.is_check)
            self._found = found.provided | dict.fromkeys(terms.installed, "dependencies")
            self._empty_folders = found.empty_folders
            self.excluded = found.excluded
            for path in self.programs:
                original = terms.exclusions.root / path
                if not (original.exists() and may_provide(terms.exclusions, path, original.is_dir())):
                    placements.remove(path)
            self._installed.renew(self.usual, terms, conversation)
        if depth > (self._depth or 0):
            products = {path: kind for path, kind in self._found.items() if kind in PRODUCTS}
            if self._products.renew(products, terms, depth, is_start_of_run):
                self._products.set_times(differences().new)
                self._mirror.settle()
            self._depth = depth
        for path in self._empty_folders if is_start_of_run else ():
            if disk.is_reachable(self._mirror.tree.root, path) and self.paths.isdisjoint(disk.parents_of(path)):
                with suppress(FileExistsError):
                    placements.place_of(path).mkdir()
        self._products.note_command()

    def take_downloads(self, installed: str | None) -> None:
        """Give a check what its proposal's agent downloaded, and no other proposal's."""
        if self._placements.notes.get("downloads_of") != installed:
            disk.remove(self.downloads)
            if installed:
                copy_folder(kept_downloads(installed), self.downloads)
            self._placements.notes["downloads_of"] = installed

    def keep_installed(
        self, differences: Callable[[], Differences] | None, exclusions: Exclusions, has_downloads: bool
    ) -> str | None:
        if differences and self._depth is not None:
            self._adopt(differences(), exclusions)
        if not self._placements.is_loaded:
            return None
        return keep(self._placements, self._installed.altered(), self.downloads if has_downloads else None)

    def original_of(self, path: str) -> Path:
        return self._placements.original_of(path)

    def lacks(self, path: str) -> bool:
        """Whether the project has it, and a command in the folder does not see it."""
        if not os.path.lexists(self._mirror.source.root / path) or os.path.lexists(self._placements.place_of(path)):
            return False
        provided = next((above for above in disk.parents_of(path) if above in self.paths), None)
        if provided is None or (placement := self._placements.by_path[provided]).way not in ("layered", "shown"):
            return True
        return any(disk.is_below(path, f"{provided}/{inner}") for inner in placement.withheld)

    def spoil(self, path: str) -> None:
        """Have that entry copied anew for the next check, which must not find a file that was laid into it."""
        if (placement := self._placements.by_path[path]).kind == "build":
            self._products.note_command()
        elif placement.way == "cloned":
            placement.origin = {}
        elif placement.way != "layered":
            self._placements.remove(path)

    def begin_check(self, terms: Terms, commands: str, replacements: Mapping[str, FileState | None]) -> EarlierBuilds:
        """Call this before `furnish`."""
        self._placements.load(terms)
        return EarlierBuilds(self._placements, self._mirror, commands, replacements)

    def add_programs(self, homes: Iterable[str], terms: Terms, is_agents_own: bool) -> None:
        for path in homes:
            is_provided = not self.paths.isdisjoint([path, *disk.parents_of(path)])
            is_free = path in self._empty_folders and not any(disk.is_below(provided, path) for provided in self.paths)
            if not is_provided and (is_free or not os.path.lexists(self._placements.place_of(path))):
                withheld = [] if is_agents_own else self._placements.withheld_in(path, "dependencies", terms)
                self._placements.show(path, withheld, terms)
                self._mirror.start.ignore(literal(path))

    def before_check(self, differences: Differences) -> None:
        """The user may have built below a layer since the last look, and `mv` or `cp -p` makes a change look old."""
        if self._depth and self.layers("patchbay").keys() - self.dependencies:
            self._depth = GLANCE
        for path in differences.touched | differences.new:
            status = disk.status_of(self._placements.place_of(path))
            is_file = disk.mode_of(status) not in (None, LINK) and disk.is_reachable(self._mirror.tree.root, path)
            if status and is_file and status.st_mtime_ns < status.st_ctime_ns - _ONE_WRITE:
                self._mirror.set_time(path, status, time.time_ns())

    def last_build(self, differences: Differences, exclusions: Exclusions) -> int:
        """The time of the newest product."""
        built = self._places_built_in(differences, exclusions)
        return max((status.st_mtime_ns for place in built for _, status in entries_of(place, LOOK)), default=0)

    def unbuilt(self, differences: Differences, exclusions: Exclusions) -> list[str]:
        """The changed native sources, if there are native products and none is as new as they are."""
        sources = sorted(filter(is_native_source, differences.touched | differences.new))
        if not sources:
            return []
        places = self._places_built_in(differences, exclusions)
        surveys = {place: entries_of(place, LOOK) for place in places}
        if any(len(entries) == LOOK for entries in surveys.values()):  # The new product may be among the rest.
            return []
        below_layers = map(self._placements.original_of, self.layers("patchbay").keys() - self.dependencies)
        surveys |= {place: entries_of(place, LOOK) for place in below_layers}
        times = {place / path: status.st_mtime_ns for place, entries in surveys.items() for path, status in entries}
        newest = next(filter(is_native_product, sorted(times, key=times.__getitem__, reverse=True)), None)
        statuses = {path: disk.status_of(self._placements.place_of(path)) for path in sources}
        return [path for path, status in statuses.items() if newest and status and status.st_mtime_ns > times[newest]]

    def end_run(self, find_differences: Callable[[], Differences], exclusions: Exclusions) -> None:
        if self._depth is not None:
            differences = find_differences()
            self._adopt(differences, exclusions)
            has_products = self._placements.of_kind(*PRODUCTS)
            self._products.note_sources(differences.touched | differences.new if has_products else ())

    def end_check(self, differences: Differences, exclusions: Exclusions) -> None:
        self._adopt(differences, exclusions)
        for path in differences.ignored - self._mirror.tree.reserved:  # A build folder may have any name.
            place = self._placements.place_of(path)
            entries = () if place.name == "__pycache__" else entries_of(place, GLANCE)
            if any(is_compiled(place / inner) for inner, _ in entries):
                self._placements.adopt(path, "build")

    def put_away(self) -> bool:
        """Shelve the files, as the folder goes back to the pool. Returns whether `size` may have changed."""
        placements = self._placements
        if not placements.is_loaded:
            return False
        grown = [path for path, one in placements.by_path.items() if one.kind != "dependencies" or not one.size]
        size = sum(size_of(entries_of(place, LOOK)) for place in (placements.home, *map(placements.place_of, grown)))
        size += sum(placement.size for placement in placements.of_kind("dependencies").values())
        placements.put_away()
        (placements.home / "size").write_text(str(size))
        return True

    @property
    def size(self) -> int:
        """About how many bytes were kept when the folder last went back to the pool."""
        try:
            return int((self._placements.home / "size").read_text())
        except (OSError, ValueError):
            return 0

    def _places_built_in(self, differences: Differences, exclusions: Exclusions) -> list[Path]:
        """The folders in which a check may have built."""
        self._adopt(differences, exclusions)
        built = [self._placements.place_of(path) for path in self._placements.of_kind("tracked build", "build")]
        layered = self.layers("patchbay")
        return built + [layered[path][-1] for path in layered.keys() - self.dependencies]

    def _adopt(self, differences: Differences, exclusions: Exclusions) -> None:
        for path in differences.ignored - self._mirror.tree.reserved:
            kind = kind_of(self._mirror.tree.root, path)
            if kind and kind != "given" and exclusions.ignores(path, self._placements.place_of(path).is_dir()):
                had = self._placements.by_path.get(path)
                self._placements.adopt(path, kind)
                self._placements.by_path[path].origin = had.origin if had else {}


def outlast(build_ns: int) -> None:
    """Wait until the second of that build is over: some versions of make and of setuptools compare whole seconds."""
    if (now := time.time_ns()) // _SECOND == build_ns // _SECOND:
        time.sleep(1.01 - now % _SECOND / _SECOND)
