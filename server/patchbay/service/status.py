"""What a status bar shows about a project."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict

from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.backends.registry import canonical
from patchbay.errors import PatchbayError
from patchbay.records import Auth
from patchbay.runs.deciding.session import unfinished
from patchbay.runs.host import Host
from patchbay.settings.resolve import Resolved


class SettingInForce(TypedDict):
    """`key` is the setting that decides, and `source` is where it is written. A default has none."""

    value: str
    key: str
    source: str | None


@dataclass
class ProjectStatus:
    cost_today: float | None
    unfinished: int = 0
    trusted: bool = False
    backend: str | None = None
    model: str | None = None
    auth: Auth | None = None
    available: bool = False
    reason: str | None = None
    in_force: dict[str, SettingInForce] = field(default_factory=dict)  # Of what a client has a picker for.


def status_of(host: Host, root: Path) -> ProjectStatus:
    """Whatever is wrong becomes the `reason`, beside all that was found before it."""
    status = ProjectStatus(host.store.costs.today())
    try:
        status.unfinished = unfinished(host, root)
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
