"""What every backend that starts a process shares: its environment, its supervision and its failures."""

from __future__ import annotations

import json
import re
import tempfile
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.addresses import backend_environment
from patchbay.backends.base import CodingAgentInterface, CodingResult
from patchbay.backends.programs.call import Call, Session
from patchbay.backends.programs.providers import provider_of
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.child import Finished, run_child
from patchbay.records import Auth
from patchbay.settings.model import Seconds
from patchbay.text.printable import printable
from patchbay.workspace.base import Launch, Workspace

_LOST_SESSION = re.compile(r"(?i)session|conversation|thread|rollout|resume")


class ProcessAgent(CodingAgentInterface):
    """An adapter gives `command`, and reads the outcome in `on_event` or `on_line`, then in `conclude`."""

    options: ClassVar[Mapping[str, Any]] = {"env": Mapping[str, str], "extra_args": tuple[str, ...], "timeout": Seconds}
    unlogged: ClassVar[tuple[str, ...]] = ()  # The starts of lines that would only swell the log.
    provider: ClassVar[str] = ""  # Whose address `base_url` is, if that does not depend on the model.

    @abstractmethod
    def command(self, call: Call) -> list[str]:
        """The command line. It may also set the call's `stdin`, `env` and `mounts`."""

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        """A JSON object that the program printed. Raising PatchbayError ends the program and fails the call."""

    def on_line(self, call: Call, line: str) -> None:
        if not line.startswith(self.unlogged):
            call.note(line)
        if (event := json_object(line)) is None:
            return
        try:
            self.on_event(call, event)
        except (AttributeError, KeyError, TypeError) as error:  # Another version's event need not cost the run.
            call.note(f"That event was not understood: {error!r}")

    def conclude(self, call: Call, ended: Finished) -> None:
        """Read whatever the program left, once it has ended."""

    def option(self, key: str, default: Any = None) -> Any:
        value = self.config.agent_specific.get(key)
        return default if value is None else value

    def environment(self) -> dict[str, str]:
        inherited = backend_environment(self.config.agent_specific, self.provider_for(self.config.model))
        return {**inherited, **self.context.extra_env, **self.option("env", {})}

    def provider_for(self, model: str) -> str:
        return self.provider or provider_of(model)

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        readiness = self.readiness()
        if not readiness.available:
            return CodingResult(False, error=readiness.reason)
        files = self.files
        # A run takes the changes from its copy, and keeps the log. Alone, the backend must do both.
        before = None if self._files else _stamps(files)
        resumed = Session.parse(self.context.resume) if self.context.resume else None
        if resumed and resumed.folder not in (None, str(files.visible_folder())):
            resumed = None  # The agent would go on working in the old folder, which may be another run's by now.
        call = self._call(files, prompt, self.model_for(debug_mode), readiness.auth, resumed)
        if resumed and call.error and not call.steps and not call.cost and _LOST_SESSION.search(call.error):
            call.note(f"Starting afresh. {call.error}")  # The prompt is whole, so only the history is lost.
            call = self._call(files, prompt, call.model, readiness.auth, None)
        if before is None:
            return call.result()
        changed = sorted({path for path, *_ in before ^ _stamps(files)})
        return replace(call.result(), files_changed=changed, log=str(call.transcript))

    def _call(self, files: Workspace, prompt: str, model: str, auth: Auth | None, resumed: Session | None) -> Call:
        with tempfile.TemporaryDirectory(prefix="call-", dir=files.scratch(), ignore_cleanup_errors=True) as scratch:
            call = Call(self.context, prompt, model, files.visible_folder(), Path(scratch), self.environment())
            call.metadata["auth"], call.resumed = auth, resumed
            try:
                self.drive(call, files)
            except Stopped:
                raise
            except PatchbayError as error:
                call.error = str(error)
            finally:
                self._cumulative_cost += call.cost or 0
        return call

    def launch(self, call: Call, files: Workspace) -> Launch:
        return files.launch_agent(self.command(call), call.env, call.mounts)

    def drive(self, call: Call, files: Workspace) -> None:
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
    return "\n".join(printable(text[-4000:]).strip().splitlines()[-12:])[-1500:]


def _stamps(files: Workspace) -> set[tuple[str, int, int, int]]:
    folder, stamps = files.folder(), set()
    for path in files.paths():
        try:
            status = (folder / path).lstat()
        except OSError:
            continue
        stamps.add((path, status.st_mtime_ns, status.st_size, status.st_mode))
    return stamps
