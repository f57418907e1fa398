"""Models that call no tools, or leave their calls in their text."""

import json

import pytest

from patchbay.backends.adapters import RunContext
from patchbay.text.selection import select
from support.model import SUBMIT, Reply, edit
from support.small_edits import EDITS, FOLDER

RECORDED = json.loads((FOLDER / "replies.json").read_text())
ARGUMENTS = {"file_path": "a.py", "old_text": "n = 1", "new_text": "n = 2"}
AS_JSON = json.dumps(ARGUMENTS)
CALL = json.dumps({"name": "edit_file", "arguments": ARGUMENTS})


def elements(form):
    return "".join(form.format(name, value) for name, value in ARGUMENTS.items())


def text_of(talk, path="a.py"):
    return talk.agent.workplace.files.read(path).data.decode()


def rewrite(talk, task="Set n to two.", path="a.py", part=None):
    text = text_of(talk, path)
    selection = part and select(path, text, text.index(part), text.index(part) + len(part))
    return talk.say(f"## Task\n\n{task}", task=task, path=path, selection=selection, background={"file": text})


@pytest.mark.parametrize("small", [each for each in EDITS if each.name in RECORDED], ids=lambda each: each.name)
def test_what_a_real_model_said(project, talk_to, model, small):
    project.write({small.file: small.before})
    for recorded in RECORDED[small.name]:
        model.replies = lambda _, recorded=recorded: Reply(text=recorded["reply"])
        talk = talk_to("openai", edit_format="rewrite")
        rewrite(talk, small.prompt, small.file, small.selected and small.part)
        assert text_of(talk, small.file) == small.before.replace(*recorded["change"])


@pytest.mark.parametrize("text", [
    CALL,
    f"I will change it.\n\n```json\n{CALL}\n```",
    f"Now: <tool_call>\n{CALL}\n</tool_call>",
    f"[TOOL_CALLS][{CALL}]",
    f"[TOOL_CALLS]edit_file[ARGS]{AS_JSON}",
    f"<|python_tag|>{CALL.replace('arguments', 'parameters')}",
    json.dumps({"type": "function", "function": {"name": "edit_file", "arguments": AS_JSON}}),
    f"<function=edit_file>{AS_JSON}</function>",
    "<function=edit_file>\n" + elements("<parameter={}>\n{}\n</parameter>\n") + "</function>\n</tool_call>",
    '<minimax:tool_call>\n<invoke name="edit_file">' + elements('<parameter name="{}">{}</parameter>') + "</invoke>",
    "<tool_call>edit_file\n" + elements("<arg_key>{}</arg_key>\n<arg_value>{}</arg_value>\n") + "</tool_call>",
    "<edit_file>\n" + elements("<{0}>{1}</{0}>\n") + "</edit_file>",
    f"<\uff5ctool\u2581call\u2581begin\uff5c>function<\uff5ctool\u2581sep\uff5c>edit_file\n```json\n{AS_JSON}\n```",
    f"<|tool_call_begin|>functions.edit_file:0<|tool_call_argument_begin|>{AS_JSON}<|tool_call_end|>",
    f"<|channel|>commentary to=functions.edit_file <|constrain|>json<|message|>{AS_JSON}",
    f"Action: edit_file\nAction Input: {AS_JSON}",
    '[edit_file(file_path="a.py", old_text="n = 1", new_text="n = 2")]',
    "So:\n```tool_code\nprint(default_api.edit_file('a.py', 'n = 1', 'n = 2'))\n```",
])  # fmt: skip
def test_a_call_in_text_is_carried_out_once(talk_to, model, text):
    model.replies = [Reply(text=text), Reply([edit(**ARGUMENTS), SUBMIT])]
    talk = talk_to("openai")
    assert (talk.say("Two").error, text_of(talk)) == (None, "n = 2\n")
    assert "+n = 2" in model.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize("text", [
    f"<tool_call>{CALL[:-9]}",
    CALL[:-9],
    "<function=edit_file>\n<parameter=file_path>a.py</parameter>\n<parameter=old_text>n = 1",
    "<tool_call>edit the file</tool_call>",
])  # fmt: skip
def test_a_broken_call_in_text_is_asked_for_again(talk_to, model, text):
    model.replies = [Reply(text=text), Reply([edit(**ARGUMENTS), SUBMIT])]
    talk = talk_to("openai")
    assert (talk.say("Two").error, text_of(talk)) == (None, "n = 2\n")
    assert "Send it again" in model.requests[1].json["messages"][-1]["content"]


@pytest.mark.parametrize("text", [
    f"Qwen writes `<tool_call>{CALL}</tool_call>`.",
    f"A call looks like this:\n```json\n{CALL}\n```",
    f"```python\nSAMPLE = '''\n<tool_call>\n{CALL}\n</tool_call>\n'''\n```",
    '```json\n{"name": "find", "version": "1.0"}\n```',
    "Call\n```python\ndelete_file('a.py')\n```",
])  # fmt: skip
def test_a_call_that_is_only_shown_does_nothing(talk_to, model, text):
    model.replies = [Reply(text=text)]
    talk = talk_to("openai")
    assert (talk.say("Explain", path="a.py").steps, text_of(talk)) == (1, "n = 1\n")


def test_a_call_in_text_counts_after_proper_ones(start, model):
    model.replies = [Reply([edit("a.py", "1", "0")]), Reply(text=CALL.replace("n = 1", "n = 0"))]
    agent = start("openai", RunContext())
    assert agent.generate_code("Two").success and agent.files.read("a.py").data == b"n = 2\n"


def test_a_model_that_answers_with_a_rewrite_is_asked_for_one_from_then_on(talk_to, model):
    model.replies = [Reply(text="```python\nn = 2\n```"), Reply(text="```\nn = 3\n```"), Reply(text="Three.")]
    talk = talk_to("openai", model="tiny")
    assert [rewrite(talk).error, rewrite(talk, "Now three.").error, text_of(talk)] == [None, None, "n = 3\n"]
    talk.say("What is n?", read_only=True)
    first, second, question = (request.json for request in model.requests)
    assert ["edit_format" in warning for warning in talk.warnings] == [True]
    assert "tools" in first and "tools" not in second and "tools" not in question
    assert (len(second["messages"]), second["temperature"]) == (2, 0) and len(model.requests[1].body) < 600


@pytest.mark.parametrize("name", ["gpt-4o", "called-a-tool"])
def test_a_capable_model_keeps_its_tools_after_a_rewrite(talk_to, model, name):
    model.replies = [Reply([SUBMIT])] * (name != "gpt-4o") + [Reply(text="```python\nn = 2\n```")]
    talk = talk_to("openai", model=name)
    rewrite(talk), rewrite(talk), rewrite(talk)
    assert text_of(talk) == "n = 2\n" and "tools" in model.requests[-1].json


@pytest.mark.parametrize(("code", "told"), [("n = 1", "as it was"), ("print('hi')", "fits nowhere")])
def test_a_useless_rewrite_is_asked_for_again_but_not_for_ever(talk_to, model, code, told):
    model.replies = lambda _: Reply(text=f"```\n{code}\n```")
    talk = talk_to("openai", edit_format="rewrite")
    assert told in rewrite(talk).error and (len(model.requests), text_of(talk)) == (2, "n = 1\n")


def test_a_rewrite_of_part_of_a_line_keeps_the_rest_and_the_line_ends(project, talk_to, model):
    project.write({"b.py": "def f(r):\r\n    return round(math.pi * r * r)\r\n"})
    model.replies = [Reply(text="```\nmath.pi * r**2\n```")]
    talk = talk_to("openai")
    rewrite(talk, path="b.py", part="math.pi * r * r")
    assert text_of(talk, "b.py") == "def f(r):\r\n    return round(math.pi * r**2)\r\n"


def test_code_under_another_name_goes_to_that_file(talk_to, model):
    model.replies = [Reply(text="test_a.py\n```python\nassert n == 1\n```")]
    talk = talk_to("openai")
    assert rewrite(talk, "Write a test.").files_changed == ["test_a.py"]


def test_a_rewrite_with_a_placeholder_is_refused(project, talk_to, model):
    project.write({"b.py": "limit = 1\nfirst = 2\nsecond = 3\n"})
    model.replies = lambda _: Reply(text="```\nlimit = 5\nfirst = 2\n# ... rest unchanged\n```")
    talk = talk_to("openai")
    assert "placeholder" in rewrite(talk, path="b.py").error and "limit = 1" in text_of(talk, "b.py")
