"""What the user hears when a confined agent meets a wall: a question for a host, and the setting for a path."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay.backends.permissions import Permissions
from patchbay.errors import Stopped
from patchbay.process.cancel import Cancel
from patchbay.workspace.base import Gateway, Workspace
from patchbay.workspace.sandbox.hidden import secret_places

_CAUSES = ("ead-only file system", "o such file or directory", "ermission denied")
_PATH = re.compile(r"(?<![\w/.~])/[\w.@+/-]+")
_NEAR = 120  # Characters between a path and the cause.


@contextmanager
def asking_for_hosts(gateway: Gateway, permissions: Permissions, tell: Callable[[str], object]) -> Iterator[None]:
    """No question outlives the block."""
    withdrawn = Cancel()
    try:
        with gateway.attended(partial(is_allowed, replace(permissions, withdrawn=withdrawn)), tell):
            yield
    finally:
        withdrawn.stop()


def is_allowed(permissions: Permissions, host: str) -> bool:
    with suppress(Stopped):
        return permissions.for_host(host).kind == "allow"
    return False


def refused_path(output: str, files: Workspace) -> str | None:
    """A warning, if that piece of an agent's output tells of a place that only the sandbox keeps from it."""
    for cause in filter(output.__contains__, _CAUSES):
        at = output.index(cause)
        for path in map(Path, _PATH.findall(output, max(0, at - _NEAR), at + _NEAR)):
            if path.is_relative_to(files.root) or path.is_relative_to(files.visible_folder()):
                continue
            if any(map(path.is_relative_to, secret_places())) and os.path.exists(path):
                return f"The sandbox hides {path} from the agent. To let it read that, add it to `allow.read`."
            if cause != _CAUSES[1] and not os.access(path, os.X_OK) and os.access(path.parent, os.W_OK):
                return f"The sandbox kept the agent from writing to {path}. To let it, add that to `allow.write`."
    return None
