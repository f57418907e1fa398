"""Proposing after all what an agent's git did in its copy, such as a rebase. It is a run in which no agent works."""

from __future__ import annotations

from pathlib import Path

from patchbay.errors import UsageError
from patchbay.records import FileChange, Record
from patchbay.runs.checking.judge import Judge
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.request import Request
from patchbay.runs.run import SET_ASIDE_FILE, Run
from patchbay.runs.runner import Work
from patchbay.runs.talking.inheritance import Inheritance
from patchbay.store.database import reading, unpack_changes


def proposing_set_aside(earlier: Record) -> tuple[Request, Work]:
    if (seen_landing := earlier.set_aside_at) is None:
        raise UsageError(f"Run {earlier.id} has set nothing aside. Name the run whose warning says so.")

    def work(run: Run) -> list[FileChange]:
        store = run.host.store
        with reading(earlier.id, "change"):
            changes = unpack_changes((store.folder_of(earlier.id) / SET_ASIDE_FILE).read_bytes())
        run.credit(earlier.backend, None, None)
        run.record.branch, run.record.message, run.has_committed = earlier.branch, earlier.message, True
        own = list(load_proposal(store, earlier.id).changes)
        run.inheritance = Inheritance(earlier, own, [earlier.id, *earlier.carries], {}, seen_landing)
        Judge(run).propose_and_check(None, changes)
        return changes

    return Request(Path(earlier.project), earlier.prompt, review="preview", conversation=earlier.conversation), work
