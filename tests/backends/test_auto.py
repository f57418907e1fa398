"""Which backend `auto` takes, and what the user hears before it spends."""

import json

import pytest

from patchbay.backends.factory import choose_backend
from patchbay.errors import PatchbayError
from patchbay.settings.model import Settings
from support.editor import Editor, until
from support.model import ModelServer, Reply

ANTHROPIC, GOOGLE, OPENAI = ({f"{name}_API_KEY": "dummy"} for name in ("ANTHROPIC", "GOOGLE", "OPENAI"))
CLAUDE_LOGIN = {".claude/.credentials.json": {"claudeAiOauth": {"accessToken": "dummy"}}}
CODEX_LOGIN = {".codex/auth.json": {"tokens": {"id": "dummy"}}}
VERTEX = {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}}


def chosen(home, monkeypatch, installed, env, files, **settings):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    for name, value in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(json.dumps(value))
    backends = {name: {"cli_path": "/bin/true"} for name in installed.split()}
    return choose_backend(Settings(backends=backends, **settings)).agent_type


@pytest.mark.parametrize(("installed", "env", "files", "settings", "backend"), [
    ("aider", ANTHROPIC, {}, {}, "claude"),
    ("aider claude_code", GOOGLE, CLAUDE_LOGIN, {}, "claude_code"),
    ("claude_code", GOOGLE, VERTEX, {}, "claude_code"),
    ("codex", GOOGLE | {"AWS_PROFILE": "s3"}, CODEX_LOGIN, {}, "codex"),
    ("aider", OPENAI, {}, {}, "aider"),
    ("", ANTHROPIC | GOOGLE, {}, {"model": "gemini-3-pro"}, "gemini"),
    ("aider", ANTHROPIC, {}, {"model": "anthropic/claude-x"}, "aider"),
    ("claude_code", GOOGLE, CLAUDE_LOGIN, {"auth_mode": "api_key"}, "gemini"),
    ("codex", ANTHROPIC | GOOGLE, CODEX_LOGIN, {"auth_mode": "oauth"}, "codex"),
])  # fmt: skip
def test_the_choice(home, monkeypatch, installed, env, files, settings, backend):
    assert chosen(home, monkeypatch, installed, env, files, **settings) == backend


@pytest.mark.parametrize("mode", ["oauth", "bedrock", "inherit"])
def test_no_other_account_pays_than_the_kind_that_was_asked_for(home, monkeypatch, mode):
    with pytest.raises(PatchbayError, match=f"gemini: It cannot pay by {mode}"):
        chosen(home, monkeypatch, "aider", GOOGLE | OPENAI, {}, auth_mode=mode)


@pytest.mark.parametrize(("settings", "words"), [
    ({}, "chose claude, so ANTHROPIC_API_KEY pays, and not"),
    ({"backend": "claude:claude-unheard-of", "budget_usd": 1}, "no known price"),
])  # fmt: skip
def test_the_editor_hears_it_before_the_first_answer_and_once(project, settings, words):
    project.commit({"a.py": "n = 1\n"})
    with (
        ModelServer(lambda _: Reply(ending="silent")) as model,
        Editor(project.root, env=model.env, **settings) as editor,
    ):
        for count in (1, 2):
            editor.command("ask", prompt="Why?", wait=False)
            until(lambda count=count: len(model.requests) == count)
        assert [words in message for message in until(lambda: editor.messages)] == [True]


@pytest.mark.parametrize(("reply", "status", "words"), [
    (Reply(text="OK"), 0, "answered in"), (Reply(status=401, error="bad key"), 1, "refused the credential"),
])  # fmt: skip
def test_the_doctor_makes_one_request_only_when_asked_and_sends_nothing_of_the_project(
    project, monkeypatch, reply, status, words
):
    project.commit({"AGENTS.md": "canary"})
    with ModelServer([reply]) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        assert project.patchbay("doctor").returncode == 0 and model.requests == []
        done = project.patchbay("doctor", "--live")
    assert (done.returncode, len(model.requests)) == (status, 1) and "canary" not in model.requests[0].body
    assert words in done.stdout and "an API key pays" in done.stderr
