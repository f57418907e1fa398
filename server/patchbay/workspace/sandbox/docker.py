"""A container for checks and a model's commands. Agent programs are installed on the machine, so they stay outside."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchbay.process.platform import HAS_DRIVE_LETTERS, user_and_group
from patchbay.process.platform.programs import find_program
from patchbay.workspace.base import CommandStarter, Launch
from patchbay.workspace.sandbox.base import SandboxView, failure_of

# The machine's other variables describe the machine, not the image.
_PASSED_ON = ("LANG", "TZ", "CI", "PYTHONDONTWRITEBYTECODE")
# A container outlives a killed client. The client passes SIGTERM on, and this shell obeys even if the command does not.
_OBEDIENT = 'trap "exit 143" TERM; exec 3<&0; "$@" <&3 3<&- & wait $!'

_answered: set[str] = set()  # Only success is remembered: the user may start the engine and try again.


class Docker:
    name = "docker"
    covers_project = False
    confines = frozenset[CommandStarter]({"patchbay"})

    def __init__(self, image: str) -> None:
        self._image = image
        self._program = find_program("docker") or ""

    def obstacle(self) -> str | None:
        if HAS_DRIVE_LETTERS:
            return "a container cannot have the copy at its Windows path. Run Patchbay in WSL"
        if not self._program:
            return "the program docker is not installed. Install Docker"
        if self._program not in _answered and (failure := failure_of([self._program, "info", "--format", "{{.ID}}"])):
            return f"its engine does not answer ({failure}). Start Docker"
        _answered.add(self._program)
        return None

    def can_layer(self, folder: Path) -> bool:
        return False

    def confined(self, argv: Sequence[str], env: Mapping[str, str], view: SandboxView, network: bool) -> Launch:
        options = ["--rm", "--interactive", "--init", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
        options += [] if network else ["--network=none"]
        options += [f"--user={user}"] if (user := user_and_group()) else []
        options += [_mount(folder) for folder in (view.folder, view.shared, *view.writable)]
        readable = (view.store, *(view.root / path for path in view.programs), *view.readable)
        options += [f"{_mount(folder)},readonly" for folder in readable]
        variables = {name: env[name] for name in _PASSED_ON if name in env} | {"HOME": str(view.shared)}
        options += [f"--env={name}={value}" for name, value in variables.items()]
        options += [f"--env={name}" for name in view.passed_on]  # The client has the values, which may be secret.
        options += [f"--workdir={view.folder}", "--entrypoint=/bin/sh"]
        command = [self._program, "run", *options, "--", self._image, "-c", _OBEDIENT, "sh", *argv]
        return Launch(command, view.folder, {**env, "PATH": os.environ.get("PATH", os.defpath)})


def _mount(folder: Path) -> str:
    """The option is a line of CSV."""
    path = str(folder).replace('"', '""')
    return f'--mount=type=bind,"source={path}","target={path}"'
