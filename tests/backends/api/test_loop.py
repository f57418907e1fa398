"""The loop's rules: which tools there are, and when work counts as done."""

import json

import pytest

from patchbay.backends.adapters import RunContext
from patchbay.backends.interface import Spent, Teamwork, Turn
from patchbay.errors import Cancelled, Stopped
from patchbay.records import Selection
from patchbay.settings.model import Price, ToolSettings
from patchbay.tools.tool import Tool
from support.model import SUBMIT, Reply, edit, gemini

GOOD, BAD, OTHER = edit("a.py", "n = 1", "n = 2"), edit("a.py", "absent", "x"), edit("b.py", "b", "c")
TWINS = "def a():\n    return 0\n\n\ndef b():\n    return 0\n"
ONE = edit("t.py", "    return 0", "    return 1")


def offered(request):
    return {tool["name"] for tool in request.json["tools"]}


@pytest.mark.parametrize(("turns", "success", "warned"), [
    ([[GOOD]], True, False),
    ([[SUBMIT, GOOD]], True, False),
    ([[BAD, SUBMIT], [GOOD]], True, False),
    ([[edit("typo.py", "n", "m")], [GOOD]], True, False),
    ([[GOOD, BAD, SUBMIT]], False, False),
    ([[BAD, GOOD, SUBMIT]], False, False),
    ([[edit("typo.py", "n", "m"), GOOD]], False, False),
    ([[SUBMIT, BAD]], False, False),
    ([[BAD, OTHER, SUBMIT]], False, False),
    ([[edit("typo.py", "n", "m")]], False, False),
    ([[BAD], [("ls", {})]], False, False),
    ([[GOOD, BAD], [SUBMIT]], False, False),
    ([[GOOD, BAD], [SUBMIT], [SUBMIT]], True, True),
    ([[BAD], [OTHER, SUBMIT]], True, True),
])  # fmt: skip
def test_a_failed_edit_must_be_mended(project, start, model, turns, success, warned):
    project.write({"b.py": "b\n"})
    model.replies, warnings = [Reply(calls) for calls in turns], []
    result = start(context=RunContext(warn=warnings.append)).generate_code("Two")
    assert (result.success, bool(warnings)) == (success, warned)
    assert success or "was not mended" in result.error


@pytest.mark.parametrize("earlier", [
    edit("t.py", "def a():", "import os\n\n\ndef a():"),
    edit("t.py", "def b():", "def between():\n    return 0\n\n\ndef b():"),
    edit("t.py", "def b():\n", "def b():\n    log()\n"),
    edit("t.py", "def a():\n    return 0", "def a():\n    return 0\n    return 0"),
    ("write_file", {"file_path": "t.py", "contents": "# One\n# Two\n# Three\n# Four\n" + TWINS}),
    ("run_shell", {"command": "sed -i '1i import os, sys, and_a_long_name_too' t.py"}),
])  # fmt: skip
def test_the_selection_keeps_step_with_earlier_edits(project, talk_to, model, earlier):
    project.write({"t.py": TWINS.replace("\n", "\r\n")})
    model.replies = [Reply([earlier, ONE, SUBMIT])]
    selection = Selection("t.py", (4, 0), (6, 0), "def b():\r\n    return 0\r\n")
    talk = talk_to(place={"tools": ToolSettings(shell=True)})
    assert talk.say("One", selection=selection).steps == 1
    text = talk.agent.workplace.files.read("t.py").data
    assert text.endswith(b"return 1\r\n") and text.count(b"return 1") == 1


def test_a_question_is_refused_its_edits(talk_to, model):
    model.replies = [Reply([GOOD]), Reply(text="It is one.")]
    talk = talk_to(place={"tools": ToolSettings(shell=True)})
    outcome = talk.say("What is n?", read_only=True)
    assert (outcome.error, outcome.output, talk.agent.workplace.files.changes()) == (None, "It is one.", [])
    assert "no file can be changed in this turn" in model.requests[1].body


def test_the_runs_own_tools(talk_to, model):
    notes = []
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    note = Tool("note", "Leave a note.", schema, lambda text: notes.append(text) or "Noted.")
    talk = talk_to(place={"tools": ToolSettings(shell=True, allowed_commands=("cat",)), "teamwork": Teamwork((note,))})
    shell = [("run_shell", {"command": command}) for command in ("cat a.py", "rm a.py")]
    model.replies = [Reply([GOOD, *shell, ("note", {"text": "hi"})]), Reply([("run_tests", {}), SUBMIT])]
    assert talk.say("Two", run_check=lambda: (False, "1 failed")).steps == 3
    assert offered(model.requests[0]) >= {"run_shell", "run_tests", "note", "delete_file", "submit"}
    assert notes == ["hi"]
    assert all(said in model.requests[2].body for said in ("Exit code: 0\\nn = 2", "'rm' is not allowed", "1 failed"))


def test_searches_see_the_copy(start, model):
    model.replies = [
        Reply([GOOD, ("write_file", {"file_path": "new/b.py", "contents": "n = 3"}), ("grep", {"pattern": "n"})])
    ]
    start().generate_code("Two")
    assert model.requests[1].json["messages"][-1]["content"][-1]["content"] == "a.py:1:n = 2\nnew/b.py:1:n = 3"


def test_a_call_that_gemini_could_not_parse_is_asked_for_again(start, model, monkeypatch):
    monkeypatch.setitem(gemini._STOPS, "blocked", "MALFORMED_FUNCTION_CALL")
    model.replies = [Reply(ending="blocked"), Reply([GOOD]), Reply(), Reply(ending="blocked")]
    assert start("gemini").generate_code("Two").success and "malformed" in model.requests[1].body
    assert "could not be read" in start("gemini").generate_code("Two").error


def test_deleting_a_link_spares_its_target(project, start, model):
    (project.root / "link").symlink_to("a.py")
    model.replies = [Reply([("delete_file", {"file_path": "link"}), SUBMIT])]
    agent = start()
    agent.generate_code("Delete it")
    assert [(change.path, change.after) for change in agent.files.changes()] == [("link", None)]


def test_broken_json_goes_back_as_an_error(start, model):
    model.replies = [Reply([("edit_file", '{"file_path": "a.py", ')]), Reply([GOOD, SUBMIT])]
    assert start().generate_code("Two").success
    _, call, result = model.requests[1].json["messages"]
    assert call["content"][-1]["input"] == {} and result["content"][0]["is_error"]
    assert "not valid JSON" in result["content"][0]["content"]


def test_an_empty_reply_after_work_gets_one_more_chance(start, model):
    model.replies = [Reply([GOOD]), Reply(ending="empty"), Reply(), Reply([GOOD]), *[Reply(ending="empty")] * 2]
    assert start().generate_code("Two").success
    assert "empty" in start().generate_code("Two").error


def test_max_turns(start, model):
    model.replies = lambda _: Reply([("ls", {})])
    assert "max_turns" in start(max_turns=3).generate_code("Two").error and len(model.requests) == 3


def test_a_spent_budget_stops_before_the_calls(talk_to, model):
    model.replies, costs = lambda _: Reply([("ls", {})] if len(costs) < 1 else [GOOD]), []
    agent = talk_to(place={"prices": {"mine": Price(input=1000, output=10_000)}}, model="mine").agent
    turn = Turn("Two")

    def count(event):
        if isinstance(event, Spent):
            costs.append(event.cost)
            if event.cost > 3:
                turn.cancel.stop(Stopped("Spent."))

    with pytest.raises(Stopped, match="Spent"):
        agent.take_turn(turn, count)
    assert (costs, agent.workplace.files.changes()) == ([2, 4], [])


def test_an_unknown_price_is_no_cost(start):
    result = start(model="claude-future-9").generate_code("Hello")
    assert (result.cost, result.usage.output_tokens) == (None, 100)


@pytest.mark.timeout(30)
def test_cancelling_ends_the_wait_for_a_retry(start, model):
    model.replies = [Reply(status=429, headers={"retry-after": "60"})]
    context = RunContext()
    context.emit = lambda *_: context.cancel.stop()
    with pytest.raises(Cancelled):
        start(context=context).generate_code("Two")


def test_a_repair_continues_the_conversation(start, model):
    model.replies = [Reply([GOOD, SUBMIT], thinking="Hm.")]
    agent = start(debug_model="claude-haiku-5-5")
    agent.context.resume = agent.generate_code("First").metadata["session"]
    assert agent.generate_code("Second").files_changed == []
    assert [message["role"] for message in model.requests[1].json["messages"]] == ["user", "assistant", "user"]
    agent.generate_code("Third", debug_mode=True)
    assert "First" in model.requests[2].body and "signed" not in model.requests[2].body
    assert model.requests[2].json["model"] == "claude-haiku-5-5"
    agent.context.resume = None
    agent.generate_code("Fourth", debug_mode=True)
    assert "First" not in model.requests[3].body


def test_closing_json_is_structured(start, model):
    model.replies = [Reply([GOOD, SUBMIT], text='Done.\n```json\n{"n": 2}\n```')]
    result = start().generate_code("Two")
    assert result.metadata["structured"] == {"n": 2} and result.output.endswith("```")


def test_a_script_goes_on_where_it_stopped(start, tmp_path):
    def call(pair):
        return {"tool": pair[0], "arguments": pair[1]}

    turns = [call(GOOD), call(SUBMIT), {"text": "Again.", "calls": [call(edit("a.py", "2", "3"))]}, [call(SUBMIT)]]
    (tmp_path / "script.json").write_text(json.dumps(turns))
    agent = start("scripted", script=str(tmp_path / "script.json"))
    for text, steps in ((b"n = 2\n", 2), (b"n = 3\n", 2), (b"n = 3\n", 1)):
        result = agent.generate_code("Go")
        assert (result.success, result.cost, result.steps, agent.files.read("a.py").data) == (True, 0, steps, text)


@pytest.mark.parametrize(("text", "message"), [("[", "Cannot read"), ("{}", "list of turns"), ('[{"x": 1}]', "Turn 1")])
def test_a_wrong_script_is_named(project, start, text, message):
    project.write({"script.json": text})
    assert message in start("scripted:script.json").generate_code("Go").error


def test_mock_echoes_and_noop_does_not(start):
    assert [start(name).generate_code("Hello").output for name in ("mock", "noop")] == ["Hello", ""]
