"""Real programs in one package of a larger repository, with what the conversation had attached before."""

import json
import subprocess

import pytest

from agents.cast import AGENTS, only, tool
from support.editor import Editor
from support.model.strict import PNG
from support.project import PATCHBAY


@pytest.fixture
def in_web(project, home, model):
    project.commit({"web/a.py": "n = 1\n", "api/a.py": "n = 1\n"})

    def call(agent, *words, **settings):
        (home / ".config/patchbay").mkdir(parents=True, exist_ok=True)
        (home / ".config/patchbay/config.yaml").write_text(json.dumps(agent.settings(model) | settings))
        done = subprocess.run([PATCHBAY, *words, "--json"], cwd=project.root / "web", capture_output=True, input=b"")
        return json.loads(done.stdout)

    return call


@pytest.mark.parametrize("sandbox", ["bubblewrap", "none"])
@only("claude_code", "codex", "opencode")
def test_it_works_there_and_reaches_the_next_package(project, agent, model, in_web, sandbox):
    model.replies = [agent.shell("touch made"), *agent.script("../api/a.py", "n = 1", "n = 2")]
    run = in_web(agent, "edit", "-m", "Go.", sandbox=sandbox, tools={"shell": True})
    assert (run["error"], run["files_changed"], run["warnings"]) == (None, ["api/a.py", "web/made"], [])


def test_claude_code_keeps_the_roots_rules_and_gets_each_folders_instructions(project, model, in_web):
    rules = json.dumps({"permissions": {"deny": ["Read(./api/private)", "Read(secret)"]}})
    project.commit({".claude/settings.json": rules, "api/private": "canary", "api/secret": "canary"})
    project.commit({".claude/rules/style.md": "Use tabs.", "api/CLAUDE.md": "Use spaces."})
    model.replies = [tool("Read", file_path=str(project.root / "api" / name)) for name in ("a.py", "private", "secret")]
    assert in_web(AGENTS["claude_code"], "edit", "-m", "Go.")["error"] is None
    first, *_, last = (request.body for request in model.requests)
    assert "Use tabs." in first and "Use spaces." not in first
    assert last.count("Use spaces.") == 1 and "canary" not in last


@only("claude_code", "codex", "acp_gemini")
def test_it_gets_the_image_that_another_backend_was_given(project, agent, model, tmp_path):
    (tmp_path / "shot.png").write_bytes(PNG)
    settings = agent.settings(model)
    settings["backends"]["claude"] = {"base_url": model.url, "env": {"ANTHROPIC_API_KEY": "dummy"}}
    with Editor(project.root, **settings) as editor:
        editor.command("ask", prompt="See.", attach=[(tmp_path / "shot.png").as_uri()], backend="claude")
        run = editor.command("ask", prompt="And?", conversation="last", backend=agent.backend)
    assert run["error"] is None and len(model.requests) > 1 and "iVBOR" in model.requests[-1].body
