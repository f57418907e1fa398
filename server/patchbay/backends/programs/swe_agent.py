"""SWE-agent. It keeps its tools in /root, whoever runs it, so it runs only where a sandbox can put ours there."""

from __future__ import annotations

import os
from pathlib import Path

from patchbay.backends.interface import Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.metered import MeteredProgram
from patchbay.backends.programs.output import json_object
from patchbay.errors import PatchbayError
from patchbay.process.child import Finished
from patchbay.workspace.sandbox import Bubblewrap

_HOME = Path("/root")
_LINK = "patchbay-copy"  # It puts the project's path into shell commands unquoted, so it is given a plain one.
_NO_SANDBOX = "swe_agent writes to /root, so it runs only in a sandbox. Install bubblewrap and set `sandbox` to auto."


class SweAgent(MeteredProgram):
    name = "swe_agent"
    description = "SWE-agent, inside the sandbox"
    capabilities = frozenset({"sandbox", "cost_tracking"})
    held_back = (".env",)

    def locate(self) -> str | None:
        return self.which("sweagent")

    def how_to_install(self) -> str:
        return "Install SWE-agent from its source, with litellm 1.105.7, and set backends.swe_agent.cli_path."

    def credentials(self) -> Readiness:
        return Readiness(False, _NO_SANDBOX) if Bubblewrap().obstacle() else super().credentials()

    def command(self, call: Call) -> list[str]:
        if call.files.sandbox != "bubblewrap":
            raise PatchbayError(_NO_SANDBOX)
        settings = {
            "env.deployment.type": "local",
            "env.repo.type": "preexisting",
            "env.repo.repo_name": str(_HOME / _LINK).removeprefix("/"),
            "env.repo.reset": "false",
            "problem_statement.type": "text_file",
            "problem_statement.path": call.file("prompt.md", call.prompt),
            "problem_statement.id": "task",
            "output_dir": call.scratch,
            "agent.model.name": call.model,
            "agent.model.retry.retries": 3,
            # With a limit of its own it refuses a model that has no price. The run's budget stops it.
            "agent.model.per_instance_cost_limit": "0",
        }
        argv = ["/bin/sh", "-c", 'ln -s "$PWD" "$0" && exec "$@"', str(_HOME / _LINK), *self.metered(call), "run"]
        if config := self.own_file(call, "agent_config"):
            argv += ["--config", config]
        return [
            *argv,
            *(f"--{key}={value}" for key, value in settings.items() if value),
            *self.option("extra_args", ()),
        ]

    def conclude(self, call: Call, ended: Finished) -> None:
        info = (json_object(call.read("task/task.traj")) or {}).get("info", {})
        self.count_unmetered(call, info.get("model_stats"))
        # After an error it submits what it has, as "submitted (exit_error)".
        call.finished = info.get("exit_status") in ("submitted", "exit_command")
        if info and not call.finished:
            self.fail(call, f"swe_agent ended with {info.get('exit_status')}. The log has the details.")

    def declare(self, call: Call) -> None:
        super().declare(call)
        call.needs.state.append(_HOME)
        call.needs.fresh.append("tools")
        call.needs.files[_HOME / ".bashrc"] = b""
        # Its tools install packages as they start, and the user's Python is read-only.
        call.env["PIP_TARGET"] = packages = str(call.scratch / "packages")
        call.env["PYTHONPATH"] = os.pathsep.join(filter(None, [call.env.get("PYTHONPATH"), packages]))
