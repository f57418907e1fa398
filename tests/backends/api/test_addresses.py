"""A credential goes only to the address that it was configured for."""

import json

import pytest

from support.model import ModelServer


@pytest.fixture
def other(monkeypatch):
    """A second server. The environment's keys and headers are for the first, `model`."""
    for provider in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "X-Gateway-Token: dummy-header")
    with ModelServer() as server:
        yield server


@pytest.mark.parametrize(("name", "key"), [("claude", "ANTHROPIC_API_KEY"), ("gemini", "GOOGLE_API_KEY")])
def test_a_key_for_one_server_is_withheld_from_another(start, other, name, key):
    refused = start(name, base_url=other.url).generate_code("Go.")
    assert key in refused.error and "another server" in refused.error and other.requests == []
    assert start(name, base_url=other.url, env={key: "its-own"}).generate_code("Go.").success
    sent = json.dumps(dict(other.requests[0].headers))
    assert "its-own" in sent and "dummy" not in sent


def test_a_local_server_gets_nothing_of_a_gateways(start, other):
    assert start("openai", base_url=f"{other.url}/v1").generate_code("Go.").success
    assert "dummy" not in json.dumps(dict(other.requests[0].headers))


def test_naming_the_same_server_again_keeps_its_key_and_headers(start, other, model):
    assert start("claude", base_url=f"{model.url}/").generate_code("Go.").success
    assert sum("dummy" in value for value in model.requests[0].headers.values()) == 2
