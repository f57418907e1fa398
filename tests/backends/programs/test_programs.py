"""What the real programs cannot easily be made to do: readiness, and output that is missing or odd."""

import pytest

from patchbay import CodingAgentFactory, limits
from patchbay.backends.adapters import RunContext
from patchbay.backends.programs import swe_agent
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.copies import need
from support.project import Project

KEYS = {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy"}
PROGRAMS = ["claude_code", "aider", "opencode", "codex", "openhands", "mini_swe_agent", "acp"]


def backend(name, **options):
    return CodingAgentFactory.create(CodingAgentFactory.build_config(name, **options))


def stand_in(folder, script):
    (folder / "program").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "program").chmod(0o755)
    return str(folder / "program")


@pytest.mark.parametrize("name", [*PROGRAMS, "swe_agent"])
def test_a_missing_program_says_how_to_get_it(name, tmp_path):
    result = backend(name, cli_path=str(tmp_path)).generate_code("x")
    assert not result.success and f"backends.{name}.cli_path" in result.error and "nstall" in result.error


@pytest.mark.parametrize("name", PROGRAMS)
def test_exit_status_zero_proves_nothing(name, project, tmp_path):
    program = stand_in(tmp_path, """echo '[1]'; echo '{"type": "text", "part": 5}'; echo out of order >&2""")
    result = backend(name, cli_path=program, model="openai/m", env=KEYS, workspace=project.root).generate_code("x")
    assert (result.success, result.cost) == (False, None) and "out of order" in result.error


@pytest.mark.parametrize(("name", "options", "auth", "hint"), [
    ("aider", {}, None, "ANTHROPIC_API_KEY"),
    ("aider", {"model": "gpt-4o", "env": {"ANTHROPIC_API_KEY": "dummy"}}, None, "OPENAI_API_KEY"),
    ("aider", {"model": "sonnet", "env": KEYS}, "api_key", None),
    ("aider", {"model": "sonnet", "env": KEYS, "auth_mode": "bedrock"}, None, "auth_mode"),
    ("aider", {"model": "gpt-4o", "env": KEYS, "auth_mode": "oauth"}, "api_key", None),
    ("aider", {"model": "bedrock/anthropic.claude"}, "bedrock", None),
    ("aider", {"model": "ollama/qwen"}, None, None),
    ("aider", {"model": "openai/qwen", "base_url": "http://127.0.0.1:1"}, None, None),
    ("mini_swe_agent", {"env": KEYS}, None, "needs a model"),
    ("opencode", {}, None, "no credentials"),
    ("codex", {}, None, "codex login"),
    ("codex", {"env": KEYS, "auth_mode": "oauth"}, None, "codex login"),
    ("claude_code", {"env": {"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}, "bare": True}, None, "bare"),
])  # fmt: skip
def test_readiness(name, options, auth, hint):
    readiness = backend(name, cli_path="false", **options).readiness()
    assert (readiness.available, readiness.auth) == (hint is None, auth)
    assert hint is None or hint in readiness.reason


def test_a_claude_code_that_refuses_the_hooks_is_stopped(project, tmp_path):
    refusal = (
        r"""s/control_request", \("request_id": "[^"]*"\).*/control_response", "response": {\1, "error": "no"}}/"""
    )
    program = stand_in(tmp_path, f"head -n 1 | sed '{refusal}'; sleep 99")
    result = backend("claude_code", cli_path=program, env=KEYS, workspace=project.root).generate_code("x")
    assert "patchbay install claude_code" in result.error


def test_a_missing_agent_config_is_named(project):
    agent = backend("mini_swe_agent", cli_path="true", agent_config="absent.yaml", workspace=project.root)
    assert "agent_config names absent.yaml" in agent.generate_code("x").error


def test_an_untrusted_project_cannot_supply_the_agent_config(project):
    project.commit({"own.yaml": ""})
    agent = backend("mini_swe_agent", cli_path="true", agent_config="own.yaml")
    with Copy(project.root, Settings()) as copy:
        agent.attach(copy, RunContext())
        assert "patchbay trust" in agent.generate_code("x").error


def test_openhands_container_is_removed_when_its_driver_dies(project, tmp_path):
    (tmp_path / "docker").symlink_to(stand_in(tmp_path, f"""
        [ "$1" = rm ] && echo "$@" > {tmp_path}/removed && exit
        printf '{{"%s": "container", "id": "abc"}}' "$(basename "$(dirname "$2")")"; exit 9
    """))  # fmt: skip
    options = {"cli_path": str(tmp_path / "program"), "model": "openai/m", "env": KEYS | {"PATH": f"{tmp_path}:/bin"}}
    assert not backend("openhands", sandbox_type="docker", workspace=project.root, **options).generate_code("x").success
    assert (tmp_path / "removed").read_text() == "rm --force abc\n"


def test_swe_agent_refuses_to_run_without_a_sandbox(project):
    agent = backend("swe_agent", cli_path="true", model="openai/m", env=KEYS, workspace=project.root)
    assert "bubblewrap" in agent.generate_code("x").error


@pytest.mark.parametrize("place", ["project", "code/project"])
def test_swe_agent_reaches_neither_the_real_home_nor_a_project_inside_it(tmp_path, monkeypatch, place):
    need("bwrap", monkeypatch)
    home = tmp_path / "root"
    monkeypatch.setattr(swe_agent, "_HOME", home)
    project = Project(home / place)
    project.commit({"a.py": "1"})
    program = stand_in(tmp_path, f"echo 2 > {project.root}/a.py; touch {home}/model.patch")
    agent = backend("swe_agent", cli_path=program, model="openai/m", env=KEYS)
    with Copy(project.root, Settings()) as copy:
        agent.attach(copy, RunContext())
        agent.generate_code("x")
        assert [change.path for change in copy.changes()] == ["a.py"]
    assert (project.read("a.py"), (home / "model.patch").exists()) == (b"1", False)


@pytest.mark.parametrize(("name", "options", "config", "seen", "unseen"), [
    ("aider", {"model": "gpt-4o", "base_url": "http://a"}, "", "OPENAI_API_BASE=http://a", "ANTHROPIC_API_BASE"),
    ("aider", {"model": "sonnet", "base_url": "http://a"}, "", "ANTHROPIC_API_BASE=http://a", "OPENAI_BASE_URL"),
    ("codex", {}, "", "CODEX_API_KEY=dummy", "OPENAI_BASE_URL"),
    ("codex", {}, 'model_provider = "gateway"', "OPENAI_API_KEY=dummy", "CODEX_API_KEY"),
])  # fmt: skip
def test_no_key_is_pointed_at_another_providers_address(project, tmp_path, name, options, config, seen, unseen):
    (tmp_path / "config.toml").write_text(config)
    program, env = stand_in(tmp_path, f"env | grep -v ^PYTEST > {tmp_path}/env"), KEYS | {"CODEX_HOME": str(tmp_path)}
    backend(name, cli_path=program, env=env, workspace=project.root, **options).generate_code("x")
    assert seen in (tmp_path / "env").read_text() and unseen not in (tmp_path / "env").read_text()


def test_only_the_end_of_an_endless_output_is_kept(project, monkeypatch):
    monkeypatch.setattr(limits, "OUTPUT_BYTES", 1000)
    result = backend("shell:yes | head -n 100000; echo end", workspace=project.root).generate_code("x")
    assert len(result.output) == len(result.log) == 1000 and result.log.endswith("y\nend\n")
