"""Which projects the user trusts: one small file each in the user's state, so that two editors need no lock."""

import json
import os
import tempfile
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.settings.chosen_check import forget_hosts
from patchbay.settings.folders import private_folder, project_key, state_folder

FORMAT_VERSION = 1


def is_trusted(root: Path) -> bool:
    """Trust covers that very folder, and no project inside it. An entry that cannot be read grants nothing."""
    root = root.resolve()
    try:
        return bool(json.loads(_entry_path(root).read_bytes()) == _entry(root))
    except (OSError, ValueError):
        return False


def set_trusted(root: Path, trusted: bool) -> None:
    root = root.resolve()
    try:
        path = _entry_path(root)
        if not trusted:
            path.unlink(missing_ok=True)
            forget_hosts(root)
            return
        with tempfile.NamedTemporaryFile("w", dir=private_folder(path.parent), delete=False) as file:
            json.dump(_entry(root), file)
        os.replace(file.name, path)
    except OSError as error:
        raise PatchbayError(f"Cannot record the trust of {root}: {error}. Make that folder writable.") from None


def _entry(root: Path) -> dict[str, object]:
    return {"version": FORMAT_VERSION, "path": str(root)}


def _entry_path(root: Path) -> Path:
    return state_folder() / "trust" / f"{project_key(root)}.json"
