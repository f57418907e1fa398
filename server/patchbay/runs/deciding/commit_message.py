"""A run's commit message and trailers, and the way back from a commit to its run."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.records import Record
from patchbay.store.store import Store
from patchbay.store.tables import LandingKind
from patchbay.text.printable import printable
from patchbay.text.subjects import subject_from

_LONGEST_GIVEN_SUBJECT = 120  # A longer summary is a paragraph, and becomes the body.


def message_from_summary(summary: str) -> str:
    """The agent's summary as a message. Its subject is kept exactly, as a project's commit-msg hook may judge it."""
    line = printable(summary).strip().partition("\n")[0].strip()
    return line if len(line) <= _LONGEST_GIVEN_SUBJECT else f"{subject_from(line)}\n\n{line[:4000]}"


def refined_message(earlier: str, latest: str | None) -> str:
    """The change is still the one that the earlier message describes. The latest round is a note to it."""
    note = (latest or "").partition("\n")[0]
    return earlier if note in earlier else f"{earlier.rstrip()}\n\n- {note}"


def message_of(record: Record, kind: LandingKind) -> str:
    message = record.message or f"Apply run {record.id}"
    return f"Undo: {message}" if kind == "undo" else message


def trailers_of(record: Record, templates: Sequence[str]) -> list[str]:
    """The filled-in templates. One whose value is empty, as `{model}` is where that is not known, is left out."""
    values = {"run": record.id, "id": record.id, "backend": record.backend, "model": record.model or ""}

    def filled(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise PatchbayError(f"git.trailers has {found[0]}. It knows only {{run}}, {{backend}} and {{model}}.")
        return values[found[1]]

    trailers = (re.sub(r"\{(\w+)\}", filled, template).strip() for template in templates)
    return [trailer for trailer in trailers if trailer and not trailer.endswith(":")]


# --- The run behind a commit that Patchbay made, on a session's ref or on a branch.

_SHORTEST_WITHOUT_GIT = 7  # Digits. Git has dropped the commit, so it cannot tell whether fewer are unique.


def run_of_commit(store: Store, roots: Collection[Path], name: str) -> str | None:
    """`name` is a commit's id, full or abbreviated. Of several runs in one commit, it gives the latest."""
    if not re.fullmatch(r"[0-9a-f]{4,64}", name := name.lower()):
        return None
    repositories = filter(None, map(Repository.at, roots))
    found = next(filter(None, (repository.objects([f"{name}^{{commit}}"])[0] for repository in repositories)), None)
    if found is None and len(name) < _SHORTEST_WITHOUT_GIT:
        return None
    # Trailers survive a rebase, which gives the commit another id.
    trailers = found[1].decode(errors="replace").rpartition("\n\n")[2] if found else ""
    if named := next(filter(store.get, reversed(re.findall(r"(?m)^[\w-]+: (\w+)$", trailers))), None):
        return str(named)
    for record in store.newest(roots):
        earlier = (landing.branch_commit for landing in store.landings.of_run(record.id))
        commits = filter(None, [*record.commits, record.branch_commit, *earlier])
        if any(commit.startswith(found[0] if found else name) for commit in commits):
            return record.id
    return None
