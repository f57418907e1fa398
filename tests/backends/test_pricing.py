"""A cost is right, or unknown."""

import pytest

from patchbay.backends.models import cost_of
from patchbay.records import Usage
from patchbay.settings.model import Price

USAGE = Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=200, cache_write_tokens=300)


@pytest.mark.parametrize("model", ["gpt-4o", "openai/gpt-4o"])
def test_the_setting_comes_before_the_table(model):
    assert cost_of(model, Usage(1000, 100), {}) == pytest.approx(0.0035)
    assert cost_of(model, USAGE, {"gpt-4o": Price(1000, 2000, cache_read=100)}) == pytest.approx(0.8 + 0.02 + 0.2)


def test_bedrock_has_its_own_prices():
    assert cost_of("us.anthropic.claude-sonnet-5-5", USAGE, {}) > cost_of("claude-sonnet-5-5", USAGE, {})


@pytest.mark.parametrize("model", ["", "llama3", "ollama/deepseek-r1", "claude-future-9"])
def test_unknown(model):
    assert cost_of(model, USAGE, {}) is None
