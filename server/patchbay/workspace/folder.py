"""A real folder as a workspace, for a backend or tools that are used without a run."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from patchbay.records import FileState
from patchbay.text.encoding import Decoded, decode
from patchbay.text.notebooks.notebook import as_cells
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Launch, Needs
from patchbay.workspace.environment import agent_environment, confined_environment
from patchbay.workspace.exclusions import Exclusions, excluded_error
from patchbay.workspace.listing import project_files
from patchbay.workspace.paths import OutsideError, resolve_path


class Folder:
    """Ignored files are not listed, but can be named. Unless `confined`, so can outside ones, by absolute paths."""

    sandbox = None

    def __init__(
        self, path: Path | str, exclude: Sequence[str] = (), confined: bool = True, shows_cells: bool = True
    ) -> None:
        self.root = Path(path).resolve()
        self._exclude, self._confined, self._shows_cells = exclude, confined, shows_cells
        self._exclusions = Exclusions(self.root, exclude)
        self._scratch: Path | None = None

    def confines(self, starter: CommandStarter) -> bool:
        return False

    def resolve(self, path: str) -> str:
        return self._plain(path, follow_last=True)

    def read(self, path: str) -> FileState | None:
        return disk.read_state(self.root, self._plain(path, follow_last=False))

    def peek(self, path: str) -> FileState | None:
        return disk.read_state(self.root, path)

    def decode(self, path: str, data: bytes) -> Decoded | None:
        return as_cells(path, decode(data), data) if self._shows_cells else decode(data)

    def write(self, path: str, state: FileState | None) -> None:
        disk.write_state(self.root, self._plain(path, follow_last=False), state)

    def paths(self, under: str = "") -> list[str]:
        under = self.resolve(under)
        if not os.path.isabs(under):
            return sorted(project_files(Exclusions(self.root, self._exclude), under))
        if not os.path.isdir(under):
            return [under] if os.path.isfile(under) else []
        return [Path(under, path).as_posix() for path in Folder(under).paths()]

    def git_reader(self) -> None:
        return None

    def folder(self) -> Path:
        return self.root

    def visible_folder(self) -> Path:
        return self.root

    def scratch(self) -> Path:
        self._scratch = self._scratch or Path(tempfile.mkdtemp(dir=_scratch_space().name))
        return self._scratch

    def holds_agents(self, with_own_sandbox: bool = False) -> bool:
        return False

    def launch_agent(self, argv: Sequence[str], env: Mapping[str, str], needs: Needs | None = None) -> Launch:
        return self.launch_outside(argv, env)

    def launch_outside(self, argv: Sequence[str], env: Mapping[str, str]) -> Launch:
        return Launch(list(argv), self.root, agent_environment(env, self.root))

    def still_serves(self, launch: Launch) -> bool:
        return True

    def launch_confined(self, argv: Sequence[str], network: bool = False) -> Launch:
        return self.launch_agent(argv, confined_environment())

    def _plain(self, path: str, follow_last: bool) -> str:
        try:
            plain = resolve_path(path, [self.root], self._link_target, follow_last)
        except OutsideError:
            if self._confined:
                raise
            return Path(os.path.realpath(self.root / path)).as_posix()
        return self._allowed(plain)

    def _link_target(self, path: str) -> str | None:
        target = disk.link_target(self.root, path)
        if target is not None:
            self._allowed(path)
        return target

    def _allowed(self, path: str) -> str:
        if self._exclusions.forbids(path, disk.is_folder(disk.status_of(self.root / path))):
            raise excluded_error(path)
        return path


@cache
def _scratch_space() -> tempfile.TemporaryDirectory[str]:
    """Lasts until exit, because a backend may outlive the Folder that gave it a scratch folder."""
    return tempfile.TemporaryDirectory(prefix="patchbay-", ignore_cleanup_errors=True)
