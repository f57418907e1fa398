"""What a sandbox is given, and what it must do."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from patchbay.errors import PatchbayError
from patchbay.process.child import run_child
from patchbay.workspace.base import CommandStarter, Launch

_PROBE_SECONDS = 20


@dataclass(frozen=True)
class SandboxView:
    """The folders of one copy."""

    root: Path  # The real project.
    folder: Path  # Its copy.
    store: Path  # The objects that the copy's repository reads.
    shared: Path  # Writable, and kept from one command of the run to the next.
    programs: Sequence[str]  # Paths in the real project, to be read.
    layers: Mapping[str, Sequence[Path]]  # What some folders of the project are made of. The last takes the writes.
    work: Path  # For the overlays' own use.
    caches: Path  # What compilers add to the user's caches.
    downloads: Path  # What package managers add to theirs.
    named: Sequence[str] = ()  # The words of the user's own commands, and the programs that this one starts.
    hidden: Sequence[Path] = ()  # Folders and files of the machine that are to look empty.
    passed_on: Sequence[str] = ()  # The variables that the user has let in.
    private: Sequence[str] = ()  # The text of the files that the user has let in.
    is_check: bool = False


class Sandbox(Protocol):
    name: str
    covers_project: bool  # Whether it mounts the copy over the project, for agent programs too.
    confines: frozenset[CommandStarter]  # Whose commands it keeps from credentials, the network and other files.

    def obstacle(self) -> str | None:
        """Why it cannot be used on this machine and what would help, or None."""

    def can_layer(self, folder: Path) -> bool:
        """Whether it can show that folder with the writes going elsewhere."""

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch: ...


def failure_of(argv: Sequence[str]) -> str | None:
    """The last line that a trial command printed, if it failed."""
    try:
        ended = run_child(argv, cwd=os.sep, env=os.environ, timeout=_PROBE_SECONDS, merge_stderr=True)
    except PatchbayError as error:
        return str(error)
    if ended.status == 0:
        return None
    return ended.stdout.strip().rpartition("\n")[2] or ("no answer" if ended.timed_out else f"status {ended.status}")
