"""Doing, while the user types, what the first run would have to wait for."""

import contextlib
from pathlib import Path

from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.runs.assignment import check_can_be_copied, workplace_for
from patchbay.runs.deciding.journal import recover
from patchbay.runs.host import Host
from patchbay.runs.talking.live import Conversation
from patchbay.runs.terminal.rescue import rescue
from patchbay.text.diff import diff_lines
from patchbay.workspace.copy import Copy, warm
from patchbay.workspace.pool import has_idle_folder


def warm_up(host: Host, root: Path) -> None:
    """Spends nothing and says nothing: whatever is wrong, the first run will report it."""
    with contextlib.suppress(PatchbayError, OSError):
        rescue(host)
        recover(host, root)
        resolved = host.settings(root)
        settings = resolved.settings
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
        if backend.needs_folder or settings.verify.format:
            check_can_be_copied(root, backend.config.agent_type)
            warm(root, settings, () if resolved.trusted else sorted(backend.held_back))
        if has_idle_folder(root):
            prepare_spare(host, root)


def prepare_spare(host: Host, root: Path) -> None:
    """Start the configured agent ahead of the project's next conversation. It spends nothing and says nothing."""

    def start(conversation: Conversation) -> None:
        backend = backend_for_runs(choose_backend(settings))
        if not (backend.needs_folder and backend.readiness().available):
            return
        check_can_be_copied(root, backend.config.agent_type)
        with Copy(root, settings, hold_back=() if resolved.trusted else sorted(backend.held_back)) as copy:
            conversation.work_in(copy)
            conversation.agent_for(backend, workplace_for(copy, resolved), None, None).prepare()

    with contextlib.suppress(PatchbayError):
        resolved = host.settings(root)
        settings = resolved.settings
        if settings.live_agents.spare and settings.live_agents.count:
            host.conversations.prepare_spare(root, settings.live_agents, start)
