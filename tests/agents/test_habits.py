"""What is peculiar to one program."""

import json
import shutil

import pytest

from agents.cast import AGENTS, ANSWER, alone, editor_for, only
from support.editor import Editor
from support.model import Reply

AIDER = AGENTS["aider"]


def test_aiders_message_becomes_the_session_commits(project, model):
    model.replies = AIDER.script(project.root / "a.py", "n = 1", "n = 2")
    with editor_for(project, AIDER, model) as editor:
        run = editor.edit("a.py")
    assert project.git("log", "-1", "--format=%s", run["commit"]) == "fix: Set the value"


def test_aider_finds_its_own_model_for_an_anthropic_key(project, model):
    model.replies = AIDER.script(project.root / "a.py", "n = 1", "n = 2")
    env = {"ANTHROPIC_API_KEY": "dummy-key", "ANTHROPIC_BASE_URL": model.url}
    with Editor(project.root, env=env, backend="aider", review="apply") as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["backend"], run["auth"], run["steps"]) == ("applied", "aider", "api_key", 2)
    assert "sonnet" in run["model"] and run["cost"] > 0


def test_aider_alone_takes_a_slash_as_text_and_leaves_only_the_edit(project, model):
    shutil.rmtree(project.root / ".git")
    model.replies = AIDER.edit(project.root / "a.py", "n = 1", "n = 2")
    result = alone(AIDER, model, project).generate_code("/run touch made")
    assert (result.error, result.files_changed) == (None, ["a.py"])
    assert sorted(path.name for path in project.root.iterdir()) == ["a.py", "other.py"]


@pytest.mark.parametrize(
    ("ending", "old", "hint"), [("complete", "absent", "reflections"), ("token_limit", "n = 1", "token limit")]
)
def test_aider_fails_when_it_gives_up(project, model, ending, old, hint):
    model.replies = lambda _: Reply(text=AIDER.edit(project.root / "a.py", old, "n = 2")[0].text, ending=ending)
    result = alone(AIDER, model, project).generate_code("Change a.py.")
    assert not result.success and hint in result.error


@only("aider", "openhands", "mini_swe_agent", "mini_swe_agent_1", "swe_agent")
def test_its_own_config_file_and_a_model_with_no_price(project, agent, model):
    templates = {"system_template": "Mind the house rules.", "instance_template": "{{task}}"}
    config = {
        "aider": {"read": "rules.md", "edit-format": "diff"},
        "openhands": {"agent_context": {"system_message_suffix": "Mind the house rules."}, "llm": {"seed": 7}},
        "mini_swe_agent": {"agent": templates},
        "swe_agent": {
            "agent": {
                "templates": templates | {"instance_template": "{{problem_statement}}"},
                "tools": {"bundles": [{"path": "tools/submit"}]},
            }
        },
    }[agent.backend]
    project.commit({"config/own.yaml": json.dumps(config), "rules.md": "Mind the house rules."})
    model.replies = agent.script(project.root / "a.py", "n = 1", "n = 2")
    with editor_for(project, agent, model, {"agent_config": "config/own.yaml", "model": "openai/local"}) as editor:
        editor.command("trust")
        run = editor.edit("a.py")
    assert (run["error"], run["files_changed"], run["cost"]) == (None, ["a.py"], None)
    assert "Mind the house rules." in model.requests[0].body


def test_openhands_says_when_docker_does_not_work(project, model, tmp_path):
    (tmp_path / "docker").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "docker").chmod(0o755)
    backend = alone(AGENTS["openhands"], model, project, sandbox_type="docker", env={"PATH": f"{tmp_path}:/usr/bin"})
    assert "Docker is not available" in backend.generate_code("Go.").error


def test_codex_gives_structured_output(project, model):
    model.replies = [Reply(text='{"n": 7}')]
    result = alone(AGENTS["codex"], model, project, json_schema={"type": "object"}).generate_code("Go.")
    assert result.metadata["structured"] == {"n": 7}
    assert model.requests[0].headers["authorization"] == "Bearer dummy-openai-key"


def test_opencode_takes_a_base_url_for_a_provider_that_it_knows(project, model):
    options = {
        "model": "anthropic/claude-sonnet-4-6",
        "base_url": f"{model.url}/v1",
        "env": {"ANTHROPIC_API_KEY": "dummy"},
    }
    result = alone(AGENTS["opencode"], model, project, **options).generate_code("Go.")
    assert (result.output, result.metadata["auth"], model.requests[0].path) == ("Done.", "api_key", "/v1/messages")


@pytest.mark.parametrize("sandbox", ["none", "landlock"])
def test_an_acp_agent_gets_no_shell_if_no_sandbox_confines_it(project, model, sandbox):
    agent = AGENTS["acp_gemini"]
    model.replies = [agent.shell("touch made"), *agent.finish]
    with editor_for(project, agent, model, sandbox=sandbox) as editor:
        run = editor.edit("a.py")
    assert (run["status"], run["output"]) == ("no_change", ANSWER) and "tools.shell" in run["warnings"][0]


@pytest.mark.parametrize(("command", "line", "refusal"), [
    ("edit", "touch made", None),
    ("edit", "touch made && mkdir other", "tools.allowed_commands"),
    ("ask", "touch made", None),  # What a question writes is thrown away.
])  # fmt: skip
def test_an_acp_agents_commands_follow_the_policy(project, model, command, line, refusal):
    agent, asking = AGENTS["acp_opencode"], {"env": {"OPENCODE_PERMISSION": '{"bash": "ask"}'}}
    model.replies = [agent.shell(line), *agent.finish]
    tools = {"shell": True, "allowed_commands": ["touch"]}
    with editor_for(project, agent, model, asking, tools=tools) as editor:
        run = editor.command(command, uri=editor.open("a.py"), prompt="Go.")
    assert run["files_changed"] == ([] if refusal or command == "ask" else ["made"])
    assert refusal in run["warnings"][0] if refusal else run["warnings"] == []
