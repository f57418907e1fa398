"""After a landing broke off: what the files say about how far it got."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from patchbay.errors import PatchbayError
from patchbay.landing.combine import merge_change
from patchbay.landing.present import Present
from patchbay.records import FileChange


def find_landed(present: Present, changes: Iterable[FileChange]) -> list[FileChange] | None:
    """The changes as they stand in the present files, or None unless all of them are there."""
    found = []
    try:
        for change in changes:
            now = present.file(change.path).state
            if merge_change(change, now) != now or (change.renamed_from and present.file(change.source).saved):
                return None
            found.append(replace(change, before=merge_change(change.reversed(), now), after=now))
    except PatchbayError:
        return None
    return found
