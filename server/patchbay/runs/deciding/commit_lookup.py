"""The run behind a commit that Patchbay made, on a session's ref or on a branch."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from patchbay.git.repository import Repository
from patchbay.store.store import Store

_SHORTEST_WITHOUT_GIT = 7  # Digits. Git has dropped the commit, so it cannot tell whether fewer are unique.


def run_of_commit(store: Store, roots: Collection[Path], name: str) -> str | None:
    """`name` is a commit's id, whole or abbreviated. Of several runs in one commit, it gives the latest."""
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
