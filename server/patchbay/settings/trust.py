"""What the user has decided for a project: whether it is trusted, its check, and what that check may have.

Each is one small file in the user's state, so that two editors need no lock. A linked worktree shares those of its
repository.
"""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.settings.check import check_value
from patchbay.settings.folders import private_folder, project_key, state_folder
from patchbay.settings.project import repository_behind

FORMAT_VERSION = 1


def is_trusted(root: Path) -> bool:
    """Trust covers that very folder, and no project inside it. An entry that cannot be read grants nothing."""
    return any(map(_has_entry, _sharing(root)))


def _has_entry(root: Path) -> bool:
    try:
        return bool(json.loads(_trust_path(root).read_bytes()) == _entry(root))
    except (OSError, ValueError):
        return False


def _sharing(root: Path) -> list[Path]:
    """The folders whose decisions hold in that one. New ones are stored for the last."""
    return [root.resolve(), *filter(None, [repository_behind(root)])]


def set_trusted(root: Path, trusted: bool) -> None:
    owner = _sharing(root)[-1]
    try:
        path = _trust_path(owner)
        if not trusted:
            for folder in _sharing(root):
                _trust_path(folder).unlink(missing_ok=True)
            forget_hosts(root)
            return
        with tempfile.NamedTemporaryFile("w", dir=private_folder(path.parent), delete=False) as file:
            json.dump(_entry(owner), file)
        os.replace(file.name, path)
    except OSError as error:
        raise PatchbayError(f"Cannot record the trust of {root}: {error}. Make that folder writable.") from None


def _entry(root: Path) -> dict[str, object]:
    return {"version": FORMAT_VERSION, "path": str(root)}


def _trust_path(root: Path) -> Path:
    return state_folder() / "trust" / f"{project_key(root)}.json"


# --- What the user chose for the check, or allowed in a project, when offered.

_ALLOWABLE: dict[str, Any] = {
    "verify.network": bool,
    **dict.fromkeys(("verify.files", "verify.env", "include", "allow.hosts"), tuple[str, ...]),
}


def chosen_check(root: Path) -> str | None:
    """The check's command: None until one has been offered, and empty until one has been chosen."""
    with suppress(OSError, ValueError):
        return _command_path(root).read_text(encoding="utf-8")
    return None


def choose_check(root: Path, command: str) -> None:
    """Record the check's command. An empty one also takes back what the check was allowed."""
    _write(root, _command_path(root), command.strip())
    if not command.strip():
        _take_back(root, _ALLOWABLE.keys() - {"allow.hosts"})


def forget_hosts(root: Path) -> None:
    _take_back(root, {"allow.hosts"})


def _take_back(root: Path, keys: Collection[str]) -> None:
    if allowed := allowed_for_check(root):
        _write(root, _allowed_path(root), json.dumps({key: allowed[key] for key in allowed if key not in keys}))


def allowed_for_check(root: Path) -> dict[str, Any]:
    """What the user has allowed, by the dotted names of the settings. A damaged entry allows nothing."""
    with suppress(OSError, ValueError, UsageError):
        return _checked(json.loads(_allowed_path(root).read_bytes()))
    return {}


def allow_for_check(root: Path, values: Mapping[str, Any]) -> None:
    """Record what the user has allowed. A list adds to what was allowed before."""
    allowed = allowed_for_check(root)
    for key, value in _checked(values).items():
        allowed[key] = value if isinstance(value, bool) else list(dict.fromkeys((*allowed.get(key, ()), *value)))
    _write(root, _allowed_path(root), json.dumps(allowed))


def _checked(values: object) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        raise UsageError('`allow` must be a table of settings, such as {"verify.network": true}.')
    for key in values.keys() - _ALLOWABLE.keys():
        raise UsageError(unknown("setting in `allow`", key, _ALLOWABLE))
    try:
        return {key: check_value(key, value, _ALLOWABLE[key]) for key, value in values.items()}
    except PatchbayError as error:
        raise UsageError(str(error)) from None


def _write(root: Path, path: Path, text: str) -> None:
    try:
        private_folder(path.parent)
        path.write_text(text, encoding="utf-8", errors="replace")
    except OSError as error:
        raise PatchbayError(f"Cannot record the check of {root}: {error}. Make that folder writable.") from None


def _command_path(root: Path, suffix: str = "") -> Path:
    """A worktree that has made a choice of its own keeps to that."""
    paths = [state_folder() / "checks" / f"{project_key(folder)}{suffix}" for folder in _sharing(root)]
    return next((path for path in paths[:-1] if path.exists() and path.stat().st_size), paths[-1])


def _allowed_path(root: Path) -> Path:
    return _command_path(root, ".json")
