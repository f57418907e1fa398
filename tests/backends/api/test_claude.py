"""What is Claude's own: thinking, caching, and who pays."""

from urllib.parse import unquote

import pytest

from support.model import Reply


@pytest.mark.parametrize(("name", "thinks"), [
    ("", True), ("claude-opus-4-6", True), ("claude-fable-5-2", True), ("claude-haiku-4-5", False),
    ("claude-sonnet-4-20250514", False), ("claude-3-5-haiku-latest", False), ("claude-haiku-4-5-20251001", False),
])  # fmt: skip
def test_thinking_is_adaptive_where_the_model_has_it(start, model, name, thinks):
    start(model=name).generate_code("Hello")
    assert model.requests[0].json.get("thinking") == ({"type": "adaptive"} if thinks else None)


def test_a_model_that_refuses_to_think_is_asked_again_without(start, model):
    model.replies = [Reply(status=400, error="adaptive thinking is not supported on this model")]
    assert start(model="gateway").generate_code("Hello").success
    assert ["thinking" in request.json for request in model.requests] == [True, False]


def test_effort_and_no_blank_text(start, model):
    model.replies = [Reply([("ls", {})], text=" ")] * 5
    start(effort="low", max_tokens=99).generate_code("Hello")
    last = model.requests[-1]
    assert (last.json["output_config"], last.json["max_tokens"]) == ({"effort": "low"}, 99)
    assert [block["type"] for block in last.json["messages"][1]["content"]] == ["tool_use"]


@pytest.mark.parametrize(("mode", "payer", "path", "authorization"), [
    ("auto", "bedrock", "/model/eu.anthropic.claude-sonnet-5-5/", "AWS4-HMAC-SHA256 Credential=dummy-id/"),
    ("api_key", "api_key", "/v1/messages", "Bearer dummy-anthropic-key"),
])  # fmt: skip
def test_auth_mode_chooses_who_pays(start, model, monkeypatch, mode, payer, path, authorization):
    aws = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_BEARER_TOKEN_BEDROCK": ""}
    for name, value in (aws | {"AWS_REGION": "eu-west-1"}).items():
        monkeypatch.setenv(name, value)
    result = start(auth_mode=mode).generate_code("Hello")
    assert result.metadata["auth"] == payer and result.cost > 0
    assert model.requests[0].path.startswith(path)
    assert model.requests[0].headers["authorization"].startswith(authorization)


def test_a_profile_that_does_not_exist_is_named(start, model):
    error = start(env={"AWS_PROFILE": "absent"}, aws_region="us-east-1").generate_code("Hello").error
    assert "AWS_PROFILE" in error and not model.requests


@pytest.mark.parametrize(("refused", "asked"), [
    (0, ["disabled"]), (1, ["disabled", "between_tools"]), (2, ["disabled", "between_tools", None]),
])  # fmt: skip
def test_thinking_is_turned_off_or_the_user_is_told(talk_to, model, refused, asked):
    model.replies = [Reply(status=400, error=f'"thinking.type.{each}" is not supported') for each in asked[:refused]]
    talk = talk_to(thinking=False)
    assert talk.say("Hello").error is None and bool(talk.warnings) == (None in asked)
    assert [request.json.get("thinking", {}).get("type") for request in model.requests] == asked


def test_a_reply_may_be_as_long_as_the_model_allows(start, model):
    model.replies = [Reply(status=400, error="max_tokens: 128000 > 64000, which is the maximum allowed")]
    assert start().generate_code("Hello").success and start(model="claude-haiku-4-5").generate_code("Hello").success
    assert [request.json["max_tokens"] for request in model.requests] == [128_000, 64_000, 32_000]


@pytest.mark.parametrize(("name", "ending"), [
    ("claude-sonnet-5-5", ""), ("claude-haiku-4-5", "-20251001-v1:0"), ("claude-opus-4-6", "-v1"),
    ("claude-opus-4-5-20251101", "-v1:0"),
])  # fmt: skip
def test_bedrock_gets_its_own_id_in_the_profiles_region(start, model, home, name, ending):
    (home / ".aws").mkdir()
    keys = "aws_access_key_id = dummy-id\naws_secret_access_key = dummy\n"
    (home / ".aws/config").write_text(f"[profile work]\nregion = eu-central-1\n{keys}")
    result = start(model=name, auth_mode="bedrock", env={"AWS_PROFILE": "work"}).generate_code("Hello")
    assert unquote(model.requests[0].path).startswith(f"/model/eu.anthropic.{name}{ending}/") and result.cost > 0
    assert "/eu-central-1/" in model.requests[0].headers["authorization"]
