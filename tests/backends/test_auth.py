"""Who pays."""

import json

import pytest

from patchbay.backends.auth import choose_auth
from patchbay.backends.interface import CodingAgentConfig
from patchbay.backends.programs.claude.program import ClaudeCode

KEY, TOKEN = {"ANTHROPIC_API_KEY": "dummy"}, {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}
PAIR = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}
REGION = {"AWS_REGION": "us-east-1"}


@pytest.mark.parametrize(("options", "env", "payer"), [
    ({}, PAIR | REGION | KEY | TOKEN, "bedrock"),
    ({}, {"AWS_PROFILE": "work"} | REGION | KEY, "api_key"),
    ({}, {"AWS_PROFILE": "work"} | TOKEN, "oauth"),
    ({}, {"AWS_PROFILE": "work", "CLAUDE_CODE_USE_BEDROCK": "1"} | KEY, "bedrock"),
    ({"auth_mode": "bedrock"}, {"AWS_PROFILE": "work"} | KEY, "bedrock"),
    ({"aws_region": "eu-west-1"}, PAIR, "bedrock"),
    ({}, PAIR | KEY, "api_key"),
    ({}, {"AWS_ACCESS_KEY_ID": "half"} | REGION | TOKEN, "oauth"),
    ({}, {"ANTHROPIC_API_KEY": " "} | TOKEN, "oauth"),
    ({"auth_mode": "oauth"}, PAIR | REGION | KEY | TOKEN, "oauth"),
])  # fmt: skip
def test_the_payer(options, env, payer):
    assert choose_auth(options, env).auth == payer


@pytest.mark.parametrize(("mode", "env", "hint"), [
    ("api_key", TOKEN, "ANTHROPIC_API_KEY"), ("oauth", KEY, "claude auth login"),
    ("bedrock", KEY | REGION, "AWS_PROFILE"), ("bedrock", KEY | PAIR, "AWS_REGION"),
])  # fmt: skip
def test_a_mode_never_falls_back(mode, env, hint):
    choice = choose_auth({"auth_mode": mode}, env)
    assert (choice.available, choice.auth) == (False, None) and hint in choice.reason


def test_a_backend_refuses_a_mode_that_it_lacks():
    assert "cannot use" in choose_auth({"auth_mode": "oauth"}, KEY | TOKEN, ["api_key"]).reason


def test_several_credentials_are_pointed_out():
    assert choose_auth({}, KEY).note is None
    assert "profile work pays" in choose_auth({}, {"AWS_PROFILE": "work"}).note
    assert "api_key pays" in choose_auth({}, KEY, logged_in=lambda decides: not decides).note


@pytest.mark.parametrize(("options", "payer"), [
    ({"use_bedrock": True}, "bedrock"), ({"use_bedrock": False}, "api_key"),
    ({"use_bedrock": False, "auth_mode": "auto"}, "bedrock"), ({"use_bedrock": True, "auth_mode": "oauth"}, "oauth"),
])  # fmt: skip
def test_use_bedrock_still_works(options, payer):
    with pytest.warns(DeprecationWarning, match="auth_mode"):
        assert choose_auth(options, PAIR | REGION | KEY | TOKEN).auth == payer


def test_a_key_that_was_declined_in_claude_code_pays_only_if_it_is_chosen(home, monkeypatch):
    for name, value in (KEY | TOKEN).items():
        monkeypatch.setenv(name, value)

    def payer(**options):
        return ClaudeCode(CodingAgentConfig("claude_code", None, agent_specific=options)).credentials().auth

    assert payer() == "api_key"
    (home / ".claude.json").write_text(json.dumps({"customApiKeyResponses": {"rejected": ["dummy"]}}))
    assert (payer(), payer(auth_mode="api_key")) == ("oauth", "api_key")
