"""Poetry names a project's environment after the project's path, so it finds none for a copy that has its own path."""

import base64
import hashlib
import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from patchbay.settings.folders import cache_folder


def poetry_environment(root: Path, env: Mapping[str, str]) -> Path | None:
    """The one that `poetry env use` chose, or else the newest."""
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
