"""The project's build products in a copy: taken from the user's, and kept from run to run while they can be trusted.

Build tools go by modification times, so two rules hold. A product comes with its time. A source file has the time
that it has in the project only while no product was built here; otherwise it is as new as its last change in the copy.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.platform.files import hides_lower_layers, last_change_ns
from patchbay.records import LINK, FileState
from patchbay.workspace import disk
from patchbay.workspace.ignored.folders import GLANCE, LOOK, digest_of, entries_of, size_of
from patchbay.workspace.ignored.kinds import Kind, is_compiled
from patchbay.workspace.ignored.placements import Placement, Placements, Terms
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.stamps import stamp_of

PRODUCTS: tuple[Kind, ...] = ("tracked build", "build", "given")
# An overlay does not show one mount what another writes, so a living agent and the commands each build in their own.
WRITERS = ("agent", "patchbay")

# A smaller folder is cloned even where it could be layered, as a mount cannot be removed by `rm -r` or a `clean`.
LAYERED_FROM_FILES, LAYERED_FROM_BYTES = 2000, 128 * limits.MIB


class Products:
    def __init__(self, placements: Placements, mirror: Mirror) -> None:
        self._placements, self._mirror = placements, mirror

    def renew(self, found: Mapping[str, Kind], terms: Terms, depth: int, is_start_of_run: bool) -> bool:
        """Take what the user has built since. Returns whether sources have to be given their times again."""
        placements, had = self._placements, self._placements.of_kind(*PRODUCTS)
        outdated = {path for path, placement in had.items() if path not in found and placement.way != "made here"}
        outdated |= {path for path in found if path not in had or self._is_outdated(path, depth, terms)}
        # All or none: tsc would take its own record of the last build to be true of the user's products.
        is_mixed = terms.is_check and any(found.get(path, "build") == "build" for path in outdated)
        if is_start_of_run and (is_mixed or self._were_built_in_vain()):
            outdated |= {path for path, placement in had.items() if self._may_mislead(placement)}
        has_changed = False
        for path in sorted(outdated):
            if path in found:
                has_changed |= self._take(path, found[path], terms)
            else:
                placements.remove(path)
        if is_start_of_run:
            placements.notes["built_here"] = any(placements.by_path.get(path) is one for path, one in had.items())
        placements.notes["are_times_due"] = placements.notes.get("are_times_due") or has_changed
        return bool(placements.notes["are_times_due"])

    def set_times(self, new_files: Collection[str]) -> None:
        """Make each source newer than the products unless it is as in the project, where its time there decides."""
        mirror, now = self._mirror, time.time_ns()
        source, tree, may_go_back = mirror.source, mirror.tree, not self._placements.notes["built_here"]
        for path in [*tree.files.known, *new_files]:
            here, there = disk.status_of(f"{tree.root}/{path}"), source.status(path)
            if here is None or disk.mode_of(here) in (None, LINK):
                continue
            if there is None or not self._is_as_in_project(path, here, there):
                mirror.set_time(path, here, now)
            elif there.st_mtime_ns > here.st_mtime_ns or (may_go_back and there.st_mtime_ns != here.st_mtime_ns):
                mirror.set_time(path, here, there.st_mtime_ns)
        self._placements.notes["are_times_due"] = False

    def note_command(self) -> None:
        """A command starts. Until `note_sources`, nobody knows what the products are built from."""
        self._placements.notes |= {"built_here": True, "built_from": None}

    def note_sources(self, changed: Collection[str]) -> None:
        self._placements.notes["built_from"] = {path: self._digest_of_source(path) for path in changed}

    def _were_built_in_vain(self) -> bool:
        """Whether the last run's change is gone, as when it was rejected, or a given file was altered."""
        sources = self._placements.notes.get("built_from", {})
        if sources is None or any(self._digest_of_source(path) != digest for path, digest in sources.items()):
            return True
        return any(self._is_altered(path, placement) for path, placement in self._placements.of_kind("given").items())

    def _may_mislead(self, placement: Placement) -> bool:
        if placement.kind == "tracked build" or placement.way == "too large":
            return False
        return placement.way != "layered" or self._placements.is_written(placement)

    def _is_altered(self, path: str, placement: Placement) -> bool:
        if placement.way == "layered":
            return self._placements.is_written(placement)
        place = self._placements.place_of(path)
        return placement.way == "cloned" and placement.as_given != digest_of(entries_of(place, GLANCE))

    def _is_outdated(self, path: str, depth: int, terms: Terms) -> bool:
        """A large folder is not renewed at a glance: an editor's own builds would change it before every turn."""
        placement = self._placements.by_path[path]
        can_withhold = placement.way in ("cloned", "layered")
        if can_withhold and placement.withheld != self._placements.withheld_in(path, placement.kind, terms):
            return True
        if depth == GLANCE and placement.origin and GLANCE not in placement.origin:
            return False
        return placement.origin.get(depth) != digest_of(entries_of(self._placements.original_of(path), depth))

    def _take(self, path: str, kind: Kind, terms: Terms) -> bool:
        placements, original = self._placements, self._placements.original_of(path)
        entries = entries_of(original, limits.CLONED_FILES + 1)
        size = size_of(entries)
        is_large = len(entries) > LAYERED_FROM_FILES or size > LAYERED_FROM_BYTES
        origin = {depth: digest_of(entries[:depth]) for depth in ([LOOK] if is_large else [GLANCE, LOOK])}
        withheld = placements.withheld_in(path, kind, terms)
        if is_large and terms.can_layer(original):
            placements.layer(path, Placement(kind, "layered", origin, withheld=withheld), WRITERS)
            return True
        room = limits.CLONED_BYTES - sum(one.size for at, one in placements.of_kind(*PRODUCTS).items() if at != path)
        if size > room or len(entries) > limits.CLONED_FILES:
            if (had := placements.by_path.get(path)) and had.way == "made here":
                had.origin = origin
            else:
                placements.remove(path)
                placements.by_path[path] = Placement(kind, "too large", origin)
            return False
        placement = Placement(kind, "cloned", origin, withheld=withheld, size=size)
        has_changed = placements.clone(path, placement, terms)
        placement.as_given = digest_of(entries_of(placements.place_of(path), GLANCE))
        return has_changed

    def _is_as_in_project(self, path: str, here: os.stat_result, there: os.stat_result) -> bool:
        source, tree = self._mirror.source, self._mirror.tree
        stamps = (tree.files.known.get(path), source.stamps.known.get(path))
        if stamps == (stamp_of(here), stamp_of(there)) and path not in source.last_listing.to_compare_again:
            return True
        filecmp.clear_cache()
        with suppress(OSError):
            return filecmp.cmp(tree.root / path, source.root / path, shallow=False)
        return False

    def _digest_of_source(self, path: str) -> bytes | None:
        with suppress(PatchbayError):
            if state := disk.read_state(self._mirror.tree.root, path):
                return hashlib.sha1(state.data).digest()
        return None


# --- Which products may stay from one check to the next: those that the next build is sure to bring up to date.

# The files that say how to build. Make does not notice when one changes, and CMake keeps what an earlier one has set.
_CONFIGURING = ("CMakeLists.txt", ".cmake", "meson.build", "meson_options.txt", "meson.options")
_RECIPES = (
    *_CONFIGURING, "Makefile", "makefile", ".mk", "setup.py", "package.json", "tsconfig.json", "build.sh", "build.py",
    "build.js", "build.mjs",
)  # fmt: skip
_CODE = (".c", ".cc", ".cpp", ".cxx", ".pyx", ".py", ".ts", ".tsx", ".js", ".jsx", ".java", ".kt", ".scss", ".proto")

_Replacements = Mapping[str, FileState | None]


class EarlierBuilds:
    """The products that one check finds. Make it before `furnish`, and before the `replacements` are written."""

    def __init__(self, placements: Placements, mirror: Mirror, commands: str, replacements: _Replacements) -> None:
        self._placements, self._mirror, self._commands, self._replacements = placements, mirror, commands, replacements
        self._deleted = {path for path, state in replacements.items() if state is None}
        self._laid = {path: state and state.data for path, state in replacements.items() if path.endswith(_RECIPES)}
        self._began, notes = 0, placements.notes

        recipe, sources = notes.get("last_check", (None, ()))
        if self._builds() and not (recipe == (commands, self._recipes) and self._sources.issuperset(sources)):
            notes["built_from"] = None  # A build leaves behind what it no longer makes.
        for path, text in notes.get("laid", {}).items():
            saved = disk.read_state(mirror.tree.root, path)
            if path.endswith(_CONFIGURING) and text != self._laid.get(path, saved and saved.data):
                for folder in placements.of_kind("tracked build"):
                    placements.remove(folder)
        notes["laid"] = self._laid

    def orphans(self) -> list[str]:
        """The user's products of sources that the replacements delete."""
        stems = {_stem(path) for path in self._deleted}
        namesakes = defaultdict(list)
        for path in (*self._sources, *self._deleted) if stems and self._builds() else ():
            if _stem(path) in stems:
                namesakes[_stem(path)].append(path)
        found = []
        for folder in self._builds() if namesakes else ():
            for inner, status in entries_of(self._placements.original_of(folder), LOOK):
                product = disk.join(folder, inner).rstrip("/")
                ranked = [(_kinship(product, path), path not in self._deleted) for path in namesakes[_stem(product)]]
                if ranked and not disk.is_folder(status) and (best := max(ranked))[0] and not best[1]:
                    found.append(product)
        return found

    def begin(self, has_orphans: bool) -> None:
        """Call it once all files are written. It makes the sources new where Make would not notice a change.

        Make does not link again for a missing object, nor compile again for another flag.
        """
        mirror = self._mirror
        if self._builds() and (has_orphans or self._laid):
            now = mirror.settle()
            for path in self._sources:
                if (status := disk.status_of(f"{mirror.tree.root}/{path}")) and disk.mode_of(status) != LINK:
                    mirror.set_time(path, status, now)
        self._began = mirror.settle()

    def sift(self, is_whole: bool) -> int:
        """Remove what the check wrote that is no product of a build. Returns when it last built.

        All products are taken anew if it has overwritten such a file of the user's, or may have left one half written.
        """
        stems = cache(lambda: set(map(_stem, self._sources)) if self._recipes else set())
        is_spoiled, newest = not is_whole, 0
        for path, placement in self._builds("given").items():
            original = self._placements.original_of(path)
            place = (
                self._placements.layer_of(placement) / "patchbay"
                if placement.way == "layered"
                else self._placements.place_of(path)
            )
            entries = entries_of(place, None)
            for inner, status in reversed(entries):
                file, is_users = place / inner, placement.way != "made here"
                if last_change_ns(status) < self._began:
                    continue
                if disk.is_folder(status):
                    if is_users and (original / inner).is_dir():
                        is_spoiled = is_spoiled or self._has_lost(placement, original, place, inner)
                    elif inner or not is_users:
                        with suppress(OSError):
                            file.rmdir()
                elif placement.kind == "build" and disk.mode_of(status) and _is_built(file, stems()):
                    newest = max(newest, status.st_mtime_ns)
                elif is_users and os.path.lexists(original / inner):
                    is_spoiled = True
                else:
                    file.unlink()
            is_spoiled = is_spoiled or not entries
        self._placements.notes["built_from"] = None if is_spoiled else {}
        if self._builds():
            self._placements.notes["last_check"] = (self._commands, self._recipes), self._sources
        return newest

    @cached_property
    def _sources(self) -> set[str]:
        return (self._mirror.tree.files.known.keys() | self._replacements.keys()) - self._deleted

    @cached_property
    def _recipes(self) -> dict[str, object]:
        stamps = self._mirror.source.stamps.known
        return {**{path: stamps[path] for path in stamps if path.endswith(_RECIPES)}, **self._laid}

    def _builds(self, *others: Kind) -> dict[str, Placement]:
        return {path: one for path, one in self._placements.of_kind("build", *others).items() if one.way != "too large"}

    def _has_lost(self, placement: Placement, original: Path, place: Path, folder: str) -> bool:
        """A layer has a mark for each file that was removed, unless the whole folder was."""
        if placement.way == "layered":
            return hides_lower_layers(str(place / folder))
        lost = set(os.listdir(original / folder)).difference(os.listdir(place / folder))
        return any(disk.join(folder, name) not in placement.withheld for name in lost)


def _is_built(file: Path, stems: Collection[str]) -> bool:
    is_named_after_a_source = _stem(file.name) in stems and file.suffix != ".pyc" and _stem(file.name) != ""
    return is_named_after_a_source or file.suffix == ".tsbuildinfo" or is_compiled(file)


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0].partition("$")[0]


def _kinship(product: str, source: str) -> tuple[int, ...]:
    """Empty unless it may be made from that source. The more of their names and folders agree, the greater."""
    (*above, name), (*above_source, source_name) = product.split("/"), source.split("/")
    stem = os.path.splitext(source_name)[0]
    if name not in (stem, source_name) and not (source.endswith(_CODE) and name.startswith((f"{stem}.", f"{stem}$"))):
        return ()
    shared = takewhile(bool, map(str.__eq__, reversed(above), reversed(above_source)))
    return len(stem), len(list(shared))
