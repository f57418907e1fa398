"""The Linux sandbox. It mounts the copy over the project's path, so that absolute paths lead to the copy."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from patchbay.process.platform.programs import find_program
from patchbay.records import FileState
from patchbay.settings.folders import project_key
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Launch, Needs
from patchbay.workspace.sandbox.base import GUEST, SandboxView, entering, failure_of
from patchbay.workspace.sandbox.caches import Overlays, layered, thrown_away
from patchbay.workspace.sandbox.hidden import (
    all_sockets,
    is_for_a_database,
    is_socket,
    own_folders,
    reachable_sockets,
    secret_places,
)
from patchbay.workspace.sandbox.home import OwnHome

# No capabilities, so that root cannot remount.
_CONFINED = (
    "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL",
    "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
)  # fmt: skip
# These hold the sockets of other programs, which a read-only mount would leave open.
_EMPTIED = ("/tmp", "/var/tmp", "/run")
_SSH_SETTINGS = Path("/etc/ssh/ssh_config.d")
_TEMPORARY_NAMES, _OWN_TEMPORARY = ("TMPDIR", "TMP", "TEMP"), "/tmp/in-sandbox"
_KEPT_IN_RUN = ("/run/current-system", "/run/opengl-driver", "/run/booted-system")
_IN_TEMPORARY = re.compile(r"""(?<![\w/.])(?:/var)?/tmp/[^/\s'";:&|<>()]+""")
_IGNORING_KEYS = """
import os, sys, _signal as signal
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP): signal.signal(number, signal.SIG_IGN)
os.execvp(sys.argv[1], sys.argv[1:])
"""
_UBUNTUS_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Bubblewrap:
    name = "bubblewrap"
    covers_project = True
    confines = frozenset[CommandStarter]({"patchbay", "agent"})

    def __init__(self) -> None:
        self._program = find_program("bwrap") or ""
        self._overlays = Overlays(self._program, lambda options: _failure_with(self._program, options) is None)

    def obstacle(self) -> str | None:
        if not self._program:
            return "the program bwrap is not installed. Install bubblewrap (Linux only)"
        remedy = "Allow unprivileged user namespaces"
        if _UBUNTUS_SWITCH.exists():
            remedy = "On Ubuntu, install apparmor-profiles and load its profile bwrap-userns-restrict"
        failure = _trial(self._program, "--unshare-net")
        return failure and f"it does not work here ({failure}). {remedy}"

    def can_layer(self, folder: Path) -> bool:
        return self._overlays.can_layer(folder)

    def can_nest(self) -> bool:
        inner = (self._program, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/")
        return _trial(self._program, "--unshare-net", "--", *inner) is None

    def outside(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, cwd: Path) -> Launch:
        """The machine as usual, but for the project's path, which leads to the copy."""
        options = ["--die-with-parent", "--dev-bind", "/", "/", *_each("--ro-bind", git_folders(view.root))]
        return self._launch([*options, *self._project(view)], argv, env, view, cwd)

    def agent(
        self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, needs: Needs, home: OwnHome
    ) -> Launch:
        """Later mounts cover earlier ones: the machine, the home folder, the program's own folders, the project."""
        options, env = list(_CONFINED), dict(env)
        if needs.is_known:
            view = replace(view, named=[*view.named, str(home.real), str(GUEST), *filter(os.path.isfile, env.values())])
            options += ["--unshare-net", *_own_temporary(env, view), *_each("--ro-bind-try", _needed_in_run(env))]
        else:
            temporary = filter(os.path.isabs, ("/tmp", "/var/tmp", *(env.get(name, "") for name in _TEMPORARY_NAMES)))
            options += [*_each("--dev-bind", ["/dev"]), *_each("--bind-try", map(os.path.realpath, temporary))]
        outer = {folder for folder in (home.real, *home.state) if home.real.is_relative_to(folder)}
        for folder in sorted(outer):
            options += self._rebuilt(folder, home, needs, view) if folder.is_dir() and folder.parents else []
        if needs.is_known or not self.can_layer(GUEST.parent):
            options += self._caches(env, view)
        # A file that the home folder lacks needs no cover, which would keep the program from making its own.
        hidden = [one for one in home.secrets if one.parent != home.real or one.is_dir() or _is_let_in(one, view)]
        sockets = _sockets_in_sight(env, view) if needs.is_known else []
        options += _let_in_and_hide([*hidden, *sockets], view, None if needs.is_known else home)
        for folder in home.state:
            if not (folder in outer or _is_within(folder, view.writable)):
                options += self._rebuilt(folder, home, needs, view)
        for folder in map(Path.resolve, needs.kept):
            options += self._layered(folder, home.own(folder, is_kept=True), view)
        options += _each("--ro-bind-try", map(Path.resolve, needs.readable))
        options += [
            *self._project(view),
            *_each("--bind", [view.shared, view.scratch, *map(Path.resolve, needs.shared)]),
        ]
        if needs.is_known or needs.in_terminal:  # Else the guest has nothing to do, and would take 35 ms to start.
            argv = entering({"door": str(needs.door)} if needs.is_known else {}, argv)
        return self._launch([*options, *_own_caches(env, view)], argv, env, view)

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch:
        env = dict(env)
        # Its own session, so that it cannot type into the user's terminal.
        options = [*_CONFINED, "--new-session", *([] if network else ["--unshare-net"]), *_own_temporary(env, view)]
        passed_on = [value for name, value in env.items() if name in view.passed_on or is_for_a_database(name)]
        wanted = list(map(Path, reachable_sockets([*view.named, *view.private, *passed_on]) if network else ()))
        sockets = [socket for socket in _sockets_in_sight(env, view) if socket not in wanted]
        options += [*self._caches(env, view), *_let_in_and_hide([*secret_places(), *sockets], view)]
        options += [*_each("--ro-bind-try", _needed_in_run(env)), *self._project(view)]
        options += [*_each("--bind", [view.shared]), *_own_caches(env, view)]
        # In the project, a socket's mount point would enter an agent's change.
        options += _each("--ro-bind-try", (one for one in wanted if view.is_check or not one.is_relative_to(view.root)))
        return self._launch(options, argv, env, view)

    def _rebuilt(self, folder: Path, home: OwnHome, needs: Needs, view: SandboxView) -> list[str]:
        """A folder of the program's own in its place, with the user's entries in it.

        A known program can write only in hidden folders, where tools keep their state, and those writes are thrown
        away. Any other command can write in all of them, and its writes are kept. Without overlays all are read-only.
        """
        entries = [entry for entry in home.rebuild(folder, home.own(folder)) if not entry.is_relative_to(view.root)]
        is_open = not needs.is_known or folder != home.real
        wanted = [entry for entry in entries if entry.is_dir() and (is_open or entry.name.startswith("."))]
        self._overlays.can_layer(*wanted)  # One trial for all.
        options = ["--bind", str(home.own(folder)), str(folder)]
        for entry in entries:
            can_layer = entry in wanted and self.can_layer(entry)
            holds_its_layer = not needs.is_known and home.own(entry).is_relative_to(entry)
            lacks_a_mount_point = not can_layer and any(entry in state.parents for state in home.state)
            if holds_its_layer or lacks_a_mount_point:
                options += self._rebuilt(entry, home, needs, view)
            elif can_layer:
                options += thrown_away(entry) if needs.is_known else self._layered(entry, home.own(entry), view)
            else:
                options += _each("--ro-bind-try", [entry])
        return options

    def _layered(self, folder: Path, own: Path, view: SandboxView) -> list[str]:
        if self.can_layer(folder):
            return layered([folder, own], folder, view.work)
        own.mkdir(parents=True, exist_ok=True)
        return ["--bind", str(own), str(folder)]

    def _caches(self, env: dict[str, str], view: SandboxView) -> list[str]:
        options, moved = self._overlays.for_caches(env, view)
        env |= moved
        return options

    def _project(self, view: SandboxView) -> list[str]:
        options = ["--bind", str(view.folder), str(view.root)]
        options += [*_each("--bind", [view.folder]), *_each("--ro-bind", [view.store])]
        for path in view.programs:
            options += ["--ro-bind", str((view.root / path).resolve()), str(view.root / path)]
        for path, layers in view.layers.items():
            options += layered(layers, view.root / path, view.work)
        return options

    def _launch(
        self,
        options: list[str],
        argv: Sequence[str],
        env: Mapping[str, str],
        view: SandboxView,
        cwd: Path | None = None,
    ) -> Launch:
        emptied = [word for place in view.hidden for word in _emptied(place, view)]
        command = [
            self._program,
            *options,
            *_for_ssh(view),
            *emptied,
            "--chdir",
            str(cwd or view.root / view.start),
            "--",
            *argv,
        ]
        return Launch(command, view.folder, dict(env))


def surviving_interrupts(launch: Launch) -> Launch:
    """In a terminal, Ctrl+C would end bwrap and so the program. bwrap ignores it, and the guest undoes that."""
    return replace(launch, argv=[sys.executable, "-I", "-S", "-c", _IGNORING_KEYS, *launch.argv], wrappers=2)


@cache
def _trial(program: str, *options: str) -> str | None:
    return _failure_with(program, options)


def _failure_with(program: str, options: Sequence[str]) -> str | None:
    return failure_of([program, *_CONFINED, *options, "--", "/bin/sh", "-c", ":"])


def _own_temporary(env: dict[str, str], view: SandboxView) -> list[str]:
    """Sets the variables too."""
    env |= dict.fromkeys(_TEMPORARY_NAMES, "/tmp")
    emptied = [folder for folder in _EMPTIED if os.path.isdir(folder) and not os.path.islink(folder)]
    options = [word for folder in emptied for word in ("--tmpfs", folder)]
    if needed := _needed_in_temporary(env, view):  # A tool may want one of those names, such as pytest-of-USER.
        options += ["--dir", _OWN_TEMPORARY, *_each("--ro-bind-try", needed)]
        env |= dict.fromkeys(_TEMPORARY_NAMES, _OWN_TEMPORARY)
    return options


def _own_caches(env: Mapping[str, str], view: SandboxView) -> list[str]:
    """Those that had to start empty. They lie in Patchbay's folder, which is hidden."""
    own = [value for value in env.values() if Path(value).parent in (view.caches, view.downloads)]
    return _each("--bind", own)


def _needed_in_temporary(env: Mapping[str, str], view: SandboxView) -> list[str]:
    """Each entry of the temporary folders that the project, a program or a variable's folder lies in."""
    folders = [part for value in env.values() for part in value.split(os.pathsep) if os.path.isdir(part)]
    places = [*view.named, *folders, str(view.root)]
    places += [os.path.realpath(place) for place in places if os.path.isabs(place)]
    needed = {found for text in places for found in _IN_TEMPORARY.findall(text)}
    return sorted(path for path in needed if os.path.isdir(path) or os.path.isfile(path))


def _for_ssh(view: SandboxView) -> list[str]:
    """Root's files look like nobody's in here, and ssh stops at such a one. So it gets the user's own copies."""
    options = list[str]()
    for file in map(Path.resolve, _SSH_SETTINGS.glob("*.conf")):
        with suppress(OSError):
            if file.stat().st_uid != Path.home().stat().st_uid:
                disk.write_state(view.work, name := f"ssh-{project_key(file)}", FileState(file.read_bytes()))
                (view.work / name).chmod(0o600)
                options += ["--ro-bind", str(view.work / name), str(file)]
    return options


def _needed_in_run(env: Mapping[str, str]) -> list[str]:
    """NixOS and some version managers keep programs there, and systemd the name servers."""
    places = {*_KEPT_IN_RUN, *os.get_exec_path(env), os.path.realpath("/etc/resolv.conf")}
    return sorted(path for path in places if path.startswith("/run/"))


def _sockets_in_sight(env: Mapping[str, str], view: SandboxView) -> list[Path]:
    """A read-only mount would leave them open."""
    needed = list(map(Path, _needed_in_temporary(env, view)))
    sockets = {Path(os.path.realpath(path)) for path in all_sockets() if is_socket(path)}
    return [path for path in sockets if _is_within(path, needed) or not _is_within(path, map(Path, _EMPTIED))]


def _let_in_and_hide(hidden: Sequence[Path], view: SandboxView, home: OwnHome | None = None) -> list[str]:
    """The deeper path decides, and of equal ones the user's. With `home`, what is written to hidden folders is kept."""
    hidden = [place for place in (*hidden, *git_folders(view.root)) if not place.is_relative_to(view.root)]
    mounts = dict[Path, list[str]]()
    for place in hidden:
        above = next((path for path in place.parents if path in (*hidden, *view.readable, *view.writable)), None)
        if above in hidden and above not in (*view.readable, *view.writable):
            continue
        mounts[place] = _emptied(place, view)
        if home and place.is_dir() and not _is_within(place, [*own_folders(), Path("/run")]):
            home.own(place).mkdir(parents=True, exist_ok=True)
            mounts[place] = ["--bind", str(home.own(place)), str(place)]
    mounts |= {path: _each("--ro-bind", [path]) for path in view.readable}
    mounts |= {path: _each("--bind", [path]) for path in view.writable}
    return [word for path in sorted(mounts) for word in mounts[path]]


def _is_let_in(place: Path, view: SandboxView) -> bool:
    return _is_within(place, (*view.readable, *view.writable))


def _is_within(place: Path, folders: Iterable[Path]) -> bool:
    return any(map(place.is_relative_to, folders))


def _emptied(place: Path, view: SandboxView) -> list[str]:
    if place.is_dir():
        return ["--tmpfs", str(place)]
    empty = view.store.with_name("empty")
    empty.touch()
    return ["--ro-bind", str(empty), str(place)]


def _each(option: str, paths: Iterable[Path | str]) -> list[str]:
    """Mount each path on itself."""
    return [word for path in paths for word in (option, str(path), str(path))]
