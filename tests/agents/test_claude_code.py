"""Claude Code: who pays, as the model's server sees it, and its own options."""

import json
import socket
import sys

import pytest

from agents.cast import AGENTS, alone, editor_for, tool
from support.model import Reply

CLAUDE = AGENTS["claude_code"]
EVERYTHING = {
    "ANTHROPIC_API_KEY": "dummy-key",
    "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token",
    "AWS_BEARER_TOKEN_BEDROCK": "dummy-bearer",
    "ANTHROPIC_AUTH_TOKEN": "dummy-stray",
    "CLAUDE_CODE_USE_BEDROCK": "1",
    "CLAUDE_CODE_USE_VERTEX": "1",
}
MCP_SERVER = """
import json, sys
about = {"name": "notes", "version": "1"}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
    "tools/list": {"tools": [{"name": "look_up", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "found in the notes"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
"""


def credentials(model):
    return {
        (request.path.startswith("/model/"), *sorted(value for value in request.headers.values() if "dummy-" in value))
        for request in model.requests
    }


@pytest.mark.parametrize(("mode", "payer", "on_bedrock", "header"), [
    ("api_key", "api_key", False, "dummy-key"),
    ("oauth", "oauth", False, "Bearer dummy-token"),
    ("bedrock", "bedrock", True, "Bearer dummy-bearer"),
])  # fmt: skip
def test_only_the_chosen_credential_is_sent(project, model, home, mode, payer, on_bedrock, header):
    (home / ".claude").mkdir()
    own = {
        "apiKeyHelper": "echo dummy-helper",
        "env": {"ANTHROPIC_AUTH_TOKEN": "dummy-own", "CLAUDE_CODE_USE_FOUNDRY": "1"},
    }
    (home / ".claude/settings.json").write_text(json.dumps(own))
    script = CLAUDE.script(project.root / "a.py", "n = 1", "n = 2")
    # On Bedrock it first asks, without tools, which models the account has.
    model.replies = lambda request: script.pop(0) if request.json.get("tools") else Reply()
    options = {"auth_mode": mode, "aws_region": "us-east-1", "env": EVERYTHING}
    with editor_for(project, CLAUDE, model, options) as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["auth"], credentials(model)) == ("applied", payer, {(on_bedrock, header)})


def test_a_stored_login_pays_and_its_absence_fails(project, model, home):
    with editor_for(project, CLAUDE, model, {"auth_mode": "oauth"}) as editor:
        assert "claude auth login" in editor.edit("a.py")["error"] and model.requests == []
        (home / ".claude").mkdir(exist_ok=True)
        login = {"accessToken": "dummy-login", "expiresAt": 2**45, "scopes": ["user:inference"]}
        (home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
        assert editor.edit("a.py")["auth"] == "oauth"
    assert credentials(model) == {(False, "Bearer dummy-login")}


def with_gateway(home, model, where, own):
    """A login, a personal key and a gateway. Returns the backend's options."""
    (home / ".claude").mkdir()
    login = {"accessToken": "dummy-login", "expiresAt": 2**45, "scopes": ["user:inference"]}
    (home / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    variables = {"ANTHROPIC_BASE_URL": model.url, **own.get("env", {})}
    if where == "environment":
        return {"base_url": None, "env": variables | {"ANTHROPIC_API_KEY": ""}}
    (home / ".claude/settings.json").write_text(json.dumps(own | {"env": variables}))
    return {"base_url": None, "env": {"ANTHROPIC_API_KEY": "dummy-personal"}}


GATEWAYS = [
    ("settings", {"env": {"ANTHROPIC_AUTH_TOKEN": "dummy-gateway"}}),
    ("settings", {"env": {"ANTHROPIC_API_KEY": "dummy-gateway"}}),
    ("settings", {"apiKeyHelper": "echo dummy-gateway"}),
    ("environment", {"env": {"ANTHROPIC_AUTH_TOKEN": "dummy-gateway"}}),
]


@pytest.mark.parametrize(("where", "own"), GATEWAYS)
def test_a_gateway_gets_its_own_credential_and_no_other(project, model, home, where, own):
    with editor_for(project, CLAUDE, model, with_gateway(home, model, where, own)) as editor:
        run = editor.edit("a.py")
    sent = {value.removeprefix("Bearer ") for _, *values in credentials(model) for value in values}
    assert (run["error"], run["auth"], sent) == (None, "inherit", {"dummy-gateway"})


@pytest.mark.parametrize("mode", ["oauth", "api_key"])
def test_a_chosen_credential_bypasses_the_gateway_and_says_so(project, model, home, mode):
    options = with_gateway(home, model, *GATEWAYS[0]) | {"auth_mode": mode}
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # It shows where a request is headed, and passes none on.
        proxy.settimeout(60)
        options["env"] |= {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        with editor_for(project, CLAUDE, model, options) as editor:
            editor.edit("a.py", wait=False)
            with proxy.accept()[0] as connection:
                assert connection.recv(100).startswith(b"CONNECT api.anthropic.com:443")
            run = editor.command("cancel")
    assert model.requests == [] and any("bypasses" in warning for warning in run["warnings"])


def test_an_address_without_a_credential_of_its_own_passes_the_login_on(project, model, home):
    options = with_gateway(home, model, "settings", {}) | {"env": {"ANTHROPIC_API_KEY": ""}}
    with editor_for(project, CLAUDE, model, options) as editor:
        assert editor.edit("a.py")["auth"] == "oauth"
    assert credentials(model) == {(False, "Bearer dummy-login")}


def test_mcp_servers_instructions_and_structured_output(project, model):
    project.commit({"docs/rules.md": "Speak plainly."})
    model.replies = [tool("mcp__notes__look_up"), tool("StructuredOutput", n=7)]
    options = {
        "allowed_tools": None,
        "mcp_servers": {"notes": {"command": sys.executable, "args": ["-c", MCP_SERVER]}},
        "claude_md_path": "docs/rules.md",
        "json_schema": {"type": "object", "properties": {"n": {"type": "integer"}}},
    }
    with editor_for(project, CLAUDE, model, options) as editor:
        run = editor.edit("a.py")
    assert (run["structured"], run["warnings"]) == ({"n": 7}, [])
    assert "Speak plainly." in model.requests[0].body and "found in the notes" in model.requests[1].body


def test_a_refused_tool_is_a_warning(project, model):
    model.replies = CLAUDE.script(project.root / "a.py", "n = 1", "n = 2")
    with editor_for(project, CLAUDE, model, {"permission_mode": "dontAsk"}) as editor:
        run = editor.edit("a.py")
    assert run["status"] == "no_change" and "refused Edit" in run["warnings"][0]


def test_bare_with_few_tools_and_a_prompt_like_a_command(project, model):
    result = alone(CLAUDE, model, project, bare=True, tools=["Read"], effort="low").generate_code("/clear")
    assert (result.output, [each["name"] for each in model.requests[0].json["tools"]]) == ("Done.", ["Read"])


def test_an_error_of_the_api_is_no_success(project, model):
    model.replies = lambda _: Reply(status=400, error="no such model here")
    assert "no such model here" in alone(CLAUDE, model, project).generate_code("Go.").error


def test_a_failed_edit_shows_its_cause(project, model):
    project.commit({"a.py": "n = 1\nn = 1\n"})
    model.replies = CLAUDE.script(project.root / "a.py", "n = 1", "n = 2")
    with editor_for(project, CLAUDE, model) as editor:
        editor.edit("a.py")
        assert any(part["text"].startswith("That failed: Found 2 matches") for part in editor.output)
