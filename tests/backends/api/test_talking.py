"""What passes between the user and an API backend during a turn: questions, permissions and steering."""

import socket
import sys

import pytest

from patchbay.backends.interface import NOBODY_TO_ANSWER
from patchbay.settings.model import ToolSettings
from support.copies import copy_of, need
from support.model import SUBMIT, Reply

LS = ("ls", {})


def shell(command):
    return "run_shell", {"command": command}


def test_a_question_gets_the_users_answer_or_none(talk_to, service, api):
    choice = ("ask_user", {"question": "Which?", "options": ["one", 2, "one", " "]})
    service.replies = [Reply([choice, ("ask_user", {"question": "Why?"})])]
    talk = talk_to(api)
    talk.user.answers = ["The larger."]
    assert talk.say("Go", read_only=True).error is None
    assert talk.user.asked == [("Which?", ["one", "2"]), ("Why?", [])]
    assert service.accepted[1].results == ["The larger.", NOBODY_TO_ANSWER]


@pytest.mark.parametrize(("arguments", "told"), [
    ({"question": " "}, "empty"), ({"question": "Which?", "options": [{}]}, "must be a string"), ({}, "needs question"),
])  # fmt: skip
def test_a_malformed_question_does_not_reach_the_user(talk_to, service, arguments, told):
    service.replies = [Reply([("ask_user", arguments)])]
    talk = talk_to()
    talk.say("Go")
    assert told in service.accepted[1].results[0] and not talk.user.asked


def test_a_confined_command_gets_the_network_only_by_permission(talk_to, service, project, monkeypatch):
    need("bwrap", monkeypatch)
    with copy_of(project, sandbox="bubblewrap") as copy, socket.create_server(("127.0.0.1", 0)) as server:
        command = f'{sys.executable} -Sc "import socket; socket.create_connection({server.getsockname()})"'
        online = ("run_shell", {"command": command, "network": True})
        service.replies = [Reply([shell(command), online, online])]
        talk = talk_to(place={"files": copy})
        talk.user.answers = [False, True]
        assert talk.say("Go").error is None
    unasked, refused, allowed = service.accepted[1].results
    assert "ConnectionRefusedError" in unasked and "the user said no" in refused and "Exit code: 0" in allowed
    assert ["use the network" in question.text for question in talk.user.asked] == [True, True]


def test_each_command_needs_its_own_permission(talk_to, service):
    service.replies = [Reply([shell("touch one"), shell("touch one && touch two")])]
    talk = talk_to()
    talk.user.answers = [True, False]
    assert talk.say("Go").error is None
    assert [change.path for change in talk.agent.workplace.files.changes()] == ["one"]
    first, chained = talk.user.asked
    assert "touch one && touch two" in chained.text and first.scope != chained.scope
    ran, refused = service.accepted[1].results
    assert "Exit code: 0" in ran and "the user said no" in refused and "as best you can" in refused


@pytest.mark.parametrize(("place", "result"), [
    ({"tools": ToolSettings(shell=True)}, "Exit code: 0"),
    ({"check_command": "echo checked"}, "Exit code: 0"),
    ({"tools": ToolSettings(allowed_commands=("cat",))}, "tools.allowed_commands"),
    ({"tools": ToolSettings(shell=False)}, "Unknown tool"),
])  # fmt: skip
def test_the_user_is_not_asked_about_what_a_setting_decides(talk_to, service, place, result):
    service.replies = [Reply([shell("echo checked")])]
    talk = talk_to(place=place)
    talk.say("Go")
    assert result in service.accepted[1].results[0] and not talk.user.asked


def test_steering_arrives_once_before_the_next_request(talk_to, service, api, waits):
    talk = talk_to(api)
    script = [Reply([LS]), Reply(status=529), Reply([LS]), Reply([SUBMIT])]

    def steer_and_answer(_):
        talk.user.steering.append(f"<{len(service.accepted)}>")
        return script.pop(0)

    service.replies = steer_and_answer
    assert talk.say("Go").error is None
    counts = [[sent.words.count(f"<{number}>") for number in (1, 2, 3)] for sent in service.accepted]
    assert counts == [[0, 0, 0], [1, 0, 0], [1, 1, 0], [1, 1, 1]]
    assert talk.user.steering == ["<4>"], "what comes too late is left for the next turn"


def test_steering_outlasts_a_failed_request(talk_to, service):
    service.replies = [Reply(status=500)]
    talk = talk_to(max_retries=0)
    talk.user.steering = ["Leave b alone."]
    assert talk.say("Go").error and talk.say("Again").error is None
    assert service.accepted[-1].words.count("Leave b alone.") == 1


@pytest.mark.parametrize(("reply", "code"), [
    (Reply(status=429), "usage_limit"),
    (Reply(status=402), "usage_limit"),
    (Reply(status=400, error="Your credit balance is too low to access the API."), "usage_limit"),
    (Reply(status=400, error="You have reached your specified API usage limits."), "usage_limit"),
    (Reply(status=529), "outage"),
    (Reply(ending="dropped"), "outage"),
    (Reply(status=401), "bad_credentials"),
    (Reply(status=400), "failed"),
    (Reply(status=404), "failed"),
    (Reply(ending="token_limit"), "failed"),
])  # fmt: skip
def test_a_failure_says_whether_another_backend_could_help(talk_to, model, api, waits, reply, code):
    model.replies = lambda _: reply
    outcome = talk_to(api, max_retries=1).say("Go")
    assert outcome.error and outcome.error_code == code


def test_a_server_that_is_down_is_an_outage(talk_to, model, api, waits):
    model.close()
    assert talk_to(api).say("Go").error_code == "outage"


def test_a_failure_in_the_stream_has_its_code(talk_to, model, api, waits):
    model.replies = lambda _: Reply(ending="error")  # Bedrock's is a throttling, and the others' an overload.
    assert talk_to(api, max_retries=0).say("Go").error_code == ("usage_limit" if api == "bedrock" else "outage")
