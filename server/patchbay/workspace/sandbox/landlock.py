"""The Linux sandbox where bubblewrap is forbidden. It has no mounts and no network, so it confines files alone."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from patchbay.records import FileState
from patchbay.settings.project import git_folders
from patchbay.workspace import disk
from patchbay.workspace.base import CommandStarter, Launch, Needs
from patchbay.workspace.sandbox.base import SandboxView, entering, failure_of
from patchbay.workspace.sandbox.caches import own_caches
from patchbay.workspace.sandbox.hidden import secret_places
from patchbay.workspace.sandbox.home import OwnHome

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts")


class Landlock:
    name = "landlock"
    covers_project = False
    confines = frozenset[CommandStarter]()  # A command can still reach the network, and the user's daemons.

    def obstacle(self) -> str | None:
        failure = _trial()
        return failure and f"it does not work here ({failure}). Use a newer kernel"

    def can_layer(self, folder: Path) -> bool:
        return False

    def can_nest(self) -> bool:
        return False  # It forbids mounts.

    def agent(
        self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, needs: Needs, home: OwnHome
    ) -> Launch:
        """Its home folder is one of links to the user's files, and the variables that name its folders lead there."""
        own, shared = home.own(home.real), {place.resolve() for place in needs.shared}
        kept = {place.resolve(): home.own(place.resolve(), is_kept=True) for place in needs.kept}
        links = {**{place: place for place in shared}, **kept}
        tops = [home.real, *(folder for folder in home.state if not folder.is_relative_to(home.real))]
        stand_ins = {top: home.own(top) for top in tops}
        for top, stand_in in stand_ins.items():
            _rebuild(top, stand_in, home, links)
        led = {name: _led_to(stand_ins, value) for name, value in env.items() if _names_a_home(name)}
        rules = _rules(view, [*home.secrets, *home.replaced], [*stand_ins.values(), *links.values()], [*needs.readable])
        order = {"landlock": _written(rules, view.work), "door": needs.door and str(needs.door)}
        variables = {**env, **led, "HOME": str(own), **own_caches(env, view, moves_general=False)}
        return Launch(entering(order, argv), view.folder / view.start, variables)

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch:
        order = {"landlock": _written(_rules(view, secret_places(), [], []), view.work)}
        return Launch(entering(order, argv), view.folder, {**env, **own_caches(env, view)})


def _rebuild(folder: Path, own: Path, home: OwnHome, links: Mapping[Path, Path]) -> None:
    """Real folders on the way to the program's own and to the caches, and links for all else."""
    inner = [*home.state, *links, home.real / ".cache"]
    ways = {folder / path.relative_to(folder).parts[0] for path in inner if folder in path.parents}
    for entry in sorted({*home.rebuild(folder, own), *ways}):
        if entry in links or entry not in ways or disk.link_target(own, entry.name):
            disk.remove(own / entry.name)
        if entry in links:
            links[entry].mkdir(parents=True, exist_ok=True)
            (own / entry.name).symlink_to(links[entry])
        elif entry not in ways:
            (own / entry.name).symlink_to(entry)
        else:
            _rebuild(entry, own / entry.name, home, links)


def _names_a_home(variable: str) -> bool:
    return variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME") or (
        variable.startswith("XDG_") and variable.endswith("HOME")
    )


def _led_to(stand_ins: Mapping[Path, Path], value: str) -> str:
    path = Path(os.path.realpath(value))
    return next((str(own / path.relative_to(top)) for top, own in stand_ins.items() if path.is_relative_to(top)), value)


def _rules(
    view: SandboxView, secrets: Sequence[Path], writable: Sequence[Path], readable: Sequence[Path]
) -> dict[str, list[str]]:
    hidden = [*secrets, *git_folders(view.root), *view.hidden, *view.excluded]
    hidden = [place for place in hidden if place not in (*view.readable, *view.writable)]
    protected = [*hidden, view.root, Path.home().resolve()]
    open_to_writes = [place for folder in map(Path, _TEMPORARY) for place in _all_but(folder, protected)]
    open_to_writes += [place for folder in view.writable for place in _all_but(folder, [*hidden, view.root])]
    open_to_reads = [place for folder in (Path("/"), *view.readable) for place in _all_but(folder, hidden)]
    own = (view.folder, view.shared, view.scratch, view.caches, view.downloads)
    return {
        "readable": list(map(str, (*open_to_reads, *readable, view.store))),
        "writable": list(map(str, (*open_to_writes, *writable, *own, *_DEVICES))),
    }


def _all_but(folder: Path, closed: Sequence[Path]) -> Iterator[Path]:
    """Landlock has only rules that allow. So a folder that holds a closed place is allowed entry by entry."""
    if not (within := [place for place in closed if place.is_relative_to(folder)]):
        yield folder
    elif folder not in within and os.access(folder, os.R_OK | os.X_OK):
        for entry in disk.entries_in(folder):
            yield from () if entry.is_symlink() else _all_but(Path(entry), within)


def _written(rules: Mapping[str, list[str]], folder: Path) -> str:
    """The rules go into a file that no command can write, as they may be too many for a command line."""
    data = json.dumps(rules).encode()
    file = folder / f"rules-{hashlib.sha256(data).hexdigest()}.json"
    disk.write_state(folder, file.name, FileState(data))
    return str(file)


@cache
def _trial() -> str | None:
    refuses = "true >/dev/null && exit 1; exit 0"
    with TemporaryDirectory() as folder:
        order = {"landlock": _written({"readable": ["/"], "writable": []}, Path(folder))}
        return failure_of(entering(order, ["/bin/sh", "-c", refuses]))
