"""A service's cache serves only a request that starts as an earlier one did, and Claude's only up to a mark."""

import json
import os
import re
from itertools import pairwise

import pytest

from patchbay.backends.api.claude import read_events
from patchbay.backends.api.messages import Reply as Received
from patchbay.backends.models import billed
from patchbay.settings.folders import state_folder
from support.model import SUBMIT, Reply, edit

TWO, READ = edit("a.py", "n = 1", "n = 2"), ("read_file", {"file_path": "a.py"})
GATEWAY = {"api": "openai", "model": "anthropic/claude-sonnet-5.5"}
MARK = re.compile(r',\s*"cache_control":\s*(\{[^}]*\})')


def marks(request):
    return [json.loads(mark).get("ttl", "5m") for mark in MARK.findall(request.body)]


def assert_each_goes_on_from_the_last(requests):
    bodies = [json.loads(MARK.sub("", request.body)) for request in requests]
    history = next(name for name in ("messages", "contents", "input") if name in bodies[0])
    for earlier, later in pairwise(bodies):
        assert later | {history: later[history][: len(earlier[history])]} == earlier


def test_questions_edits_and_a_new_agent_share_one_prefix(talk_to, service, model, api):
    service.replies = [Reply([READ], thinking="Hm."), Reply(text="One."), Reply([TWO, SUBMIT]), Reply(text="Two.")]
    first = talk_to(api)
    first.say("What is n?", read_only=True, may_go_on=True), first.say("Raise it.", may_go_on=True)
    first.agent.close()
    talk_to(api).say("And now?", retold="All of it", resume=first.resume, read_only=True, may_go_on=True)
    assert len(model.requests) == 4 and not service.refusals
    assert_each_goes_on_from_the_last(model.requests)


@pytest.mark.parametrize("why", ["taken already", "too old", "damaged"])
def test_otherwise_the_conversation_is_retold(talk_to, service, why):
    (first := talk_to()).say("First", may_go_on=True)
    first.agent.close()
    [file] = (state_folder() / "model-histories").iterdir()
    if why == "taken already":
        talk_to().say("Second", resume=first.resume)
    elif why == "too old":
        os.utime(file, (0, 0))
    else:
        file.write_bytes(file.read_bytes()[:50])
    talk_to().say("Third", retold="All of it", resume=first.resume)
    assert service.accepted[-1].all("user") == ["All of it"]


@pytest.mark.parametrize("route", [{"api": "claude"}, {"api": "bedrock"}, GATEWAY])
@pytest.mark.parametrize(
    ("may_go_on", "options", "lifetime"),
    [(True, {}, "1h"), (False, {}, "5m"), (True, {"cache": "5m"}, "5m"), (True, {"cache": "off"}, None)],
)
def test_claude_gets_marks(talk_to, model, route, may_go_on, options, lifetime):
    model.replies = [Reply([READ] * 15), Reply([READ])]
    talk_to(**route, **options).say("Look.", may_go_on=may_go_on)
    assert list(map(marks, model.requests)) == [[lifetime] * (count if lifetime else 0) for count in (2, 3, 3)]
    assert_each_goes_on_from_the_last(model.requests)


def test_another_model_behind_a_gateway_gets_none(talk_to, model):
    talk_to("openai", model="qwen").say("Look.", may_go_on=True)
    assert "cache" not in model.requests[0].body


@pytest.mark.parametrize(
    ("route", "refusal", "then"),
    [
        ({"api": "bedrock"}, "system.0.cache_control.ttl: Extra inputs are not permitted", ["5m", "5m"]),
        (GATEWAY, "system.0.cache_control.ttl: Extra inputs are not permitted", ["5m", "5m"]),
        (GATEWAY, "Unknown field cache_control", []),
    ],
)
def test_a_refused_mark_costs_one_request(talk_to, model, route, refusal, then):
    model.replies = [Reply(status=400, error=refusal)]
    assert talk_to(**route).say("Look.", may_go_on=True).error is None
    assert list(map(marks, model.requests)) == [["1h", "1h"], then]


def test_a_write_for_an_hour_costs_twice_the_input():
    written = {"ephemeral_1h_input_tokens": 1_000_000, "ephemeral_5m_input_tokens": 0}
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 1_000_000, "cache_creation": written}
    list(read_events([{"type": "message_start", "message": {"usage": usage}}], reply := Received()))
    assert billed("anthropic/claude-sonnet-4-6", reply.usage, {}, None, None, reply.cached_for_an_hour) == 6
