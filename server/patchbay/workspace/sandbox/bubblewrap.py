"""The Linux sandbox. It mounts the copy over the project's path, so that absolute paths lead to the copy."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from patchbay.process.platform.programs import find_program
from patchbay.settings.folders import doors_folder
from patchbay.workspace.base import CommandStarter, Launch
from patchbay.workspace.pool import copies_folder, unhidden_folder
from patchbay.workspace.repository import git_folders
from patchbay.workspace.sandbox.base import SandboxView, failure_of
from patchbay.workspace.sandbox.credentials import secret_places
from patchbay.workspace.sandbox.overlays import Overlays, layered
from patchbay.workspace.sandbox.sockets import is_for_a_database, reachable_sockets

# Its own session, so that it cannot type into the user's terminal; no capabilities, so that root cannot remount.
_CONFINED = (
    "--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL",
    "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
)  # fmt: skip
# These hold the sockets of other programs, which a read-only mount would leave open.
_EMPTIED = ("/tmp", "/var/tmp", "/run")
_TEMPORARY_NAMES, _OWN_TEMPORARY = ("TMPDIR", "TMP", "TEMP"), "/tmp/in-sandbox"
_KEPT_IN_RUN = ("/run/current-system", "/run/opengl-driver", "/run/booted-system")
_IN_TEMPORARY = re.compile(r"""(?<![\w/.])(?:/var)?/tmp/[^/\s'";:&|<>()]+""")
_WITH_SIGNALS = """
import os, sys, _signal as signal
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP): signal.signal(number, signal.{})
for number in (signal.SIGPIPE, signal.SIGXFSZ): signal.signal(number, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""


class Bubblewrap:
    name = "bubblewrap"
    covers_project = True
    # An agent program keeps its key, the network and the home folder, and so do the commands that it starts.
    confines = frozenset[CommandStarter]({"patchbay"})

    def __init__(self) -> None:
        self._program = find_program("bwrap") or ""
        self._overlays = Overlays(self._program, lambda options: _failure_with(self._program, options) is None)

    def obstacle(self) -> str | None:
        if not self._program:
            return "the program bwrap is not installed. Install bubblewrap (Linux only)"
        failure = _trial(self._program)
        return failure and f"it does not work here ({failure}). Allow unprivileged user namespaces"

    def can_layer(self, folder: Path) -> bool:
        return self._overlays.can_layer(folder)

    def agent(
        self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, mounts: Mapping[Path, Path]
    ) -> Launch:
        """The machine as usual, but for the project, other copies and doors. `mounts` (seen at: real) are writable."""
        copies, around, within = copies_folder(), list[str](), list[str]()
        for seen, real in mounts.items():  # One around the project must not uncover it.
            is_within = seen.is_relative_to(view.root) or seen.is_relative_to(copies)
            (within if is_within else around).extend(["--bind", str(real), str(seen)])
        options = ["--die-with-parent", *_machine(mounts), *around, *_each("--ro-bind", git_folders(view.root))]
        for folder in filter(None, (doors_folder(), copies, unhidden_folder())):
            options += ["--tmpfs", str(folder)]
        options += [*self._project(view), *within]
        return self._launch(options, argv, env, view)

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch:
        caches, empty_caches = self._overlays.for_caches(env, view)
        env = {**env, **dict.fromkeys(_TEMPORARY_NAMES, "/tmp")}
        options = [*_CONFINED, *([] if network else ["--unshare-net"])]
        for folder in _EMPTIED:
            options += ["--tmpfs", folder] if os.path.isdir(folder) and not os.path.islink(folder) else []
        if needed := _needed_in_temporary(env, view):  # A tool may want one of those names, such as pytest-of-USER.
            options += ["--dir", _OWN_TEMPORARY, *_each("--ro-bind-try", needed)]
            env |= dict.fromkeys(_TEMPORARY_NAMES, _OWN_TEMPORARY)
        options += caches
        options += _hide([*secret_places(), *git_folders(view.root)], view)
        options += _each("--ro-bind-try", _needed_in_run(env))
        options += [*self._project(view), *_each("--bind", [view.shared, *empty_caches.values()])]
        passed_on = [value for name, value in env.items() if name in view.passed_on or is_for_a_database(name)]
        for socket in map(Path, reachable_sockets([*view.named, *view.private, *passed_on])):
            is_in_project = socket.is_relative_to(view.root)  # Its mount point would enter an agent's change.
            is_in_sight = any(map(socket.is_relative_to, needed)) or not any(map(socket.is_relative_to, _EMPTIED))
            if network and (view.is_check or not is_in_project):
                options += _each("--ro-bind-try", [socket])
            elif is_in_sight and not is_in_project:
                options += _emptied(socket, view)
        return self._launch(options, argv, env | empty_caches, view)

    def _project(self, view: SandboxView) -> list[str]:
        options = ["--bind", str(view.folder), str(view.root)]
        options += [*_each("--bind", [view.folder]), *_each("--ro-bind", [view.store])]
        for path in view.programs:
            options += ["--ro-bind", str((view.root / path).resolve()), str(view.root / path)]
        for path, layers in view.layers.items():
            options += layered(layers, view.root / path, view.work)
        return options

    def _launch(self, options: list[str], argv: Sequence[str], env: Mapping[str, str], view: SandboxView) -> Launch:
        emptied = [word for place in view.hidden for word in _emptied(place, view)]
        command = [self._program, *options, *emptied, "--chdir", str(view.root), "--", *argv]
        return Launch(command, view.folder, dict(env))


def surviving_interrupts(launch: Launch) -> Launch:
    """In a terminal, Ctrl+C would end bwrap and so the program. bwrap is made to ignore it, and the program is not."""

    def with_signals(disposition: str) -> list[str]:
        return [sys.executable, "-I", "-S", "-c", _WITH_SIGNALS.format(disposition)]

    inner = launch.argv.index("--") + 1
    argv = [*with_signals("SIG_IGN"), *launch.argv[:inner], *with_signals("SIG_DFL"), *launch.argv[inner:]]
    return replace(launch, argv=argv, wrappers=1)


@cache
def _trial(program: str) -> str | None:
    return _failure_with(program, ["--unshare-net"])


def _failure_with(program: str, options: Sequence[str]) -> str | None:
    return failure_of([program, *_CONFINED, *options, "--", "/bin/sh", "-c", ":"])


def _machine(mounts: Iterable[Path]) -> list[str]:
    """Everything as it is. A folder that lacks a mount point is rebuilt in memory, so that none is made on disk."""
    missing = [seen for seen in mounts if not os.path.exists(seen)]
    rebuilt = sorted({next(above for above in seen.parents if os.path.exists(above)) for seen in missing})
    options = [] if Path("/") in rebuilt else ["--dev-bind", "/", "/"]
    for folder in rebuilt:
        options += ["--tmpfs", str(folder)] if folder != Path("/") else []
        for entry in folder.iterdir():
            options += ["--symlink", os.readlink(entry)] if entry.is_symlink() else ["--dev-bind-try", str(entry)]
            options.append(str(entry))
    return options


def _needed_in_temporary(env: Mapping[str, str], view: SandboxView) -> list[str]:
    """Each entry of the temporary folders that the project, a program or a variable's folder lies in."""
    folders = [part for value in env.values() for part in value.split(os.pathsep) if os.path.isdir(part)]
    places = [*view.named, *folders, str(view.root)]
    places += [os.path.realpath(place) for place in places if os.path.isabs(place)]
    needed = {found for text in places for found in _IN_TEMPORARY.findall(text)}
    return sorted(path for path in needed if os.path.isdir(path) or os.path.isfile(path))


def _needed_in_run(env: Mapping[str, str]) -> list[str]:
    """NixOS and some version managers keep programs there, and systemd the name servers."""
    places = {*_KEPT_IN_RUN, *os.get_exec_path(env), os.path.realpath("/etc/resolv.conf")}
    return sorted(path for path in places if path.startswith("/run/"))


def _hide(places: Sequence[Path], view: SandboxView) -> Iterator[str]:
    for place in places:
        if not (place.is_relative_to(view.root) or any(other in place.parents for other in places)):
            yield from _emptied(place, view)


def _emptied(place: Path, view: SandboxView) -> list[str]:
    if place.is_dir():
        return ["--tmpfs", str(place)]
    empty = view.store.with_name("empty")
    empty.touch()
    return ["--ro-bind", str(empty), str(place)]


def _each(option: str, paths: Iterable[Path | str]) -> list[str]:
    """Mount each path on itself."""
    return [word for path in paths for word in (option, str(path), str(path))]
