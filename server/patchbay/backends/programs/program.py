"""The base of the named agent programs: finding one, and keeping its own files out of the change."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.addresses import explaining_withheld
from patchbay.backends.base import Readiness
from patchbay.backends.programs.base import ProcessAgent
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.errors import PatchbayError
from patchbay.process.child import Finished, run_child
from patchbay.settings.folders import state_folder
from patchbay.workspace.base import Workspace

_PROBE_SECONDS = 15
_ANSWER_SECONDS = 30  # One run asks several times. Only a yes is kept, so that a new login counts at once.
_answers: dict[int, tuple[float, Finished]] = {}


class Program(ProcessAgent):
    name: ClassVar[str]
    options: ClassVar[Mapping[str, Any]] = {**ProcessAgent.options, "cli_path": str, "base_url": str}
    # Globs for what the program drops in a project. Those that were not there before a call are removed after it.
    leavings: ClassVar[tuple[str, ...]] = ()

    def credentials(self) -> Readiness:
        """Whether anything could pay, given that the program is there."""
        return Readiness(True)

    def locate(self) -> str | None:
        """The program, when no `cli_path` names it. What `patchbay install` put in place comes before the PATH."""
        return installed_program(self.name) or self.which(PACKAGES[self.name].program)

    def how_to_install(self) -> str:
        return f"Run `patchbay install {self.name}`, or set backends.{self.name}.cli_path."

    def home(self) -> Path:
        return Path(self.environment().get("HOME") or Path.home())

    def which(self, program: str) -> str | None:
        found = shutil.which(os.path.expanduser(program), path=self.environment().get("PATH"))
        return found and os.path.abspath(found)

    def program(self) -> str:
        named = self.option("cli_path")
        if found := self.which(named) if named else self.locate():
            return found
        cause = f"{named} is not a program that can be run" if named else f"{self.name} is not installed"
        raise PatchbayError(f"{cause}. {self.how_to_install()}")

    def readiness(self) -> Readiness:
        try:
            self.program()
            return explaining_withheld(
                self.credentials(), self.config.agent_specific, self.provider_for(self.config.model)
            )
        except PatchbayError as error:
            return Readiness(False, str(error))

    def probe(self, env: Mapping[str, str], *arguments: str) -> Finished:
        """Ask the program about itself, away from any project's configuration."""
        argv = (self.program(), *arguments)
        key = hash((argv, frozenset(env.items())))
        until, answer = _answers.get(key, (0, None))
        if answer is None or until < time.monotonic():
            answer = run_child(argv, cwd=state_folder(), env=env, timeout=_PROBE_SECONDS)
            if answer.status == 0:
                _answers[key] = time.monotonic() + _ANSWER_SECONDS, answer
        return answer

    def own_file(self, key: str) -> str | None:
        """The file that an option names, as the program sees it. A relative path starts at the project's root."""
        if not (named := self.option(key)):
            return None
        path = Path(named).expanduser()
        if self._files and not (path.is_absolute() or self.context.trusted):
            raise PatchbayError(
                f"backends.{self.name}.{key} names the project's own {named}, which could run code or redirect a key. "
                "Run `patchbay trust`, or give a full path."
            )
        if not (self.files.folder() / path).is_file():
            raise PatchbayError(f"backends.{self.name}.{key} names {named}, which is not a file. Correct it.")
        return str(self.files.visible_folder() / path)

    def flags(self, **flags: str) -> list[str]:
        """`--flag=value` for each option that is set: in one word, no value can pass for a flag."""
        values = {flag: self.option(key) for key, flag in flags.items()}
        return [
            f"{flag}={','.join(value) if isinstance(value, tuple) else value}"
            for flag, value in values.items()
            if value is not None
        ]

    def drive(self, call: Call, files: Workspace) -> None:
        before = self._leavings(files.folder())
        try:
            self.converse(call, files)
        finally:
            for path in self._leavings(files.folder()) - before:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)

    def converse(self, call: Call, files: Workspace) -> None:
        super().drive(call, files)

    def _leavings(self, folder: Path) -> set[Path]:
        found = (path for pattern in self.leavings for path in folder.glob(pattern))
        return {path for path in found if path.parent.resolve().is_relative_to(folder.resolve())}


def as_task(prompt: str) -> str:
    """The prompt, safe from programs that take a leading `/` or `!` for a command of their own."""
    return f"The task:\n\n{prompt}" if prompt.lstrip().startswith(("/", "!")) else prompt


def read_text(path: Path) -> str:
    """One of a program's own files, which need not exist."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
