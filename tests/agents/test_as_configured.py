"""Agent programs as their users have set them up: their own providers, logins and instruction files."""

import json

import pytest

from agents.cast import AGENTS, editor_for
from support.model import Reply

CLAUDE = AGENTS["claude_code"]


def set_ups(url):
    """Each with a part of the path that it asks at, and the credential that it sends."""
    bedrock = {"ANTHROPIC_BEDROCK_BASE_URL": url, "AWS_BEARER_TOKEN_BEDROCK": "dummy-own", "AWS_REGION": "us-east-1"}
    vertex = {
        "ANTHROPIC_VERTEX_BASE_URL": f"{url}/vertex", "ANTHROPIC_VERTEX_PROJECT_ID": "p", "CLOUD_ML_REGION": "global",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    }  # fmt: skip
    foundry = {"ANTHROPIC_FOUNDRY_BASE_URL": f"{url}/foundry", "ANTHROPIC_FOUNDRY_API_KEY": "dummy-own"}
    return {
        "bedrock": ({"env": {"CLAUDE_CODE_USE_BEDROCK": "1", **bedrock}}, "/model/", {"dummy-own"}),
        "vertex": ({"env": {"CLAUDE_CODE_USE_VERTEX": "1", **vertex}}, "/vertex/", set()),
        "foundry": ({"env": {"CLAUDE_CODE_USE_FOUNDRY": "1", **foundry}}, "/foundry/", {"dummy-own"}),
        "helper": ({"apiKeyHelper": "echo dummy-own", "env": {"ANTHROPIC_BASE_URL": url}}, "/v1/", {"dummy-own"}),
    }


def sent(model):
    values = (value for request in model.requests for value in request.headers.values())
    return {value.removeprefix("Bearer ") for value in values if "dummy-" in value}


@pytest.mark.parametrize(("name", "where"), [
    ("bedrock", "settings"), ("vertex", "settings"), ("foundry", "settings"), ("helper", "settings"),
    ("vertex", "environment"), ("foundry", "environment"),
])  # fmt: skip
def test_claude_code_uses_its_own_provider_and_no_stray_key(project, model, home, name, where):
    own, path, credentials = set_ups(model.url)[name]
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text(json.dumps(own if where == "settings" else {}))
    env = {"ANTHROPIC_API_KEY": "dummy-stray", **(own["env"] if where == "environment" else {})}
    model.replies = lambda _: Reply(text="Yes.")
    with editor_for(project, CLAUDE, model, {"base_url": None, "env": env}) as editor:
        run = editor.command("ask", prompt="Is it so?")
    assert (run["error"], run["output"], run["auth"], sent(model)) == (None, "Yes.", "inherit", credentials)
    assert all(path in request.path for request in model.requests)


def test_a_console_login_is_not_called_a_subscription(project, model, home):
    state = {"primaryApiKey": "dummy-console", "oauthAccount": {"emailAddress": "test@example.invalid"}}
    (home / ".claude.json").write_text(json.dumps(state))
    with editor_for(project, CLAUDE, model, {"env": {"ANTHROPIC_API_KEY": ""}}) as editor:
        run = editor.command("ask", prompt="Is it so?")
    assert (run["error"], run["auth"], sent(model)) == (None, "inherit", {"dummy-console"})


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize("name", ["claude_code", "codex", "opencode"])
def test_each_instruction_arrives_once(project, model, name, is_trusted):
    rules = {"AGENTS.md": "RULE-A", "CLAUDE.md": "RULE-C @docs/more.md", "docs/more.md": "RULE-I"}
    project.commit({**rules, ".gitignore": "*.local.md\n", "CLAUDE.local.md": "RULE-L"})
    with editor_for(project, AGENTS[name], model) as editor:
        if is_trusted:
            editor.command("trust")
        assert editor.command("ask", prompt="Is it so?")["error"] is None
    body = max((request.body for request in model.requests), key=len)
    assert [body.count(f"RULE-{letter}") for letter in "ACIL"] == [1, 1, 1, 1]
