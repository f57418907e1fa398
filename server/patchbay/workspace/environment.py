"""The variables that a program gets in a workspace."""

import os
from collections.abc import Mapping
from pathlib import Path

from patchbay.git.command import REPOSITORY_VARIABLES
from patchbay.process.secrets import without_secrets

_NAMING_FOLDERS = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH")


def agent_environment(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`env` without what would lead a program back to the user's own repository."""
    kept = {name: value for name, value in env.items() if name not in (*REPOSITORY_VARIABLES, "OLDPWD")}
    return kept | {"PWD": str(folder)}


def confined_environment() -> dict[str, str]:
    # Bytecode is told from its source by size and second, so it could outlive a quick edit.
    return without_secrets(os.environ) | {"PYTHONDONTWRITEBYTECODE": "1"}


def without_shared_daemons(env: Mapping[str, str], own: Path) -> dict[str, str]:
    """For a copy that is mounted over the project: a daemon that runs outside would take its path for the real one."""
    registry = f'"-Dorg.gradle.daemon.registry.base={own / "gradle"}"'
    return {"GRADLE_OPTS": f"{env.get('GRADLE_OPTS', '')} {registry}".lstrip()}


def led_to_copy(env: Mapping[str, str], root: Path, folder: Path) -> dict[str, str]:
    """The variables that name folders of the project, as an activated environment does, with the copy's instead."""

    def twin_of(entry: str) -> str:
        twin = folder / Path(entry).relative_to(root) if Path(entry).is_relative_to(root) else None
        return str(twin) if twin and twin.exists() else entry

    return {name: os.pathsep.join(map(twin_of, env[name].split(os.pathsep))) for name in _NAMING_FOLDERS if name in env}


def prepend(env: dict[str, str], name: str, *folders: Path) -> None:
    """Put folders at the start of a search path."""
    env[name] = os.pathsep.join(filter(None, [*map(str, folders), env.get(name)]))
