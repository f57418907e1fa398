"""The project's installed dependencies in a copy. What a conversation installs there is for that conversation alone."""

from __future__ import annotations

from collections.abc import Collection

from patchbay import limits
from patchbay.workspace import disk
from patchbay.workspace.ignored.loans import Loan, Loans, Terms
from patchbay.workspace.ignored.surveys import digest_of_packages, entries_of, size_of

INSTALLED = "installed"  # The layer that agents and commands share.
NOBODY = ""  # The conversation of an agent that is started ahead of one.

_MOST_MEASURED = 100_000


class Installed:
    def __init__(self, loans: Loans) -> None:
        self._loans = loans
        self.downloads = loans.home / "downloads"  # What package managers add to their caches.

    @property
    def is_altered(self) -> bool:
        return any(self._is_altered(path, loan) for path, loan in self._loans.of_kind("dependencies").items())

    def renew(self, found: Collection[str], terms: Terms, conversation: str) -> None:
        loans = self._loans
        is_anothers = loans.notes.get("conversation", NOBODY) not in (conversation, NOBODY)
        for path, loan in loans.of_kind("dependencies").items():
            if path not in found and (is_anothers or loan.way != "made here"):
                loans.give_back(path)
        for path in found:
            origin, had = {0: digest_of_packages(loans.original_of(path))}, loans.by_path.get(path)
            # A clone may have been edited anywhere, which only comparing it would show.
            if not had or had.origin != origin or (is_anothers and (had.way == "cloned" or loans.is_written(had))):
                self._take(path, origin, terms)
        if is_anothers:
            disk.remove(self.downloads)
        loans.notes["conversation"] = conversation

    def _take(self, path: str, origin: dict[int, bytes], terms: Terms) -> None:
        loans, original = self._loans, self._loans.original_of(path)
        if terms.can_layer(original):
            loans.layer(path, Loan("dependencies", "layered", origin), [INSTALLED])
            return
        had = loans.by_path.get(path)
        size = had.size if had and had.origin == origin else size_of(entries_of(original, _MOST_MEASURED))
        loan = Loan("dependencies", "cloned", origin, size=size)
        loans.clone(path, loan, terms, shares_large_files=size > limits.CLONED_BYTES)
        loan.as_given = digest_of_packages(loans.place_of(path))

    def _is_altered(self, path: str, loan: Loan) -> bool:
        if loan.way == "layered":
            return self._loans.is_written(loan)
        return loan.as_given != digest_of_packages(self._loans.place_of(path))
