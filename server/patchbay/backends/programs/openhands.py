"""OpenHands, through its SDK in a Python of its own, with its tools on this machine or in Docker."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.interface import Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.metered import MeteredProgram, python_of
from patchbay.backends.programs.packages import installed_program
from patchbay.backends.programs.providers import KEYS, provider_of
from patchbay.errors import PatchbayError
from patchbay.process.child import Finished, run_child
from patchbay.settings.check import as_table


class OpenHands(MeteredProgram):
    name = "openhands"
    description = "OpenHands, with its tools on this machine or in Docker"
    capabilities = frozenset({"sandbox", "cost_tracking"})
    held_back = (".openhands/", ".agents/plugins/", ".agents/agents/", ".env")
    options: ClassVar[Mapping[str, Any]] = {
        **MeteredProgram.options,
        "sandbox_type": Literal["local", "docker"],
        "image": str,
    }

    def locate(self) -> str | None:
        return installed_program(self.name)

    def how_to_install(self) -> str:
        return "Run `patchbay install openhands`, or set backends.openhands.cli_path to a Python that has its SDK."

    def credentials(self) -> Readiness:
        if self.option("sandbox_type") == "docker" and not self.which("docker"):
            return Readiness(False, "openhands has sandbox_type docker, but docker is not on the PATH. Install it.")
        return super().credentials()

    def is_known(self) -> bool:
        return bool(self.option("sandbox_type") != "docker")  # Docker's engine leads out of any sandbox.

    def declare(self, call: Call) -> None:
        call.needs.state.append(self.home() / ".openhands")
        super().declare(call)

    def command(self, call: Call) -> list[str]:
        driver = self.guest(call, "openhands_driver.py", "driver.py")
        call.env.setdefault("OPENHANDS_SUPPRESS_BANNER", "1")
        own = self._agent_config(call)
        llm = {"num_retries": 3, **as_table("agent_config: llm", own.pop("llm", {})), **self.model_options()}
        llm |= {key: value for key, value in [("model", call.model), ("base_url", self.option("base_url"))] if value}
        if "max_tokens" in llm:
            llm["max_output_tokens"] = llm.pop("max_tokens")
        if "temperature" in llm:  # Else it is silently dropped for any model that the SDK takes to reason, gpt-4o too.
            llm["capability_overrides"] = {"supports_sampling_params": True, **llm.get("capability_overrides", {})}
        order = {
            "prompt": call.prompt,
            "folder": call.folder,
            "llm": llm,
            "agent": own,
            "docker": self._docker(call, llm),
        }
        call.stdin = json.dumps(self.order(call) | order, default=str)
        program = self.program()
        return [python_of(program) or program, "-P", driver, *self.option("extra_args", ())]

    def converse(self, call: Call) -> None:
        try:
            super().converse(call)
        finally:
            # A container is no child of ours, and a driver that was killed could not stop it.
            if (container := call.state.get("container")) and not call.finished:
                with suppress(PatchbayError):
                    run_child(["docker", "rm", "--force", container], cwd=call.scratch, env=call.env, timeout=30)

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        super().on_event(call, event)
        match event.get(call.scratch.name):
            case "container":
                call.state["container"] = event["id"]
            case "end":
                call.state["status"], call.finished = event["status"], True

    def conclude(self, call: Call, ended: Finished) -> None:
        status = call.state.get("status")
        if status != "finished" and (status or "failure" in call.state):
            self.fail(call, f"openhands ended as {status}. The log has the details.")

    def _agent_config(self, call: Call) -> dict[str, Any]:
        from patchbay.settings.files import read_document

        if not self.own_file(call, "agent_config"):
            return {}
        return dict(read_document(call.files.folder() / Path(self.option("agent_config")).expanduser()))

    def _docker(self, call: Call, llm: dict[str, Any]) -> dict[str, Any] | None:
        if self.option("sandbox_type") != "docker":
            return None
        # The agent runs in the container, which has none of our variables.
        if key := next(filter(None, map(call.env.get, KEYS.get(provider_of(llm.get("model", "")), ()))), None):
            llm.setdefault("api_key", key)
        image = {"server_image": self.option("image")} if self.option("image") else {}
        return {"volumes": [f"{call.files.folder()}:/workspace/project"], "working_dir": "/workspace/project", **image}
