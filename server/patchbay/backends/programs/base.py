"""What every backend that starts a process shares: its environment, its supervision and its failures."""

from __future__ import annotations

import json
import os
import re
import tempfile
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from patchbay.backends.base import CodingAgentInterface, CodingResult
from patchbay.backends.programs.call import Call
from patchbay.errors import PatchbayError, Stopped

if TYPE_CHECKING:
    from patchbay.process.child import Finished
    from patchbay.workspace.base import Launch, Workspace

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class ProcessAgent(CodingAgentInterface):
    """An adapter gives `command`, and reads the outcome in `on_event` or `on_line`, then in `conclude`."""

    options: ClassVar[Mapping[str, Any]] = {"env": Mapping[str, str], "extra_args": tuple[str, ...], "timeout": float}

    @abstractmethod
    def command(self, call: Call) -> list[str]:
        """The command line. It may also set the call's `stdin`, `env` and `mounts`."""

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        """A JSON object that the program printed. Raising PatchbayError ends the program and fails the call."""

    def on_line(self, call: Call, line: str) -> None:
        call.note(line)
        if (event := json_object(line)) is not None:
            self.on_event(call, event)

    def conclude(self, call: Call, ended: Finished) -> None:
        """Read whatever the program left, once it has ended."""

    def option(self, key: str, default: Any = None) -> Any:
        value = self.config.agent_specific.get(key)
        return default if value is None else value

    def environment(self) -> dict[str, str]:
        return {**os.environ, **self.context.extra_env, **self.option("env", {})}

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        readiness = self.readiness()
        if not readiness.available:
            return CodingResult(False, error=readiness.reason)
        files = self.files
        # A run takes the changes from its copy. Alone, the backend must find them itself.
        before = None if self._files else _stamps(files)
        with tempfile.TemporaryDirectory(dir=files.scratch(), ignore_cleanup_errors=True) as scratch:
            folder = files.visible_folder()
            env = self.environment() | {"PWD": str(folder)}
            call = Call(self.context, prompt, self.model_for(debug_mode), folder, Path(scratch), env)
            call.metadata["auth"] = readiness.auth
            try:
                self.drive(call, files)
            except Stopped:
                raise
            except PatchbayError as error:
                call.error = str(error)
            finally:
                self._cumulative_cost += call.cost or 0
        changed = set() if before is None else before ^ _stamps(files)
        return call.result(sorted({path for path, *_ in changed}))

    def launch(self, call: Call, files: Workspace) -> Launch:
        return files.launch_agent(self.command(call), call.env, call.mounts)

    def drive(self, call: Call, files: Workspace) -> None:
        from patchbay.process.child import run_child

        launch = self.launch(call, files)
        ended = run_child(
            launch.argv,
            cwd=launch.cwd,
            env=launch.env,
            stdin=call.stdin.encode(errors="replace"),
            timeout=self.option("timeout"),
            cancel=self.context.cancel,
            on_stdout=lambda line: self.on_line(call, line),
            on_stderr=call.note,
        )
        self.conclude(call, ended)
        if ended.timed_out:
            raise self.timed_out()
        if call.error is None and (ended.status or not call.finished):
            how = f"exited with status {ended.status}" if ended.status else "ended without a result"
            call.error = f"{self.config.agent_type} {how}: {tail(ended.stderr) or tail(ended.stdout) or 'no output'}"

    def timed_out(self) -> PatchbayError:
        name = self.config.agent_type
        return PatchbayError(f"{name} timed out after {self.option('timeout'):g} s. Raise backends.{name}.timeout.")


def json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def tail(text: str) -> str:
    """The end of a program's output, short enough for a message."""
    return "\n".join(_COLOUR.sub("", text[-4000:]).strip().splitlines()[-12:])[-1500:]


def _stamps(files: Workspace) -> set[tuple[str, int, int, int]]:
    folder, stamps = files.folder(), set()
    for path in files.paths():
        try:
            status = (folder / path).lstat()
        except OSError:
            continue
        stamps.add((path, status.st_mtime_ns, status.st_size, status.st_mode))
    return stamps
