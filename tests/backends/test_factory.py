"""From settings to a backend."""

import subprocess
import sys

import pytest

from patchbay import CodingAgentConfig, CodingAgentFactory, list_agents
from patchbay.backends.factory import check_backend_name, choose_backend, describe_backends
from patchbay.errors import PatchbayError, UsageError
from patchbay.settings.model import Settings
from support.desk import Desk


@pytest.mark.parametrize(("settings", "request_", "expected"), [
    ({"backend": "claude-code"}, (), ("claude_code", "", "")),
    ({"backend": "openhands_sdk"}, (), ("openhands", "", "")),
    ({"backend": "openai:qwen3:8b"}, (), ("openai", "qwen3:8b", "")),
    ({"backend": "aider", "model": "m", "debug_model": "d"}, (), ("aider", "m", "d")),
    ({"backend": "aider", "model": "m", "debug_model": "d"}, ("codex",), ("codex", "", "")),
    ({"backend": "aider:m"}, ("aider",), ("aider", "m", "")),
    ({"backend": "aider:m", "model": "weaker"}, (None, "given"), ("aider", "given", "")),
    ({"backend": "aider", "model": "m", "backends": {"aider": {"model": "own"}}}, (), ("aider", "own", "")),
    ({"backends": {"mini_swe_agent_v2": {"model": "own"}}}, ("mini_swe_agent",), ("mini_swe_agent", "own", "")),
])  # fmt: skip
def test_the_backend_and_its_models(settings, request_, expected):
    config = choose_backend(Settings(**settings), *request_)
    assert (config.agent_type, config.model, config.debug_model) == expected


def test_a_shell_command_keeps_its_colons():
    config = choose_backend(Settings(backends={"shell": {"command": "other"}}), "shell:echo a:b")
    assert (config.model, config.agent_specific) == ("", {"command": "echo a:b"})


@pytest.mark.parametrize(
    ("name", "hint"), [("gemeni", "'gemini'"), ("gemeni:flash", "'gemini'"), ("no.such:Class", "import"), ("", "aider")]
)
def test_an_unknown_name_is_a_wrong_call(name, hint):
    with pytest.raises(UsageError, match=hint):
        check_backend_name(name)


@pytest.mark.parametrize(("options", "hint"), [
    ({"cli_pth": "x"}, "'cli_path'"), ({"max_turns": 0}, "backends.claude_code.max_turns"),
    ({"auth_mode": "key"}, "api_key"),
])  # fmt: skip
def test_a_wrong_option_is_named(options, hint):
    with pytest.raises(PatchbayError, match=hint):
        choose_backend(Settings(backends={"claude_code": options}), "claude_code")
    with pytest.raises(PatchbayError, match=hint):
        CodingAgentFactory.create(CodingAgentConfig("claude_code", agent_specific=options))


@pytest.mark.parametrize(("env", "installed", "settings", "chosen"), [
    (["ANTHROPIC_API_KEY"], [], {}, "claude"),
    (["ANTHROPIC_API_KEY"], ["claude_code"], {}, "claude_code"),
    (["ANTHROPIC_API_KEY"], ["aider", "claude_code"], {}, "claude_code"),
    (["GOOGLE_API_KEY"], ["aider", "claude_code"], {}, "gemini"),
    (["OPENAI_API_KEY"], ["codex"], {}, "codex"),
    # aider would bill the key, where the user has asked for the subscription.
    (["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"], ["aider", "claude_code"], {"auth_mode": "oauth"}, "claude_code"),
])  # fmt: skip
def test_auto_takes_the_first_that_is_ready(monkeypatch, env, installed, settings, chosen):
    for name in env:
        monkeypatch.setenv(name, "dummy")
    programs = ("aider", "claude_code", "opencode", "codex")
    backends = {name: {"cli_path": "true" if name in installed else "/absent"} for name in programs}
    assert choose_backend(Settings(backends=backends, **settings)).agent_type == chosen


def test_auto_says_what_each_lacks():
    with pytest.raises(PatchbayError, match=r"(?s)patchbay doctor.*GOOGLE_API_KEY.*patchbay install aider"):
        choose_backend(Settings())


def test_a_wrong_option_spoils_only_its_own_row():
    rows = {row["name"]: row for row in describe_backends(Settings(backends={"aider": {"clipath": "x"}}))}
    assert list(rows) == list_agents()
    assert "cli_path" in rows["aider"]["reason"] and rows["aider"]["capabilities"]["native_git"]
    assert rows["mock"]["available"]
    assert all(row["description"] and row["available"] != bool(row["reason"]) for row in rows.values())


def test_listing_imports_no_sdk():
    script = (
        "import sys; from patchbay.backends.factory import *; describe_backends(Settings());"
        "print(*sys.modules.keys() & {'anthropic', 'openai', 'google.genai', 'acp', 'genai_prices'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def test_options_for_a_backend_that_does_not_exist_are_pointed_out(project):
    options = {"claude_cod": {"auth_mode": "oauth"}, "openhands-sdk": {"model": "m"}}
    (warning,) = Desk(project.root, backend="mock", backends=options).run().warnings
    assert "'claude_cod'" in warning and "Did you mean 'claude_code'" in warning
