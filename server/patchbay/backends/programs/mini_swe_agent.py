"""mini-swe-agent, 1.x and 2.x: a model with nothing but a shell."""

from __future__ import annotations

import re
from pathlib import Path

import platformdirs

from patchbay.backends.programs.call import Call
from patchbay.backends.programs.metered import MeteredProgram
from patchbay.backends.programs.output import json_object, read_text
from patchbay.process.child import Finished

_DEFAULTS = {
    "MSWEA_CONFIGURED": "true",  # Else it starts a set-up dialogue.
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_COST_TRACKING": "ignore_errors",  # Else a model with no price is an error. We count for ourselves.
    "MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "3",
}
_SUBMIT = re.compile(r"```bash\s+echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT\s+```")  # How 1.x ends its last reply.


class MiniSweAgent(MeteredProgram):
    name = "mini_swe_agent"
    description = "mini-swe-agent: a small agent that works through the shell"
    capabilities = frozenset({"cost_tracking"})
    starts_in_users_folder = True

    def has_own_settings(self) -> bool:
        env, folder = self.environment(), self._own_folder()
        own = env.get("MSWEA_MODEL_NAME") or env.get("MSWEA_MODEL_API_KEY") or read_text(folder / ".env").strip()
        return bool(own) or super().has_own_settings()

    def declare(self, call: Call) -> None:
        call.needs.state.append(folder := self._own_folder())
        call.needs.files[folder / ".env"] = read_text(folder / ".env").encode()
        super().declare(call)

    def _own_folder(self) -> Path:
        return Path(self.environment().get("MSWEA_GLOBAL_CONFIG_DIR") or platformdirs.user_config_dir("mini-swe-agent"))

    def command(self, call: Call) -> list[str]:
        # It takes its task only as an argument. Where the meter cannot put the prompt in, these words still serve.
        task = f"Do the task in the file {call.file('prompt.md', call.prompt)}"
        argv = [*self.metered(call, {task: call.prompt}), "--task", task, "--yolo", "--exit-immediately"]
        call.env = _DEFAULTS | call.env | {"MSWEA_VISUAL_MODE_DEFAULT": "false"}
        argv += ["--output", str(call.scratch / "trajectory.json")]
        if config := self.own_file(call, "agent_config"):
            argv += ["--config", config]
        if call.model:
            argv += ["--model", call.model]
        if call.turn.budget_usd:
            argv += ["--cost-limit", str(call.turn.budget_usd)]  # In place of its own $3.
        return [*argv, *self.option("extra_args", ())]

    def conclude(self, call: Call, ended: Finished) -> None:
        info = (json_object(call.read("trajectory.json")) or {}).get("info", {})
        self.count_unmetered(call, info.get("model_stats"))
        status, submission = info.get("exit_status"), str(info.get("submission") or "").strip()
        call.finished = status == "Submitted"
        if call.finished:
            call.output = submission or _SUBMIT.sub("", call.output).strip()
        elif status in ("LimitsExceeded", "EOFError"):  # At a limit, 1.x asks for a higher one.
            self.fail(call, "mini_swe_agent reached its own limit of cost or steps. Set budget_usd or agent_config.")
        elif status:
            self.fail(call, f"mini_swe_agent ended with {status}. {submission}".strip())
