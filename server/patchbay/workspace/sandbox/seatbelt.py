"""The macOS sandbox. It has no mounts, so the copy keeps its own path, and agent programs stay outside."""

from __future__ import annotations

import os
import socket
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from patchbay.settings.project import git_folders
from patchbay.workspace.base import CommandStarter, Launch
from patchbay.workspace.sandbox.base import SandboxView, failure_of
from patchbay.workspace.sandbox.caches import own_caches
from patchbay.workspace.sandbox.hidden import secret_places

PROGRAM = "/usr/bin/sandbox-exec"

_PROFILE = Path(__file__).with_name("seatbelt.sbpl")
_NETWORK = """(allow network-outbound network-inbound network-bind system-socket)
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"
  "com.apple.networkd" "com.apple.trustd.agent"))"""
_TRIAL = """
import os, socket, sys
os.chdir(sys.argv[1])
open("copy/file", "w").close()
for what, attempt in {
    "write outside the copy": lambda: open("file", "w"),
    "read a hidden file": lambda: open("hidden/file"),
    "make a connection": lambda: socket.create_connection(("127.0.0.1", int(sys.argv[2])), 5),
}.items():
    try:
        attempt()
    except OSError:
        continue
    sys.exit("a command could " + what)
"""


class Seatbelt:
    name = "seatbelt"
    covers_project = False
    confines = frozenset[CommandStarter]({"patchbay"})

    def obstacle(self) -> str | None:
        if not os.path.exists(PROGRAM):
            return f"there is no {PROGRAM}. It is a part of macOS"
        failure = _trial(PROGRAM)
        return failure and f"it does not work here ({failure}). Start Patchbay outside any other sandbox"

    def can_layer(self, folder: Path) -> bool:
        return False

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch:
        command = _command(
            hidden=[*secret_places(), view.root, *git_folders(view.root), *view.hidden],
            readable=[view.store, *(view.root / path for path in view.programs), *view.readable],
            writable=[view.folder, view.shared, view.caches, view.downloads, *view.writable],
            network=network,
        )
        xcrun = {"xcrun_db": str(view.shared / "xcrun_db")}  # Apple's tools keep that cache outside TMPDIR.
        return Launch([*command, *argv], view.folder, {**env, **own_caches(env, view), **xcrun})


def _command(hidden: Sequence[Path], readable: Sequence[Path], writable: Sequence[Path], network: bool) -> list[str]:
    """The last rule that matches decides. Paths are parameters, so none is ever read as a rule."""
    rules, parameters = [_PROFILE.read_text(encoding="utf-8"), _NETWORK if network else ""], []
    for kind, rule, paths in (
        ("HIDDEN", "deny file-read-data", hidden),
        ("READABLE", "allow file-read-data", readable),
        ("WRITABLE", "allow file-read-data file-write*", writable),
    ):
        for number, path in enumerate(paths):
            parameters.append(f"-D{kind}_{number}={path.resolve()}")
            rules.append(f'({rule} (subpath (param "{kind}_{number}")))')
    return [PROGRAM, "-p", "\n".join(rules), *parameters, "--"]


@cache
def _trial(program: str) -> str | None:
    """Apple has deprecated it, so it is trusted only with what it is seen to refuse."""
    with tempfile.TemporaryDirectory(prefix="patchbay-") as name, socket.create_server(("127.0.0.1", 0)) as listener:
        copy, hidden = Path(name, "copy"), Path(name, "hidden")
        copy.mkdir()
        hidden.mkdir()
        (hidden / "file").touch()
        command = _command([hidden], [], [copy], network=False)
        return failure_of([*command, sys.executable, "-I", "-S", "-c", _TRIAL, name, str(listener.getsockname()[1])])
