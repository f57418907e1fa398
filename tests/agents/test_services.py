"""The programs with today's models, and behind a company's proxy."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agents.cast import AGENTS, PROGRAMS, alone, editor_for
from support.editor import Editor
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


GATEWAY = """
import json, sys, litellm
body = json.load(sys.stdin) | {"model": "anthropic/claude-sonnet-4-6"}
for chunk in litellm.completion(**body, api_base=sys.argv[1], api_key="dummy"):
    print("data:", json.dumps(chunk.model_dump(exclude_none=True) | {"model": "team-coder"}), end="\\n\\n")
"""


def test_claude_is_cached_behind_litellm_under_any_name(project, model):
    class Gateway(BaseHTTPRequestHandler):
        def do_POST(self):
            body, env = self.rfile.read(int(self.headers["content-length"])), {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
            events = subprocess.check_output([python, "-c", GATEWAY, model.url], input=body, env=env)
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n" + events)

    [python] = PROGRAMS.glob("patchbay/agents/mini_swe_agent/*/bin/python")
    model.replies = [Reply([("ls", {})])]
    with HTTPServer(("127.0.0.1", 0), Gateway) as gateway:
        threading.Thread(target=gateway.serve_forever, daemon=True).start()
        options = {"openai": {"base_url": f"http://127.0.0.1:{gateway.server_port}/v1"}}
        with Editor(project.root, backend="openai:team-coder", backends=options) as editor:
            assert editor.command("ask", prompt="Look.")["error"] is None
        gateway.shutdown()
    sent = model.requests[1].json
    ends = [sent["system"][-1], *(message["content"][-1] for message in sent["messages"][::2])]
    assert [block["cache_control"]["ttl"] for block in ends] == ["1h"] * 3
