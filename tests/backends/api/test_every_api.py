"""What holds for every API: replies, faults, bills and cancelling."""

import threading

import pytest

from patchbay import CodingAgentFactory, limits
from patchbay.backends.adapters import RunContext
from patchbay.errors import Cancelled
from patchbay.records import Usage
from support.model import SUBMIT, Reply, edit

TWO = [edit("a.py", "n = 1", "n = 2"), SUBMIT]


def test_a_small_edit_is_one_small_streamed_request(start, model, api):
    model.replies = lambda _: Reply(TWO, text="On it:\u2028é.", cached_tokens=400)
    events = []
    agent = start(api, RunContext(emit=lambda *event: events.append(event)))
    agent.warm_up()
    result = agent.generate_code("x" * 500)
    assert (result.success, result.files_changed, result.steps) == (True, ["a.py"], 1)
    assert agent.files.read("a.py").data == b"n = 2\n"
    assert [len(request.body) < 4500 for request in model.requests] == [True]
    assert events == [("text", "On i"), ("text", "t:\u2028é."), ("text", "\n"), ("tool", "edit_file a.py")]
    assert (result.usage, result.metadata["summary"]) == (Usage(1000, 100, 400), "Change the value")
    assert 0 < result.cost == agent.get_cumulative_cost() < 0.01
    start(api).generate_code("Again")
    assert model.requests[0].port == model.requests[1].port, "the connection was not kept"


@pytest.mark.parametrize("name", ["claude", "gemini", "openai"])
def test_used_alone_it_edits_the_folder(project, model, name):
    project.write({"a.py": "n = 1\n"})
    create = ("write_file", {"file_path": "new/b.py", "contents": "b\n"})
    model.replies = [Reply([("run_shell", {"command": "touch ran"})]), Reply([create, *TWO])]
    agent = CodingAgentFactory.create(CodingAgentFactory.build_config(name))
    agent.initialize(str(project.root))
    assert agent.generate_code("Two \ud83d").files_changed == ["a.py", "new/b.py"]
    assert (project.read("a.py"), project.read("new/b.py")) == (b"n = 2\n", b"b\n")
    assert "Not permitted" in model.requests[1].body and not (project.root / "ran").exists()


def test_a_rehearsal_sends_nothing_and_costs_nothing(start, model, api):
    agent = start(api)
    agent.backend.rehearse()  # warm_up would hide its errors.
    assert (model.requests, agent.usage) == ([], Usage())


def test_bad_calls_and_signed_thinking_go_back(start, model, api):
    bad = [("dance", {}), ("edit_file", {"file_path": 3}), ("read_file", {"file_path": "a.py", "limit": 1.0})]
    model.replies = [Reply([*bad, SUBMIT], thinking="signed"), Reply(TWO)]
    result = start(api).generate_code("Two")
    assert (result.success, result.steps, result.usage.input_tokens) == (True, 2, 2000)
    for said in ("Unknown tool 'dance'", "file_path must be of type string", "1 | n = 1", "Not submitted", "signed"):
        assert said in model.requests[1].body


@pytest.mark.parametrize(("ending", "message", "requests"), [
    ("cut", "cut off", 2), ("dropped", "cut off", 2), ("error", "scripted failure", 2),
    ("token_limit", "max_tokens", 1), ("blocked", "blocked", 1), ("empty", "empty", 1),
])  # fmt: skip
def test_an_unfinished_reply_is_never_acted_on(start, model, api, waits, ending, message, requests):
    model.replies = lambda _: Reply(TWO, ending=ending)
    agent = start(api, max_retries=1)
    result = agent.generate_code("Two")
    assert (result.success, agent.files.changes(), len(model.requests)) == (False, [], requests)
    assert message in result.error
    assert requests == 2 or result.cost > 0


def test_overload_is_retried_as_the_server_asks(start, model, api, waits):
    model.replies = [Reply(status=529), Reply(status=429, headers={"retry-after": "7"}), Reply(TWO)]
    assert start(api).generate_code("Two").success
    assert 0.5 <= waits[0] < 1 and 7 <= waits[1] < 9


@pytest.mark.parametrize(("reply", "message"), [
    (Reply(status=401, error="Wrong key dummy-ab***"), "rejected the credentials"),
    (Reply(status=400, error="API key not valid."), "rejected the credentials"),
    (Reply(status=403, error="Not for KEY"), "Check the account"),
    (Reply(status=404), "base_url"),
    (Reply(status=429, error="insufficient_quota"), "Check the account"),
    (Reply(status=429, headers={"retry-after": "3600"}), "3600 seconds"),
])  # fmt: skip
def test_a_lasting_refusal_fails_at_once_and_shows_no_key(start, model, api, reply, message):
    agent = start(api)
    model.replies = [Reply(**vars(reply) | {"error": reply.error.replace("KEY", agent.backend.key)})]
    result = agent.generate_code("Two")
    assert message in result.error and "dummy" not in result.error and len(model.requests) == 1
    assert "credentials" not in message or agent.backend.credential in result.error


def test_only_the_chosen_credential_is_sent(start, model, api, monkeypatch):
    for name in ("ANTHROPIC_AUTH_TOKEN", "GEMINI_API_KEY", "OPENAI_ADMIN_KEY", "AWS_SESSION_TOKEN"):
        monkeypatch.setenv(name, "dummy-stray")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "1")
    agent = start(api)
    agent.generate_code("Hello")
    sent = [value.removeprefix("Bearer ") for value in model.requests[0].headers.values() if "dummy" in value]
    assert sent == [agent.backend.key] != ["dummy-stray"]


@pytest.mark.parametrize("ending", ["hang", "silent"])
@pytest.mark.timeout(30)
def test_cancelling_hangs_up_on_a_silent_server(start, model, api, ending):
    model.replies = [Reply(), Reply(TWO, ending=ending), Reply(TWO)]
    start(api).generate_code("Open the connection")
    agent = start(api)
    threading.Thread(target=lambda: model.hanging.wait() and agent.context.cancel.stop(), daemon=True).start()
    with pytest.raises(Cancelled):
        agent.generate_code("Two")
    assert model.hung_up.wait(20) and agent.files.changes() == []
    assert start(api).generate_code("Two").files_changed == ["a.py"]


def test_silence_has_a_limit(start, model, api):
    model.replies = [Reply(ending="silent")]
    assert "request_timeout" in start(api, request_timeout=0.05).generate_code("Two").error


def test_a_server_that_is_down_is_named(start, model, api, waits):
    model.close()
    assert f"Cannot reach 127.0.0.1:{model.server_port}" in start(api).generate_code("Two").error


@pytest.mark.parametrize(("name", "variable"), [("claude", "ANTHROPIC"), ("gemini", "GOOGLE"), ("openai", "OPENAI")])
@pytest.mark.parametrize("key", [" ", "dummy\nkey"])
def test_a_missing_or_mangled_key_is_named(start, model, name, variable, key):
    options = {"api_key_env": "OPENAI_API_KEY"} if name == "openai" else {}
    error = start(name, env={f"{variable}_API_KEY": key}, **options).generate_code("Two").error
    assert f"{variable}_API_KEY" in error and "dummy" not in error and not model.requests


def test_a_reply_past_the_limit_is_refused(api, start, model, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_BYTES", 5000)
    model.replies = lambda _: Reply(text="x" * 10_000)
    assert "longer than" in start(api).generate_code("Go.").error
