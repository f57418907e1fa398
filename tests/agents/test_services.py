"""The programs with today's models, and behind a company's proxy."""

import pytest

from agents.cast import AGENTS, alone, editor_for
from support.model import ModelServer, Reply

AIDER = AGENTS["aider"]


def test_a_model_on_loopback_is_not_reached_through_the_proxy(project, agent, model):
    model.replies = agent.script(project.root / "a.py", "n = 1", "n = 2")
    with ModelServer(lambda _: Reply(status=403)) as proxy:
        env = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"), proxy.url)
        with editor_for(project, agent, model, {"env": env}) as editor:
            run = editor.edit("a.py")
    assert (run["error"], run["status"], proxy.requests) == (None, "applied", [])


@pytest.mark.parametrize(("key", "config", "expected"), [
    ("ANTHROPIC_API_KEY", "", "claude-sonnet-5-5"),
    ("OPENAI_API_KEY", "", "gpt-6.2-sol"),
    ("DEEPSEEK_API_KEY", "", "deepseek-v4-pro"),
    ("GEMINI_API_KEY", "", "gemini-4-hydrogen"),
    ("OPENROUTER_API_KEY", "", "anthropic/claude-sonnet-5.5"),
    ("ANTHROPIC_API_KEY", "model: anthropic/claude-opus-5-6\n", "claude-opus-5-6"),
])  # fmt: skip
def test_aider_asks_a_current_model_in_a_way_that_it_takes(project, model, home, key, config, expected):
    (home / ".aider.conf.yml").write_text(config or "{}")
    model.replies = lambda _: AIDER.edit(project.root / "a.py", "n = 1", "n = 2")[0]
    options = {"model": "", "weak_model": None, "base_url": model.url, "auto_commits": False}
    result = alone(AIDER, model, project, **options, env={"OPENAI_API_KEY": "", key: "dummy"}).generate_code("Two.")
    assert (result.error, result.files_changed) == (None, ["a.py"]) and bool(config or result.cost)
    sent = model.requests[0]
    assert sent.json.get("model", sent.path).count(expected) and "SEARCH/REPLACE" in sent.body
    assert '"temperature"' not in sent.body and ("claude" not in expected or sent.json["max_tokens"] == 128_000)


def test_a_claude_that_litellm_does_not_know_may_write_at_length(project, model):
    agent = AGENTS["mini_swe_agent"]
    model.replies = list(agent.finish)
    options = {"model": "anthropic/claude-sonnet-5-6", "base_url": model.url, "env": {"ANTHROPIC_API_KEY": "dummy"}}
    assert alone(agent, model, project, **options).generate_code("Go.").error is None
    assert model.requests[0].json["max_tokens"] == 128_000


def test_gemini_cli_takes_a_model(project, model):
    agent = AGENTS["acp_gemini"]
    model.replies = list(agent.finish)
    assert alone(agent, model, project, model="gemini-2.5-pro").generate_code("Go.").error is None
    assert "gemini-2.5-pro" in model.requests[0].path
