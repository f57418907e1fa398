"""The project's installed dependencies in a copy. What a conversation installs there is for that conversation alone."""

from __future__ import annotations

from collections.abc import Collection

from patchbay.workspace import disk
from patchbay.workspace.ignored.loans import Loan, Loans, Terms
from patchbay.workspace.ignored.surveys import CACHE, caches_in, digest_of, digest_of_packages, entries_of, size_of

INSTALLED = "installed"  # The layer that agents and commands share.
NOBODY = ""  # The conversation of an agent that is started ahead of one.

_MOST_MEASURED = 100_000
_MOST_COMPARED = 2000  # Entries of a clone, besides the lists of its packages.


class Installed:
    def __init__(self, loans: Loans) -> None:
        self._loans = loans
        self.downloads = loans.home / "downloads"  # What package managers add to their caches.

    def altered(self) -> dict[str, bytes]:
        """The folders that something was installed into, each with a digest of what it now holds."""
        loans = self._loans.of_kind("dependencies")
        return {path: now for path, loan in loans.items() if (now := self._digest(path, loan)) != loan.as_given}

    def renew(self, found: Collection[str], terms: Terms, conversation: str) -> None:
        """Nothing that one check has installed is left for the next."""
        loans = self._loans
        is_anothers = loans.notes.get("conversation", NOBODY) not in (conversation, NOBODY)
        for path, loan in loans.of_kind("dependencies").items():
            if path not in found and (is_anothers or terms.is_check or loan.way != "made here"):
                loans.give_back(path)
        spoiled = set(self.altered() if terms.is_check else ())
        if is_anothers:  # A clone may have been edited anywhere, which only comparing it would show.
            spoiled |= {path for path, loan in loans.of_kind("dependencies").items() if self._may_be_edited(loan)}
            disk.remove(self.downloads)
        for path in found:
            origin, had = {0: digest_of_packages(loans.original_of(path))}, loans.by_path.get(path)
            withheld = loans.withheld_in(path, "dependencies", terms)
            if not had or (had.origin, had.withheld) != (origin, withheld) or path in spoiled:
                self._take(path, Loan("dependencies", "layered", origin, withheld=withheld), terms)
            elif terms.is_check and had.way == "cloned" and (caches := caches_in(loans.place_of(path))):
                loans.clone(path, had, terms, caches)
        loans.notes["conversation"] = conversation

    def _take(self, path: str, loan: Loan, terms: Terms) -> None:
        loans, original = self._loans, self._loans.original_of(path)
        if terms.can_layer(original):
            loans.layer(path, loan, [INSTALLED])
        else:
            had, loan.way = loans.by_path.get(path), "cloned"
            loan.size = had.size if had and had.origin == loan.origin else size_of(entries_of(original, _MOST_MEASURED))
            loans.clone(path, loan, terms)
        loan.as_given = self._digest(path, loan)

    def _may_be_edited(self, loan: Loan) -> bool:
        return loan.way != "layered" or self._loans.is_written(loan)

    def _digest(self, path: str, loan: Loan) -> bytes:
        if loan.way == "layered":
            written = entries_of(self._loans.layer_of(loan) / INSTALLED, None, CACHE)
            return digest_of(entry for entry in written if not disk.is_folder(entry[1]))
        place = self._loans.place_of(path)
        return digest_of_packages(place) + digest_of(entries_of(place, _MOST_COMPARED, CACHE))
