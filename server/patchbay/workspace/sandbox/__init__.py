"""The sandboxes that commands run in, and the choice between them."""

from patchbay.errors import PatchbayError
from patchbay.settings.model import Settings
from patchbay.workspace.sandbox.base import Sandbox, SandboxView
from patchbay.workspace.sandbox.bubblewrap import Bubblewrap
from patchbay.workspace.sandbox.docker import Docker

__all__ = ["Bubblewrap", "Sandbox", "SandboxView", "choose_sandbox"]


def choose_sandbox(settings: Settings) -> Sandbox | None:
    """`auto` is bubblewrap where it works. One that was asked for by name and does not work is an error."""
    if settings.sandbox == "none":
        return None
    sandbox: Sandbox = Docker(settings.sandbox_image) if settings.sandbox == "docker" else Bubblewrap()
    if (obstacle := sandbox.obstacle()) is None:
        return sandbox
    if settings.sandbox == "auto":
        return None
    raise PatchbayError(f"`sandbox` is {sandbox.name}, but {obstacle}, or set `sandbox` to auto or none.")
