"""Whatever happens in one turn, the service takes the history in the next."""

import threading
import time

import pytest

from patchbay.backends.interface import AttachedImage
from patchbay.errors import Cancelled
from patchbay.settings.model import ToolSettings
from support.model import SUBMIT, Reply, edit
from support.model.strict import PNG

TWO, READ = edit("a.py", "n = 1", "n = 2"), ("read_file", {"file_path": "a.py"})
GOOD, BROKEN = AttachedImage("good.png", "image/png", PNG), AttachedImage("broken.png", "image/png", b"no image")


def test_questions_and_edits_alternate_in_one_history(talk_to, service, api):
    service.replies = [Reply([READ]), Reply(text="One."), Reply([TWO, SUBMIT], text=""), Reply(text="Two.")]
    talk = talk_to(api)
    turns = [("What is n?", True), ("Raise it.", False), ("And now?", True), ("Tidy up.", False)]
    assert [talk.say(prompt, retold=f"Retold: {prompt}", read_only=asks).error for prompt, asks in turns] == [None] * 4
    last = service.accepted[-1]
    assert last.all("user") == ["Retold: What is n?", "Raise it.", "And now?", "Tidy up."]
    assert "One." in "".join(last.all("model")) and len(last.results) == 3
    assert talk.agent.outlives_run and not service.refusals


def test_an_agent_starts_afresh_from_a_turn_that_is_not_its_own(talk_to, service):
    talk = talk_to()
    first = talk.say("First")
    talk.say("Second", retold="All of it", resume="another agent's")
    talk.say("Third", retold="All of it again", resume=first.resume)
    assert [sent.words for sent in service.accepted] == ["First", "All of it", "All of it again"]


def test_every_call_has_its_result_after_a_cancel(talk_to, service, api):
    service.replies = [Reply([TWO, ("ask_user", {"question": "More?"}), READ, SUBMIT])]
    talk = talk_to(api)
    talk.user.answers = [talk.cancel]
    with pytest.raises(Cancelled):
        talk.say("Raise it.")
    assert talk.say("Go on.").error is None and not service.refusals
    edited, interrupted, *skipped = service.accepted[-1].results
    assert "n = 2" in edited and "stopped before" in interrupted
    assert ["not carried out" in result for result in skipped] == [True, True]


@pytest.mark.timeout(60)
def test_every_call_has_its_result_after_a_command_is_killed(talk_to, service, tmp_path):
    def cancel_once_started():
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        talk.turn.cancel.stop()

    commands = ["kill -9 $$", f"touch {tmp_path}/started; sleep 600"]
    service.replies = [Reply([("run_shell", {"command": command}) for command in commands])]
    talk = talk_to(place={"tools": ToolSettings(shell=True)})
    threading.Thread(target=cancel_once_started, daemon=True).start()
    with pytest.raises(Cancelled):
        talk.say("Wait.")
    assert talk.say("Go on.").error is None
    killed, interrupted = service.accepted[-1].results
    assert "Exit code: -9" in killed and "stopped before" in interrupted


@pytest.mark.parametrize(
    "failure", [Reply(status=500), Reply([READ], ending="token_limit"), Reply([READ], ending="cut")]
)
def test_a_failed_turn_is_remembered(talk_to, service, api, failure):
    service.replies = [Reply([TWO]), failure]
    talk = talk_to(api, max_retries=0)
    assert talk.say("Raise it.").error and talk.say("Go on.", retold="Retold").error is None
    assert service.accepted[-1].all("user") == ["Raise it.", "Go on."] and len(service.accepted[-1].results) == 1


def test_signed_reasoning_goes_only_to_its_own_model(talk_to, service, model, api):
    service.replies = [Reply([READ], text="Reading."), Reply([SUBMIT]), Reply([READ]), Reply([SUBMIT])]
    talk = talk_to(api, debug_model="other-model")
    assert [talk.say(f"Turn {n}", debug=n == 2).error for n in (1, 2, 3)] == [None] * 3 and not service.refusals
    second_model = service.accepted[3]
    assert second_model.all("user") == ["Turn 1", "Turn 2"] and second_model.all("model")[0] == "Reading."
    assert second_model.results[:2] == ["1 | n = 1\n", "Submitted."]
    assert ["thought-1" in each.body or "rs_1" in each.body for each in model.requests[1:]] == [
        True,
        False,
        False,
        True,
    ]


def test_reasoning_that_is_refused_all_the_same_is_dropped(talk_to, service, api):
    service.replies = [Reply([READ]), Reply([SUBMIT])]
    talk = talk_to(api)
    talk.say("First")
    service.signed.clear()  # As when a gateway moves on to another provider.
    assert talk.say("Second").error is None and len(service.refusals) == 1
    assert len(service.accepted[-1].results) == 2


def test_a_refused_image_fails_one_turn_and_is_not_sent_again(talk_to, service, api):
    talk = talk_to(api)
    assert talk.say("Look.", images=[GOOD]).error is None
    assert "broken.png" in talk.say("And this.", images=[BROKEN]).error
    assert talk.say("Never mind.").error is None and len(service.refusals) == 1
    assert [sent.all("image") for sent in service.accepted] == [[PNG], [PNG]]
    assert "broken.png could not be sent" in service.accepted[-1].words


@pytest.mark.parametrize("refusal", [
    Reply(status=400, error="This model does not support image inputs."),
    Reply(status=500, error="image input is not supported - hint: provide the mmproj"),
    Reply(status=413, error="Request exceeds the maximum allowed number of bytes."),
])  # fmt: skip
def test_an_image_of_an_earlier_turn_is_given_up_with_a_warning(talk_to, service, refusal):
    service.replies = [Reply(), refusal]
    talk = talk_to("openai")
    talk.say("Look.", images=[GOOD])
    assert talk.say("Go on.").error is None and "good.png" in talk.warnings[0]
    assert [len(sent.all("image")) for sent in service.accepted] == [1, 1, 0]


@pytest.mark.parametrize("objection", [Reply(status=400, error="Output blocked by policy."), Reply(ending="blocked")])
def test_a_history_that_is_refused_for_no_known_reason_gives_way_to_the_stored_turns(talk_to, service, objection):
    service.replies = lambda sent: objection if sent.results else Reply([READ] if sent.words == "Read." else [])
    talk = talk_to()
    assert talk.say("Read.").error and talk.say("Go on.", retold="Retold").error is None
    assert service.accepted[-1].parts == [("user", "Retold")]


def test_a_server_that_wants_a_reply_after_each_result_gets_one(talk_to, model):
    def answer(request):
        roles = " ".join(message["role"] for message in request.json["messages"])
        refusal = Reply(status=400, error="Unexpected role 'user' after role 'tool'")
        return refusal if "tool user" in roles else Reply([SUBMIT])

    model.replies, talk = answer, talk_to("openai")
    assert [talk.say(prompt).error for prompt in "abc"] == [None] * 3 and len(model.requests) == 4


def test_a_model_may_edit_with_tools_in_one_turn_and_in_text_in_the_next(talk_to, model):
    model.replies = [Reply([TWO, SUBMIT]), Reply(text="a.py\n<<<<<<< SEARCH\nn = 2\n=======\nn = 3\n>>>>>>> REPLACE\n")]
    talk = talk_to("openai")
    assert [talk.say(prompt).files_changed for prompt in ("Two", "Three")] == [["a.py"], ["a.py"]]
