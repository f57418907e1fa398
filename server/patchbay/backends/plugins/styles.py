"""Making a backend of a class, in whichever of the known styles it was written."""

from __future__ import annotations

import inspect
import os
from typing import Any

from patchbay.backends.adapters import InterfaceAsBackend
from patchbay.backends.base import CodingAgentInterface, CodingResult
from patchbay.backends.interface import Backend, CodingAgentConfig
from patchbay.errors import PatchbayError
from patchbay.process.child import run_child

_RUNNER_SUCCESS = {"submitted", "success", "succeeded", "completed", "done", "ok"}


def instantiate(backend: type, config: CodingAgentConfig) -> Backend:
    return backend(config) if issubclass(backend, Backend) else InterfaceAsBackend(_released_style(backend, config))


def _released_style(backend: type, config: CodingAgentConfig) -> CodingAgentInterface:
    if not (hasattr(backend, "generate_code") or hasattr(backend, "run")):
        advice = "derive it from patchbay.Backend, or give it a generate_code method or a run method"
        raise PatchbayError(f"{backend.__name__} is not a backend: {advice}.")
    if not hasattr(backend, "generate_code"):
        return RunMethodAgent(config, backend)
    if not issubclass(backend, CodingAgentInterface):
        # It has the methods without the base class, which supplies the rest.
        backend = type(backend.__name__, (backend, CodingAgentInterface), {"__doc__": backend.__doc__})
    takes_config = len(inspect.signature(backend.__init__).parameters) > 1  # type: ignore[misc]
    agent: CodingAgentInterface = backend(config) if takes_config else backend()
    if agent.config == CodingAgentConfig(backend.__name__):  # Its own __init__ kept none.
        agent.config = config
    return agent


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, PatchbayError) else f"{type(error).__name__}: {error}"


class RunMethodAgent(CodingAgentInterface):
    """A class with `run(task, image, timeout)`, which answers with a status, patch, cost, steps and log."""

    def __init__(self, config: CodingAgentConfig, runner: type) -> None:
        super().__init__(config)
        self._runner = runner

    def generate_code(self, prompt: str, debug_mode: bool = False) -> CodingResult:
        options = {key: value for key, value in self.config.agent_specific.items() if key not in ("auth_mode", "image")}
        model = self.model_for(debug_mode)
        accepted = inspect.signature(self._runner).parameters.values()
        if model and any(each.name == "model_name" or each.kind is each.VAR_KEYWORD for each in accepted):
            options["model_name"] = model
        task = {
            "problem_statement": prompt,
            "task_id": self.context.run_id,
            "feature_id": 1,
            "repo": self.files.root.name,
            "workspace": self.workspace,
            "git_enabled": self.context.shares_git,
            "messaging_enabled": self.context.message_command is not None,
        }
        image = self.config.agent_specific.get("image", "")
        runner = self._runner(**options)
        for lent in (self.send_message, self.read_messages):
            if task["messaging_enabled"] and not hasattr(runner, lent.__name__):
                setattr(runner, lent.__name__, lent)
        reply = runner.run(task, image, timeout=int(self.context.timeout or 3600))

        def part(name: str) -> Any:
            return reply.get(name) if isinstance(reply, dict) else getattr(reply, name, None)

        success = str(part("status")).lower() in _RUNNER_SUCCESS and not part("error")
        self._cumulative_cost += part("cost") or 0
        return CodingResult(
            success,
            error=None if success else str(part("error") or f"The agent ended with status {part('status')}."),
            patch=part("patch") or None,
            cost=part("cost"),
            steps=part("steps"),
            log=part("log") or "",
        )

    def send_message(self, to_agent: str, message: str) -> str:
        return self._mail("send", to_agent, text=message)

    def read_messages(self, wait: float = 0) -> str:
        return self._mail("read", f"--wait={wait}")

    def _mail(self, *words: str, text: str = "") -> str:
        argv = [str(self.context.message_command), *words]
        done = run_child(argv, cwd=os.sep, env=os.environ, stdin=text.encode(), cancel=self.context.cancel)
        if done.status:
            raise PatchbayError(done.stderr.strip())
        return done.stdout.removesuffix("\n")
