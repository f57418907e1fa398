"""Whether a project is ready for a run: its status, a trial of its backend, and warming both up."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.backends.auth import PAYERS
from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.backends.registry import canonical
from patchbay.errors import PatchbayError, Problem, ProblemCode
from patchbay.git.repository import Repository
from patchbay.records import FileChange, Record
from patchbay.runs.assignment import Assignment, check_can_be_copied, workplace_for
from patchbay.runs.deciding.journal import recover
from patchbay.runs.deciding.session import unfinished
from patchbay.runs.host import Host
from patchbay.runs.rescue import rescue
from patchbay.runs.run import Run
from patchbay.runs.talking.live import Conversation
from patchbay.service.inbox import inbox
from patchbay.service.replies import LiveTrial, ProjectStatus, SettingInForce
from patchbay.service.report import money
from patchbay.settings.resolve import Resolved
from patchbay.text.diff import diff_lines
from patchbay.workspace.copy import Copy, warm
from patchbay.workspace.pool import has_idle_folder


def status_of(host: Host, root: Path) -> ProjectStatus:
    """Whatever is wrong becomes the `reason`, beside all that was found before it."""
    status = ProjectStatus(host.store.costs.today())
    try:
        status.unfinished, status.inbox = len(unfinished(host, root)), inbox(host, [root])
        resolved = host.settings(root)
        status.backend, status.trusted = resolved.settings.backend.partition(":")[0], resolved.trusted
        status.in_force = _in_force(resolved, status.backend)
        config = choose_backend(resolved.settings)
        status.in_force = _in_force(resolved, config.agent_type)
        ready = backend_for_runs(config).readiness()
    except PatchbayError as error:
        return replace(status, reason=str(error))
    status.backend, status.model = config.agent_type, config.model or None
    return replace(status, auth=ready.auth, available=ready.available, reason=ready.reason)


def _in_force(resolved: Resolved, backend: str) -> dict[str, SettingInForce]:
    """A model in `backend` outranks the backend's own options, and those outrank the general settings."""
    settings = resolved.settings

    def setting(value: str | None, *key: str) -> SettingInForce:
        return SettingInForce(value=value or "", key=".".join(key), source=resolved.sources.get(key))

    found = {name: setting(getattr(settings, name), name) for name in ("backend", "model", "auth_mode")}
    found["git.mode"] = setting(settings.git.mode, "git", "mode")
    for table, options in settings.backends.items():
        for name in ("model", "auth_mode") if canonical(table) == canonical(backend) else ():
            found[name] = setting(options[name], "backends", table, name) if options.get(name) else found[name]
    name, _, model = settings.backend.partition(":")
    return found | ({"model": setting(model, "backend")} if model and canonical(name) == backend != "shell" else {})


# One tiny real request through the chosen backend. It is how a user proves a set-up that no test of ours can reach.

TRIAL_PROMPT = "This tests the connection. Reply with the one word OK, and use no tool."
_MEANINGS: dict[ProblemCode, str] = {
    "not_ready": "Nothing was sent.",
    "bad_credentials": "The service was reached, and refused the credential.",
    "usage_limit": "The service was reached and knows you, but the account is at a limit.",
    "outage": "The service was not reached, or is down. Check the address, your proxy and its certificates.",
}


def try_the_backend(run: Run) -> Sequence[FileChange]:
    """A run's work, so that it is logged and counted. The agent is in an empty folder: none of the project is sent."""
    author = Assignment.of(run, None)
    run.credit(author.name, *author.as_author())
    run.announce(Problem("who_pays", f"One small request goes to {author.name}, and {PAYERS[author.auth]} pays."))
    with (
        tempfile.TemporaryDirectory(prefix="patchbay-") as empty,
        Copy(Path(empty), run.settings, cancel=run.cancel) as copy,
    ):
        return run.changes_of(author.once(copy, author.turn(copy, TRIAL_PROMPT)))


def trial_of(record: Record) -> LiveTrial:
    if passed := record.status == "answered":
        text = f"{record.model or record.backend} answered in {record.seconds or 0:.1f} s. Cost: {money(record.cost)}."
    else:
        meaning = _MEANINGS.get(record.failure.code, "") if record.failure else "It was cancelled."
        text = " ".join(filter(None, ["It failed.", meaning, record.error, f"The log is {record.log}"]))
    return {"passed": passed, "text": text, "run": record.id}


# Doing, while the user types, what the first run would have to wait for.


def warm_up(host: Host, root: Path, folder: str | None) -> None:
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
            prepare_spare(host, root, folder)


def prepare_spare(host: Host, root: Path, folder: str | None) -> None:
    """Start the configured agent ahead of the project's next conversation. It spends nothing and says nothing."""

    def start(conversation: Conversation) -> None:
        backend = backend_for_runs(choose_backend(settings))
        if not (backend.needs_folder and backend.readiness().available):
            return
        check_can_be_copied(root, backend.config.agent_type)
        with Copy(root, settings, hold_back=() if resolved.trusted else sorted(backend.held_back)) as copy:
            conversation.work_in(copy)
            conversation.agent_for(backend, workplace_for(copy, resolved, backend, folder or ""), None, None).prepare()

    with contextlib.suppress(PatchbayError):
        resolved = host.settings(root)
        settings = resolved.settings
        if settings.live_agents.spare and settings.live_agents.count:
            host.conversations.prepare_spare(root, settings.live_agents, start)
