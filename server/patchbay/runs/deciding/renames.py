"""Runs are stored by their folder and their branch, and the user may rename either."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.git.session import latest_landing, present_name
from patchbay.runs.host import Host


def follow_renamed_folder(host: Host, root: Path) -> None:
    """The session's ref moves with the folder, and names a run. If that run's folder has lost it, the run is ours."""
    if root in host.known_projects or (repository := Repository.at(root)) is None:
        return
    with contextlib.suppress(PatchbayError):
        projects = host.store.projects()
        # Git takes 3 MB to load, and has nothing to tell while this project is known and all others are in place.
        if any(root not in projects or Repository.at(other) is None for other in projects):
            _take_over_runs(host, repository)
    host.known_projects.add(root)


def _take_over_runs(host: Host, repository: Repository) -> None:
    root, branch = repository.root, repository.branch()
    for name in (branch, *(rename.old_name for rename in repository.renames() if rename.present_name == branch)):
        if (latest := latest_landing(repository, name)) is None:
            continue
        if (record := host.store.get(latest[1])) is None or (old := Path(record.project)) == root:
            continue
        if (other := Repository.at(old)) is None:
            host.store.move_project(old, root, started_by=math.inf)
        elif other.objects([latest[0]]) == [None]:  # Another project has taken the old name, and has later runs.
            host.store.move_project(old, root, started_by=record.started)


def is_on_branch(repository: Repository, branch: str, since: float) -> bool:
    """Whether the branch that had this name at that time is the one that is checked out."""
    current = repository.branch()
    return branch == current or present_name(branch, since, repository.renames()) == current
