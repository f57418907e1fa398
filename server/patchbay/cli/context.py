"""The project that the command line is in."""

from pathlib import Path

from patchbay.runs.host import project_of
from patchbay.settings.resolve import Resolved, resolve_settings


def root_here() -> Path:
    return project_of(Path.cwd())


def settings_here() -> Resolved:
    return resolve_settings(root_here())
