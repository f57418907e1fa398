"""The project's build products in a copy: taken from the user's, and kept from run to run while they can be trusted.

Build tools go by modification times, so two rules hold. A product comes with its time. A source file has the time
that it has in the project only while no product was built here; otherwise it is as new as its last change in the copy.
"""

from __future__ import annotations

import filecmp
import hashlib
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.records import LINK
from patchbay.workspace import disk
from patchbay.workspace.ignored.kinds import Kind
from patchbay.workspace.ignored.loans import Loan, Loans, Terms
from patchbay.workspace.ignored.surveys import GLANCE, LOOK, digest_of, entries_of, size_of
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.stamps import stamp_of

PRODUCTS: tuple[Kind, ...] = ("tracked build", "build", "given")
# An overlay does not show one mount what another writes, so a living agent and the commands each build in their own.
WRITERS = ("agent", "patchbay")

# A smaller folder is cloned even where it could be layered, as a mount cannot be removed by `rm -r` or a `clean`.
LAYERED_FROM_FILES, LAYERED_FROM_BYTES = 2000, 128 * limits.MIB


class Products:
    def __init__(self, loans: Loans, mirror: Mirror) -> None:
        self._loans, self._mirror = loans, mirror

    def renew(self, found: Mapping[str, Kind], terms: Terms, depth: int, is_start_of_run: bool) -> bool:
        """Take what the user has built since. Returns whether sources have to be given their times again."""
        loans, had = self._loans, self._loans.of_kind(*PRODUCTS)
        outdated = {path for path, loan in had.items() if path not in found and loan.way != "made here"}
        outdated |= {path for path in found if path not in had or self._is_outdated(path, depth, terms)}
        # All or none: tsc would take its own record of the last build to be true of the user's products.
        is_mixed = terms.is_check and any(found.get(path, "build") == "build" for path in outdated)
        if is_start_of_run and (is_mixed or self._were_built_in_vain()):
            outdated |= {path for path, loan in had.items() if self._may_mislead(loan)}
        has_changed = False
        for path in sorted(outdated):
            if path in found:
                has_changed |= self._take(path, found[path], terms)
            else:
                loans.give_back(path)
        if is_start_of_run:
            loans.notes["built_here"] = any(loans.by_path.get(path) is loan for path, loan in had.items())
        loans.notes["are_times_due"] = loans.notes.get("are_times_due") or has_changed
        return bool(loans.notes["are_times_due"])

    def set_times(self, new_files: Collection[str]) -> None:
        """Make each source newer than the products unless it is as in the project, where its time there decides."""
        mirror, now = self._mirror, time.time_ns()
        source, tree, may_go_back = mirror.source, mirror.tree, not self._loans.notes["built_here"]
        for path in [*tree.files.known, *new_files]:
            here, there = disk.status_of(f"{tree.root}/{path}"), source.status(path)
            if here is None or disk.mode_of(here) in (None, LINK):
                continue
            if there is None or not self._is_as_in_project(path, here, there):
                mirror.set_time(path, here, now)
            elif there.st_mtime_ns > here.st_mtime_ns or (may_go_back and there.st_mtime_ns != here.st_mtime_ns):
                mirror.set_time(path, here, there.st_mtime_ns)
        self._loans.notes["are_times_due"] = False

    def note_command(self) -> None:
        """Until `note_sources`, nobody knows what the products are built from."""
        self._loans.notes |= {"built_here": True, "built_from": None}

    def note_sources(self, changed: Collection[str]) -> None:
        self._loans.notes["built_from"] = {path: self._digest_of_source(path) for path in changed}

    def _were_built_in_vain(self) -> bool:
        """Whether the last run's change is gone, as when it was rejected, or a given file was altered."""
        sources = self._loans.notes.get("built_from", {})
        if sources is None or any(self._digest_of_source(path) != digest for path, digest in sources.items()):
            return True
        return any(self._is_altered(path, loan) for path, loan in self._loans.of_kind("given").items())

    def _may_mislead(self, loan: Loan) -> bool:
        if loan.kind == "tracked build" or loan.way == "too large":
            return False
        return loan.way != "layered" or self._loans.is_written(loan)

    def _is_altered(self, path: str, loan: Loan) -> bool:
        if loan.way == "layered":
            return self._loans.is_written(loan)
        return loan.way == "cloned" and loan.as_given != digest_of(entries_of(self._loans.place_of(path), GLANCE))

    def _is_outdated(self, path: str, depth: int, terms: Terms) -> bool:
        """A large folder is not renewed at a glance: an editor's own builds would change it before every turn."""
        loan = self._loans.by_path[path]
        if loan.way in ("cloned", "layered") and loan.withheld != self._loans.withheld_in(path, loan.kind, terms):
            return True
        if depth == GLANCE and loan.origin and GLANCE not in loan.origin:
            return False
        return loan.origin.get(depth) != digest_of(entries_of(self._loans.original_of(path), depth))

    def _take(self, path: str, kind: Kind, terms: Terms) -> bool:
        loans, original = self._loans, self._loans.original_of(path)
        entries = entries_of(original, limits.CLONED_FILES + 1)
        size = size_of(entries)
        is_large = len(entries) > LAYERED_FROM_FILES or size > LAYERED_FROM_BYTES
        origin = {depth: digest_of(entries[:depth]) for depth in ([LOOK] if is_large else [GLANCE, LOOK])}
        withheld = loans.withheld_in(path, kind, terms)
        if is_large and terms.can_layer(original):
            loans.layer(path, Loan(kind, "layered", origin, withheld=withheld), WRITERS)
            return True
        room = limits.CLONED_BYTES - sum(loan.size for at, loan in loans.of_kind(*PRODUCTS).items() if at != path)
        if size > room or len(entries) > limits.CLONED_FILES:
            if (had := loans.by_path.get(path)) and had.way == "made here":
                had.origin = origin
            else:
                loans.give_back(path)
                loans.by_path[path] = Loan(kind, "too large", origin)
            return False
        loan = Loan(kind, "cloned", origin, withheld=withheld, size=size)
        has_changed = loans.clone(path, loan, terms)
        loan.as_given = digest_of(entries_of(loans.place_of(path), GLANCE))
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
