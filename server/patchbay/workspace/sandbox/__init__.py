"""The sandboxes that commands run in, and the choice between them."""

from collections.abc import Callable
from functools import partial

from patchbay.errors import PatchbayError
from patchbay.process.platform import OWN_SANDBOXES
from patchbay.settings.model import Settings
from patchbay.workspace.sandbox.base import AgentSandbox, Sandbox, SandboxView
from patchbay.workspace.sandbox.bubblewrap import Bubblewrap
from patchbay.workspace.sandbox.docker import Docker
from patchbay.workspace.sandbox.landlock import Landlock
from patchbay.workspace.sandbox.seatbelt import Seatbelt

__all__ = ["AgentSandbox", "Bubblewrap", "Sandbox", "SandboxView", "choose_sandbox", "why_there_is_no_better"]


def choose_sandbox(settings: Settings) -> Sandbox | None:
    """`auto` is the system's best that works. One that was asked for by name and does not work is an error."""
    for sandbox in _wanted(settings):
        if (obstacle := sandbox.obstacle()) is None:
            return sandbox
        if settings.sandbox != "auto":
            raise PatchbayError(f"`sandbox` is {sandbox.name}, but {obstacle}, or set `sandbox` to auto or none.")
    return None


def why_there_is_no_better(settings: Settings) -> str | None:
    """What keeps `auto` from the system's best sandbox, with the remedy."""
    return next((sandbox.obstacle() for sandbox in _wanted(settings)), "Patchbay has none for this system")


def _wanted(settings: Settings) -> list[Sandbox]:
    makers: dict[str, Callable[[], Sandbox]] = {
        "bubblewrap": Bubblewrap,
        "landlock": Landlock,
        "seatbelt": Seatbelt,
        "docker": partial(Docker, settings.sandbox_image),
    }
    names = OWN_SANDBOXES if settings.sandbox == "auto" else [settings.sandbox]
    return [makers[name]() for name in names if name in makers]
