"""What a sandbox is given, and what it must do."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from patchbay.errors import PatchbayError
from patchbay.process.child import run_child
from patchbay.workspace.base import CommandStarter, Launch, Needs
from patchbay.workspace.sandbox.home import OwnHome

GUEST = Path(__file__).with_name("guest.py")

_PROBE_SECONDS = 20


@dataclass(frozen=True)
class SandboxView:
    """The folders of one copy."""

    root: Path  # The real project.
    folder: Path  # Its copy.
    store: Path  # The objects that the copy's repository reads.
    shared: Path  # Writable, and kept from one command of the run to the next.
    scratch: Path  # Writable for an agent program, at the same path.
    programs: Sequence[str]  # Paths in the real project, to be read.
    layers: Mapping[str, Sequence[Path]]  # What some folders of the project are made of. The last takes the writes.
    work: Path  # For the overlays' own use.
    caches: Path  # What compilers add to the user's caches.
    downloads: Path  # What package managers add to theirs.
    named: Sequence[str] = ()  # The words of the user's own commands, and the programs that this one starts.
    hidden: Sequence[Path] = ()  # Folders and files of the machine that are to look empty.
    excluded: Sequence[Path] = ()  # The real project's, which only a mount covers by itself.
    readable: Sequence[Path] = ()  # By `allow.read`.
    writable: Sequence[Path] = ()  # By `allow.write`.
    passed_on: Sequence[str] = ()  # The variables that the user has let in.
    private: Sequence[str] = ()  # The text of the files that the user has let in.
    is_check: bool = False
    start: str = ""  # The working folder of an agent program, from the root.


class Sandbox(Protocol):
    name: str
    covers_project: bool  # Whether it mounts the copy over the project, for agent programs too.
    confines: frozenset[CommandStarter]  # Whose commands it keeps from credentials, the network and other files.

    def obstacle(self) -> str | None:
        """Why it cannot be used on this machine and what would help, or None."""

    def can_layer(self, folder: Path) -> bool:
        """Whether it can show that folder with the writes going elsewhere."""

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch: ...


@runtime_checkable
class AgentSandbox(Sandbox, Protocol):
    """One that holds agent programs too."""

    def can_nest(self) -> bool:
        """Whether a program's own sandbox starts inside it."""

    def agent(
        self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, needs: Needs, home: OwnHome
    ) -> Launch: ...


def entering(order: Mapping[str, object], argv: Sequence[str]) -> list[str]:
    """The guest comes first. It is given as text, to the system's Python, so that no agent can have changed either."""
    source = GUEST.read_text(encoding="utf-8")
    return [os.path.realpath(sys.executable), "-I", "-S", "-c", source, "enter", json.dumps(order), *argv]


def failure_of(argv: Sequence[str]) -> str | None:
    """The last line that a trial command printed, if it failed."""
    try:
        ended = run_child(argv, cwd=os.sep, env=os.environ, timeout=_PROBE_SECONDS, merge_stderr=True)
    except PatchbayError as error:
        return str(error)
    if ended.status == 0:
        return None
    return ended.stdout.strip().rpartition("\n")[2] or ("no answer" if ended.timed_out else f"status {ended.status}")
