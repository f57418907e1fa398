"""Which source wins, and the spellings that mean the same."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.settings.folders import config_folder
from patchbay.settings.model import GitSettings, Price, PromptAction, Settings, setting_types
from patchbay.settings.resolve import resolve_settings
from patchbay.settings.trust import set_trusted


def settings_of(*layers):
    resolved = resolve_settings(None, layers)
    assert resolved.warnings == []
    return resolved.settings


def test_nothing_set_gives_the_defaults():
    assert settings_of({}, None, [], {"patchbay": None}, {"patchbay": [], "git": {"autofetch": True}}) == Settings()


def test_each_source_beats_the_one_before_key_by_key(tmp_path):
    config_folder().mkdir(parents=True)
    (config_folder() / "config.toml").write_text("timeout = 1\n[verify]\ntimeout = 1\nattempts = 1\nsetup = '1'")
    (tmp_path / ".patchbay.yml").write_text("verify: {timeout: 2, attempts: 2, setup: '2'}")
    set_trusted(tmp_path, True)
    editor = [{"verify": {"attempts": 3, "setup": "3"}}, {"verify": {"setup": "4", "attempts": None}, "timeout": None}]
    found = resolve_settings(tmp_path, editor).settings
    assert (found.timeout, found.verify.timeout, found.verify.attempts, found.verify.setup) == (1, 2, 3, "4")


@pytest.mark.parametrize(
    "layer",
    [
        {
            "debug_model": "d",
            "git": {"mode": "off"},
            "backends": {"claude_code": {"cli_path": "c", "env": {"aB": "1"}}},
        },
        {"debugModel": "d", "git": {"mode": False}, "backends": {"claudeCode": {"cliPath": "c", "env": {"aB": "1"}}}},
        {"patchbay": {"debug-model": "d", "git.mode": "Off", "backends.claude-code": {"cli-path": "c", "env.aB": "1"}}},
        {
            "patchbay.debugModel": "d",
            "patchbay.git.mode": "off",
            "patchbay.backends.claude-code.cliPath": "c",
            "patchbay.backends.claude_code.env.aB": "1",
        },
    ],
)
def test_spellings(layer):
    backends = {"claude_code": {"cli_path": "c", "env": {"aB": "1"}}}
    assert settings_of(layer) == Settings(debug_model="d", git=GitSettings("off"), backends=backends)


def test_the_coding_agent_block():
    block = {"type": "claude-code", "model": "m", "debugModel": "d", "agent_specific": {"authMode": "oauth"}}
    expected = Settings("claude-code", "m", "d", backends={"claude_code": {"auth_mode": "oauth"}})
    assert settings_of({"coding_agent": block}) == expected
    later = {"codingAgent": {"agentSpecific": {"bare": True}}}
    assert settings_of({"backend": "aider:m-1"}, later).backends == {"aider": {"bare": True}}
    assert settings_of({"backend": "plug:Agent"}, later).backends["plug:Agent"] == {"bare": True}


def test_names_with_dots_and_free_tables_stay_as_written():
    servers = {"myServer": {"startUp": "x"}}
    found = settings_of(
        {"backends": {"pkg.mod:MyAgent": {"mcpServers": servers}, "pkg.mod:Other.maxTurns": 2}},
        {"prices": {"gpt-4.1": {"input": 1, "cacheRead": 0.5}}, "prices.gpt-4.1.output": 2},
    )
    assert found.backends == {"pkg.mod:MyAgent": {"mcp_servers": servers}, "pkg.mod:Other": {"max_turns": 2}}
    assert found.prices == {"gpt-4.1": Price(1, 2, 0.5)}


@pytest.mark.parametrize(
    ("weak", "strong", "models"),
    [
        ({"backend": "claude"}, {"backend": "gemini"}, (None, None)),
        ({"backend": "auto"}, {"backend": "gemini"}, (None, None)),
        ({"backend": "claude"}, {"backend": "gemini", "model": "g"}, ("g", None)),
        ({"backend": "claude_code"}, {"backend": "claude-code"}, ("m", "d")),
        ({"backend": "claude"}, {"backend": "claude:other"}, ("m", "d")),
        ({"backend": "claude"}, {"timeout": 5}, ("m", "d")),
        ({}, {"backend": "claude"}, ("m", "d")),
    ],
)
def test_a_model_stays_with_its_backend(weak, strong, models):
    found = settings_of(weak | {"model": "m", "debug_model": "d"}, strong)
    assert (found.model, found.debug_model) == models


def test_a_stronger_layer_beats_a_weaker_backend_table():
    weak = {"backend": "claude", "backends": {"claude": {"auth_mode": "bedrock"}, "aider": {"auth_mode": "bedrock"}}}
    assert settings_of(weak, {"auth_mode": "api_key"}).backends == {"aider": {"auth_mode": "bedrock"}}


def test_exclude_and_actions_add_up():
    found = settings_of(
        {"exclude": ["a"], "actions": [{"name": "x", "prompt": "old"}, {"name": "y", "prompt": "p"}]},
        {"exclude": [], "actions": {}},
        {"exclude": [2024], "actions": [{"name": "x", "title": "X", "prompt": "new"}]},
    )
    assert found.exclude == ("a", "2024")
    assert found.actions == (PromptAction("x", "X", "new"), PromptAction("y", "y", "p"))


def test_a_cleared_field_switches_off_or_is_not_set():
    found = settings_of({"backend": "aider", "verify.command": ["make"]}, {"backend": "", "verify.command": ""})
    assert (found.backend, found.verify.command) == ("aider", None)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"review": "aply"}, "`review` value 'aply'. Did you mean 'apply'? Valid values: preview, apply"),
        ({"git": {"mode": True}}, "`git.mode` must be one of session, current, off, not true"),
        ({"git": "off"}, "`git` must be a table"),
        ({"timeout": 0}, "`timeout` must be more than 0"),
        ({"timeout": True}, "`timeout` must be a number"),
        ({"budget_usd": "1,5"}, "`budget_usd` must be a number, not '1,5'"),
        ({"budget_usd": float("nan")}, "`budget_usd` must be a number"),
        ({"budget_usd": -1}, "at least 0"),
        ({"verify": {"attempts": 1.5}}, "`verify.attempts` must be a whole number"),
        ({"verify": {"command": ["a", ["b"]]}}, "`verify.command[1]` must be text"),
        ({"model": 4.1}, "Put it in quotes"),
        ({"exclude": "*.key"}, "`exclude` must be a list"),
        ({"actions": [{"name": "a", "promt": "p"}]}, "Did you mean 'prompt'"),
        ({"actions": [{"name": "a"}]}, "`actions[0]` has no `prompt`"),
        ({"prices": {"m": {"input": 1}}}, "prices.m` has no `output`"),
        ({"backend": "aider", "coding_agent": {"type": "gemini"}}, "`backend` is set twice"),
        ({"coding_agent": {"agent_specific": {"a": 1}}}, "`coding_agent.type`"),
        ({"budget": 1}, "Did you mean `budget_usd`"),
        ({"max_cost": 1}, "Did you mean `budget_usd`"),
        ({"dailyBudget": 1}, "Did you mean `daily_budget_usd`"),
        ({"git": {"budget_usd": 1}}, "belongs at the top level"),
        ({"excludes": ["a"]}, "Did you mean `exclude`"),
        ({"sandbx": "docker"}, "Did you mean `sandbox`"),
        ({"auth": "oauth"}, "Did you mean `auth_mode`"),
        ({"tools": {"shel": False}}, "Did you mean `tools.shell`"),
        ({"verify": {"cmd": "make"}}, "Did you mean `verify.command`"),
    ],
)
def test_errors(layer, words):
    with pytest.raises(PatchbayError) as raised:
        resolve_settings(None, [layer])
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"bakend": "x"}, "Did you mean `backend`"),
        ({"modle": "x"}, "Did you mean `model`"),
        ({"gitMode": "off"}, "Did you mean `git.mode`"),
        ({"verify": {"timout": 1}}, "Did you mean `verify.timeout`"),
        ({"trusted": True}, "The settings are backend, model"),
    ],
)
def test_an_unknown_key_is_a_warning(layer, words):
    resolved = resolve_settings(None, [layer])
    assert resolved.settings == Settings()
    assert words in resolved.warnings[0]


def test_a_message_does_not_repeat_what_may_be_a_key():
    with pytest.raises(PatchbayError, match=r"backends\.aider\.env") as raised:
        resolve_settings(None, [{"backends": {"aider": {"env": "TOKEN=hunter2"}}}])
    assert "hunter2" not in str(raised.value)


KEYS = st.sampled_from(
    [*setting_types(), "git", "coding_agent", "agent_specific", "patchbay", "env", "name", "", "a.b"]
)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)


@given(st.lists(st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=6)))
def test_any_json_gives_settings_or_a_message(layers):
    try:
        assert isinstance(resolve_settings(None, layers).settings, Settings)
    except PatchbayError as error:
        assert "`" in str(error)


def test_yaml_is_loaded_only_for_a_yaml_file(tmp_path):
    (tmp_path / ".patchbay.toml").write_text("exclude = ['a']")
    code = "import sys, patchbay.settings.resolve as r; r.resolve_settings(r.Path.cwd()); print('yaml' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


def test_the_mcp_servers_of_all_sources_are_combined_and_each_is_replaced_whole():
    weaker = {"mcp_servers": {"a": {"url": "http://a", "headers": {"Key": "1"}}, "b": {"command": "b"}}}
    servers = resolve_settings(None, [weaker, {"mcp_servers.a.url": "http://other"}]).settings.mcp_servers
    assert (servers["a"].url, servers["a"].headers, servers["b"].command) == ("http://other", {}, "b")


def test_an_mcp_server_gets_the_variables_that_it_names_or_is_left_out(monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    spellings = {"A": "${TOKEN}", "B": "${env:TOKEN}", "C": "{env:TOKEN}", "D": "$TOKEN", "E": "${UNSET:-t}"}
    servers = {
        "a": {"command": "sh", "args": ["-c", "serve ${TOKEN} ${OF_THE_SHELL}"], "env": spellings | {"F": "pa$WORD"}},
        "b": {"url": "http://b", "headers": {"Authorization": "Bearer ${UNSET}"}},
    }
    resolved = resolve_settings(None, [{"mcp_servers": servers}])
    (server,), (warning,) = resolved.settings.mcp_servers.values(), resolved.warnings
    assert server.env == dict.fromkeys(spellings, "t") | {"F": "pa$WORD"}
    assert server.args == ("-c", "serve t ${OF_THE_SHELL}") and "needs the variable UNSET" in warning


@pytest.mark.parametrize("command", ["pytest\xa0-q", ["pytest", "\u200b-q"]])
def test_an_odd_space_in_a_command_is_named(command):
    (warning,) = resolve_settings(None, [{"verify": {"command": command}}]).warnings
    assert "`verify.command` has a no-break" in warning
