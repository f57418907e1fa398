"""Doing, while the user types, what the first run would have to wait for."""

import contextlib
from pathlib import Path

from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.runs.deciding.journal import recover
from patchbay.runs.host import Host
from patchbay.text.diff import diff_lines
from patchbay.workspace.copy import Copy, warm


def warm_up(host: Host, root: Path) -> None:
    """Spends nothing and says nothing: whatever is wrong, the first run will report it."""
    with contextlib.suppress(PatchbayError, OSError):
        recover(host, root)
        settings = host.settings(root).settings
        backend = backend_for_runs(choose_backend(settings))
        if not backend.readiness().available:
            return
        backend.warm_up()
        diff_lines(["a", "b"], ["b", "a"])  # Loads the diff library.
        host.store.locks.owner()
        with Copy(root, settings) as overlay:  # Compiles the ignore rules, and tries the sandbox.
            _ = overlay.exclusions.excludes("folder/file"), overlay.sandbox
        if repository := Repository.at(root):
            repository.head()
        if backend.needs_folder or settings.verify.command:
            warm(root, settings)
