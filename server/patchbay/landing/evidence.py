"""What the files say about a landing: how far it got before it broke off, and whether it is still there."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable
from dataclasses import replace

from patchbay.errors import PatchbayError
from patchbay.landing.combine import merge_change
from patchbay.landing.present import Present
from patchbay.landing.proposal import Proposal
from patchbay.process.platform.names import stored_path
from patchbay.records import FileChange


def find_landed(present: Present, changes: Iterable[FileChange]) -> list[FileChange] | None:
    """The changes as they stand in the present files, or None unless all of them are there."""
    found = []
    try:
        for change in changes:
            now = present.file(change.path).state
            has_old_name = change.renamed_from and stored_path(present.root, change.source) == change.source
            if merge_change(change, now) != now or (has_old_name and present.file(change.source).saved):
                return None
            found.append(replace(change, before=merge_change(change.reversed(), now), after=now))
    except PatchbayError:
        return None
    return found


def find_landed_hunks(present: Present, proposal: Proposal, hunks: Collection[int]) -> list[int]:
    """Those of the hunks that the present files have. The text of each file is compared once, however many they are."""
    found = []
    for ids in proposal.ids_by_file(hunks):
        others = [number for number in ids if proposal.numbered[number].kind != "text"]
        found += [number for number in others if find_landed(present, proposal.select([number]))]
        with contextlib.suppress(PatchbayError):
            found += proposal.found_in(ids, present.file(proposal.changes[proposal.numbered[ids[0]].file].path).state)
    return sorted(found)


def find_missing_hunks(present: Present, proposal: Proposal, hunks: Collection[int]) -> set[int]:
    """Those of the hunks at whose place the present files are as they were before them."""
    missing: set[int] = set()
    for ids in proposal.ids_by_file(hunks):
        others = [number for number in ids if proposal.numbered[number].kind != "text"]
        missing.update(
            n for n in others if find_landed(present, [change.reversed() for change in proposal.select([n])])
        )
        with contextlib.suppress(PatchbayError):
            missing |= proposal.missing_in(ids, present.file(proposal.select(ids)[0].path).state)
    return missing
