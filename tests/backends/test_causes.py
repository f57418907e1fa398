"""Which failures hand the work to another payer."""

import pytest

from patchbay.backends.causes import cause_of_status, cause_of_words
from support.partner import Talker


@pytest.mark.parametrize(("code", "words"), [
    ("usage_limit", "usage limit reached"),
    ("usage_limit", "Claude AI usage limit reached|1760000000"),
    ("usage_limit", "working\nERROR: You've hit your usage limit. Try again at 5 pm.\n"),
    ("usage_limit", "openai.RateLimitError: Rate limit reached for gpt-4o"),
    ("usage_limit", 'API Error: 400 {"error": {"message": "Your credit balance is too low to access the API."}}'),
    ("usage_limit", "HTTP 429 Too Many Requests"),
    ("outage", "Error: 503 Service Unavailable"),
    ("outage", 'API Error: 529 {"type":"overloaded_error","message":"Overloaded"}'),
    ("failed", "SyntaxError in src/rate_limiter.py"),
    ("failed", "unterminated quotation mark"),
    ("failed", "OSError: [Errno 122] Disk quota exceeded"),
    ("failed", "AssertionError: expected 'rate limit reached'"),
    ("failed", "FAILED test_api.py::test_too_many_requests - assert 200 == 429"),
    ("failed", "error: overloaded function is ambiguous"),
    ("failed", "Rate limit reached. Retrying.\nKeyError: 'name'"),
    ("failed", ""),
])  # fmt: skip
def test_only_a_whole_phrase_on_the_last_line_counts(code, words):
    assert cause_of_words(words) == code


def test_a_status_outranks_the_words():
    assert cause_of_status(400, "Bad field in rate_limiter.py: quota exceeded, overloaded") == "failed"
    assert cause_of_status(400, "Your credit balance is too low.") == "usage_limit"
    assert [cause_of_status(status) for status in (401, 429, 529, None)] == [
        "bad_credentials", "usage_limit", "outage", "failed",
    ]  # fmt: skip


@pytest.mark.parametrize(("command", "code"), [
    ("echo Usage limit reached >&2; exit 1", "usage_limit"),
    ("echo Service unavailable; exit 1", "outage"),
    ("echo Usage limit reached; echo SyntaxError in rate_limiter.py >&2; exit 1", "failed"),
])  # fmt: skip
def test_a_commands_last_words_give_its_cause(project, command, code):
    project.commit({"a.py": ""})
    talker = Talker(project.root, backend=f"shell:{command}", sandbox="none")
    assert talker.say().failure.code == code
    talker.service.close()
