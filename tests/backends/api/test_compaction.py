"""Shortening a history: when it happens, what it keeps, what it costs, and that it ends."""

import pytest

from patchbay.backends.interface import AttachedImage, OfferedCommands, Said
from patchbay.backends.models import context_window_of
from patchbay.settings.model import Price
from support.model import SUBMIT, Reply
from support.model.strict import PNG

LASTING = "Project rule: tabs only.\nApproved plan: first a, then b."
READ = ("read_file", {"file_path": "long.txt"})
SUMMARY = "They spoke of rabbits."


@pytest.fixture(autouse=True)
def long_file(project):
    project.write({"long.txt": f"{'x' * 99}\n" * 100})  # About 2,700 tokens.


def summarising(*replies, summary=Reply(text=SUMMARY)):  # noqa: B008
    """A request without tools is the one for a summary."""
    waiting = list(replies)
    return lambda sent: summary if not sent.tools else waiting.pop(0) if waiting else Reply()


def summaries(service):
    return [sent for sent in service.accepted if not sent.tools]


@pytest.mark.parametrize("window_is_known", [True, False])
def test_it_keeps_the_instructions_the_plan_and_the_newest_prompt(talk_to, service, api, window_is_known):
    service.window = 8000
    service.replies = summarising(Reply([READ]), Reply(), Reply([READ]), Reply([READ]), Reply([SUBMIT]))
    options = {"context_window": 8000} if window_is_known else {}
    talk = talk_to(api, {"prices": {"mine": Price(input=0, output=10_000)}}, model="mine", **options)
    talk.say(f"{LASTING}\nTell me of rabbits.", lasting=LASTING)
    talk.user.steering = ["Be brief."]
    outcome = talk.say("Now carry out b.", lasting=LASTING, images=[AttachedImage("b.png", "image/png", PNG)])
    assert outcome.error is None and len(service.refusals) == (not window_is_known)
    (asked,) = summaries(service)
    after = service.accepted[service.accepted.index(asked) + 1]
    assert "Tell me of rabbits." in asked.words and "Tell me of rabbits." not in after.words
    assert [after.words.count(kept) for kept in (LASTING, SUMMARY, "Now carry out b.", "Be brief.")] == [1] * 4
    assert after.all("image") == [PNG]
    assert (outcome.steps, outcome.cost, outcome.usage.output_tokens) == (4, 4, 400)
    assert "summarised" in talk.warnings[0] and SUMMARY not in "".join(talk.texts(Said))


def test_the_window_comes_from_the_price_table(talk_to, model):
    assert (context_window_of("anthropic/claude-haiku-4-5"), context_window_of("openai/mine")) == (200_000, None)
    model.replies = [Reply(input_tokens=150_000), Reply(input_tokens=170_000)]
    talk = talk_to(model="claude-haiku-4-5")
    assert [talk.say(prompt).steps for prompt in "abc"] == [1, 1, 2]


def test_a_repair_keeps_the_task_of_its_run(talk_to, service):
    service.replies = summarising(Reply(), Reply(), Reply(status=400, error="prompt is too long"))
    talk = talk_to()
    talk.say("An old task.", run_id="1"), talk.say("The task.", run_id="2"), talk.say("The check failed.", run_id="2")
    assert [text in service.accepted[-1].words for text in ("old task", "The task.", "check failed")] == [
        False,
        True,
        True,
    ]


def test_stored_turns_that_do_not_fit_are_summarised(talk_to, service, api):
    service.window, service.replies = 4000, summarising()
    assert talk_to(api).say("Go on.", retold="Long ago. " * 20_000 + "Go on.").error is None
    assert SUMMARY in service.accepted[-1].words and "Go on." in service.accepted[-1].words


def test_a_prompt_that_cannot_fit_costs_only_its_own_turn(talk_to, service, api):
    service.window, service.replies = 4000, summarising()
    talk = talk_to(api, context_window=4000)
    talk.say("Hello.")
    assert "too long" in talk.say("word " * 10_000).error and len(summaries(service)) == 1
    assert talk.say("A short one.").error is None


def test_a_service_that_always_says_too_long_is_not_asked_for_ever(talk_to, model):
    talk = talk_to()
    talk.say("word " * 10_000)
    model.replies = lambda _: Reply(status=400, error="prompt is too long")
    assert "too long" in talk.say("Again.").error and len(model.requests) < 8


def test_a_model_that_fills_the_window_again_and_again_is_stopped(talk_to, service):
    service.window, service.replies = 2500, summarising(*[Reply([READ])] * 40)
    assert "too long" in talk_to(context_window=2500).say("Read it.").error and len(summaries(service)) == 5


def test_what_a_summary_cannot_shorten_is_not_summarised_again(talk_to, model):
    model.replies = lambda _: Reply(input_tokens=9000)  # As with very many tools.
    talk = talk_to(context_window=10_000)
    assert [talk.say(prompt).steps for prompt in "abcd"] == [1, 2, 1, 1]


def test_a_reply_that_reaches_the_end_of_the_window_is_asked_for_again(talk_to, service, monkeypatch):
    monkeypatch.setattr("support.model.anthropic._STOPS", {"token_limit": "model_context_window_exceeded"})
    service.replies = summarising(Reply([READ]), Reply(ending="token_limit"))
    assert talk_to().say("Read it.").error is None and len(summaries(service)) == 1


@pytest.mark.parametrize("summary", [Reply(ending="empty"), Reply(ending="blocked")])
def test_without_a_summary_the_ends_of_the_transcript_stand_in(talk_to, service, summary):
    service.replies = summarising(Reply(text="It is seven."), summary=summary)
    talk = talk_to()
    talk.say("What is n?"), talk.say("/compact", slash_command="/compact"), talk.say("Go on.")
    assert "It is seven." in service.accepted[-1].words


def test_a_failed_summary_loses_nothing(talk_to, service):
    service.replies = summarising(summary=Reply(status=500))
    talk = talk_to(max_retries=0)
    talk.say("Tell me of rabbits.")
    assert talk.say("/compact", slash_command="/compact").error_code == "outage"
    talk.say("Go on.")
    assert service.accepted[-1].all("user") == ["Tell me of rabbits.", "Go on."]


def test_the_user_may_ask_for_it(talk_to, service, api):
    service.replies = summarising()
    talk = talk_to(api)
    assert "nothing to summarise" in talk.say("/compact", slash_command="/compact").output and not service.accepted
    assert OfferedCommands(["compact"]) in talk.events
    talk.say("Tell me of hares.")
    outcome = talk.say("/compact the names", slash_command="/compact the names", lasting=LASTING)
    assert SUMMARY in outcome.output and outcome.cost > 0 and "the names" in service.accepted[-1].words
    talk.say("Go on.")
    assert [text in service.accepted[-1].words for text in (LASTING, SUMMARY, "Go on.", "hares")] == [1, 1, 1, 0]
