"""The check that the user took when Patchbay offered it. It is kept in their state, so the project gains no file."""

from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.settings.folders import private_folder, project_key, state_folder


def chosen_check(root: Path) -> str | None:
    """None until one has been offered, and empty until one has been chosen."""
    with suppress(OSError, ValueError):
        return _entry_path(root).read_text(encoding="utf-8")
    return None


def choose_check(root: Path, command: str) -> None:
    path = _entry_path(root)
    try:
        private_folder(path.parent)
        path.write_text(command.strip(), encoding="utf-8", errors="replace")
    except OSError as error:
        raise PatchbayError(f"Cannot record the check of {root}: {error}. Make that folder writable.") from None


def _entry_path(root: Path) -> Path:
    return state_folder() / "checks" / project_key(root.resolve())
