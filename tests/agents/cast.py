"""The real agent programs: how to point each at a scripted model, and how that model tells it what to do.

`AGENTS[name].settings(model)` gives editor settings. Several agents can share one editor, each with its own model
server: merge their `backends`.
"""

import json
import os
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from patchbay import CodingAgentFactory
from support.editor import Editor
from support.model import Call, Reply

PROGRAMS = Path(__file__).resolve().parents[2] / ".cache/agents"  # `run` installs them here.
SWE_AGENT = os.environ.get("PATCHBAY_TEST_SWE_AGENT")
MINI_DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
ANSWER = "The value is changed."
# Dollars for a scripted reply, which takes 1000 tokens in and gives 100 out.
GPT_4O, SONNET = 0.0035, 0.0045


@dataclass(frozen=True)
class Agent:
    backend: str
    options: Callable  # From a ModelServer.
    edit: Callable  # (absolute path, old line, new line) -> the replies that make the edit
    shell: Callable | None  # (command) -> the reply that runs it
    finish: list = field(default_factory=lambda: [Reply(text=ANSWER)])
    price: float | None = GPT_4O
    counts_steps: bool = True
    resumes: bool = False

    def settings(self, model, /, **options):
        own = self.options(model)
        env = own.get("env", {}) | options.pop("env", {})
        return {"backend": self.backend, "backends": {self.backend: own | options | {"env": env}}}

    def script(self, path, old, new):
        """The replies of a whole run that replaces one line."""
        return [*self.edit(path, old, new), *self.finish]


def prepare_home(home):
    """Make the installed programs findable from a scratch home."""
    (home / ".local/share/patchbay").mkdir(parents=True)
    (home / ".local/share/patchbay/agents").symlink_to(PROGRAMS / "patchbay/agents")
    (home / "tmp").mkdir()
    for name, value in {
        ".aider/caches/model_prices_and_context_window.json": {"none": {}},  # Else it downloads them.
        ".gemini/settings.json": {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        },
    }.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(json.dumps(value))
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        "check_for_update_on_startup = false\n[analytics]\nenabled = false\n[features]\nplugins = false\n"
    )


def tool(name, /, **arguments):
    return Reply(calls=[Call(name, arguments)], text="")


def sed(path, old, new):
    return shlex.join(["sed", "-i", f"s/^{old}$/{new}/", str(path)])


def through_litellm(model, **options):
    env = {"OPENAI_API_KEY": "dummy-openai-key"}
    return {"model": "openai/gpt-4o", "base_url": f"{model.url}/v1", "env": env, **options}


def claude_options(model):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    env = {"ANTHROPIC_API_KEY": "dummy-anthropic-key", **dict.fromkeys(quiet, "1")}
    return {"model": "claude-sonnet-4-6", "base_url": model.url, "allowed_tools": ["Bash"], "env": env}


def opencode_env(model):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{model.url}/v1", "apiKey": "dummy-key"},
        "models": {"m": {"cost": {"input": 2.5, "output": 10}, "limit": {"context": 100_000, "output": 8000}}},
    }
    config = {"provider": {"scripted": provider}, "agent": {"title": {"disable": True}}}
    quiet = (f"OPENCODE_DISABLE_{part}" for part in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"))
    return dict.fromkeys(quiet, "1") | {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}


def opencode_edit(path, old, new):
    return [tool("read", filePath=str(path)), tool("edit", filePath=str(path), oldString=old, newString=new)]


def opencode_shell(command):
    return tool("bash", command=command, description="Run it")


def codex_options(model):
    # It will not set up its helpers if its home is inside the temporary folder.
    env = {"OPENAI_API_KEY": "dummy-openai-key", "TMPDIR": str(Path.home() / "tmp")}
    return {"model": "gpt-5.5", "base_url": f"{model.url}/v1", "env": env}


def codex_edit(path, old, new):
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"
    return [Reply(calls=[Call("apply_patch", patch)], text="")]


def codex_unconfined(command):
    return tool("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="It needs to.")


def aider_edit(path, old, new):
    return [Reply(text=f"{ANSWER}\n\n{path.name}\n```\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n```\n")]


def fenced_bash(command):
    return Reply(text=f"{ANSWER}\n\n```bash\n{command}\n```")


def gemini_options(model):
    env = {
        "GEMINI_API_KEY": "dummy-google-key",
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "TMPDIR": str(Path.home() / "tmp"),
    }
    return {"command": "gemini --acp --skip-trust --model gemini-2.5-flash", "env": env}


AGENTS = {
    "claude_code": Agent(
        "claude_code",
        claude_options,
        lambda path, old, new: [
            tool("Read", file_path=str(path)),
            tool("Edit", file_path=str(path), old_string=old, new_string=new),
        ],
        lambda command: tool("Bash", command=command),
        price=SONNET,
        resumes=True,
    ),
    "aider": Agent(
        "aider",
        lambda model: through_litellm(model, weak_model="openai/gpt-4o"),
        aider_edit,
        shell=None,
        finish=[Reply(text="fix: Set the value")],
    ),
    "opencode": Agent(
        "opencode",
        lambda model: {"model": "scripted/m", "env": opencode_env(model), "config": {"permission": {"bash": "allow"}}},
        opencode_edit,
        opencode_shell,
        resumes=True,
    ),
    "codex": Agent(
        "codex",
        codex_options,
        codex_edit,
        lambda command: tool("exec_command", cmd=command, yield_time_ms=30000),
        price=0.008,
        resumes=True,
    ),
    "openhands": Agent(
        "openhands",
        through_litellm,
        lambda path, old, new: [
            tool("file_editor", command="str_replace", path=str(path), old_str=old, new_str=new, security_risk="LOW")
        ],
        lambda command: tool("terminal", command=command, security_risk="LOW"),
        finish=[tool("finish", message=ANSWER)],
    ),
    "mini_swe_agent": Agent(
        "mini_swe_agent",
        through_litellm,
        lambda *change: [tool("bash", command=sed(*change))],
        lambda command: tool("bash", command=command),
        finish=[Reply(calls=[Call("bash", {"command": MINI_DONE})], text=ANSWER)],
    ),
    "mini_swe_agent_1": Agent(
        "mini_swe_agent",
        lambda model: through_litellm(
            model, cli_path=str(PROGRAMS / "older/patchbay/agents/mini_swe_agent/1.17.5/bin/mini")
        ),
        lambda *change: [fenced_bash(sed(*change))],
        fenced_bash,
        finish=[fenced_bash(MINI_DONE)],
    ),
    "acp_opencode": Agent(
        "acp",
        lambda model: {"command": ["opencode", "acp"], "model": "scripted/m", "env": opencode_env(model)},
        opencode_edit,
        opencode_shell,
        counts_steps=False,
        resumes=True,
    ),
    "acp_gemini": Agent(
        "acp",
        gemini_options,
        lambda path, old, new: [
            tool("read_file", file_path=str(path)),
            tool("replace", file_path=str(path), instruction="Change it", old_string=old, new_string=new),
        ],
        lambda command: tool("run_shell_command", command=command),
        price=None,
        counts_steps=False,
    ),
}
# SWE-agent is on no registry, so it joins only when its path is given.
if SWE_AGENT:
    AGENTS["swe_agent"] = Agent(
        "swe_agent",
        lambda model: through_litellm(model, cli_path=SWE_AGENT, env={"OPENAI_API_KEY": "dummy", "PIP_NO_INDEX": "1"}),
        lambda *change: [tool("bash", command=sed(*change))],
        lambda command: tool("bash", command=command),
        finish=[Reply(calls=[Call("submit", {})], text=ANSWER)] * 2,
    )


def only(*names):
    """Run a test on those of these agents that are here."""
    return pytest.mark.parametrize("agent", [name for name in names if name in AGENTS], indirect=True)


def editor_for(project, agent, model, options=None, **settings):
    return Editor(
        project.root, **{"ours": True, "review": "apply", **agent.settings(model, **options or {}), **settings}
    )


def alone(agent, model, project, /, **options):
    """The backend through the Python API."""
    options = agent.settings(model, **options)["backends"][agent.backend]
    backend = CodingAgentFactory.create(CodingAgentFactory.build_config(agent.backend, agent_specific=options))
    backend.initialize(str(project.root))
    return backend
