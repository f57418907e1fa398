"""Telling the user what to run once a change to the project's dependencies has landed."""

from __future__ import annotations

import json
import re
import shlex
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from patchbay.errors import Problem
from patchbay.records import FileChange, FileState

# For each manifest: what installs it, by the lock file beside or above it, and last where there is none.
_INSTALLERS = {
    "package.json": {
        "pnpm-lock.yaml": "pnpm install", "yarn.lock": "yarn install", "bun.lock": "bun install",
        "package-lock.json": "npm install", "": "npm install",
    },
    "pyproject.toml": {
        "uv.lock": "uv sync", "poetry.lock": "poetry install", "pdm.lock": "pdm sync", "": "pip install -e .",
    },
    "Pipfile": {"Pipfile.lock": "pipenv sync", "": "pipenv install"},
    "Cargo.toml": {"Cargo.lock": "cargo fetch", "": "cargo fetch"},
    "go.mod": {"go.sum": "go mod download", "": "go mod download"},
    "Gemfile": {"Gemfile.lock": "bundle install", "": "bundle install"},
    "composer.json": {"composer.lock": "composer install", "": "composer install"},
}  # fmt: skip
_LISTS_DEPENDENCIES = re.compile(r"(?i)dependenc|^require(-dev)?$")


def what_to_install(root: Path, changes: Sequence[FileChange]) -> list[Problem]:
    """A warning that names the commands to run, as what the agent installed stayed in its copy."""
    commands = dict.fromkeys(filter(None, (_command(root, change) for change in changes if change.after)))
    message = f"The change alters the project's dependencies. To install them, run {' and '.join(commands)}."
    return [Problem("install_needed", message)] if commands else []


def _command(root: Path, change: FileChange) -> str | None:
    path = PurePosixPath(change.path)
    if fnmatch(path.name, "requirements*.txt") or path.match("requirements/*.txt"):
        return f"`pip install -r {shlex.quote(change.path)}`"
    for manifest, installers in _INSTALLERS.items():
        if path.name in installers or (path.name == manifest and _alters_dependencies(change)):
            places = ((folder, lock) for folder in path.parents for lock in filter(None, installers))
            folder, lock = next((place for place in places if root.joinpath(*place).is_file()), (path.parent, ""))
            return f"`{installers[lock]}`" + (f" in {folder}" if folder.name else "")
    return None


def _alters_dependencies(change: FileChange) -> bool:
    if not change.path.endswith((".json", ".toml")):
        return True
    return _dependencies(_parsed(change.path, change.before)) != _dependencies(_parsed(change.path, change.after))


def _parsed(path: str, state: FileState | None) -> object:
    try:
        return (json.loads if path.endswith(".json") else tomllib.loads)(state.data.decode()) if state else None
    except (ValueError, RecursionError):
        return None


def _dependencies(table: object) -> list[object]:
    found: list[object] = []
    for key, value in table.items() if isinstance(table, dict) else ():
        found += [(key, value)] if value and _LISTS_DEPENDENCIES.search(key) else _dependencies(value)
    return found
