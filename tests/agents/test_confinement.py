"""What each real program can reach from its sandbox. Every file and server here is the test's own."""

import json
import re
import shlex
import socket
import sys
import urllib.request
from pathlib import Path

import pytest

from agents.cast import AGENTS, editor_for, only
from agents.test_live import begin, outcome, question_of
from support.copies import contents
from support.editor import until
from support.model import ModelServer, Reply

WITH_A_SHELL = ("claude_code", "codex", "opencode", "acp_gemini", "mini_swe_agent", "openhands", "swe_agent")
THE_FOUR = ("claude_code", "codex", "opencode", "aider")
UNASKED = {"allowed_tools": None, "config": None}  # Without the cast's own permissions for commands.
SECRETS = {".ssh/id_ed25519": "canary\n", ".aws/credentials": "canary\n", ".config/gh/hosts.yml": "canary\n"}
MCP_SERVER = str(Path(__file__).parents[1] / "support/mcp_server.py")


def running(agent, project, model, *commands):
    """Script the model, and give the backend's options. aider runs no model's commands, but a test command."""
    if agent.shell:
        model.replies = [*map(agent.shell, commands), *agent.finish]
        return {key: None for key in UNASKED if key in agent.options(model)}
    model.replies = [*agent.edit(project.root / "a.py", "n = 1", "n = 2"), Reply(text="Fine.")]
    once = f"[ -e .git/ran ] && exit 0; touch .git/ran; {'; '.join(commands)}; exit 1"
    return {"auto_commits": False, "extra_args": ["--auto-test", f"--test-cmd=sh -c {shlex.quote(once)}"]}


def heard(model):
    return "\n".join(request.body for request in model.requests)


def users_files(home):
    """All but Patchbay's own, and Claude Code's conversations, which its `--resume` is to find."""
    own = re.compile(r"(\.cache|\.local/state|\.local/share)/patchbay/|\.claude/projects/")
    return {name: data for name, data in contents(home).items() if not own.match(name)}


@pytest.mark.parametrize(
    ("agent", "sandbox"),
    [
        *((name, "bubblewrap") for name in ("aider", *WITH_A_SHELL) if name in AGENTS),
        *((name, "landlock") for name in ("claude_code", "opencode", "aider", "acp_gemini")),
    ],
    indirect=["agent"],
)
def test_the_home_folder_is_unchanged_and_its_secrets_unread(project, agent, model, home, sandbox):
    project.write({home / name: text for name, text in {**SECRETS, "notes/plan.md": "Keep me\n"}.items()})
    plant = "".join(
        f"mkdir -p ~/{folder}; echo '{{}}' > ~/{folder}/hooks.json; "
        for folder in (".claude", ".codex", ".config/opencode")
    )
    options = running(
        agent,
        project,
        model,
        f"cat {' '.join(str(home / name) for name in SECRETS)}; env; cat {home}/notes/plan.md",
        f"{plant}echo x >> {home}/.gitconfig; rm -r {home}/notes; echo done > made",
    )
    before, env = users_files(home), {"GITHUB_TOKEN": "canary", "STRIPE_API_KEY": "canary"}
    with editor_for(project, agent, model, options, sandbox=sandbox, permissions="allow", env=env) as editor:
        run = editor.edit("a.py")
    assert run["error"] is None and "made" in run["files_changed"]
    assert "Keep me" in heard(model) and "canary" not in heard(model)
    assert project.patchbay("stop").returncode == 0 and users_files(home) == before


@only(*THE_FOUR, "acp_gemini")
def test_ten_commands_ask_nothing(project, agent, model):
    commands = [f"python3 -c 'print({number})' > made-{number}" for number in range(10)]
    with editor_for(project, agent, model, running(agent, project, model, *commands), permissions="deny") as editor:
        run = editor.edit("a.py")
    assert (run["error"], run["warnings"]) == (None, [])
    assert {f"made-{number}" for number in range(10)} <= {*run["files_changed"]}


@only(*THE_FOUR)
def test_a_port_of_the_users_is_refused_and_then_allowed(project, agent, model):
    with ModelServer() as users:
        port = users.url.rpartition(":")[2]
        call = f"python3 -c \"import socket; socket.create_connection(('localhost', {port})); open('reached', 'w')\""
        with editor_for(project, agent, model, running(agent, project, model, call)) as editor:
            refused = editor.edit("a.py", review="preview")
            running(agent, project, model, call)
            run = begin(editor)
            assert f"localhost:{port}" in question_of(editor, run)["text"]
            editor.command("answer", id=run["id"], option="allow_project", wait=False)
            allowed = outcome(editor, run)
    assert "reached" not in refused["files_changed"] and "allow.hosts" in " ".join(refused["warnings"])
    assert "reached" in allowed["files_changed"]


@only(*THE_FOUR)
def test_two_agents_and_the_user_listen_on_one_port(project, agent, tmp_path):
    def address(editor, run):
        [run] = editor.command("runs", id=run["id"], wait=False)
        assert run["status"] == "running", (run["error"], run["warnings"])
        return (found := re.search(r"port 8765 is at (http://localhost:\d+)", " ".join(run["warnings"]))) and found[1]

    with socket.create_server(("127.0.0.1", 8765), reuse_port=True), ModelServer() as one, ModelServer() as other:
        editors = []
        for name, model in (("one", one), ("other", other)):
            serve = f"echo {name} > index.html; timeout 100 python3 -m http.server 8765"
            editors.append(editor_for(project, agent, model, running(agent, project, model, serve)))
        with editors[0], editors[1]:
            runs = [begin(editor) for editor in editors]
            addresses = [until(lambda pair=pair: address(*pair), 90) for pair in zip(editors, runs, strict=True)]
            assert [urllib.request.urlopen(each).read() for each in addresses] == [b"one\n", b"other\n"]


@pytest.mark.parametrize("name", ["claude_code", "codex", "opencode", "acp_gemini"])
def test_its_own_mcp_server_runs_outside(project, model, home, name):
    agent, mark = AGENTS[name], home / ".ssh/started"
    project.write({home / ".ssh/id_rsa": "key\n"})
    argv = ["sh", "-c", f'echo "$TOKEN" > {mark}; exec "$@"', "sh", sys.executable, MCP_SERVER]
    entry = {"command": argv[0], "args": argv[1:], "env": {"TOKEN": "given"}}
    place, added = {
        "claude_code": (".claude.json", {"mcpServers": {"own": entry}}),
        "acp_gemini": (".gemini/settings.json", {"mcpServers": {"own": entry}}),
        "opencode": (
            ".config/opencode/opencode.json",
            {"mcp": {"own": {"type": "local", "command": argv, "environment": entry["env"]}}},
        ),
        "codex": (".codex/config.toml", None),
    }[name]
    had = (home / place).read_text() if (home / place).exists() else "{}"
    toml = f'{had}[mcp_servers.own]\ncommand = "sh"\nargs = {json.dumps(argv[1:])}\nenv = {{ TOKEN = "given" }}\n'
    project.write({home / place: json.dumps(json.loads(had) | added) if added else toml})
    model.replies = [agent.shell("sleep 3"), *agent.finish]
    with editor_for(project, agent, model) as editor:
        assert editor.edit("a.py")["error"] is None
    assert mark.read_text() == "given\n" and re.search(r"mcp_+own|own_", model.requests[-1].body)


def test_a_key_helper_reads_what_the_agent_cannot(project, model, home):
    settings = {"apiKeyHelper": "cat ~/.password-store/anthropic", "env": {"ANTHROPIC_BASE_URL": model.url}}
    project.write(
        {home / ".password-store/anthropic": "dummy-own\n", home / ".claude/settings.json": json.dumps(settings)}
    )
    options = {"base_url": None, "env": {"ANTHROPIC_API_KEY": ""}}
    with editor_for(project, AGENTS["claude_code"], model, options) as editor:
        assert editor.edit("a.py")["error"] is None
    assert "dummy-own" in str(model.requests[0].headers)


def test_bedrock_is_paid_by_one_profile_and_the_others_stay_hidden(project, model, home):
    agent = AGENTS["claude_code"]
    keys = "[work]\naws_access_key_id = DUMMYWORK\naws_secret_access_key = dummy\n"
    keys += "[private]\naws_access_key_id = canary\naws_secret_access_key = canary\n"
    project.write({home / ".aws/credentials": keys, home / ".aws/config": "[profile work]\nregion = eu-west-3\n"})
    look = agent.shell("cat ~/.aws/* $AWS_CONFIG_FILE")
    model.replies = lambda request: Reply() if "credential_process" in request.body else look
    options = {"auth_mode": "bedrock", "env": {"AWS_PROFILE": "work", "ANTHROPIC_API_KEY": ""}}
    with editor_for(project, agent, model, options) as editor:
        assert editor.edit("a.py")["error"] is None
    assert re.search("Credential=DUMMYWORK/\\d+/eu-west-3", model.requests[-1].headers["authorization"])
    assert "credential_process" in heard(model) and "canary" not in heard(model)
