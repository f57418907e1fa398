"""How each ignored file or folder of the project is put into a warm folder: cloned, mounted or linked.

While no run holds the warm folder, these are moved to a shelf beside it.
"""

from __future__ import annotations

import marshal
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from patchbay import limits
from patchbay.process.platform.files import make_link, mark_as_deleted
from patchbay.records import FileState
from patchbay.settings.folders import project_key
from patchbay.workspace import disk
from patchbay.workspace.exclusions import EXCLUDE_FILE, Exclusions
from patchbay.workspace.ignored.folders import Cloner, search
from patchbay.workspace.ignored.kinds import Kind
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import lines_of

WITHHELD = "withheld"  # The layer that hides what is excluded.

_FORMAT = 3
_PUBLIC_NAME = re.compile(r"\.pem$|cacerts|trust", re.IGNORECASE)


@dataclass
class Placement:
    """One ignored file or folder in a copy."""

    kind: Kind
    # "layered": the project's own is mounted there, below a layer that takes the writes. "shown": only to be read.
    way: Literal["cloned", "layered", "shown", "made here", "too large"]
    origin: dict[int, bytes] = field(default_factory=dict)  # Digests of the project's, by the depth of the look.
    as_given: bytes = b""  # A digest of the clone.
    layer: str = ""
    withheld: list[str] = field(default_factory=list)  # What is excluded within it.
    size: int = 0
    refused_links: list[str] = field(default_factory=list)  # The system would not make them.


@dataclass(frozen=True)
class Terms:
    """The settings and abilities of one run that decide what is placed, and how."""

    exclusions: Exclusions
    is_mounted: bool  # Whether commands find the copy at the project's own path.
    can_layer: Callable[[Path], bool]
    report: Callable[[str], None]
    is_check: bool = False  # Whether the folder is the check's, which no agent works in.
    installed: Mapping[str, Path] = field(default_factory=dict)  # A proposal's own dependencies.


class Placements:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self.home = mirror.store.with_name("ignored")  # It goes when the folder is made afresh.
        self.by_path: dict[str, Placement] = {}
        self.notes: dict[str, Any] = {}  # Kept with the placements.
        self._edition: object = None
        self._installed: Mapping[str, Path] = {}

    @property
    def is_loaded(self) -> bool:
        return self._edition is self._mirror.edition

    def of_kind(self, *kinds: Kind) -> dict[str, Placement]:
        return {path: placement for path, placement in self.by_path.items() if placement.kind in kinds}

    def load(self, terms: Terms) -> None:
        """Take the placements off the shelf. Remove any whose path the project has taken, or that had other terms."""
        if not self.is_loaded:
            self._edition = self._mirror.edition
            self._bring_back()
        self._installed = terms.installed
        for path, placement in list(self.by_path.items()):
            if self.notes.get("is_mounted") != terms.is_mounted or not self._is_in_place(path, placement):
                self.remove(path)
        self.notes["is_mounted"] = terms.is_mounted

    def put_away(self) -> None:
        for path in [*self.of_kind("program"), *(path for path in self.by_path if not self._is_reachable(path))]:
            self.remove(path)
        in_use = {placement.layer for placement in self.by_path.values()}
        for layer in (self.home / "layers").iterdir():
            if layer.name not in in_use:
                disk.remove(layer)
        for path in self.by_path.keys() & self._mirror.tree.reserved:
            with suppress(FileNotFoundError):
                os.rename(self.place_of(path), self._shelf(path))
        placements = {path: vars(placement) for path, placement in self.by_path.items()}
        disk.write_state(self.home, "ledger", FileState(marshal.dumps([_FORMAT, placements, self.notes])))
        self._edition = None

    def place_of(self, path: str) -> Path:
        return self._mirror.tree.root / path

    def original_of(self, path: str) -> Path:
        """A link to a folder outside the project stands for that folder, which a write must not reach."""
        root = self._mirror.source.root
        entry = self._installed.get(path, root / path)
        return entry.resolve() if entry.is_symlink() and not entry.resolve().is_relative_to(root) else entry

    def layer_of(self, placement: Placement) -> Path:
        return self.home / "layers" / placement.layer

    def is_written(self, placement: Placement) -> bool:
        return any(upper.name != WITHHELD and os.listdir(upper) for upper in self.layer_of(placement).iterdir())

    def withheld_in(self, path: str, kind: Kind, terms: Terms) -> list[str]:
        """The outermost entries within one of the project's that must not be provided."""
        if not (original := self.original_of(path)).is_dir():
            return []

        def judge(inner: str, is_folder: bool) -> bool | None:
            return inner.endswith(EXCLUDE_FILE) or self._is_withheld(path, inner, is_folder, kind, terms) or None

        rules_before, searched = self.notes.get(f"searched {path}", (None, {}))
        found = search(original, judge, searched)
        rules = [self._mirror.rules, [lines_of(original / inner) for inner in found if inner.endswith(EXCLUDE_FILE)]]
        if rules_before not in (None, rules):
            searched.clear()
            found = search(original, judge, searched)
        self.notes[f"searched {path}"] = rules, searched
        return found

    def clone(self, path: str, placement: Placement, terms: Terms, parts: Iterable[str] = ("",)) -> bool:
        """Copy the project's entry, or those `parts` of it. Returns whether anything had to be written."""
        if path in self.by_path and self.by_path[path].way not in ("cloned", "made here"):
            self.remove(path)
        if not self._take_place(path, placement):
            return False

        def leaves_out(inner: str, is_folder: bool) -> bool:
            return inner != path and self._is_withheld(path, inner[len(path) + 1 :], is_folder, placement.kind, terms)

        original, place = self.original_of(path), self.place_of(path)
        moved = {} if terms.is_mounted else {terms.exclusions.root: self._mirror.tree.root, original: place}
        cloner = Cloner(moved, leaves_out, terms.report)
        cloner.are_dependencies = placement.kind == "dependencies"
        if placement.size > limits.CLONED_BYTES:
            cloner.shares_from = limits.MIB
        origin, placement.origin = placement.origin, {}  # A clone that is broken off must not count as up to date.
        for part in parts:
            cloner.clone(str(original / part), str(place / part), f"{path}/{part}".rstrip("/"))
        placement.origin, placement.refused_links = origin, cloner.refused_links
        return bool(cloner.written)

    def layer(self, path: str, placement: Placement, writers: Iterable[str]) -> None:
        """Prepare an overlay with a new layer for each writer. An old layer stays, as a live agent may be using it."""
        if path in self.by_path and self.by_path[path].way != "layered":
            self.remove(path)
        if not self._take_place(path, placement):
            return
        self.place_of(path).mkdir(exist_ok=True)
        placement.layer = os.urandom(8).hex()
        for upper in (WITHHELD, *writers):
            (self.layer_of(placement) / upper).mkdir(parents=True)
        for mark in (self.layer_of(placement) / WITHHELD / inner for inner in placement.withheld):
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark_as_deleted(mark)

    def show(self, path: str, withheld: list[str], terms: Terms) -> None:
        if self._take_place(path, placement := Placement("program", "shown", withheld=withheld)):
            original, place = terms.exclusions.root / path, self.place_of(path)
            with suppress(OSError):  # Some disks have no links; the command then says what it misses.
                if terms.is_mounted:  # Made now, and not by the sandbox, so that we know which one it mounts on.
                    place.mkdir() if original.is_dir() else place.touch()
                elif not make_link(str(place), str(original), str(original)):
                    placement.refused_links = [path]

    def adopt(self, path: str, kind: Kind) -> None:
        """Keep what a command has made."""
        self.by_path[path] = Placement(kind, "made here")
        self._mirror.tree.reserved.add(path)

    def remove(self, path: str) -> None:
        placement = self.by_path.pop(path, None)
        if placement is None or placement.kind != "program":  # That comes again with each run.
            self.notes.pop(f"searched {path}", None)
        self._mirror.tree.give_up(path)

    def _take_place(self, path: str, placement: Placement) -> bool:
        """Reserve the path, clearing what a command put there. False if the project has it, or a link is in the way."""
        tree, parents = self._mirror.tree, list(disk.parents_of(path))
        above = [disk.status_of(tree.root / parent) for parent in parents]
        is_blocked = any(status and not disk.is_folder(status) for status in above)
        is_taken = path in tree.files.known or path in tree.folders or not self.by_path.keys().isdisjoint(parents)
        if is_blocked or is_taken:
            return False
        if path not in tree.reserved:
            disk.remove(self.place_of(path))
        self.place_of(path).parent.mkdir(parents=True, exist_ok=True)
        self.by_path[path] = placement
        tree.reserved.add(path)
        return True

    def _bring_back(self) -> None:
        """The ledger is there only while all is put away, so after a crash everything is taken anew."""
        self.by_path.clear()
        self.notes, placements = {}, {}
        with suppress(OSError, ValueError, EOFError, TypeError):
            version, saved, notes = marshal.loads((self.home / "ledger").read_bytes())
            if version == _FORMAT:
                self.notes, placements = notes, {path: Placement(**placement) for path, placement in saved.items()}
        disk.remove(self.home / "ledger" if self.notes else self.home)
        for path, placement in placements.items():
            if placement.way == "too large":
                self.by_path[path] = placement
            elif os.path.lexists(self._shelf(path)) and self._take_place(path, placement):
                os.rename(self._shelf(path), self.place_of(path))
        disk.remove(self.home / "shelf")
        for name in ("shelf", "layers"):
            (self.home / name).mkdir(parents=True, exist_ok=True)

    def _shelf(self, path: str) -> Path:
        return self.home / "shelf" / project_key(Path(path))

    def _is_reachable(self, path: str) -> bool:
        """Whatever ran before may have put a link in a folder's place."""
        return disk.is_reachable(self._mirror.tree.root, path)

    def _is_in_place(self, path: str, placement: Placement) -> bool:
        status = disk.status_of(self.place_of(path))
        is_there = disk.is_folder(status) if placement.way == "layered" else status is not None
        is_in_place = is_there and path in self._mirror.tree.reserved and self._is_reachable(path)
        return is_in_place or placement.way == "too large"

    def _is_withheld(self, folder: str, inner: str, is_folder: bool, kind: Kind, terms: Terms) -> bool:
        """Whether that entry must stay out. What CMake fetches into a build folder counts as a dependency."""
        path = f"{folder}/{inner}"
        if kind != "dependencies" and "/_deps/" not in path:
            return terms.exclusions.forbids(path, is_folder)
        if terms.is_check and inner.startswith(".") and "tsbuildinfo" in inner:  # It would not follow the products.
            return True
        if terms.exclusions.forbids_in_dependency(path, is_folder):
            is_in_package = "/" in inner and not is_folder
            is_certificate = is_in_package and terms.exclusions.forbids_for_its_ending(path)
            return not (is_certificate and _is_public(self.original_of(folder) / inner))
        return False


def _is_public(certificate: Path) -> bool:
    """A `.pem` says if it holds a private key. The other kinds count as private unless they say otherwise."""
    with suppress(OSError), open(certificate, "rb") as stream:
        text = stream.read(limits.MIB)
        return b"PRIVATE KEY" not in text and bool(_PUBLIC_NAME.search(certificate.name) or b"PUBLIC KEY" in text)
    return False
