"""The sandboxes that commands run in, and the choice between them."""

from patchbay.errors import PatchbayError
from patchbay.process.platform import OWN_SANDBOX
from patchbay.settings.model import Settings
from patchbay.workspace.sandbox.base import Sandbox, SandboxView
from patchbay.workspace.sandbox.bubblewrap import Bubblewrap
from patchbay.workspace.sandbox.docker import Docker
from patchbay.workspace.sandbox.seatbelt import Seatbelt

__all__ = ["Bubblewrap", "Sandbox", "SandboxView", "choose_sandbox", "why_there_is_none"]


def choose_sandbox(settings: Settings) -> Sandbox | None:
    """`auto` is the system's own where it works. One that was asked for by name and does not work is an error."""
    if (sandbox := _wanted(settings)) is None or (obstacle := sandbox.obstacle()) is None:
        return sandbox
    if settings.sandbox == "auto":
        return None
    raise PatchbayError(f"`sandbox` is {sandbox.name}, but {obstacle}, or set `sandbox` to auto or none.")


def why_there_is_none(settings: Settings) -> str:
    sandbox = _wanted(settings)
    return (sandbox and sandbox.obstacle()) or "Patchbay has none for this system"


def _wanted(settings: Settings) -> Sandbox | None:
    match OWN_SANDBOX if settings.sandbox == "auto" else settings.sandbox:
        case "bubblewrap":
            return Bubblewrap()
        case "seatbelt":
            return Seatbelt()
        case "docker":
            return Docker(settings.sandbox_image)
    return None
