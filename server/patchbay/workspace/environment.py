"""The variables that a program gets in a workspace."""

from __future__ import annotations

import base64
import hashlib
import os
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from patchbay.git.command import REPOSITORY_VARIABLES
from patchbay.process.secrets import without_secrets
from patchbay.settings.folders import cache_folder

PROXY_PORT = 61080  # In an agent's own network, above the ports that the system hands out.

_NAMING_FOLDERS = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH")


def agent_environment(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """`env` without what would lead a program back to the user's own repository."""
    kept = {name: value for name, value in env.items() if name not in (*REPOSITORY_VARIABLES, "OLDPWD")}
    return kept | {"PWD": str(folder)}


def confined_environment() -> dict[str, str]:
    # Bytecode is told from its source by size and second, so it could outlive a quick edit.
    return without_secrets(os.environ) | {"PYTHONDONTWRITEBYTECODE": "1"}


def with_only(env: Mapping[str, str], credentials: Sequence[str]) -> dict[str, str]:
    """`env` without any credential but those whose names match one of these patterns."""
    return without_secrets(env) | {
        name: env[name] for name in env if any(fnmatchcase(name, one) for one in credentials)
    }


def through_the_proxy(env: Mapping[str, str]) -> dict[str, str]:
    """For a program in a network of its own. Node and Java do not obey the usual variables by themselves."""
    kept = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    ours = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{PROXY_PORT}")
    ours["no_proxy"] = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={PROXY_PORT}" for kind in ("http", "https"))
    java += " -Daether.connector.http.useSystemProperties=true"
    others = {name: f"{env.get(name, '')} {java}".lstrip() for name in ("GRADLE_OPTS", "MAVEN_OPTS")}
    others |= {"NODE_USE_ENV_PROXY": "1", "YARN_HTTPS_PROXY": ours["https_proxy"]}
    return kept | ours | {name.upper(): value for name, value in ours.items()} | others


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


# --- Poetry names a project's environment after the project's path, so it finds none for a copy that has its own path.


def poetry_environment(root: Path, env: Mapping[str, str]) -> Path | None:
    """The project's environment that `poetry env use` chose, or else its newest."""
    if not (root / "pyproject.toml").exists():
        return None
    cache = Path(env.get("POETRY_CACHE_DIR") or cache_folder().with_name("pypoetry"))
    home = Path(env.get("POETRY_VIRTUALENVS_PATH") or cache / "virtualenvs")
    key = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(os.path.normcase(root))).digest()).decode()[:8]
    version = "*"
    with suppress(OSError, ValueError, LookupError, TypeError):
        chosen = tomllib.loads((home / "envs.toml").read_text(encoding="utf-8"))
        version = next((entry["minor"] for name, entry in chosen.items() if name.endswith(f"-{key}")), version)
    with suppress(OSError, ValueError):
        return max(home.glob(f"*-{key}-py{version}/pyvenv.cfg"), key=os.path.getmtime).parent
    return None
