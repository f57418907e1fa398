"""The habits of gateways and of the services behind them: reasoning, endings, errors, waits and bills."""

import json
import threading

import pytest

from patchbay.backends.api import claude, messages
from patchbay.backends.api.failure import asked_wait
from patchbay.backends.interface import Turn
from patchbay.backends.models import billed, has_price
from patchbay.errors import Cancelled
from patchbay.records import Usage
from patchbay.settings.model import Price
from support.model import SUBMIT, Reply, edit
from support.model.raw import DONE, USAGE, RawGateway, Refusal, calling, chunks, stream
from support.partner import Talker

TWO = [edit("a.py", "n = 1", "n = 2"), SUBMIT]
LOOK = ("ls", {})
USE_RESPONSES = "Function tools with reasoning_effort are not supported for it. Please use /v1/responses instead."


@pytest.fixture
def gateway():
    with RawGateway() as server:
        yield server


@pytest.fixture
def through(start, gateway):
    def through(*answers, **options):
        gateway.answers = list(answers)
        return start("openai", **{"base_url": gateway.url, "model": "coder", **options}).generate_code("Two")

    return through


def detail(kind, **fields):
    return {"type": f"reasoning.{kind}", "index": 0, **fields}


def thought(text):
    return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}


def block(text, **fields):
    return {"type": "thinking", "thinking": text, **fields}


@pytest.mark.parametrize(("name", "pieces", "whole"), [
    ("reasoning_content", ["", None], ""),
    ("reasoning", ["One, ", "two."], "One, two."),
    ("extra_content", [{"google": {"thought_signature": "c2ln"}}], {"google": {"thought_signature": "c2ln"}}),
    ("reasoning_details",
     [[detail("text", text="a")], [detail("text", text="a")], [detail("text", signature="s")],
      [detail("encrypted", data="x")], [detail("encrypted", data="y")]],
     [detail("text", text="aa", signature="s"), detail("encrypted", data="x"), detail("encrypted", data="y")]),
    ("thinking_blocks", [[block("a")], [block("b")], [block("ab", signature="s")], [block("c", signature="t")]],
     [block("ab", signature="s"), block("c", signature="t")]),
    ("content", [[thought("a")], [thought("b"), {"type": "text", "text": "So"}], "."],
     [thought("ab"), {"type": "text", "text": "So."}]),
])  # fmt: skip
def test_reasoning_goes_back_as_it_came(through, gateway, name, pieces, whole):
    first = stream(*({name: piece} for piece in pieces), calling(LOOK, extra_content={"signed": "yes"}))
    assert through(first, stream(calling(*TWO))).files_changed == ["a.py"]
    sent = gateway.requests[1]["messages"][2]
    assert sent[name] == whole and sent["tool_calls"][0]["extra_content"] == {"signed": "yes"}


@pytest.mark.parametrize(("complaint", "expected"), [
    ("The `reasoning_content` in the thinking mode must be passed back to the API.", {"reasoning_content": ""}),
    ("Unknown field: reasoning", {}),
])  # fmt: skip
def test_reasoning_is_added_or_dropped_as_the_server_demands(through, gateway, complaint, expected):
    first = stream({} if expected else {"reasoning": "Hm."}, calling(LOOK))
    assert through(first, Refusal(400, {"error": {"message": complaint}}), stream(calling(*TWO))).success
    assert {name: value for name, value in gateway.requests[2]["messages"][2].items() if "reas" in name} == expected


HALF_A_CALL = {"tool_calls": [{"index": 2, "id": "c2", "function": {"name": "write_file", "arguments": '{"file'}}]}


@pytest.mark.parametrize(("events", "is_whole"), [
    ([*chunks(calling(*TWO)), DONE], True),
    ([*chunks(calling(*TWO)), {"choices": [], "usage": USAGE}], True),
    (chunks(calling(*TWO)), False),
    ([chunks(calling(*TWO))[0] | {"usage": USAGE}], False),
    ([*chunks(calling(*TWO), HALF_A_CALL), DONE], False),
    ([*chunks({"content": "```python\nn = "}), DONE], False),
])  # fmt: skip
def test_a_stream_without_a_finish_reason_counts_only_if_it_is_whole(through, events, is_whole):
    result = through(events, max_retries=0)
    assert result.files_changed == ["a.py"] if is_whole else "cut off" in result.error and not result.files_changed


INNER = {"error": {"message": "No such region."}}
WRAPPED = {"message": "Provider returned error", "code": 400, "metadata": {"raw": json.dumps(INNER)}}


@pytest.mark.parametrize("answer", [
    Refusal(400, {"error": WRAPPED}),
    Refusal(400, {"error": WRAPPED | {"metadata": {"raw": "No such region."}}}),
    Refusal(400, [INNER]),
    Refusal(400, {"error": {"message": json.dumps(INNER)}}),
    [{"error": WRAPPED}],
    [{"choices": [{"delta": {}, "finish_reason": "error", "error": WRAPPED}]}],
])  # fmt: skip
def test_the_inner_error_is_the_one_shown(through, answer):
    assert "HTTP 400: No such region. " in through(answer).error


@pytest.mark.parametrize(("words", "seconds"), [
    ("Please try again in 11.054s.", 11.054), ("try again in 20ms", 0.02), ("Please try again in 1m30s.", 90),
    ("Please retry after 2 minutes.", 120), ("{'retryDelay': '7s'}", 7), ("Please wait 5 seconds before", 5),
    ("Try again in a moment, with 3 messages", None), ("Retry after 3 steps", None),
])  # fmt: skip
def test_a_wait_in_words(words, seconds):
    assert asked_wait({}, words) == seconds


def test_a_wait_that_a_stream_asks_for_is_honoured(through, waits):
    error = {"type": "invalid_request_error", "code": "rate_limit_exceeded", "message": "Please try again in 11s."}
    assert through([{"error": error}], stream(calling(*TWO))).success
    assert len(waits) == 1 and 11 <= waits[0] < 14


@pytest.mark.timeout(60)
def test_a_wait_shows_its_cause_and_can_be_cancelled(talk_to, model):
    model.replies = [Reply(status=429, error="Too many tokens.", headers={"retry-after": "200"})]
    talk, shown = talk_to(), []

    def cancel_at_the_wait(event):
        if "Retrying" in getattr(event, "text", ""):
            shown.append(event.text)
            threading.Timer(0.05, turn.cancel.stop).start()

    turn = Turn("Hello")
    with pytest.raises(Cancelled):
        talk.agent.take_turn(turn, cancel_at_the_wait)
    assert "200.0 s" in shown[0] and "Too many tokens" in shown[0]


@pytest.mark.parametrize(("reply", "fallback", "least", "most"), [
    (Reply(status=529), [], 90, 120),
    (Reply(status=500), [], 3, 5),
    (Reply(status=529), ["mock"], 3, 12),
    (Reply(status=429, headers={"retry-after": "50"}), ["mock"], 0, 0),
])  # fmt: skip
def test_an_overload_is_waited_out_unless_another_backend_can_take_over(
    project, model, waits, reply, fallback, least, most
):
    project.commit({"a.py": "n = 1\n"})
    model.replies = lambda _: reply
    user = Talker(project.root, backend="openai", fallback=fallback)
    try:
        run = user.say(path="a.py")
    finally:
        user.service.close()
    assert least <= sum(waits) <= most and run.backend == (fallback or ["openai"])[0]


def test_a_model_that_needs_the_responses_api_gets_it_with_its_tools(start, model):
    model.replies = lambda sent: Reply(status=400, error=USE_RESPONSES) if "chat" in sent.path else Reply(TWO)
    assert [start("openai").generate_code("Two").files_changed for _ in "12"] == [["a.py"]] * 2
    assert [sent.path for sent in model.requests] == ["/v1/chat/completions", "/v1/responses", "/v1/responses"]
    assert "/v1/responses" in start("openai", agent_specific={"api": "chat"}).generate_code("Two").error
    assert all(sent.json["tools"] for sent in model.requests)


def test_every_turn_without_its_tools_says_so(talk_to, model):
    model.replies = lambda sent: (
        Reply(status=400, error="It does not support tools") if "tools" in sent.json else Reply()
    )
    for talk in (talk_to("openai"), talk_to("openai")):
        assert talk.say("Hello").error is None and "takes no tools" in talk.warnings[0]


@pytest.mark.parametrize(("usage", "header", "cost"), [
    ({"cost": 0.25}, None, 0.25),
    ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, None, 5.25),
    ({"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, None, 0.25),
    ({}, "0.5", 0.5), ({}, "0.0", None), ({}, "None", None), ({"cost": -1}, "nan", None),
])  # fmt: skip
def test_a_model_with_no_price_costs_what_the_service_reports(through, gateway, usage, header, cost):
    gateway.headers = {"x-litellm-response-cost": header} if header else {}
    assert through(stream(calling(*TWO), **usage)).cost == cost


@pytest.mark.parametrize(("counts", "cost"), [({"input_tokens": 9}, 0.5), ({}, None)])
def test_a_cost_in_claudes_stream_counts_only_if_it_covers_the_prompt(counts, cost):
    reply = messages.Reply()
    list(claude.read_events([{"type": "message_delta", "usage": {"output_tokens": 1, "cost": 0.5, **counts}}], reply))
    assert reply.cost == cost


def test_a_reported_cost_uses_up_the_budget(project, gateway):
    project.commit({"a.py": "n = 1\n"})
    gateway.answers = [stream(calling(LOOK), cost=0.4)] * 9
    user = Talker(project.root, backend="openai:coder", backends={"openai": {"base_url": gateway.url}}, budget_usd=1)
    try:
        run = user.say(path="a.py")
    finally:
        user.service.close()
    assert "budget" in run.error and len(gateway.requests) == 3


def test_the_users_price_comes_before_the_services_and_that_before_the_table():
    usage, own = Usage(1_000_000, 0), {"gpt-4o": Price(7, 7)}
    assert [billed("openai/gpt-4o", usage, prices, None, 3.0) for prices in (own, {})] == [7, 3]
    assert billed("openai/gpt-4o", usage, {}, None, 0.0) == 2.5


@pytest.mark.parametrize(("name", "address", "is_known"), [
    ("qwen/qwen3-coder", "https://openrouter.ai/api/v1", True),
    ("anthropic/claude-sonnet-5.5", "https://openrouter.ai/api/v1", True),
    ("deepseek-v4-pro", "https://api.deepseek.com", True),
    ("models/gemini-4-hydrogen", "https://generativelanguage.googleapis.com/v1beta/openai", True),
    ("gpt-6.2-sol", "https://eu.api.openai.com/v1", True),
    ("anthropic/claude-sonnet-4.5", "http://localhost:4000", True),
    ("deepseek/deepseek-chat", "http://localhost:4000", True),
    ("qwen/qwen3-coder", "http://localhost:1234/v1", False),
    ("gpt-oss-20b", "http://localhost:8080/v1", False),
    ("claude-sonnet-99", "http://localhost:4000", False),
])  # fmt: skip
def test_a_price_is_that_of_the_server_or_the_only_seller_and_never_a_guess(name, address, is_known):
    assert has_price(f"openai/{name}", {}, address) == is_known
