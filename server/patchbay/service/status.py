"""What a status bar shows about a project."""

from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.errors import PatchbayError
from patchbay.records import Auth
from patchbay.runs.deciding.session import unfinished
from patchbay.runs.host import Host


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


def status_of(host: Host, root: Path) -> ProjectStatus:
    """Whatever is wrong becomes the `reason`, beside all that was found before it."""
    status = ProjectStatus(host.store.costs.today())
    try:
        status.unfinished = unfinished(host, root)
        resolved = host.settings(root)
        status.backend, status.trusted = resolved.settings.backend.partition(":")[0], resolved.trusted
        config = choose_backend(resolved.settings)
        ready = backend_for_runs(config).readiness()
    except PatchbayError as error:
        return replace(status, reason=str(error))
    status.backend, status.model = config.agent_type, config.model or None
    return replace(status, auth=ready.auth, available=ready.available, reason=ready.reason)
