"""What tools and backends may do with the files that they are given."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal, Protocol

from patchbay.records import LINK, FileState
from patchbay.text.encoding import Decoded, decode
from patchbay.text.notebooks.notebook import as_cells
from patchbay.workspace import disk
from patchbay.workspace.disk import OutsideError, resolve_path
from patchbay.workspace.environment import agent_environment, confined_environment
from patchbay.workspace.exclusions import Exclusions, excluded_error, project_files
from patchbay.workspace.history.reading import GitReader

# Who starts a command: Patchbay (for a check or one of its own tools), an agent program whose needs Patchbay knows,
# or any other program.
CommandStarter = Literal["patchbay", "agent", "unknown"]


@dataclass(frozen=True)
class OutsideProgram:
    """One of the user's own that an agent starts, such as an MCP server. It needs what the sandbox withholds."""

    argv: Sequence[str]
    env: Mapping[str, str]
    is_in_copy: bool = False  # Whether it starts in the project's folder. Otherwise that is an empty one.


@dataclass
class Needs:
    """What an agent program needs of the machine. A sandbox withholds the rest.

    A program that is not known keeps the network and its variables, as nobody can say which of them it needs.
    """

    name: str = "program"
    is_known: bool = False
    start: str = ""  # Its working folder, from the root.
    in_terminal: bool = False  # It shares the user's, and must not type into it.
    hosts: list[str] = field(default_factory=list)  # As in `allow.hosts`.
    credentials: list[str] = field(default_factory=list)  # Patterns for the names of variables.
    readable: list[Path] = field(default_factory=list)  # Although they are among the credential stores.
    state: list[Path] = field(default_factory=list)  # Its own folders, whose writes are thrown away.
    fresh: list[str] = field(default_factory=list)  # Patterns for the entries there that it starts without.
    files: dict[Path, bytes] = field(default_factory=dict)  # There or in its home, for the user's.
    logins: list[Path] = field(default_factory=list)  # The files there that it may renew for the user too.
    kept: list[Path] = field(default_factory=list)  # Folders whose writes last, apart from the user's own.
    shared: list[Path] = field(default_factory=list)  # Folders that it really writes to. They hold nothing that runs.
    outside: dict[str, OutsideProgram] = field(default_factory=dict)
    door: Path | None = None  # The socket, in `scratch`, by which it starts those.


class Gateway:
    """The way out of a program's sandbox, open while the program runs. This one is for a program outside any."""

    def open(self) -> None: ...

    def close(self) -> None: ...

    @contextmanager
    def attended(self, permit: Callable[[str], bool], tell: Callable[[str], object]) -> Iterator[None]:
        """During the block, `permit` is asked about each further host, and `tell` hears of the program's servers."""
        yield

    def forward(self, port: int) -> int:
        """The port on this machine that leads to one of the program's."""
        return port


@dataclass(frozen=True)
class LaunchBasis:
    """What an agent program's view of a copy rests on, for as long as it lives."""

    programs: Sequence[str]  # The ignored folders of the project that it was given for their programs.
    fingerprint: object


@dataclass(frozen=True)
class Launch:
    """A command made ready to start: inside the sandbox, if there is one."""

    argv: list[str]
    cwd: Path
    env: dict[str, str]
    basis: LaunchBasis | None = None
    wrappers: int = 0  # In a terminal: the processes that stay above the program.
    gateway: Gateway = field(default_factory=Gateway)


class Workspace(Protocol):
    """A project's files: a run's private `Copy`, or a plain `Folder` when a backend or tool is used alone.

    Paths start at the root and use `/`. One that leaves the root, enters `.git` or is excluded raises PatchbayError.
    """

    @property
    def root(self) -> Path:
        """The project's own path. An absolute path below it means the same file in this workspace."""

    @property
    def sandbox(self) -> str | None:
        """The name of the sandbox that commands run in, if any."""

    def confines(self, starter: CommandStarter) -> bool:
        """Whether those commands are kept from credentials, the network and all that lies outside the copy."""

    def resolve(self, path: str) -> str:
        """The plain relative path behind a model's spelling (absolute, with `..`, through links); "" is the root."""

    def read(self, path: str) -> FileState | None:
        """The file, or None if there is none. A link is not followed."""

    def peek(self, path: str) -> FileState | None:
        """A quick `read` for searches, of a path that `paths` just gave: it is not checked, and nothing is kept."""

    def decode(self, path: str, data: bytes) -> Decoded | None:
        """The text of the file at a resolved path, in the editor's encoding if it is open. None if it is binary.

        A notebook's text is its cells, which the encoding turns into its JSON again.
        """

    def write(self, path: str, state: FileState | None) -> None:
        """Create or replace the file; None deletes it."""

    def paths(self, under: str = "") -> list[str]:
        """The files below a folder, sorted, without those that are ignored or excluded."""

    def git_reader(self) -> GitReader | None:
        """For the history and the uncommitted changes. None where there is no repository to read."""

    def folder(self) -> Path:
        """A real folder that holds these files, made on first use."""

    def visible_folder(self) -> Path:
        """That folder's path as a launched program sees it."""

    def scratch(self) -> Path:
        """A private folder outside the project for prompt files and the like. Agents see it at the same path."""

    def holds_agents(self, with_own_sandbox: bool = False) -> bool:
        """Whether agent programs run in the sandbox. One whose own could not start in it runs outside."""

    def launch_agent(self, argv: Sequence[str], env: Mapping[str, str], needs: Needs | None = None) -> Launch:
        """An agent program, which a sandbox confines to its `needs`."""

    def launch_outside(self, argv: Sequence[str], env: Mapping[str, str]) -> Launch:
        """One of the user's own programs. It works in these files, and is not confined."""

    def still_serves(self, launch: Launch) -> bool:
        """Whether an agent program that was started so, perhaps in an earlier run, sees the files as they now are.

        It brings the folder up to date first. If not, the program has to be started again.
        """

    def launch_confined(self, argv: Sequence[str], network: bool = False) -> Launch:
        """A check, or a command that a model chose: no credentials; in a sandbox, no network and no other writes."""


def text_in(files: Workspace, path: str, state: FileState | None = None) -> Decoded | None:
    """The text of that file, or of `state` as a version of it. None for no file, a link or a binary file."""
    state = state or files.read(path)
    return files.decode(path, state.data) if state and state.mode != LINK else None


# --- A real folder as a workspace, for a backend or tools that are used without a run.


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
