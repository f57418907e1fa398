"""What a status bar shows about a project."""

from pathlib import Path
from typing import Any

from patchbay.backends.factory import backend_for_runs, choose_backend
from patchbay.errors import PatchbayError
from patchbay.runs.deciding.session import unfinished
from patchbay.runs.host import Host


def status(host: Host, root: Path) -> dict[str, Any]:
    found: dict[str, Any] = {"backend": None, "model": None, "auth": None, "available": False, "trusted": False}
    found |= {"cost_today": host.store.costs.today(), "unfinished": 0}
    try:
        found["unfinished"] = unfinished(host, root)
        resolved = host.settings(root)
        found |= {"backend": resolved.settings.backend.partition(":")[0], "trusted": resolved.trusted}
        config = choose_backend(resolved.settings)
        ready = backend_for_runs(config).readiness()
    except PatchbayError as error:
        return found | {"reason": str(error)}
    found |= {"backend": config.agent_type, "model": config.model or None}
    return found | {"auth": ready.auth, "available": ready.available, "reason": ready.reason}
