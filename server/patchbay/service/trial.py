"""One tiny real request through the chosen backend. It is how a user proves a set-up that no test of ours can reach."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from patchbay.backends.auth import PAYERS
from patchbay.errors import Problem, ProblemCode
from patchbay.records import FileChange, Record
from patchbay.runs.assignment import Assignment
from patchbay.runs.run import Run
from patchbay.service.report import money
from patchbay.workspace.copy import Copy

PROMPT = "This tests the connection. Reply with the one word OK, and use no tool."
_MEANINGS: dict[ProblemCode, str] = {
    "not_ready": "Nothing was sent.",
    "bad_credentials": "The service was reached, and refused the credential.",
    "usage_limit": "The service was reached and knows you, but the account is at a limit.",
    "outage": "The service was not reached, or is down. Check the address, your proxy and its certificates.",
}


class LiveTrial(TypedDict):
    passed: bool
    text: str
    run: str


def try_the_backend(run: Run) -> Sequence[FileChange]:
    """A run's work, so that it is logged and counted. The agent is in an empty folder: none of the project is sent."""
    author = Assignment.of(run, None)
    run.credit(author.name, *author.as_author())
    run.announce(Problem("who_pays", f"One small request goes to {author.name}, and {PAYERS[author.auth]} pays."))
    with (
        tempfile.TemporaryDirectory(prefix="patchbay-") as empty,
        Copy(Path(empty), run.settings, cancel=run.cancel) as copy,
    ):
        return run.changes_of(author.once(copy, author.turn(copy, PROMPT)))


def trial_of(record: Record) -> LiveTrial:
    if passed := record.status == "answered":
        text = f"{record.model or record.backend} answered in {record.seconds or 0:.1f} s. Cost: {money(record.cost)}."
    else:
        meaning = _MEANINGS.get(record.failure.code, "") if record.failure else "It was cancelled."
        text = " ".join(filter(None, ["It failed.", meaning, record.error, f"The log is {record.log}"]))
    return {"passed": passed, "text": text, "run": record.id}
