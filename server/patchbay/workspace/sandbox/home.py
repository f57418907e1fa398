"""The home folder as an agent program sees it: the user's to read, with all its writes going elsewhere.

Nothing that it writes to its settings, hooks or plug-ins is ever seen by a program outside. Only the folders that
its adapter names as `shared`, and a renewed login, reach the user's own files.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.settings.folders import project_key
from patchbay.workspace import disk
from patchbay.workspace.base import Needs
from patchbay.workspace.pool import lasting_folder

_LARGEST_COPY = 1024 * 1024  # Bytes. A larger file in a program's folder is no setting.
_MOST_ENTRIES = 500  # Each is a mount. Beyond that, plain files that nothing names are left out.
_NPM_CREDENTIAL = re.compile(rb"(?im)^.*(_auth|password|token|key\s*=|//[^/\s]*@).*\n?")


class OwnHome:
    """For one start of a program. `place` is for this alone, and the program sees only the folders in it."""

    def __init__(self, place: Path, root: Path, needs: Needs, secrets: list[Path], named: str) -> None:
        self.real, self._place, self._needs, self._named = Path.home().resolve(), place, needs, named
        self._lasting = lasting_folder(root, needs.name)
        self.state = sorted({path.resolve() for path in needs.state})
        self._files = {_resolved(path): data for path, data in needs.files.items()}
        with suppress(OSError):  # It names the user's registry, too.
            npmrc = self.real / ".npmrc"
            self._files.setdefault(npmrc, _NPM_CREDENTIAL.sub(b"", npmrc.read_bytes()))
        self.secrets = [place for place in secrets if place not in (*self.state, *self._files)]
        self.replaced = [place for place in secrets if place in self._files]
        self._logins = {_resolved(path): _read(path) for path in needs.logins}  # As both sides last had them.
        self.stand_ins: dict[Path, Path] = {}  # For each of the user's folders, the one that takes its place.

    def own(self, real: Path, is_kept: bool = False) -> Path:
        """What takes the writes to a place. Never one inside another, where the program could put a link in its way."""
        return (self._lasting if is_kept or not self._needs.is_known else self._place) / project_key(real)

    def rebuild(self, folder: Path, own: Path) -> Iterator[Path]:
        """Let `own` stand in for a folder. Yields the user's entries that the sandbox still has to show in it."""
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.stand_ins[folder] = own
        for path, data in self._files.items():
            if path.parent == folder:
                disk.write_state(own, path.name, FileState(data))
        entries = sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []
        for entry in entries:
            if entry in (*self.secrets, *self._files, *self.state) or self._is_left_out(entry, len(entries)):
                continue
            if disk.link_target(own, entry.name) or entry.is_symlink():
                disk.remove(own / entry.name)
            if entry in self._logins or (folder in self.state and _is_small_file(entry)):
                disk.write_state(own, entry.name, FileState(_read(entry), disk.mode_of(entry.stat()) or 0))
            elif entry.is_symlink():
                (own / entry.name).symlink_to(os.path.realpath(entry))
            elif entry.is_dir() or entry.is_file():
                yield entry

    def exchange_logins(self) -> None:
        """A token that one side renews ends the other side's. So each gets the other's, the user's first."""
        for path, last in self._logins.items():
            if own := self.stand_ins.get(path.parent):
                with suppress(OSError, PatchbayError, ValueError, RecursionError):
                    if (users := _read(path)) != last:
                        disk.write_state(own, path.name, FileState(users) if users else None)
                        self._logins[path] = users
                    elif (inner := disk.read_state(own, path.name)) and _is_renewal(last, inner.data):
                        _write_private(path.resolve(), inner.data)
                        self._logins[path] = inner.data

    def close(self) -> None:
        self.exchange_logins()
        with suppress(OSError):
            disk.remove(self._place)

    def _is_left_out(self, entry: Path, siblings: int) -> bool:
        if entry.parent in self.state:
            return any(map(entry.match, self._needs.fresh))
        return siblings > _MOST_ENTRIES and entry.is_file() and entry.name[0] != "." and entry.name not in self._named


def _resolved(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _read(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""


def _is_small_file(entry: Path) -> bool:
    return entry.is_file() and entry.stat().st_size <= _LARGEST_COPY


def _is_renewal(last: bytes, data: bytes) -> bool:
    """And no setting: a login of OpenCode's "wellknown" kind makes it load its configuration from a server."""

    def servers(logins: dict[str, object]) -> set[str]:
        return {name for name, login in logins.items() if isinstance(login, dict) and login.get("type") == "wellknown"}

    new = json.loads(data) if data != last else None
    return bool(new) and isinstance(new, dict) and servers(new) <= servers(json.loads(last or "{}"))


def _write_private(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    disk.write_state(file.parent, file.name, FileState(data))
